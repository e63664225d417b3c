"""Checks the options that a driver is given, and keeps their secrets out of what it says."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..policy.display import visible
from ..policy.errors import PolicyError, SandboxError, suggestion
from ..policy.redact import MARK, names_secret, redact

_LONGEST = 4000
_FOR_OPEN = ("policy", "limits", "approver", "backend", "env", "cwd")


def check_options(driver: str, method: Callable[..., object], options: Mapping[str, Any], skip: int) -> None:
    """`skip` is the number of parameters that come before the options."""
    parameters = list(inspect.signature(method).parameters.values())[skip:]
    named = {one.name: one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
    takes_any = any(one.kind == one.VAR_KEYWORD for one in parameters)
    for name in options:
        if name not in named and not takes_any:
            advice = " Give it to open." if name in _FOR_OPEN else suggestion(name, named)
            raise PolicyError(
                f"The {driver} driver has no option {name!r}.{advice} "
                f"Its options: {', '.join(named) or 'none'}.",
                field=name,
                valid=named,
            )
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in options:
            raise PolicyError(f"The {driver} driver needs the option {name}=.", field=name)


def _secrets(options: Mapping[Any, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and value and names_secret(str(name)):
            yield from (value, repr(value)[1:-1])


def safe_text(error: BaseException, options: Mapping[str, Any]) -> str:
    text = str(error) if isinstance(error, SandboxError) else f"{type(error).__name__}: {error}"
    for secret in sorted(_secrets(options), key=len, reverse=True):
        text = text.replace(secret, MARK)
    return visible(redact(text.removesuffix(": "))[:_LONGEST])
