"""Shows what the sandbox has to say about a command that has ended."""

import os
import sys
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from .._imports import trusted_imports
from ..api.job import Job
from ..policy.errors import SandboxError
from ..policy.grants import Need
from .cell_display import CellDisplay, current_origin, is_attended
from .magics.access import add_grant
from .notebook import Notebook

if TYPE_CHECKING:
    from ..widgets.block import BlockNotice

_MOST_IN_A_CELL = 3
_MOST_ALIVE = 30


class _Shown(NamedTuple):
    run: str
    needs: Sequence[Need]
    notice: "BlockNotice"


_shown: deque[_Shown] = deque()


def show_notes(notebook: Notebook, job: Job) -> None:
    if job.ending is None:
        return
    print(job.ending.notes, end="", file=sys.stderr, flush=True)
    origin, needs = current_origin(notebook.shell), job.ending.remedies
    if not needs or origin is None or not is_attended(origin):
        return
    run = origin["header"]["msg_id"]
    earlier = [shown.needs for shown in list(_shown) if shown.run == run]
    if needs in earlier or len(earlier) >= _MOST_IN_A_CELL:
        return
    notice = _make_notice(notebook, needs)
    CellDisplay(notebook.shell, origin, notice.slot_bundle())
    _shown.append(_Shown(run, needs, notice))
    if len(_shown) > _MOST_ALIVE:
        _shown.popleft().notice.close()


def _make_notice(notebook: Notebook, needs: Sequence[Need]) -> "BlockNotice":
    with trusted_imports():
        from ..widgets.block import BlockNotice
        from ..widgets.clicks import on_message

    notice = BlockNotice(f"sk-slot-{os.urandom(8).hex()}", needs)
    visit = notebook.visit

    def allow(_: object) -> None:
        if notebook.visit is not visit:
            notice.result = "Another sandbox is in use now. Run the cell again."
            return
        try:
            for need in needs:
                add_grant(notebook, need)
        except SandboxError as error:
            notice.result = str(error)
        else:
            notice.allowed, notice.result = True, "Allowed until restart. Run the cell again."

    on_message(notice, allow)
    return notice


def close_notices() -> None:
    while _shown:
        _shown.popleft().notice.close()
