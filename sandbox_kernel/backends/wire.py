"""File rules on their way from the supervisor to one of its helpers."""

import marshal
from functools import lru_cache
from typing import Any

from ..policy.folding import for_this_system
from ..policy.paths import FileRules, Layer, Rule


def _plain(layer: Layer) -> tuple[Any, ...]:
    rules, marks = (
        {path: tuple(rule) for path, rule in table.items()} for table in (layer.rules, layer.marks)
    )
    return rules, marks, layer.dotted


def _layer(rules: dict[str, Any], marks: dict[str, Any], dotted: tuple[str, ...]) -> Layer:
    rules, marks = ({path: Rule(*rule) for path, rule in table.items()} for table in (rules, marks))
    return Layer(rules, marks, dotted)


def pack_rules(files: FileRules) -> bytes:
    caps = {name: _plain(cap) for name, cap in files.caps.items()}
    return marshal.dumps((_plain(files.base), caps, files.grants, files.mounts))


@lru_cache(maxsize=8)
def unpack_rules(packed: bytes) -> FileRules:
    base, caps, grants, mounts = marshal.loads(packed)
    files = FileRules(_layer(*base), {name: _layer(*cap) for name, cap in caps.items()}, grants, mounts)
    return for_this_system(files)
