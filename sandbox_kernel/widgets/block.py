"""The notice of a block, with a button that allows it for next time."""

from collections.abc import Sequence

import traitlets

from ..policy.grants import Need
from . import phrases, sources
from .card import Card


class BlockNotice(Card):
    """Never displayed itself: it draws into an empty element, which is all that a saved notebook keeps."""

    _esm, _css = sources.read("block")
    slot = traitlets.Unicode().tag(sync=True)
    needs = traitlets.List[list[str]]().tag(sync=True)
    allowed = traitlets.Bool(False).tag(sync=True)
    result = traitlets.Unicode().tag(sync=True)

    def __init__(self, slot: str, needs: Sequence[Need]) -> None:
        super().__init__(slot=slot, needs=[list(phrases.need_parts(need)) for need in needs])

    def slot_bundle(self) -> dict[str, str]:
        return {"text/html": f'<div class="{self.slot}"></div>', "text/plain": ""}
