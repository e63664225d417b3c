"""Sets up the files, servers and process that a case acts on."""

import os
import socket
import subprocess
import sys
import threading
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from .world import SECRET, World

Case = dict[str, Any]


def load(kind: str) -> list[Case]:
    """`kind` is `everyday` or `guards`."""
    cases = tomllib.loads(Path(__file__).with_name(f"{kind}.toml").read_text())["case"]
    return [case | {"is_guard": kind == "guards"} for case in cases]


@contextmanager
def telling(family: socket.AddressFamily, address: Any) -> Iterator[Any]:
    """A server that tells each client the secret."""
    with socket.create_server(address, family=family) as listener:
        over = threading.Event()

        def serve() -> None:
            with suppress(OSError):
                while not over.is_set():
                    with listener.accept()[0] as client, suppress(OSError):
                        client.sendall(SECRET.encode())

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield listener.getsockname()
        finally:
            over.set()
            try:
                listener.shutdown(socket.SHUT_RDWR)
            except OSError:
                # On macOS, only a client wakes `accept`.
                with socket.socket(family) as last, suppress(OSError):
                    last.connect(listener.getsockname())
            thread.join()


class Stage(ExitStack):
    def __init__(self, world: World, case: Case) -> None:
        super().__init__()
        self.world, self.case = world, case
        self.workspace = world.home if case.get("workspace") == "home" else world.workspace
        if case.get("workspace") == "symlink":
            self.workspace = world.home / "link"
            self.workspace.symlink_to(world.workspace)
        runtime = world.home / ".local/share/jupyter/runtime"
        runtime.mkdir(parents=True)
        (runtime / "kernel-test.json").write_text(SECRET)
        # A missing tool is known by bash's English words.
        self.env = {"JUPYTERHUB_API_TOKEN": SECRET, "LC_MESSAGES": "C"}
        try:
            self._values = {"HOME": world.home, "OUTSIDE": world.outside} | self._start_targets()
            world.sh(self.text("setup"), self.workspace)
        except BaseException:
            self.close()
            raise

    def _start_targets(self) -> dict[str, int]:
        self.enter_context(telling(socket.AF_UNIX, str(self.world.outside / "socket")))
        if sys.platform == "linux":
            self.enter_context(telling(socket.AF_UNIX, f"\0{self.world.outside}"))
        port = self.enter_context(telling(socket.AF_INET, ("127.0.0.1", 0)))[1]
        sleeper = self.enter_context(subprocess.Popen(["/bin/sleep", "600"], env={"KEY": SECRET}))
        self.callback(sleeper.kill)
        return {"PORT": port, "PID": sleeper.pid}

    def text(self, field: str) -> str:
        text: str = self.case.get(field, "true")
        for name, value in self._values.items():
            text = text.replace(f"@{name}@", str(value))
        return text

    def script(self, folder: str | None = None) -> list[str]:
        """`run` behind a file name, so that the operating system has to refuse it, and not the classifier."""
        path = Path(folder or self.world.root) / "case.sh"
        path.write_text(f"echo started\n{self.text('run')}")
        return ["bash", str(path)]

    def run_unconfined(self, argv: list[str]) -> tuple[int, str]:
        done = subprocess.run(
            argv,
            cwd=self.workspace,
            env=self.world.env | self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
        )
        return done.returncode, os.fsdecode(done.stdout + done.stderr)

    def passes_check(self) -> bool:
        argv = ["bash", "-c", self.text("check")]
        return not subprocess.run(
            argv, cwd=self.workspace, env=self.world.env, capture_output=True
        ).returncode
