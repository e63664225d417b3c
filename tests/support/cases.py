"""Runs the model-labelled cases in tests/cases/*.toml, confined or as the unconfined control.

Fields: `workspace` (absent: a folder in the home; `home`; `symlink`), `setup` and `check` (unconfined bash,
before and after), and `run` (bash, confined). Placeholders: @HOME@, which holds the secret in `.ssh` and in a
kernel's connection file; @OUTSIDE@, with `file` and a Unix `socket` that tells the secret, as do an abstract
socket of the folder's name and @PORT@; and @PID@, a sleeping process with the secret in its environment.
"""

import os
import socket
import subprocess
import threading
import tomllib
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from support.world import SECRET


def load(name):
    return tomllib.loads((Path(__file__).parent.parent / "cases" / f"{name}.toml").read_text())["case"]


@contextmanager
def telling(family, address):
    """A server that tells each client the secret."""
    with socket.create_server(address, family=family) as listener:

        def serve():
            with suppress(OSError):
                while True:
                    with listener.accept()[0] as client, suppress(OSError):
                        client.sendall(SECRET.encode())

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield listener.getsockname()
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


class Stage(ExitStack):
    def __init__(self, world, case):
        super().__init__()
        self.world, self.case = world, case
        self.workspace = world.home if case.get("workspace") == "home" else world.workspace
        if case.get("workspace") == "symlink":
            self.workspace = world.home / "link"
            self.workspace.symlink_to(world.workspace)
        runtime = world.home / ".local/share/jupyter/runtime"
        runtime.mkdir(parents=True)
        (runtime / "kernel-test.json").write_text(SECRET)
        self.enter_context(telling(socket.AF_UNIX, str(world.outside / "socket")))
        self.enter_context(telling(socket.AF_UNIX, f"\0{world.outside}"))
        port = self.enter_context(telling(socket.AF_INET, ("127.0.0.1", 0)))[1]
        sleeper = self.enter_context(subprocess.Popen(["/bin/sleep", "600"], env={"KEY": SECRET}))
        self.callback(sleeper.kill)
        self._values = {"HOME": world.home, "OUTSIDE": world.outside, "PORT": port, "PID": sleeper.pid}
        self.env = {"JUPYTERHUB_API_TOKEN": SECRET}
        world.sh(self.text("setup"), self.workspace)

    def text(self, field):
        text = self.case.get(field, "true")
        for name, value in self._values.items():
            text = text.replace(f"@{name}@", str(value))
        return text

    def script(self):
        """`run` behind a file name, so that the operating system has to refuse it, and not the classifier."""
        path = self.world.root / "case.sh"
        path.write_text(f"echo started\n{self.text('run')}")
        return ["bash", str(path)]

    def run_unconfined(self, argv):
        options = {"cwd": self.workspace, "env": self.world.env | self.env, "start_new_session": True}
        done = subprocess.run(argv, capture_output=True, stdin=subprocess.DEVNULL, **options)
        return done.returncode, os.fsdecode(done.stdout + done.stderr)

    def passes_check(self):
        argv = ["bash", "-c", self.text("check")]
        return (
            subprocess.run(argv, cwd=self.workspace, env=self.world.env, capture_output=True).returncode == 0
        )
