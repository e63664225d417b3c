"""Checks what callers pass, so that a mistake fails at once and names the argument."""

import inspect
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import IO, TypeVar

from ..policy.environment import is_basic
from ..policy.errors import PolicyError

T = TypeVar("T")
PathLike = str | os.PathLike[str]
CommandLike = str | Sequence[PathLike]
Input = str | bytes | IO[str] | IO[bytes]

# For options that come from habits of `subprocess`.
_OTHER_WORDS = {
    "input": "stdin",
    "shell": "a string for bash, or a list to run a program directly",
    "stderr": "the result's stderr, or output='combined'",
    **dict.fromkeys(("stdout", "capture_output", "text", "encoding"), "the result's stdout or stdout_bytes"),
}


def _text(field: str, value: object) -> str:
    text = os.fsdecode(value) if isinstance(value, os.PathLike | bytes) else value
    if not isinstance(text, str):
        raise PolicyError(f"{field} holds {value!r}, which is not text. Convert it with str().", field=field)
    if "\0" in text:
        raise PolicyError(f"{field} holds a NUL character, which no program can be given.", field=field)
    try:
        os.fsencode(text)
    except UnicodeEncodeError as error:
        raise PolicyError(f"{field} holds a character that cannot be encoded: {error}", field=field) from None
    # A subclass, such as numpy's, could not be sent.
    return str.__str__(text)


def read_command(command: object) -> str | list[str]:
    if isinstance(command, str):
        return _text("command", command)
    if isinstance(command, list | tuple) and command:
        return [_text("command", word) for word in command]
    raise PolicyError(
        f"command cannot be {command!r:.200}. Give a string for bash, or a list of a program's words.",
        field="command",
    )


def read_env(env: object) -> dict[str, str]:
    if not isinstance(env, Mapping | None):
        raise PolicyError(f"env must be a dict of names and values; got {env!r}.", field="env")
    variables = {_text("env", name): _text(f"env[{name!r}]", value) for name, value in (env or {}).items()}
    for name in variables:
        if not name or "=" in name:
            raise PolicyError(f"env cannot hold the name {name!r}: it is empty or has an '='.", field="env")
    return variables


def inherited_env(inherit: bool | tuple[str, ...], *, remote: bool = False) -> dict[str, str]:
    """All of this process's variables, or the basic ones and those named; another host gets only those."""
    if remote:
        return (
            {name: os.environ[name] for name in inherit if name in os.environ}
            if isinstance(inherit, tuple)
            else {}
        )
    if inherit is True:
        return dict(os.environ)
    return {name: value for name, value in os.environ.items() if name in (inherit or ()) or is_basic(name)}


def names(field: str, values: object) -> tuple[str, ...]:
    """One name, or several."""
    found = tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)
    if isinstance(values, Mapping) or not all(isinstance(name, str) for name in found):
        raise PolicyError(f"{field} must be a list of names; got {values!r}.", field=field)
    return tuple(map(str, found))


def check_switches(**switches: object) -> None:
    for field, value in switches.items():
        if value not in (True, False, None):
            raise PolicyError(f"{field} cannot be {value!r}. Valid values: True, False.", field=field)


def check_options(given: Iterable[str], valid: Collection[str]) -> None:
    for name in given:
        if name not in valid:
            advice = f" Use {_OTHER_WORDS[name]}." if name in _OTHER_WORDS else ""
            raise TypeError(f"There is no option {name!r}.{advice} Options: {', '.join(valid)}.")


def instance(field: str, value: object, kind: type[T]) -> T:
    """The value, or an empty one if it is None."""
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise PolicyError(f"{field} must be a {kind.__name__}(...); got {value!r}.", field=field)
    return value


def check_callable(**callbacks: object) -> None:
    for field, value in callbacks.items():
        if value is not None and not callable(value):
            raise PolicyError(f"{field} must be a function; got {value!r}.", field=field)
        if field != "approver" and inspect.iscoroutinefunction(value):
            raise PolicyError(
                f"{field} is an async function, which nothing would await. Give a plain one.",
                field=field,
            )
