"""Checks what callers pass, so that a mistake fails at once and names the argument."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, TypeVar

from ..policy.environment import is_basic
from ..policy.errors import PolicyError

T = TypeVar("T")
PathLike = str | os.PathLike[str]
CommandLike = str | Sequence[PathLike]
Input = str | bytes | IO[str] | IO[bytes]


def _text(field: str, value: object) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise PolicyError(f"{field} holds {value!r}, which is not text. Convert it with str().", field=field)
    if "\0" in text:
        raise PolicyError(f"{field} holds a NUL character, which no program can be given.", field=field)
    try:
        os.fsencode(text)
    except UnicodeEncodeError as error:
        raise PolicyError(f"{field} holds a character that cannot be encoded: {error}", field=field) from None
    return text


def read_command(command: object) -> str | list[str]:
    if isinstance(command, str):
        return _text("command", command)
    if isinstance(command, list | tuple) and command:
        return [_text("command", word) for word in command]
    raise PolicyError(
        f"command cannot be {command!r}. Give a string for bash, or a list of the program and its arguments.",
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


def inherited_env(inherit: bool | Iterable[str]) -> dict[str, str]:
    """All of this process's variables, or the basic ones and those named."""
    if inherit is True:
        return dict(os.environ)
    names = {inherit} if isinstance(inherit, str) else set(inherit or ())
    return {name: os.environ[name] for name in os.environ if name in names or is_basic(name)}


def read_stdin(stdin: object) -> bytes | None:
    data = stdin.read() if hasattr(stdin, "read") else stdin
    if isinstance(data, str):
        return data.encode(errors="surrogateescape")
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if data is not None:
        raise PolicyError(f"stdin must be text, bytes or an open file; got {stdin!r}.", field="stdin")
    return None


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
