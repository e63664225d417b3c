"""Works out, without running anything, where a package installer will write and which mirrors it will use."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress

from ..policy.hosts import canonical_host, endpoint
from ..policy.paths import parent, within
from ..policy.shell import Part
from .links import absolute

_URL = re.compile(r"\b(https?)://(?:[^\s/@]*@)?(\[[0-9a-fA-F:]+\]|[\w.-]+)(?::(\d{1,5}))?")
_MIRROR_VARIABLE = re.compile(r"(?i)(pip|uv|npm_config|conda|mamba)_\w*(index|links|registry|channel)\w*")
_MIRROR_FILES = {
    "pip": ("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf"),
    "uv": ("/etc/uv/uv.toml", "~/.config/uv/uv.toml"),
    "conda": ("/etc/conda/.condarc", "~/.condarc", "~/.mambarc"),
    "npm": ("~/.npmrc",),
}
_USER_FOLDERS = {"pip": "~/.local", "uv": "~/.local", "pipx": "~/.local", "gem": "~/.local/share/gem"}


def which(word: str, env: Mapping[str, str], cwd: str) -> str | None:
    if "/" in word:
        return os.path.normpath(absolute(word, home=env.get("HOME", ""), base=cwd))
    return shutil.which(word, path=env.get("PATH"))


def _prefix_of(program: str | None, own_prefixes: list[str]) -> str | None:
    """The environment whose `bin` holds the program."""
    if program is None:
        return None
    prefix = parent(parent(program))
    if parent(program).endswith("/shims"):
        # A version manager's stand-in most likely leads to the Python that runs this sandbox.
        return next((own for own in own_prefixes if within(own, prefix)), None)
    if not os.path.exists(f"{prefix}/pyvenv.cfg"):
        prefix = parent(parent(os.path.realpath(program)))
    return "/usr/local" if prefix in ("/", "/usr") else prefix


def _conda_prefix(name: str, program_prefix: str | None, env: Mapping[str, str]) -> str | None:
    base = env.get("MAMBA_ROOT_PREFIX") or program_prefix
    if not name:
        return env.get("CONDA_PREFIX") or base
    if base is None or name == "base":
        return base
    return f"{base}/envs/{name}" if os.access(base, os.W_OK) else f"~/.conda/envs/{name}"


def install_folder(part: Part, env: Mapping[str, str], cwd: str, own_prefixes: list[str]) -> str | None:
    """The folder that the installer changes, if it is known and is not just the project's."""
    install = part.install
    if install is None or install.scope == "project":
        return None
    if install.location_kind == "folder":
        return install.location
    user = env.get("PYTHONUSERBASE") if install.tool == "pip" else None
    user = user or _USER_FOLDERS.get(install.tool)
    if install.scope == "user":
        return user
    program = install.location if install.location_kind == "python" else install.executable
    prefix = _prefix_of(which(program, env, cwd), own_prefixes)
    if install.tool == "conda":
        return _conda_prefix(install.location, prefix, env)
    if install.tool == "uv" and install.location_kind != "python":
        active = env.get("VIRTUAL_ENV") or env.get("CONDA_PREFIX")
        return active if install.scope != "global" else _prefix_of(which("python3", env, cwd), own_prefixes)
    if install.tool == "npm":
        return env.get("npm_config_prefix") or _prefix_of(which("node", env, cwd), own_prefixes)
    if install.tool not in ("pip", "uv") or prefix is None:
        return None
    falls_back = os.path.exists(prefix) and not os.access(f"{prefix}/lib", os.W_OK)
    return user if falls_back and not os.path.exists(f"{prefix}/pyvenv.cfg") else prefix


def mirrors(part: Part, env: Mapping[str, str]) -> list[str]:
    """The hosts that the command line and the tool's settings name. They are often on a private network."""
    texts = [*part.words, *(value for name, value in env.items() if _MIRROR_VARIABLE.fullmatch(name))]
    for path in _MIRROR_FILES.get(part.install.tool if part.install else "", ()):
        with (
            suppress(OSError),
            open(absolute(path, home=env.get("HOME", ""), base="/"), errors="replace") as file,
        ):
            texts += (line for line in file.readlines(2**16) if not line.lstrip().startswith(("#", ";")))
    found = ((canonical_host(host), port, scheme) for scheme, host, port in _URL.findall(" ".join(texts)))
    hosts = (
        endpoint(host, int(port or (443 if scheme == "https" else 80)))
        for host, port, scheme in found
        if host and 0 < int(port or 1) < 65536
    )
    return list(dict.fromkeys(hosts))


def names_packages(part: Part, cwd: str) -> bool:
    """Whether it asks for something by name, as opposed to only files and folders that are here."""
    verbs = [
        at for at, word in enumerate(part.leading) if word in ("install", "add", "i", "create", "download")
    ]
    operands = part.leading[verbs[0] + 1 :] if verbs else ()
    paths = (os.path.join(cwd, word.removeprefix("file:").partition("[")[0]) for word in operands)
    return not all(map(os.path.lexists, paths))
