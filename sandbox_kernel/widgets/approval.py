"""The card that asks for an approval."""

import time

import traitlets

from ..policy.display import visible
from ..supervisor.messages import ApprovalRequest
from . import phrases, sources
from .card import Card


class ApprovalCard(Card):
    """A click types its answer into the cell's input box that has this `prompt`, else sends it as `line`."""

    _esm, _css = sources.read("approval")
    content = traitlets.Dict().tag(sync=True)
    # The browser's clock may differ from the kernel's, so a view counts from when it got this.
    seconds_left = traitlets.Float(None, allow_none=True).tag(sync=True)

    def __init__(self, request: ApprovalRequest, prompt: str | None) -> None:
        content = {
            "prompt": prompt,
            "command": visible(request.command).rstrip("\n"),
            **phrases.request_fields(request),
        }
        left = None if request.expires is None else request.expires - time.time()
        super().__init__(content=content, seconds_left=left)
