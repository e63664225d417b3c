"""The `ssh` driver: a folder on another host, reached with the user's own OpenSSH client."""

import os
import shlex
import socket
import subprocess
import threading
from contextlib import suppress

from ..policy.errors import PolicyError
from ..policy.model import path_text
from .base import Place, Slot
from .installing import install_line, pip_line
from .openssh import check_destination, plan_call
from .remote import SERVE_ARGUMENTS, TIMEOUT, Address, Channel, RemoteDriver

PathLike = str | os.PathLike[str]

_NOT_FOUND, _OWN_FAILURE = 127, 255
_KEPT_ERRORS = 600
_PARTING_SECONDS = 1


def _python(address: Address) -> str:
    """Quoted for the login shell, which is left to expand the home."""
    python = address["python"]
    return f"~/{shlex.quote(python[2:])}" if python.startswith("~/") else shlex.quote(python)


class _Session:
    def __init__(self, address: Address) -> None:
        self._address = address
        call = plan_call(address["host"], address.get("config"), float(address["timeout"]))
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [*call.argv, f"cd / && exec {_python(address)} {' '.join(SERVE_ARGUMENTS)}"],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.PIPE,
                    bufsize=0,
                    env=call.env,
                    cwd="/",
                    # With no terminal it cannot prompt, and Jupyter's interrupt does not reach it.
                    start_new_session=True,
                )
            except BaseException:
                ours.close()
                raise
        self._errors = b""
        self._reader = threading.Thread(target=self._read_errors, name="sandbox-kernel ssh", daemon=True)
        self._reader.start()
        self.channel = Channel(ours, f"ssh:{call.account}", self._close, self._remedy)

    def _read_errors(self) -> None:
        assert self._process.stderr
        with self._process.stderr as errors:
            while part := errors.read(2**16):
                self._errors = (self._errors + part)[-_KEPT_ERRORS:]

    def _close(self) -> str:
        try:
            self._process.wait(_PARTING_SECONDS)
        except subprocess.TimeoutExpired:
            # Its group includes any ProxyCommand.
            with suppress(OSError):
                os.killpg(self._process.pid, 9)
            self._process.wait()
        self._reader.join(_PARTING_SECONDS)
        return " ".join(self._errors.decode(errors="replace").split())

    def _remedy(self, why: str | None) -> str:
        address, host = self._address, self._address["host"]
        config = ["-F", address["config"]] if "config" in address else []
        ssh, python = shlex.join(["ssh", *config, host]), _python(address)
        if why is not None and self._process.returncode == _OWN_FAILURE:
            if "Host key verification failed" in why:
                return f"Its host key is unknown, or has changed. Check it in a terminal, with: {ssh}"
            if "Permission denied" in why:
                return "No password or passphrase is asked for. Log in with a key, or use ssh-agent."
            return f"See whether this works in a terminal: {ssh} true"

        if why is not None and self._process.returncode == _NOT_FOUND:
            return "Set the python option to the path of a Python there, 3.11 or newer."

        def install(source: str) -> str:
            return f"{ssh} {shlex.quote(pip_line(python, shlex.quote(source)))}"

        def install_file(wheel: str) -> str:
            copy = f"~/{shlex.quote(os.path.basename(wheel))}"
            there = f"cat >{copy} && {pip_line(python, copy)} && rm {copy}"
            return f"{ssh} {shlex.quote(there)} <{shlex.quote(wheel)}"

        return (
            "The python option must name a Python there, 3.11 or newer, that has this release; a virtual "
            f"environment's will do. To install it, run here: {install_line(install, install_file)}"
        )


class SshDriver(RemoteDriver):
    def connect(self, address: Address) -> Channel:
        return _Session(address).channel

    def _place(
        self, slot: Slot | None, host: str, workspace: object, python: object, config: object, timeout: object
    ) -> Place:
        address = {"host": check_destination(host), "python": path_text("python", python)}
        # These are the characters that login shells quote in different ways.
        if (
            not address["python"].isprintable()
            or set("\\!") & set(address["python"])
            or address["python"][0] == "-"
        ):
            raise PolicyError(
                f"python cannot be {python!r}. Give a path, such as ~/venv/bin/python.", field="python"
            )
        if config is not None:
            address["config"] = os.path.abspath(os.path.expanduser(path_text("config", config)))
        return self.settle(slot, host.removeprefix("ssh://"), address, workspace, timeout)

    def create(
        self,
        slot: Slot,
        *,
        host: str,
        workspace: PathLike | None = None,
        python: PathLike = "python3",
        config: PathLike | None = None,
        timeout: float | str = TIMEOUT,
    ) -> Place:
        return self._place(slot, host, workspace, python, config, timeout)

    def register(
        self,
        *,
        host: str,
        workspace: PathLike,
        python: PathLike = "python3",
        config: PathLike | None = None,
        timeout: float | str = TIMEOUT,
    ) -> Place:
        return self._place(None, host, workspace, python, config, timeout)
