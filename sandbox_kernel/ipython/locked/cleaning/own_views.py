"""This package's own views, which are known by the hash of their script.

They put the kernel's data in the page only as text. The approval card is not among them, nor the notice of a
block, with which a kernel could press the keys that run a cell of another notebook.
"""

import hashlib
from functools import cache

from ....widgets import sources
from .models import Model, identity

_NAMES = ("top", "strip")


def _digest(script: str) -> bytes:
    return hashlib.sha256(script.encode(errors="replace")).digest()


@cache
def _views() -> dict[bytes, Model]:
    names = identity("anywidget", "AnyModel", "anywidget", "AnyView")
    views = {}
    for name in _NAMES:
        script, styles = sources.read(name)
        # anywidget replaces the page's style sheet that has this id.
        pinned = names | {"_esm": script, "_css": styles, "_anywidget_id": f"sandbox_kernel.{name}"}
        views[_digest(script)] = Model(pinned, role="own")
    return views


def find(script: object) -> Model | None:
    return _views().get(_digest(script)) if isinstance(script, str) else None
