"""What follows from a command's classification: run it confined, ask first, or refuse."""

import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .grants import Need
from .model import ACTIONS, Policy
from .shell import Classification, Part

# A part's action where neither `actions` nor `rules` says otherwise. Any other capability is allowed.
_DEFAULTS = {
    "standard": {"critical": "deny"},
    "strict": {
        **dict.fromkeys(("unknown", "modify", "service-control", "package-install", "privilege"), "ask"),
        **dict.fromkeys(("credential", "critical"), "deny"),
    },
}
_OUTSIDE_ROUTES = ("service", "container", "system-package", "privilege")
# Naming one of these says nothing about what will run, so a grant covers only the very same command.
_RUNS_ANYTHING = ("", "sh", "bash", "dash", "zsh", "eval", "source", ".", "exec", "xargs", "awk")
_NAMES_NO_FILE = ("", "cd", "echo", "printf", "env", "time", "timeout", "nice", "set", "export", "sleep")
_OPTION_OR_NUMBER = re.compile(r"-\w*|\d+")
_PLAIN_NAME = re.compile(r"\S+ \w[\w.-]*")


class Facts(NamedTuple):
    """What the supervisor found out about this command and its host."""

    text: str
    # The targets of the `run` grants that are in force.
    granted_runs: Collection[str] = ()
    can_succeed_outside: Callable[[Part], bool] = lambda part: True
    # The secrets, environments and hosts that a part needs and the command does not have.
    lacks: Callable[[Part], list[Need]] = lambda part: []


@dataclass(frozen=True)
class Decision:
    """`action` is `run`, `ask` or `refuse`. `setting` is the `Policy` argument that would lift a refusal."""

    action: str
    reason: str
    needs: list[Need] = field(default_factory=list)
    program: str = ""
    setting: str = ""


def part_text(part: Part) -> str:
    return " ".join(part.words) or part.program


def _matches(rule: str, part: Part) -> bool:
    words = tuple(rule.split())
    spellings = (part.leading, part.words, (part.program, *part.words[1:]))
    return any(spelling[: len(words)] == words for spelling in spellings)


class _Action(NamedTuple):
    name: str
    source: str
    rule: str = ""
    explicit: bool = False


def _strictest(*actions: _Action) -> _Action:
    return min(actions, key=lambda action: (ACTIONS.index(action.name), -len(action.rule)))


def _action_under(policy: Policy, preset: str | None, part: Part) -> _Action | None:
    action = None
    if chosen := (policy.actions or {}).get(part.capability):
        action = _Action(chosen, f"actions[{part.capability!r}]", explicit=True)
    elif preset:
        action = _Action(_DEFAULTS[preset].get(part.capability, "allow"), f"preset={preset}")
    matched = [
        _Action(name, f"rules[{rule!r}]", rule, explicit=True)
        for rule, name in (policy.rules or {}).items()
        if _matches(rule, part)
    ]
    # A rule can add or skip a prompt, but it does not lift a denial.
    return _strictest(*matched) if matched and not (action and action.name == "deny") else action


def _action(policy: Policy, narrowings: Sequence[Policy], part: Part) -> _Action:
    actions = [_action_under(policy, policy.preset, part)]
    for narrower in narrowings:
        actions.append(
            _action_under(narrower, narrower.preset if narrower.preset != policy.preset else None, part)
        )
    return _strictest(*filter(None, actions))


def _why(part: Part) -> str:
    return f"{part.program or part_text(part)}: {part.reason}"


def _run_target(part: Part, action: _Action, text: str) -> str:
    if action.rule:
        return action.rule
    if part.program in _RUNS_ANYTHING or not part.leading:
        return text
    return part.words[0] if "/" in part.words[0] and not part.install else part.program


def _covers(granted: str, target: str, part: Part) -> bool:
    """A grant may also name more words than were asked for, as `mkdir -p` does."""
    return granted == target or (granted.startswith(f"{target} ") and _matches(granted, part))


def _is_incidental(part: Part) -> bool:
    """Whether the part only filters or prints, or sends output to a file in the current folder."""
    if part.capability == "observe":
        return part.program in _NAMES_NO_FILE or all(
            _OPTION_OR_NUMBER.fullmatch(word) for word in part.words[1:]
        )
    return part.capability == "modify" and not part.leading and bool(_PLAIN_NAME.fullmatch(part_text(part)))


