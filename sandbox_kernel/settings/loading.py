"""Checks each config file and merges them into `Settings`."""

import os
from collections.abc import Mapping
from functools import reduce
from typing import Any

from traitlets.config import Configurable
from traitlets.config.loader import LazyConfigValue

from ..policy.errors import PolicyError, suggestion
from ..policy.model import Ceiling, Limits, Policy
from . import sections
from .ceilings import strictest
from .formats import read_sections
from .locations import system_folders
from .sections import take
from .values import Settings

_KEYS = {
    kind.__name__: sorted(kind.class_trait_names(config=True))
    for kind in (sections.Sandbox, sections.Ceiling)
}


def load_files(files: list[str]) -> Settings:
    """`files` is in falling order of priority."""
    system = {os.path.realpath(folder) for folder in system_folders()}
    sandbox = sections.Sandbox()
    ceilings = []
    for path in reversed(files):
        try:
            found = _checked(read_sections(path))
            _apply(sandbox, found.get("Sandbox", {}))
            if found.get("Ceiling"):
                if os.path.realpath(os.path.dirname(path)) not in system:
                    raise PolicyError(
                        "Only the operator can set a Ceiling. Move that section to a config file in "
                        f"{' or '.join(system_folders())}, or set your own defaults under Sandbox.",
                        field="Ceiling",
                    )
                ceilings.append(_ceiling(found["Ceiling"]))
        except PolicyError as error:
            raise PolicyError(f"{path}: {error}", field=error.field, valid=error.valid) from None
    values = _values(sandbox)
    policy, limits = Policy(**take(Policy, values)), Limits(**take(Limits, values))
    ceiling = reduce(strictest, ceilings, Ceiling())
    if ceiling.allow_output_scripts is False:
        values["allow_output_scripts"] = False
    return Settings(policy, limits, ceiling, **values)


def _ceiling(given: Mapping[str, Any]) -> Ceiling:
    section = sections.Ceiling()
    _apply(section, given)
    values = _values(section)
    limits = take(Limits, values)
    return Ceiling(limits=Limits(**limits) if limits else None, **values)


def _values(section: Configurable) -> dict[str, Any]:
    return {key: value for key, value in section.trait_values(config=True).items() if value is not None}


def _checked(found: dict[str, Any]) -> dict[str, Any]:
    for name, section in found.items():
        if name not in _KEYS:
            advice = _home_of(name) or suggestion(name, _KEYS)
            raise PolicyError(
                f"There is no section {name!r}.{advice} Sections: {', '.join(_KEYS)}.",
                field=name,
                valid=_KEYS,
            )
        if not isinstance(section, Mapping):
            raise PolicyError(f'{name} must hold settings, such as {{"mode": "read-only"}}.', field=name)
        for key in section:
            if key not in (valid := _KEYS[name]):
                advice = _home_of(key) or suggestion(_OTHER_WORDS.get(key, key), valid)
                raise PolicyError(
                    f"{name} has no setting {key!r}.{advice} Settings: {', '.join(valid)}.",
                    field=str(key),
                    valid=valid,
                )
    return found


# `run` calls wall_time `timeout`, which is spelt more like approval_timeout.
_OTHER_WORDS = {"timeout": "wall_time"}


def _home_of(key: str) -> str:
    if key in ("policy", "limits", "Policy", "Limits"):
        return " Set each of its fields directly, such as Sandbox.mode or Sandbox.memory."
    return next((f" It belongs in the section {name}." for name, keys in _KEYS.items() if key in keys), "")


def _apply(section: Configurable, given: Mapping[str, Any]) -> None:
    for key, value in given.items():
        if isinstance(value, LazyConfigValue):
            value = _extended(key, value, getattr(section, key))
        setattr(section, key, value)


def _extended(key: str, change: LazyConfigValue, earlier: Any) -> object:
    """The result of `.append`, `.extend` or `.update` on what files of lower priority set."""
    edits = change.to_dict()
    is_table = isinstance(edits.get("update"), dict)
    if earlier is None:
        earlier = {} if is_table else ()
    if is_table and len(edits) == 1 and isinstance(earlier, dict):
        return change.get_value(earlier)
    if edits and "update" not in edits and isinstance(earlier, tuple):
        return change.get_value(list(earlier))
    raise PolicyError(f"{key} is named but not set. Assign to it, as in `{key} = ...`.", field=key)
