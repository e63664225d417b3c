"""What the notebook extension lends to every sandbox in this process while it is loaded."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .approvals import Approver
    from .sandbox import Sandbox

approver: "Approver | None" = None
current_cell: Callable[[], str | None] | None = None
notebook_sandbox: "Callable[[], Sandbox] | None" = None
