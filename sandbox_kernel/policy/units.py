"""Sizes, durations and counts, read as people type them."""

import math
import re

from .errors import PolicyError

# Every size prefix is binary: `2G`, `2GB` and `2 GiB` are the same, as in Docker.
_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix in ("", "b", "i", "ib")
}
_SECONDS = {
    name: seconds
    for names, seconds in (
        (("ms", "msec"), 0.001),
        (("", "s", "sec", "secs", "second", "seconds"), 1),
        (("m", "min", "mins", "minute", "minutes"), 60),
        (("h", "hr", "hrs", "hour", "hours"), 3600),
        (("d", "day", "days"), 86400),
    )
    for name in names
}
_TERM = re.compile(r"(\d+(?:\.\d*)?(?:e\+?\d+)?|\.\d+)\s*([a-z]*)\s*")


def _amount(value: object, units: dict[str, int] | dict[str, float], *, sums: bool = False) -> float:
    """The value in base units, or NaN if it cannot be read. `sums` allows `1h 30m`."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value if abs(value) < 2**63 else math.nan
    if not isinstance(value, str) or len(value) > 64:
        return math.nan
    text = value.strip().lower()
    terms = _TERM.findall(text)
    if _TERM.sub("", text) or (len(terms) > 1 and not (sums and all(unit for _, unit in terms))):
        return math.nan
    return sum(float(number) * units.get(unit, math.nan) for number, unit in terms)


def _invalid(field: str, value: object, expected: str) -> PolicyError:
    return PolicyError(f"{field} cannot be {value!r}. Give {expected}.", field=field)


def parse_size(field: str, value: object) -> int:
    size = _amount(value, _BYTES)
    if not 1 <= size < 2**63:
        raise _invalid(field, value, "a positive number of bytes, or a size such as 512M, 2G or '1.5 GiB'")
    return int(size)


def parse_duration(field: str, value: object) -> float:
    seconds = _amount(value, _SECONDS, sums=True)
    if not 0 < seconds < 2**63:
        raise _invalid(field, value, "a positive number of seconds, or a duration such as 90s, 5m or 1h30m")
    return seconds


def parse_count(field: str, value: object) -> int:
    count = _amount(value, {"": 1})
    if not 1 <= count < 2**63 or count != int(count):
        raise _invalid(field, value, "a whole number, 1 or more")
    return int(count)


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if round(size, 1) < 1024:
            return f"{round(size, 1):g} {unit}"
        size /= 1024
    return f"{round(size, 1):g} TiB"


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{round(seconds, 2 if seconds < 1 else 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = ((minutes, "min"), (rest, "s")) if minutes < 60 else ((minutes // 60, "h"), (minutes % 60, "min"))
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount)
