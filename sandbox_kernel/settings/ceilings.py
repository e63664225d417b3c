"""Combines ceilings. Where two entries cannot be compared, neither is kept, which is the stricter choice."""

import ipaddress
import os
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import PurePath
from typing import Any, TypeVar

from ..policy.hosts import HostPattern, parse_host
from ..policy.model import SCALES, Ceiling, Limits

_Value = TypeVar("_Value", Ceiling, Limits)


def _covers_host(wide: str, narrow: str) -> bool:
    if "/" in wide and "/" in narrow:
        outer, inner = ipaddress.ip_network(wide), ipaddress.ip_network(narrow)
        return inner.network_address in outer and inner.broadcast_address in outer
    return HostPattern(wide).matches(narrow, None)


def _common_host(first: str, second: str) -> str | None:
    one, other = parse_host(first), parse_host(second)
    if one.port and other.port and one.port != other.port:
        return None
    for wide, narrow in ((one, other), (other, one)):
        if _covers_host(wide.host, narrow.host):
            return str(HostPattern(narrow.host, one.port or other.port))
    return None


def _common_path(first: str, second: str) -> str | None:
    # `~` and relative paths mean something only once there is a user and a workspace.
    if first.startswith("~") != second.startswith("~"):
        return None
    for wide, narrow in ((first, second), (second, first)):
        outer, inner = PurePath(os.path.normpath(wide)), PurePath(os.path.normpath(narrow))
        if outer.anchor == inner.anchor and inner.is_relative_to(outer):
            return None if ".." in inner.relative_to(outer).parts else narrow
    return None


def _overlap(common: Callable[[str, str], str | None]) -> Callable[[Sequence[str], Sequence[str]], list[str]]:
    return lambda firsts, seconds: [both for a in firsts for b in seconds if (both := common(a, b))]


_COMBINE: dict[str, Callable[[Any, Any], Any]] = {
    "mode": lambda a, b: min(a, b, key=SCALES["mode"].index),
    "network": lambda a, b: min(a, b, key=SCALES["network"].index),
    "allow_hosts": _overlap(_common_host),
    "writable": _overlap(_common_path),
    "hidden": lambda a, b: (*a, *b),
    "limits": lambda a, b: strictest(a, b),
    "approvals": lambda a, b: [kind for kind in a if kind in b],
    "allow_output_scripts": min,
    "contact": lambda a, b: b,
    **{field.name: min for field in fields(Limits)},
}


def strictest(first: _Value, second: _Value) -> _Value:
    """No more than either allows. The contact of `second` wins."""
    combined = {}
    for field in fields(first):
        a, b = getattr(first, field.name), getattr(second, field.name)
        combined[field.name] = b if a is None else a if b is None else _COMBINE[field.name](a, b)
    return type(first)(**combined)
