"""The backends that are installed, and those that `auto` tries."""

import sys

from .._plugins import PluginError, Plugins
from ..policy.errors import one_of

API_VERSION = 1
BACKENDS = Plugins("sandbox_kernel.backends", API_VERSION)
AUTOMATIC: tuple[str, ...] = {"darwin": ("seatbelt",), "win32": ("windows",)}.get(
    sys.platform, ("bubblewrap", "landlock")
)


def backend_names() -> tuple[str, ...]:
    return tuple(dict.fromkeys(("auto", *AUTOMATIC, *BACKENDS.names())))


def backend_options(name: str) -> tuple[str, ...]:
    """None for a backend that cannot be loaded: its trial will say why."""
    try:
        return () if name == "auto" else tuple(BACKENDS.load(name).options)
    except PluginError:
        return ()


def check_backend_name(name: object) -> str:
    # Reading every package's entry points would slow each start.
    return str(name) if name in ("auto", *AUTOMATIC) else one_of("backend", name, backend_names())
