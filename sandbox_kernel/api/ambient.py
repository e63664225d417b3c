"""What the notebook extension lends to every sandbox in this process while it is loaded."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..policy.errors import SandboxDeniedError

if TYPE_CHECKING:
    from ..supervisor.guest.greeting import Greeting
    from .approvals import Approver
    from .sandbox import Sandbox

approver: "Approver | None" = None
current_cell: Callable[[], str | None] | None = None
notebook_sandbox: "Callable[[], Sandbox] | None" = None
# Set in a locked kernel, for good.
locked: "Greeting | None" = None


def refusal(what: str) -> SandboxDeniedError:
    return SandboxDeniedError(
        f"{what} is not available in a locked kernel, whose policy is set by `sandbox-kernel install-kernel` "
        "and whose requests are answered in the Sandbox panel or with `sandbox-kernel approve`. "
        "%%sandbox and sandbox_kernel.current().run(policy=...) can narrow one command."
    )


def require_unlocked(what: str) -> None:
    """For a clear error. The guard is the supervisor's."""
    if locked:
        raise refusal(what)
