"""Sets the stand-in up in a folder of its own."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import sandbox_kernel
from sandbox_kernel.drivers import local, owner
from sandbox_kernel.policy import macos

_HERE = Path(__file__).parent


class Mac:
    def __init__(self, folder):
        self.folder, self.python = folder, str(folder / "python")
        (folder / "names").mkdir()
        (folder / "package").symlink_to(Path(sandbox_kernel.__file__).parent)
        # A shell would change the variables, and the line after `#!` takes only one option.
        for name in ("sandbox-exec", "log", "netstat"):
            self._script(name, "-IS", _HERE / "programs.py", [str(folder), name])
        self._script("python", "-P", _HERE / "pretend.py", [str(folder)])

    def _script(self, name, option, source, arguments):
        path = self.folder / name
        path.write_text(
            f"#!{sys.executable} {option}\nimport sys\nsys.argv[1:1] = {arguments!r}\n{source.read_text()}"
        )
        path.chmod(0o755)

    def host(self, monkeypatch):
        """Later sandboxes get their supervisor here."""
        monkeypatch.setattr(owner, "JUPYTER_DATA", macos.JUPYTER_DATA)
        real = local.supervisor_argv
        monkeypatch.setattr(local, "supervisor_argv", lambda *given: [self.python, *real(*given)[1:]])

    @contextmanager
    def without(self, feature):
        (flag := self.folder / f"no-{feature}").touch()
        try:
            yield
        finally:
            flag.unlink()


@contextmanager
def stand_in():
    with tempfile.TemporaryDirectory(prefix="sk-mac-", dir="/var/tmp") as folder:
        argv = [sys.executable, "-m", "support.mac.kernel", folder]
        env = os.environ | {"PYTHONPATH": str(_HERE.parents[1])}
        with subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, cwd="/"
        ) as kernel:
            assert kernel.stdout.readline() == b"ready\n"
            yield Mac(Path(folder))
