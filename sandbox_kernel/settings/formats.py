"""Reads one config file into its sections."""

import json
import os
import stat
import traceback
from typing import Any

from traitlets.config import Config

from ..policy.errors import PolicyError
from .sections import Sandbox


class _Section(Config):
    """Takes any key, so that a miscapitalised one gets a suggestion and not traitlets' own complaint."""

    def __setitem__(self, key: str, value: object) -> None:
        dict.__setitem__(self, key, value)


def read_sections(path: str) -> dict[str, Any]:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise PolicyError("This is not a regular file. Replace it with one, or remove it.")
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        raise PolicyError(f"Cannot be read: {error.strerror}. Make it readable, or remove it.") from None
    return _from_json(data) if path.endswith(".json") else _from_python(data, path)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise PolicyError(f"{key!r} is given twice. Keep one of them.", field=key)
        table[key] = value
    return table


def _from_json(data: bytes) -> dict[str, Any]:
    try:
        # Given bytes, json tells UTF-8, -16 and -32 apart, with or without a byte-order mark.
        sections = json.loads(data, object_pairs_hook=_without_repeats)
    except PolicyError:
        raise
    except UnicodeError:
        raise PolicyError("The text is neither UTF-8 nor UTF-16. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise PolicyError(
            f"Not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. JSON needs "
            "straight double quotes, has no comments or trailing commas, and is {} when empty."
        ) from None
    except (ValueError, RecursionError) as error:
        raise PolicyError(f"Not valid JSON: {error}.") from None
    if not isinstance(sections, dict):
        raise PolicyError('Expected an object, such as {"Sandbox": {"mode": "read-only"}}.')
    # traitlets' own JSON files may carry their format's version.
    if sections.pop("version", 1) != 1:
        raise PolicyError("version must be 1, or left out.", field="version")
    return sections


def _from_python(data: bytes, path: str) -> dict[str, Any]:
    # traitlets' loader takes an unreadable file for a missing one, and loses a `c` that was rebound.
    config = _Section(Sandbox=_Section(), Ceiling=_Section())
    names: dict[str, Any] = {"c": config, "get_config": lambda: config, "__file__": path}
    try:
        source = data.decode("utf-16") if data.startswith((b"\xff\xfe", b"\xfe\xff")) else data
        exec(compile(source, path, "exec"), names)
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path
        ]
        place = f"Line {lines[-1]} raised " if lines else ""
        raise PolicyError(f"{place}{type(error).__name__}: {error}. Correct the file.") from None
    if isinstance(rebound := names.get("c"), Config) and rebound is not config:
        config.merge(rebound)
    if not any(config.values()):
        for name in Sandbox.class_trait_names(config=True):
            if name in names:
                raise PolicyError(f"A plain variable sets nothing. Write c.Sandbox.{name} = ...", field=name)
    return dict(config)
