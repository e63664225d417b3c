"""`Policy`, `Limits` and `Ceiling`: validated values in which an unset field inherits."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from .errors import PolicyError, one_of
from .hosts import parse_host
from .units import parse_count, parse_duration, parse_size

# Each scale runs from the least authority to the most.
SCALES = {
    "mode": ("read-only", "workspace-write", "danger-full-access"),
    "network": ("deny", "loopback", "allow-all"),
    "preset": ("strict", "standard"),
    "baseline": ("deny", "read"),
}
ACCESSES = ("deny", "read", "write")
ACTIONS = ("deny", "ask", "allow")

# Least serious first.
CAPABILITIES = (
    "observe",
    "use",
    "unknown",
    "modify",
    "service-control",
    "package-install",
    "privilege",
    "credential",
    "critical",
)
NEED_KINDS = ("run", "read", "write", "host", "socket", "unconfined")


def path_text(field: str, path: object) -> str:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise PolicyError(f"{field} cannot hold {path!r}. Give a path, such as 'data'.", field=field)
    return text


def _rule_text(field: str, words: object) -> str:
    if not isinstance(words, str) or not words.split():
        raise PolicyError(f"{field} cannot hold {words!r}. Give leading words, as 'git push'.", field=field)
    return " ".join(words.split())


def _host_text(field: str, pattern: object) -> str:
    return str(parse_host(pattern, field))


def _items(field: str, values: object, read: Callable[[str, object], str]) -> tuple[str, ...]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise PolicyError(f"{field} must be a list, such as [{values!r}].", field=field)
    return tuple(dict.fromkeys(read(field, value) for value in values))


def _table(
    field: str, table: object, read_key: Callable[[str, object], str], valid: Sequence[str]
) -> dict[str, str]:
    if not isinstance(table, Mapping):
        raise PolicyError(
            f"{field} must be a dict whose values are {', '.join(valid)}; got {table!r}.",
            field=field,
            valid=valid,
        )
    try:
        return {read_key(field, key): one_of(f"{field}[{key!r}]", table[key], valid) for key in table}
    except PolicyError as error:
        error.field = field
        raise


def _switch(field: str, value: object) -> bool:
    if not isinstance(value, bool):
        valid = ("True", "False")
        raise PolicyError(
            f"{field} cannot be {value!r}. Valid values: True, False.", field=field, valid=valid
        )
    return value


def _scale(field: str, value: object) -> str:
    return one_of(field, value, SCALES[field])


_READERS: dict[str, Callable[[str, object], object]] = {
    **dict.fromkeys(SCALES, _scale),
    "allow_hosts": lambda field, value: _items(field, value, _host_text),
    "paths": lambda field, value: _table(field, value, path_text, ACCESSES),
    "actions": lambda field, value: _table(field, value, lambda f, k: one_of(f, k, CAPABILITIES), ACTIONS),
    "rules": lambda field, value: _table(field, value, _rule_text, ACTIONS),
    "gpu": _switch,
    "allow_unconfined": _switch,
    "allow_output_scripts": _switch,
    "wall_time": parse_duration,
    "cpu_time": parse_duration,
    "memory": parse_size,
    "processes": parse_count,
    "writable": lambda field, value: _items(field, value, path_text),
    "hidden": lambda field, value: _items(field, value, path_text),
    "approvals": lambda field, value: _items(field, value, lambda f, k: one_of(f, k, NEED_KINDS)),
}


@dataclass(frozen=True, repr=False)
class _Settings:
    def __post_init__(self) -> None:
        for name, value in self._given().items():
            if name in _READERS:
                object.__setattr__(self, name, _READERS[name](name, value))

    def _given(self) -> dict[str, object]:
        return {
            name: value for name in self.__dataclass_fields__ if (value := getattr(self, name)) is not None
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._given().items())})"

    def _over(self, base: Self) -> Self:
        """These settings, with `base` filling in the fields that are not set."""
        return replace(base, **self._given())


@dataclass(frozen=True, repr=False)
class Policy(_Settings):
    """What commands may touch. A field that is not set inherits."""

    mode: str | None = None
    network: str | None = None
    allow_hosts: Sequence[str] | None = None
    paths: Mapping[str, str] | None = None
    preset: str | None = None
    baseline: str | None = None
    gpu: bool | None = None
    actions: Mapping[str, str] | None = None
    rules: Mapping[str, str] | None = None
    allow_unconfined: bool | None = None


@dataclass(frozen=True, repr=False)
class Limits(_Settings):
    """What one command's whole process tree may use. Text such as `2G` or `5m` becomes bytes or seconds."""

    wall_time: float | str | None = None
    cpu_time: float | str | None = None
    memory: int | str | None = None
    processes: int | str | None = None


@dataclass(frozen=True, repr=False)
class Ceiling(_Settings):
    """The most that the operator lets anyone have. A field that is not set caps nothing."""

    mode: str | None = None
    network: str | None = None
    allow_hosts: Sequence[str] | None = None
    writable: Sequence[str] | None = None
    hidden: Sequence[str] | None = None
    limits: Limits | None = None
    approvals: Sequence[str] | None = None
    contact: str | None = None
    allow_output_scripts: bool | None = None


DEFAULT_POLICY = Policy(
    mode="workspace-write",
    network="loopback",
    allow_hosts=(),
    paths={},
    preset="standard",
    baseline="read",
    gpu=True,
    actions={},
    rules={},
    allow_unconfined=False,
)
DEFAULT_LIMITS = Limits(processes=2048)


def narrowed_policy(policy: Policy, narrower: Policy) -> Policy:
    """The two together, as far as one policy can say it. What is enforced is each of them in turn."""
    changes: dict[str, Any] = {
        name: min(getattr(policy, name), getattr(narrower, name) or scale[-1], key=scale.index)
        for name, scale in SCALES.items()
    }
    for name, scale in (("paths", ACCESSES), ("actions", ACTIONS), ("rules", ACTIONS)):
        old, new = getattr(policy, name), getattr(narrower, name) or {}
        changes[name] = old | {
            key: min(value, old.get(key, value), key=scale.index) for key, value in new.items()
        }
    for name in ("gpu", "allow_unconfined"):
        changes[name] = getattr(policy, name) and getattr(narrower, name) is not False
    return Policy(**changes)._over(Policy(allow_hosts=narrower.allow_hosts)._over(policy))


def text_options(field: str, value: object) -> dict[str, str]:
    if isinstance(value, Mapping) and all(
        isinstance(name, str) and isinstance(text, str | os.PathLike) for name, text in value.items()
    ):
        return {name: path_text(f"{field}[{name!r}]", text) for name, text in value.items()}
    raise PolicyError(
        f"{field} cannot be {value!r}. Map names to text, as in {{'image': 'debian'}}.", field=field
    )
