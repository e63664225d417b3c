"""The locked kernel's own packages and profile, which nothing unconfined ever loads."""

import os
import site
import sys
import sysconfig
import zlib
from contextlib import suppress

from ...settings.autoload import ipython_dir


def _make_environment(path: str) -> None:
    from ...supervisor.own_environment import build_environment
    from ...supervisor.removal import remove_tree

    build_environment(sys.path, building := f"{path}.{os.urandom(4).hex()}", path)
    # Another kernel of this workspace may have been quicker.
    with suppress(OSError):
        os.rename(building, path)
    remove_tree(building)


def _enter_environment(folder: str) -> None:
    """`%pip`, `!pip` and `sys.executable` lead there. `sys.prefix` stays, since libraries find data by it."""
    which = zlib.crc32(os.fsencode(f"{sys.executable} {sys.version}"))
    if not os.path.exists(path := f"{folder}/python-{which:08x}"):
        _make_environment(path)
    before = list(sys.path)
    packages = sysconfig.get_path("purelib", "venv", {"base": path})
    for name in sorted(os.listdir(packages)):
        if name.endswith(".pth") and name != "owner.pth":
            site.addpackage(packages, name, None)
    first = next((at for at, entry in enumerate(before) if entry.endswith("-packages")), len(before))
    sys.path[:] = [*before[:first], packages, *sys.path[len(before) :], *before[first:]]
    sys.executable = f"{path}/bin/python"
    os.environ["VIRTUAL_ENV"] = path
    os.environ["PATH"] = f"{path}/bin:{os.environ.get('PATH', os.defpath)}"


def _move_matplotlib(folder: str) -> None:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    if os.path.exists(usual := os.environ.get("MPLCONFIGDIR") or f"{config}/matplotlib"):
        os.environ.setdefault("MATPLOTLIBRC", usual)
    os.environ["MPLCONFIGDIR"] = f"{folder}/matplotlib"


def move_in(folder: str) -> str:
    """Returns the user's own IPython profile, which can still be read."""
    os.makedirs(folder, exist_ok=True)
    _enter_environment(folder)
    _move_matplotlib(folder)
    users_profile = os.path.join(ipython_dir(), "profile_default")
    os.environ["IPYTHONDIR"] = f"{folder}/ipython"
    return users_profile
