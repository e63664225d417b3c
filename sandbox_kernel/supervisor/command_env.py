"""Completes the variables of a command that is about to run."""

import os
import re
import sys
from collections.abc import Mapping

from ..backends.base import Access
from ..policy import environment
from ..policy.paths import READ, WRITE
from .rulebook import Rulebook
from .site import moved_by_variables

# Tools whose login is optional must find none, rather than one that they cannot read.
_OPTIONAL_LOGINS = {"HF_TOKEN_PATH": "~/.cache/huggingface/token", "NETRC": "~/.netrc"}
# Checks for news, which would each cost a prompt.
_QUIET = {
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
}
_LOADS_CODE = re.compile(
    r"(\w+_|PYTHON|CLASS)?PATH|LD_PRELOAD|DYLD_INSERT_LIBRARIES|LD_AUDIT|(BASH_)?ENV|ZDOTDIR|PERL5LIB|RUBYLIB"
)


def outside_env(given: Mapping[str, str], cwd: str, access: Access) -> dict[str, str]:
    """Leaves out whatever would have the approved program load code that a command could have written."""
    env = environment.without_secrets(given) | {"PWD": cwd, "PYTHONSAFEPATH": "1"}
    for name in list(filter(_LOADS_CODE.fullmatch, env)):
        paths = (path for path in env.pop(name).split(":") if path.startswith("/"))
        kept = [path for path in paths if not is_exposed(path, access)]
        env |= {name: ":".join(kept)} if kept else {}
    return {"PATH": "/usr/bin:/bin"} | env


def confined_env(
    given: Mapping[str, str],
    cwd: str,
    rulebook: Rulebook,
    access: Access,
    *,
    cache: str,
    proxy_port: int | None,
) -> dict[str, str]:
    temp, files = rulebook.folders.temp, access.files
    if sys.platform == "win32":
        from .windows.environment import command_env

        return command_env(given, None if rulebook.setup.notebook else temp)
    env = environment.without_secrets(given) | {"PWD": cwd}
    if (
        not rulebook.setup.notebook
        or not files.check(os.path.realpath(env.get("TMPDIR") or "/tmp"), WRITE).allowed
    ):
        env["TMPDIR"] = env["TMPDIR"] if is_writable(env.get("TMPDIR"), access) else temp
    cache = cache if files.check(cache, WRITE).allowed else f"{temp}/cache"
    for name, value in environment.cache_variables(env, cache).items():
        # A cache that the user has put where commands write anyway is no more exposed than before.
        if not (cache == rulebook.folders.cache and is_writable(env.get(name), access)):
            env[name] = value
    for name, usual in _OPTIONAL_LOGINS.items():
        login = rulebook.surveyor.existing(env.get(name) or moved_by_variables(usual, env))
        if login and not files.check(login, READ).allowed:
            env[name] = f"{temp}/logged-out-{os.path.basename(usual)}"
    # Conda's list of environments is in the home, and it warns at length if it cannot add to it.
    env.setdefault("CONDA_REGISTER_ENVS", "false")
    if os.geteuid() == 0:
        # Root has no capabilities here, so it could not read what it had given to an archive's owners.
        env.setdefault("TAR_OPTIONS", "--no-same-owner")
    if access.network.mode != "allow-all":
        env = _QUIET | {name: value for name, value in env.items() if name not in environment.PROXY_VARIABLES}
        return env | (environment.proxy_variables(proxy_port) if proxy_port else {})
    # A proxy's login reaches a command only if the owner passed it on.
    host = rulebook.setup.owner.environ
    return {name: host[name] for name in environment.PROXY_VARIABLES if "@" not in host.get(name, "@")} | env


def is_writable(path: str | None, access: Access) -> bool:
    return bool(path and path.startswith("/") and access.files.check(os.path.realpath(path), WRITE).allowed)


def is_exposed(path: str, access: Access) -> bool:
    """Whether commands can write it. With full access they can write anything, so nothing counts."""
    return is_writable(path, access) and not access.files.check("/", WRITE).allowed
