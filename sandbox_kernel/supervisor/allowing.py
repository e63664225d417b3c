"""Turns what an owner asks to allow into needs, or says why that cannot be allowed."""

import os

from ..backends.base import Access
from ..policy.advice import reason_for
from ..policy.defaults import HIDDEN_IN_HOME
from ..policy.errors import PolicyError, one_of, suggestion
from ..policy.grants import Need
from ..policy.hosts import parse_host
from ..policy.model import path_text
from ..policy.paths import READ, WRITE, Verdict
from ..policy.profiles import PROFILES, expand_hosts
from .rulebook import Rulebook
from .site import moved_by_variables

_COMMON_STEPS = ("config", "cache", "local", "share", "appdata", "roaming", "library", "application support")


def secrets_by_name() -> dict[str, tuple[str, ...]]:
    named: dict[str, tuple[str, ...]] = {}
    for path in HIDDEN_IN_HOME:
        steps = (step.lstrip("._").lower() for step in path.split("/")[1:])
        name = next(step for step in steps if step not in _COMMON_STEPS)
        named[name] = (*named.get(name, ()), path)
    return named | {name: profile.logins for name, profile in PROFILES.items() if profile.logins}


def _secret_paths(name: str, rulebook: Rulebook) -> list[str]:
    if "/" in name or os.sep in name:
        return [rulebook.surveyor.real(name)]
    known = secrets_by_name()
    if (paths := known.get(name.lower().lstrip("."))) is None:
        raise PolicyError(
            f"There is no secret called {name!r}.{suggestion(name, known)} "
            f"Give its path, or one of: {', '.join(sorted(known))}.",
            field="secret",
            valid=sorted(known),
        )
    environ = rulebook.setup.owner.environ
    real = [rulebook.surveyor.real(moved_by_variables(path, environ)) for path in paths]
    return list(dict.fromkeys(filter(os.path.exists, real))) or real[:1]


def verdict_on(need: Need, access: Access) -> Verdict:
    """The worst that the command's rules say of this need."""
    if need.kind in ("read", "write"):
        return access.files.check(need.target, READ if need.kind == "read" else WRITE)
    if need.kind == "socket":
        verdict = access.files.check(need.target, READ) if need.target.startswith("/") else Verdict("allow")
        return verdict if verdict.action == "refuse" else access.network.check_socket(need.target)
    if need.kind != "host":
        return Verdict("ask")
    verdicts = [access.network.check(*pattern) for pattern in expand_hosts([need.target])]
    return min(verdicts, key=lambda verdict: ("refuse", "ask", "allow").index(verdict.action))


def needs_for(kind: str, target: str, rulebook: Rulebook, access: Access) -> list[Need]:
    path_text(kind := one_of("kind", kind, ("read", "write", "host", "socket", "secret", "run")), target)
    if kind == "secret":
        needs = [Need("read", path) for path in _secret_paths(target, rulebook)]
    elif kind == "host":
        needs = [Need(kind, str(parse_host(target, "host")))]
    elif kind == "run" or (kind == "socket" and target.startswith("@")):
        needs = [Need(kind, target)]
    else:
        needs = [Need(kind, rulebook.surveyor.real(target))]
    for need in needs:
        if (verdict := verdict_on(need, access)).action == "refuse":
            reason = reason_for(verdict, rulebook.ceiling)
            raise PolicyError(f"{need.target} cannot be allowed: {reason}.", field=kind)
    return needs
