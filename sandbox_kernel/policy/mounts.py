"""A mount gives a host folder a second name, in the workspace. The rules know it by its own."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .errors import PolicyError, one_of
from .model import ACCESSES, path_text
from .paths import DENY, EXPLICIT, HIDDEN, MOUNT, PROTECTED, READ, WRITE, Layer, Rule

if TYPE_CHECKING:
    Source = str | os.PathLike[str]
else:
    # A message's decoder reads this annotation, and knows no paths.
    Source = str


@dataclass(frozen=True)
class Mount:
    """A folder of the host, for commands to `read`, or also to `write`."""

    source: Source
    access: str = "read"

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", path_text("source", self.source))
        one_of("access", self.access, ACCESSES[1:])


def point_name(path: object) -> str:
    text = path_text("mounts", path)
    names = [name for name in text.split("/") if name not in ("", ".")]
    if not names or ".." in names or os.path.isabs(text) or names[0] == "~":
        raise PolicyError(
            f"Nothing can be mounted at {text!r}. Give a path inside the workspace and relative to it, "
            "such as 'data'.",
            field="mounts",
        )
    return "/".join(names)


def read_mounts(given: object) -> dict[str, Mount]:
    if not isinstance(given, Mapping) or not all(isinstance(mount, Mount) for mount in given.values()):
        raise PolicyError(
            f"mounts cannot be {given!r}. Give a dict such as {{'data': Mount('/datasets/x')}}.",
            field="mounts",
        )
    mounts = {point_name(path): mount for path, mount in given.items()}
    if len(mounts) < len(given):
        raise PolicyError(f"mounts names one path twice, in {list(given)!r}. Keep one.", field="mounts")
    return mounts


def with_sources(layer: Layer, mounts: Mapping[str, Mount], *, read_only: bool) -> Layer:
    """Gives each source its access, short of opening what is hidden, protected or ruled out."""
    rules = dict(layer.rules)
    for mount in mounts.values():
        source, rule = str(mount.source), Rule(ACCESSES.index(mount.access), MOUNT)
        if read_only and rule.access == WRITE:
            rule = Rule(READ, "mode")
        for want in range(rule.access, DENY, -1):
            verdict = layer.check(source, want)
            if not verdict.allowed and verdict.source in (HIDDEN, PROTECTED, EXPLICIT):
                rule = Rule(want - 1, verdict.source)
        rules[source] = rule
    return Layer(rules, layer.marks, layer.dotted)


def _level(layer: Layer, path: str) -> int:
    return sum(layer.check(path, want).allowed for want in (READ, WRITE))


def reaching_sources(cap: Layer, mounts: Mapping[str, Mount]) -> Layer:
    """What a narrowing takes from the folder around a mount, it takes from the mount, unless it names it."""
    lowered = Layer(dict(cap.rules), cap.marks, cap.dotted)
    # Outer sources first, so that another mount of a folder, or of a part of it, gives nothing back.
    for source, point in sorted((str(mount.source), point) for point, mount in mounts.items()):
        around, own = _level(cap, point), _level(lowered, source)
        if around < own and cap.rules.get(source) != Rule(own, EXPLICIT):
            lowered.rules[source] = Rule(around, "cap")
    return lowered
