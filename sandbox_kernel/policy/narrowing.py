"""Authority only shrinks on the way down: from the ceiling to the sandbox, and from the sandbox to a call."""

from dataclasses import replace

from .errors import PolicyError
from .layout import CEILING, SEALED
from .model import ACCESSES, ACTIONS, DEFAULT_LIMITS, DEFAULT_POLICY, SCALES, Ceiling, Limits, Policy
from .network import NetworkRules, covers
from .paths import DENY, FileRules
from .profiles import expand_hosts
from .units import format_duration, format_size


def format_limit(name: str, value: float) -> str:
    if name == "processes":
        return f"{value:g}"
    return format_size(value) if name == "memory" else format_duration(value)


def limit_values(limits: Limits | None) -> dict[str, float]:
    given = limits._given() if limits else {}
    return {name: value for name, value in given.items() if isinstance(value, int | float)}


def _up_to(field: str, most: str) -> tuple[str, ...]:
    return SCALES[field][: SCALES[field].index(most) + 1]


def contact_note(ceiling: Ceiling) -> str:
    return f" {ceiling.contact}" if ceiling.contact else ""


def above_ceiling(ceiling: Ceiling, field: str, asked: str, valid: tuple[str, ...] = ()) -> PolicyError:
    choices = f" Valid values: {', '.join(valid)}." if valid else ""
    message = f"{asked} is above the operator's ceiling.{choices}{contact_note(ceiling)}"
    return PolicyError(message, field=field, valid=valid)


def may_leave_sandbox(ceiling: Ceiling) -> bool:
    """Outside the sandbox no cap holds, so any cap on access rules it out."""
    capped = (
        ceiling.mode not in (None, "danger-full-access")
        or ceiling.network not in (None, "allow-all")
        or ceiling.allow_hosts is not None
        or ceiling.writable is not None
        or bool(ceiling.hidden)
    )
    return not capped and (ceiling.approvals is None or "unconfined" in ceiling.approvals)


def settle_policy(asked: Policy, configured: Policy, ceiling: Ceiling) -> Policy:
    """A sandbox's policy with every field set. Asking above the ceiling is an error; defaults bend to it."""
    policy = asked._over(configured._over(DEFAULT_POLICY))
    network = ceiling.network or "allow-all"
    if ceiling.allow_hosts is not None and network == "allow-all":
        network = "loopback"
    for name, most in (("mode", ceiling.mode), ("network", network)):
        if most and getattr(policy, name) not in (valid := _up_to(name, most)):
            if getattr(asked, name):
                raise above_ceiling(ceiling, name, f"{name}={getattr(asked, name)}", valid)
            policy = Policy(**{name: most})._over(policy)  # type: ignore[arg-type]
    if ceiling.allow_hosts is not None:
        for pattern in expand_hosts(asked.allow_hosts or ()):
            if not covers(expand_hosts(ceiling.allow_hosts), *pattern):
                raise above_ceiling(ceiling, "allow_hosts", f"The host {pattern}", tuple(ceiling.allow_hosts))
    if not may_leave_sandbox(ceiling):
        if asked.allow_unconfined:
            raise above_ceiling(ceiling, "allow_unconfined", "allow_unconfined=True")
        policy = replace(policy, allow_unconfined=False)
    return policy


def settle_limits(asked: Limits, configured: Limits, ceiling: Ceiling) -> Limits:
    values = limit_values(asked._over(configured._over(DEFAULT_LIMITS)))
    for name, most in limit_values(ceiling.limits).items():
        if limit_values(asked).get(name, 0) > most:
            asked_text = f"{name}={format_limit(name, values[name])}"
            raise above_ceiling(ceiling, name, asked_text, (f"up to {format_limit(name, most)}",))
        values[name] = min(values.get(name, most), most)
    return Limits(**values)  # type: ignore[arg-type]


def bend(policy: Policy, limits: Limits, ceiling: Ceiling) -> tuple[Policy, Limits]:
    """What is settled already, under one more ceiling."""
    return settle_policy(Policy(), policy, ceiling), settle_limits(Limits(), limits, ceiling)


def check_paths_possible(policy: Policy, files: FileRules, ceiling: Ceiling) -> None:
    for path, access in (policy.paths or {}).items():
        verdict = files.check(path, ACCESSES.index(access))
        if verdict.source.startswith(CEILING):
            raise above_ceiling(ceiling, "paths", f"{access.capitalize()} access to {path}")
        if verdict.source == SEALED:
            message = f"paths cannot open {path}: it holds Jupyter's secrets or sandbox-kernel's own state."
            raise PolicyError(message, field="paths")


def _wider(field: str, asked: str, has: str, valid: tuple[str, ...] = ()) -> PolicyError:
    choices = f" Valid values: {', '.join(valid)}." if valid else ""
    return PolicyError(
        f"{asked} is wider than the sandbox allows ({has}). One command can only narrow; "
        f"to widen, change the sandbox's own settings.{choices}",
        field=field,
        valid=valid,
    )


def check_narrows(narrower: Policy, policy: Policy, files: FileRules, network: NetworkRules) -> None:
    """Raises unless `narrower` asks for nothing beyond `policy`, whose rules are `files` and `network`."""
    for name in SCALES:
        asked, has = getattr(narrower, name), getattr(policy, name)
        if asked and asked not in _up_to(name, has):
            raise _wider(name, f"{name}={asked}", f"{name}={has}", _up_to(name, has))
    for name in ("gpu", "allow_unconfined"):
        if getattr(narrower, name) and not getattr(policy, name):
            raise _wider(name, f"{name}=True", f"{name}=False", ("False",))
    for path, access in (narrower.paths or {}).items():
        if (want := ACCESSES.index(access)) != DENY and not files.check(path, want).allowed:
            raise _wider("paths", f"{access.capitalize()} access to {path}", "it has none")
    for pattern in expand_hosts(narrower.allow_hosts or ()):
        if not network.check(*pattern).allowed:
            raise _wider("allow_hosts", f"The host {pattern}", "it is not among its hosts")
    for name in ("actions", "rules"):
        for key, action in (getattr(narrower, name) or {}).items():
            has = getattr(policy, name).get(key, "ask")
            if ACTIONS.index(action) > ACTIONS.index(has):
                raise _wider(name, f"{name}[{key!r}]={action}", f"at most {has}")


def narrow_limits(narrower: Limits, limits: Limits) -> Limits:
    most = limit_values(limits)
    for name, value in limit_values(narrower).items():
        if value > most.get(name, value):
            raise _wider(name, f"{name}={format_limit(name, value)}", format_limit(name, most[name]))
    return narrower._over(limits)
