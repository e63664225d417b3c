"""Child sandboxes: the same workspace under narrower settings, in an enclosure of their own."""

import os
from dataclasses import replace
from typing import Any

import msgspec

from ..policy.errors import SandboxError
from ..policy.model import Limits, Policy
from ..policy.narrowing import limit_values, narrow_limits
from ..supervisor.messages import Setup
from .handle import Handle


def _setup_under(parent: Handle, policy: Policy, limits: Limits) -> Setup:
    setup = parent.setup
    most, own = limit_values(setup.limits), limit_values(limits)
    lowest: dict[str, Any] = {name: min(value, most.get(name, value)) for name, value in own.items()}
    return msgspec.structs.replace(
        setup,
        parent=parent.id,
        policy=replace(setup.policy, allow_unconfined=False),
        narrowings=(*setup.narrowings, policy),
        limits=replace(setup.limits, **lowest),
        notebook=False,
    )


def open_child(parent: Handle, policy: Policy, limits: Limits) -> Handle:
    """Raises `PolicyError` unless both only narrow."""
    narrow_limits(limits, parent.setup.limits)
    parent.start()
    handle = Handle(
        f"{parent.id[:80]}.{os.urandom(3).hex()}", _setup_under(parent, policy, limits), parent.approver
    )
    handle.check_lease = parent.check_lease
    handle.start()

    def follow() -> None:
        """A child that cannot take on its parent's new settings must not go on under the old ones."""
        try:
            setup = _setup_under(parent, policy, limits)
            if handle.status == "running":
                handle.configure(setup)
            handle.setup = setup
        except SandboxError:
            handle.close()

    still_open = {other: follows for other, follows in parent.children.items() if other.status != "closed"}
    parent.children = still_open | {handle: follow}
    return handle


def family(handle: Handle) -> list[Handle]:
    """The sandbox, and all that descend from it."""
    return [handle, *(member for child in handle.children for member in family(child))]
