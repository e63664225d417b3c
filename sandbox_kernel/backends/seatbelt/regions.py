"""Cuts the file tree into regions that Seatbelt's "the last rule that matches wins" can express.

Each region is a folder that is open, less its holes. They come outermost first, so a region inside a hole
opens that part again, and each carries all of its own holes.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...policy.folding import fold
from ...policy.paths import join, lineage, parent

# Stands for the dot entries of a home that have no rule of their own.
ANY_DOT_ENTRY = ".\0"


class Region(NamedTuple):
    top: str
    holes: list[str]


def under(top: str, path: str) -> str | None:
    """The path with its start spelled like the top, if it lies beneath that in any spelling."""
    depth, names = top.rstrip("/").count("/") + 1, path.split("/")
    if len(names) <= depth or path == "/" or fold("/".join(names[:depth])) != fold(top.rstrip("/")):
        return None
    return join(top, "/".join(names[depth:]))


def regions(points: Iterable[str], is_open: Callable[[str], bool]) -> list[Region]:
    """`points` are all the paths at which `is_open` can change."""
    ordered = sorted({"/", *points}, key=lambda path: (path.count("/"), path))
    dotted = {parent(path) for path in ordered if path.endswith(ANY_DOT_ENTRY) and not is_open(path)}

    def is_in_dots(path: str) -> bool:
        return path.rpartition("/")[2].startswith(".") and parent(path) in dotted

    def is_top(path: str) -> bool:
        return is_open(path) and (path == "/" or not is_open(parent(path)) or is_in_dots(path))

    found = []
    for top in filter(is_top, ordered):
        holes: dict[str, None] = {}
        for path in filter(None, (under(top, point) for point in ordered)):
            if not is_open(path) and not any(step in holes for step in lineage(path)):
                holes[path] = None
        found.append(Region(top, list(holes)))
    return found