def kinds_of(classification: Classification) -> frozenset[str]:
    """What a grant of a secret or an environment is bound to: all that the command runs, but for filters."""
    kinds = set()
    for part in classification.parts:
        if part.install:
            kinds.add(f"{part.install.tool} install")
        elif not _is_incidental(part):
            plain = part.program not in _RUNS_ANYTHING and part.words
            kinds.add(part.words[0] if plain else part_text(part))
    return frozenset(kinds)


def bind_to(kinds: frozenset[str]) -> str:
    return shlex.join(sorted(kinds))


def is_bound_to(bound_to: str, kinds: frozenset[str]) -> bool:
    """A command that has no kind gets no grant that is bound."""
    try:
        return not bound_to or (bool(kinds) and kinds <= set(shlex.split(bound_to)))
    except ValueError:
        return False


def _lifting(part: Part, action: _Action) -> str:
    if action.rule:
        return f"rules={{{action.rule!r}: 'ask'}}"
    if part.capability == "credential" and not action.explicit:
        return "preset='standard'"
    return f"actions={{{part.capability!r}: 'ask'}}"


def _leaving(
    parts: tuple[Part, ...], outside: list[Part], policy: Policy, narrowings: Sequence[Policy], text: str
) -> Decision:
    first = outside[0]
    reason = f"{_why(first)}, which cannot work inside the sandbox"
    if any(
        narrower._given().keys() - {"allow_unconfined", "actions", "rules", "preset"}
        for narrower in narrowings
    ):
        return Decision("refuse", f"{reason}, and a narrowed command cannot leave it", program=first.program)
    if not policy.allow_unconfined or any(narrower.allow_unconfined is False for narrower in narrowings):
        return Decision("refuse", reason, program=first.program, setting="allow_unconfined=True")
    if any(part not in outside and not part.elevated and part.capability != "observe" for part in parts):
        lines = sorted({part.line for part in outside})
        where = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"
        names = ", ".join(dict.fromkeys(part_text(part)[:60] for part in outside if not part.elevated))
        advice = f"{reason}, and the rest must not leave it. Move {where} ({names}) to a cell of its own"
        return Decision("refuse", advice, program=first.program)
    return Decision("ask", reason, [Need("unconfined", text)], first.program)


def decide(
    classification: Classification, policy: Policy, narrowings: Sequence[Policy], facts: Facts
) -> Decision:
    """`policy` has every field set."""
    judged = [(part, _action(policy, narrowings, part)) for part in classification.parts]
    for part, action in judged:
        if action.name == "deny":
            reason = f"{_why(part)} ({part.capability}), which {action.source} denies"
            own = _action_under(policy, policy.preset, part) == action
            return Decision(
                "refuse", reason, program=part.program, setting=_lifting(part, action) if own else ""
            )

    open_parts = [
        (part, action) for part, action in judged if not (action.explicit and action.name == "allow")
    ]
    elsewhere = [part for part, _ in open_parts if part.route in _OUTSIDE_ROUTES]
    # What fails outside the sandbox as well may as well fail inside it, with no prompt.
    doomed = [part for part in elsewhere if not facts.can_succeed_outside(part)]
    doomed += [
        part for part, _ in open_parts if part.elevated and any(p.route == "privilege" for p in doomed)
    ]
    if outside := [part for part in elsewhere if part not in doomed]:
        return _leaving(classification.parts, outside, policy, narrowings, facts.text)

    needs: dict[Need, str] = {}
    for part, action in open_parts:
        # A program that is named by its path may be the workspace's own, whatever it is called.
        if part in doomed and not action.explicit and "/" not in part.words[0]:
            continue
        target = _run_target(part, action, facts.text)
        if action.name == "ask" and not any(_covers(run, target, part) for run in facts.granted_runs):
            needs.setdefault(
                Need("run", target), f"{_why(part)} ({part.capability}), and {action.source} asks"
            )
        for need in facts.lacks(part):
            needs.setdefault(need, _why(part))
    restricted = any(set((p.rules or {}).values()) - {"allow"} for p in (policy, *narrowings))
    if restricted and not classification.complete and facts.text not in facts.granted_runs:
        needs[Need("run", facts.text)] = "some of it cannot be read, so the rules cannot be applied"
    if needs:
        return Decision(
            "ask", "; ".join(list(dict.fromkeys(needs.values()))[:3]), list(needs), classification.program
        )
    source = next(
        (action.source for part, action in judged if part.capability == classification.capability), ""
    )
    return Decision("run", f"{source or 'the policy'} lets {classification.capability} commands run confined")
