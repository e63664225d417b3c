"""Puts an agent's wish for more access to the approver. The wish itself grants nothing."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ..backends.base import Access
from ..policy.advice import describe
from ..policy.errors import PolicyError, SandboxDeniedError, one_of
from ..policy.grants import Need
from ..policy.paths import HIDDEN, within
from . import messages as m
from .admission import admit
from .allowing import needs_for, verdict_on
from .mediator import Mediator

if TYPE_CHECKING:
    from .sandbox import Box

_LONGEST_REASON = 500
_MOST_NEEDS = 20


def _must_be_bound(box: "Box", need: Need, access: Access) -> bool:
    if need.kind == "write" and box.rulebook.surveyor.in_environment(need.target):
        return True
    return verdict_on(need, access).source == HIDDEN


def _lacking(box: "Box", wish: m.Wish, access: Access) -> list[Need]:
    """Raises `PolicyError` for what no approver could give."""
    if len(wish.needs) > _MOST_NEEDS:
        raise PolicyError(f"At most {_MOST_NEEDS} things can be asked for. Ask for a folder, or for less.")
    needs = []
    for wanted in wish.needs:
        one_of("kind", wanted.kind, ("read", "write", "host", "socket"))
        needs += needs_for(wanted.kind, wanted.target, box.rulebook, access)
    needs = [need for need in dict.fromkeys(needs) if not verdict_on(need, access).allowed]
    for need in needs:
        if not box.grants.may_be_given(need.kind):
            raise PolicyError(f"The operator's ceiling does not allow asking for {describe(need)}.")
        if need.kind == "write" and any(within(home, need.target) for home in access.files.base.dotted):
            raise PolicyError(f"{need.target} is too wide to ask for. Name the folder that is needed.")
    return needs


async def refusal_of(box: "Box", mediator: Mediator, wish: m.Wish) -> str:
    """Why the wish was not met. If it was, the mediator's access now holds it."""
    needs = wish.needs[:_MOST_NEEDS]
    try:
        if not (needs := _lacking(box, wish, mediator.access)):
            return ""
        bound = any(_must_be_bound(box, need, mediator.access) for need in needs)
        answer = await mediator.ask(
            needs, f'The agent asks, saying: "{wish.reason[:_LONGEST_REASON]}"', bound=bound
        )
        if all(verdict_on(need, mediator.access).allowed for need in needs):
            return ""
        why = "Nobody answered in time" if answer == "expired" else "It was not approved"
        refusal = f"Asked for {', '.join(map(describe, needs))}. {why}."
    except PolicyError as error:
        refusal = str(error)
    mediator.refused("ask", ", ".join(need.target for need in needs), refusal)
    return refusal


async def ask_outside_command(box: "Box", call: m.FileCall, access: Access) -> Access:
    assert call.wish
    nothing = m.Command(command=":", env={}, cell=call.cell)
    admission = replace(admit(nothing, box.rulebook, box.grants), text=call.text, access=access)
    mediator = Mediator(box, call.call, nothing, admission)
    if refusal := await refusal_of(box, mediator, call.wish):
        raise SandboxDeniedError(refusal, operation="ask", target=call.wish.needs[0].target)
    return mediator.access
