"""`%sandbox set`, and the settings of a `%%sandbox` cell."""

import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from ...backends.registry import backend_names, backend_options, check_backend_name
from ...policy.errors import suggestion
from ...policy.model import SCALES, Limits, Policy
from ...policy.narrowing import format_limit, limit_values
from ..notebook import Notebook
from .words import mistake

POLICY_KEYS = ("mode", "network", "preset")
LIMIT_KEYS = tuple(field.name for field in fields(Limits))
CELL_KEYS = (*POLICY_KEYS, *LIMIT_KEYS)
SET_KEYS = (*POLICY_KEYS, "backend", *LIMIT_KEYS, *(["accept_gaps"] if sys.platform == "win32" else []))
_EXAMPLES = "mode=read-only or memory=2G"


def choices(key: str) -> Sequence[str]:
    if key == "backend":
        return backend_names()
    return SCALES[key] if key in POLICY_KEYS else ("none",)


def _pairs(words: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not (key and equals and value):
            meant = [f"{name}={word}" for name in keys if name in POLICY_KEYS and word in choices(name)]
            advice = f"Did you mean {meant[0]}?" if meant else f"Write it with no spaces, as {_EXAMPLES}."
            raise mistake(f"{word!r} is not KEY=VALUE. {advice}")
        if key not in keys:
            near = " Did you mean 'wall_time'?" if key == "timeout" else suggestion(key, keys)
            raise mistake(f"{key!r} cannot be set here.{near} Valid keys: {', '.join(keys)}.")
        if key in pairs:
            raise mistake(f"{key} is given twice. Keep one.")
        pairs[key] = value
    return pairs


def _applied(pairs: dict[str, str], policy: Policy, limits: Limits) -> tuple[Policy, Limits]:
    scales: dict[str, Any] = {key: pairs[key] for key in POLICY_KEYS if key in pairs}
    amounts = {
        key: None if pairs[key].lower() == "none" else pairs[key] for key in LIMIT_KEYS if key in pairs
    }
    return replace(policy, **scales), replace(limits, **amounts)


def cell_settings(words: Sequence[str]) -> tuple[Policy, Limits]:
    pairs = _pairs(words, CELL_KEYS)
    for key in LIMIT_KEYS:
        if pairs.get(key, "").lower() == "none":
            raise mistake(f"A cell can only narrow, so it cannot lift {key}. Use %sandbox set {key}=none.")
    return _applied(pairs, Policy(), Limits())


def set_settings(notebook: Notebook, words: Sequence[str]) -> None:
    now = notebook.next_setup()
    named = [word.removeprefix("backend=") for word in words if word.startswith("backend=")]
    option_keys = backend_options(named[0] if named else now.backend)
    pairs = _pairs(words, (*SET_KEYS, *option_keys))
    given = {**now.backend_options, **pairs}
    options = {key: given[key] for key in option_keys if given.get(key, "none") != "none"}
    policy, limits = _applied(pairs, notebook.policy, notebook.limits)
    backend = check_backend_name(pairs["backend"]) if "backend" in pairs else None
    accepted = notebook.accept_gaps
    if gaps := pairs.get("accept_gaps"):
        notebook.accept_gaps = [] if gaps == "none" else gaps.split(",")
    try:
        notebook.change(policy=policy, limits=limits, backend=backend, backend_options=options)
    except BaseException:
        notebook.accept_gaps = accepted
        raise

    in_force = limit_values(notebook.sandbox()._handle.setup.limits)
    shown = []
    for key, value in pairs.items():
        if key in LIMIT_KEYS:
            fell_back = getattr(limits, key) is None
            value = (
                format_limit(key, in_force[key]) + " (the default)" * fell_back if key in in_force else "none"
            )
        shown.append(f"{key}={value}")
    print(f"Later commands run with {', '.join(shown)}.")
