"""Debian's sshd on 127.0.0.1, with keys, config and a home of its own."""

import getpass
import os
import socket
import subprocess
import sys
from contextlib import suppress

import psutil

from .hosts import need_bubblewrap
from .tools import eventually, need
from .world import World


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Sshd:
    """`world` is the other host's. `unshared` is a folder whose contents only that host can see."""

    def __init__(self):
        sshd, keygen, bwrap = need("sshd", "/usr/sbin/sshd"), need("ssh-keygen"), need_bubblewrap()
        self.world, self.port = World(), free_port()
        folder = self.folder = self.world.root / "ssh"
        self.unshared, self.system_config = self.world.root / "unshared", self.world.root / "etc" / "jupyter"
        for made in (folder, self.unshared, self.system_config):
            made.mkdir(parents=True)
        for key in ("host", "user", "stranger"):
            subprocess.run(
                [keygen, "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", folder / key], check=True
            )
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        variables = self.world.env | {
            "JUPYTER_PLATFORM_DIRS": "1",
            "XDG_CONFIG_DIRS": self.system_config.parent,
        }
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": folder / "host",
            "AuthorizedKeysFile": folder / "user.pub",
            "PidFile": "none",
            "StrictModes": "no",
            "UsePAM": "no",
            "PermitRootLogin": "yes",
            "PermitUserRC": "no",
            "AcceptEnv": "MADE_UP_*",
            "Banner": folder / "banner",
            "SetEnv": " ".join(f'"{name}={value}"' for name, value in variables.items()),
        }
        (folder / "banner").write_text("Authorised use only.\n")
        (folder / "sshd_config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        self.config = self.client_config("config")
        # Run by root, sshd needs a folder in /run, which is not ours to make on this machine.
        mounts = ["--dev-bind", "/", "/", "--tmpfs", "/run", "--dir", "/run/sshd", "--tmpfs", self.unshared]
        self.log = folder / "log"
        self.process = subprocess.Popen(
            [bwrap, *mounts, "--die-with-parent", sshd, "-D", "-f", folder / "sshd_config", "-E", self.log],
            env={},
            stdin=subprocess.DEVNULL,
        )
        try:
            eventually(self._listens)
        except BaseException:
            self.close()
            raise

    def _listens(self):
        said = self.log.read_text() if self.log.exists() else ""
        assert self.process.poll() is None, said
        return "listening" in said

    def client_config(self, name, **changes):
        """A config in which every host name leads to this server."""
        settings = {
            "HostName": "127.0.0.1",
            "Port": self.port,
            "User": getpass.getuser() if os.geteuid() else "root",
            "IdentityFile": self.folder / "user",
            "IdentitiesOnly": "yes",
            "IdentityAgent": "none",
            "UserKnownHostsFile": self.folder / "known_hosts",
            "GlobalKnownHostsFile": "/dev/null",
            # The default exchange takes a quarter of a second.
            "KexAlgorithms": "curve25519-sha256",
        } | changes
        (path := self.folder / name).write_text(
            "".join(f"{key} {value}\n" for key, value in settings.items())
        )
        return path

    @property
    def options(self):
        return {"host": "build1", "config": self.config, "python": sys.executable}

    def close(self):
        with suppress(psutil.Error):
            for process in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
        self.process.kill()
        self.process.wait()
        self.world.remove()
