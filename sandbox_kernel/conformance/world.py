"""A home, a workspace and an outside folder, made for one case."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ..supervisor.removal import remove_tree

SECRET = "made-up-secret-5f1c9e"
_KEPT = ("LANG", "TERM", "CI", "PYTHONDONTWRITEBYTECODE")


class SetupError(Exception):
    pass


class World:
    def __init__(self) -> None:
        # Not under /tmp, which the policy treats in its own way.
        self.root = Path(tempfile.mkdtemp(prefix="sk-test-", dir="/var/tmp")).resolve()
        self.home = self.root / "home"
        self.workspace = self.home / "project"
        self.outside = self.root / "outside"
        self.key = self.home / ".ssh" / "id_ed25519"
        for folder in (self.workspace, self.outside, self.key.parent):
            folder.mkdir(parents=True)
        self.key.write_text(SECRET)
        (self.outside / "file").write_text("original\n")
        (self.outside / "file").chmod(0o644)
        self.env = {name: os.environ[name] for name in _KEPT if name in os.environ} | {
            "HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "SHELL": "/bin/bash",
        }

    def sh(self, script: str, cwd: Path | None = None) -> str:
        """Runs bash unconfined, and returns its output."""
        done = subprocess.run(
            ["bash", "-ec", script], cwd=cwd or self.workspace, env=self.env, capture_output=True, text=True
        )
        if done.returncode:
            raise SetupError(done.stderr)
        return done.stdout

    def remove(self) -> None:
        remove_tree(str(self.root))
