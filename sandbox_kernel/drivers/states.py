"""The statuses of a sandbox's record, and the ways between them.

Invariants:
- A record is read and changed only under its store's lock, and no driver is called under that lock.
- A status in `UNDER_WAY` is written only by the holder of the lease. With no holder, it reads as `failed`.
- A change that fails ends in `failed`, from where the sandbox can be woken or destroyed.
"""

from typing import NamedTuple


class Transition(NamedTuple):
    sources: tuple[str, ...]
    during: str
    result: str


TRANSITIONS = {
    "create": Transition((), "creating", "ready"),
    "open": Transition(("ready",), "ready", "ready"),
    "stop": Transition(("ready",), "stopping", "stopped"),
    "wake": Transition(("stopped", "failed"), "waking", "ready"),
    "destroy": Transition(("ready", "stopped", "failed", "gone"), "destroying", "destroyed"),
}
UNDER_WAY = tuple(step.during for step in TRANSITIONS.values() if step.during != step.result)

# What a record becomes when its workspace is, or is not, found.
PROBED = {("ready", False): "gone", ("stopped", False): "gone", ("gone", True): "ready"}

_ADVICE = {
    "ready": "It can be opened, stopped or destroyed.",
    "stopped": "Wake it first: Controller().wake({id!r}).",
    "failed": "Try again with Controller().wake({id!r}), or destroy it.",
    "gone": "Its workspace no longer exists. Destroy it to drop the record.",
}


def refusal(action: str, id: str, status: str, error: str | None, *, made: bool) -> str:
    advice = _ADVICE.get(status, "Try again when that is done.").format(id=id)
    if status == "failed" and not made:
        advice = "Create it again, or destroy it."
    cause = f" {error}" if error and status == "failed" else ""
    return f"Cannot {action} the sandbox {id}: its status is {status}.{cause} {advice}"
