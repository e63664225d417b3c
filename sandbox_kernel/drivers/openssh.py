"""Finds the user's OpenSSH client, and works out how to call it safely."""

import os
import re
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .._imports import workspaces
from .._posix import account
from ..policy.environment import without_secrets
from ..policy.errors import PolicyError, SandboxUnavailableError
from ..policy.paths import lineage, within

# No part starts with a dash, and none holds what a shell would expand in a ProxyCommand's %h or %r.
_DESTINATION = re.compile(
    r"(\w[\w.+-]*@){0,2}\w[\w.:%-]*|ssh://(\w[\w.+-]*@)?(\w[\w.-]*|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?", re.ASCII
)
# The command line beats every config file.
_FORCED = {
    "BatchMode": "yes",
    "StrictHostKeyChecking": "yes",
    "NoHostAuthenticationForLocalhost": "no",
    "UpdateHostKeys": "no",
    "VerifyHostKeyDNS": "no",
    # A shared connection was made under other rules, and would outlive ours.
    "ControlPath": "none",
    "ControlMaster": "no",
    "ForwardAgent": "no",
    "ForwardX11": "no",
    "ClearAllForwardings": "yes",
    "Tunnel": "no",
    "PermitLocalCommand": "no",
    "RemoteCommand": "none",
    "RequestTTY": "no",
    "LogLevel": "ERROR",
}
# Some clients lack these, and an option that is unknown is an error.
_FORCED_IF_KNOWN = {
    "GSSAPIDelegateCredentials": "no",
    "GSSAPIKeyExchange": "no",
    "ForkAfterAuthentication": "no",
    "StdinNull": "no",
    "SessionType": "default",
}
_SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin")
_NEEDED = ("PATH", "HOME", "SSH_AUTH_SOCK")
_LOADS_CODE = re.compile(r"LD_\w+|DYLD_\w+|BASH_ENV|ENV|SSH_ASKPASS")


@dataclass(frozen=True)
class Call:
    """`argv` lacks only the remote command. `account` is `user@host:port`, with aliases resolved."""

    argv: list[str]
    env: dict[str, str]
    account: str


def check_destination(host: object) -> str:
    if not (isinstance(host, str) and _DESTINATION.fullmatch(host)):
        raise PolicyError(
            f"host cannot be {host!r:.200}. Give a name from your ssh config, user@name, or ssh://user@name:port.",
            field="host",
        )
    return host


def _open_folder(path: str) -> str | None:
    """The folder that commands can write, if the path or where it leads lies in one."""
    folders = {*workspaces, "/tmp", "/dev/shm", tempfile.gettempdir()}
    with suppress(OSError):
        folders.add(os.getcwd())
    home = os.path.realpath(os.path.expanduser("~"))
    steps = (
        os.path.join(os.path.realpath(os.path.dirname(step)), os.path.basename(step))
        for step in lineage(path)
    )
    for real in (os.path.realpath(path), *steps):
        for folder in map(os.path.realpath, folders - {"/"}):
            # Where the workspace holds the home, the dot entries there are still write-protected.
            protected = within(home, folder) and (real.startswith(f"{home}/.") or within(home, real))
            if within(real, folder) and real != folder and not protected:
                return folder
    return None


def _client(folders: list[str]) -> str:
    for path in (f"{folder}/ssh" for folder in folders):
        if os.path.isfile(path) and os.access(path, os.X_OK) and not _open_folder(path):
            return path
    raise SandboxUnavailableError(
        "There is no ssh on PATH, outside the folders that commands can write. Install OpenSSH's client."
    )


def _config_arguments(config: str | None) -> list[str]:
    # ssh takes the home from the account, whatever HOME says.
    path = config or f"{account()[1] or os.path.expanduser('~')}/.ssh/config"
    if (config or os.path.lexists(path)) and (folder := _open_folder(path)):
        raise PolicyError(
            f"{path} leads into {folder}, which commands can write, and an ssh config can run programs. "
            "Move the file to ~/.ssh.",
            field="config",
        )
    return ["-F", config] if config else []


def _may_steer(name: str, value: str) -> bool:
    """Whether ssh or a ProxyCommand could be led by it to a command's code or settings, as by PYTHONPATH."""
    paths = (os.path.join(one, "_") for one in value.split(os.pathsep) if os.path.isabs(one))
    # Kerberos keeps its tickets in /tmp.
    return bool(_LOADS_CODE.fullmatch(name)) or (name != "KRB5CCNAME" and any(map(_open_folder, paths)))


def _options(options: dict[str, str]) -> list[str]:
    return [word for name, value in options.items() for word in ("-o", f"{name}={value}")]


def _resolved(argv: list[str], env: dict[str, str], timeout: float) -> dict[str, list[str]]:
    try:
        done = subprocess.run(
            argv,
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise SandboxUnavailableError(
            "ssh did not finish reading its config. Look at any `Match exec`."
        ) from None
    if done.returncode:
        raise SandboxUnavailableError(
            f"ssh cannot use its config: {done.stderr.decode(errors='replace').strip()}"
        )
    found: dict[str, list[str]] = {}
    for line in done.stdout.decode(errors="replace").splitlines():
        name, _, value = line.partition(" ")
        found.setdefault(name, []).append(value)
    return found


def plan_call(host: str, config: str | None, timeout: float) -> Call:
    given = (*os.environ.get("PATH", "").split(os.pathsep), *_SYSTEM_FOLDERS)
    # A ProxyCommand is looked up there too.
    folders = [
        one for one in dict.fromkeys(given) if os.path.isabs(one) and not _open_folder(os.path.join(one, "_"))
    ]
    env = {name: value for name, value in without_secrets(os.environ).items() if not _may_steer(name, value)}
    env |= {name: os.environ[name] for name in _NEEDED if name in os.environ} | {
        "PATH": os.pathsep.join(folders)
    }
    # The ssh for a jump host does not get our options, and must not prompt either.
    env |= {"SSH_ASKPASS_REQUIRE": "never"}
    seconds = str(max(1, round(timeout)))
    # The last two end an ssh that a killed kernel has left on a dead connection.
    timing = {"ConnectTimeout": seconds, "ServerAliveInterval": seconds, "ServerAliveCountMax": "2"}
    start = [_client(folders), *_config_arguments(config), *_options(_FORCED | timing)]
    end = ["--", check_destination(host)]
    found = _resolved([*start, "-G", *end], env, timeout)
    known = {name: value for name, value in _FORCED_IF_KNOWN.items() if name.lower() in found}
    # SendEnv cannot be overruled, so it is left nothing to send.
    sent = [name for name in env for pattern in found.get("sendenv", ()) if fnmatchcase(name, pattern)]
    env = {
        name: value
        for name, value in env.items()
        if name not in sent or name in (*_NEEDED, "SSH_ASKPASS_REQUIRE")
    }
    name = found.get("hostkeyalias", found["hostname"])[0]
    return Call([*start, *_options(known), *end], env, f"{found['user'][0]}@{name}:{found['port'][0]}")
