"""This package's own views, which are known by the hash of their script.

They put the kernel's data in the page only as text. The approval card is not among them.
"""

import hashlib
from functools import cache

from ....widgets import sources
from .models import COMMON, Model, identity
from .shapes import Check, each, flag, matching, text

_STATE: dict[str, dict[str, Check]] = {
    "top": {},
    "strip": {},
    # The notice draws into the first element of this class, which must not be a part of the page itself.
    "block": {
        "slot": matching(r"sk-slot-[0-9a-f]+"),
        "needs": each(each(text)),
        "allowed": flag,
        "result": text,
    },
}


def _digest(script: str) -> bytes:
    return hashlib.sha256(script.encode(errors="replace")).digest()


@cache
def _views() -> dict[bytes, Model]:
    names = identity("anywidget", "AnyModel", "anywidget", "AnyView")
    views = {}
    for name, checks in _STATE.items():
        script, styles = sources.read(name)
        # anywidget replaces the page's style sheet that has this id.
        pinned = names | {"_esm": script, "_css": styles, "_anywidget_id": f"sandbox_kernel.{name}"}
        views[_digest(script)] = Model(pinned, COMMON | checks, "own")
    return views


def find(script: object) -> Model | None:
    return _views().get(_digest(script)) if isinstance(script, str) else None
