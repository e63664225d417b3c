"""Lists a tree, and finds how it differs from a snapshot."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from ...backends.system import without_capabilities
from ...policy.changes import TooLargeError
from ...policy.units import format_size
from .scope import Scope, covers, shown_name
from .tree import GONE, Entry, Tree, above, is_folder

MOST_BYTES = 2**30
MOST_ENTRIES = 100_000
MOST_DEPTH = 128
LONGEST_PATH = 8192
# More than can be stored, since a restore has to see what it removes.
MOST_LISTED = 500_000
_MOST_LISTED_CHARACTERS = 2**27

Test = Callable[[str], bool]


class Change(NamedTuple):
    old: Entry | None
    new: Entry | None


def _never(path: str) -> bool:
    return False


def is_too_deep(path: str) -> bool:
    return len(path) > LONGEST_PATH or path.count("/") >= MOST_DEPTH


def _too_deep(path: str) -> TooLargeError:
    start = "/".join(path.split("/")[:3])
    return TooLargeError(
        f"The folders in {shown_name(start)} are nested past the limit of {MOST_DEPTH} levels or "
        f"{LONGEST_PATH:,} characters. Remove them, or name only the folders that matter.",
        paths=[start],
    )


class _Listing:
    """Counts paths before they are built."""

    def __init__(self) -> None:
        self._counts, self._count, self._characters = Counter[str](), 0, 0

    def paths(self, folder: str, names: list[str]) -> Iterator[str]:
        self._counts[folder.partition("/")[0]] += len(names)
        self._count += len(names)
        self._characters += len(names) * len(folder) + sum(map(len, names))
        if self._count > MOST_LISTED or self._characters > _MOST_LISTED_CHARACTERS:
            ((largest, _),) = self._counts.most_common(1)
            raise TooLargeError(
                f"There are too many files and folders to go through; the largest part seen was "
                f"{shown_name(largest)}. Remove it, or name only the folders that matter.",
                paths=[largest],
            )
        return (f"{folder}/{name}" if folder else name for name in names)


def _look(tree: Tree, path: str) -> Entry | None:
    with without_capabilities():
        return tree.look(path)


def walk(
    tree: Tree, scope: Scope, shows: Test, may_open: Test = _never, may_cut: Test = _never
) -> Iterator[tuple[str, Entry]]:
    """Takes what it cannot see out of `scope`. A folder shut to its owner is opened if `may_open` says so.

    A path that is too deep is an error, unless `may_cut` lets it stand for all beneath it.
    """
    listing = _Listing()
    waiting = sorted((path for path, covered in scope.items() if covered), reverse=True)
    while waiting:
        path = waiting.pop()
        try:
            if not shows(path):
                scope[path] = False
            elif entry := _look(tree, path):
                if (deep := is_too_deep(path)) and not may_cut(path):
                    raise _too_deep(path)
                yield path, entry
                if entry.kind == "folder" and not deep:
                    if entry.mode & 0o500 != 0o500 and may_open(path):
                        tree.set_folder_mode(path, entry.mode | 0o700)
                    inside = listing.paths(path, tree.names(path))
                    waiting += (child for child in inside if child not in scope)
        except PermissionError:
            scope[path] = False
        except OSError as error:
            if error.errno not in GONE:
                raise


class Budget:
    def __init__(self, what: str, advice: str) -> None:
        self._what, self._advice = what, advice
        self._sizes, self._counts = Counter[str](), Counter[str]()
        self._size = self._count = 0

    def spend(self, path: str, size: int) -> None:
        top = path.partition("/")[0]
        self._sizes[top] += size
        self._counts[top] += 1
        self._size += size
        self._count += 1
        if self._size > MOST_BYTES or self._count > MOST_ENTRIES:
            by_size = self._size > MOST_BYTES
            limit = format_size(MOST_BYTES) if by_size else f"{MOST_ENTRIES:,} files and folders"
            ((largest, _),) = (self._sizes if by_size else self._counts).most_common(1)
            raise TooLargeError(
                f"{self._what} more than the limit of {limit}; the largest part seen was "
                f"{shown_name(largest)}. {self._advice}",
                paths=[largest],
            )


def matches(tree: Tree, path: str, found: Entry | None, known: Entry | None) -> bool:
    """Contents are always read: a command can set times back, and write through a mapping unnoticed."""
    if found is None or known is None:
        return found is known
    if (found.kind, found.mode, found.size) != (known.kind, known.mode, known.size):
        return False
    return known.content == (tree.digest(path, found.size) if found.kind == "file" else found.content)


def compare(
    tree: Tree,
    before: dict[str, Entry],
    scope: Scope,
    shows: Test,
    may_open: Test = _never,
    may_cut: Test = _never,
) -> dict[str, Change]:
    scope = dict(scope)
    now = dict(walk(tree, scope, shows, may_open, may_cut))
    paths = {*now, *(path for path in before.keys() - now.keys() if covers(scope, path) and shows(path))}
    return {
        path: Change(before.get(path), now.get(path))
        for path in sorted(paths)
        if not matches(tree, path, now.get(path), before.get(path))
    }


def with_digests(tree: Tree, changes: dict[str, Change]) -> dict[str, Change]:
    """Reads just those new files that could be an old one under another name or mode, up to `MOST_BYTES`."""
    sizes = {old.size for old, _ in changes.values() if old and old.kind == "file"}
    read, room = dict(changes), MOST_BYTES
    for path, (old, new) in changes.items():
        if new and new.kind == "file" and new.size in sizes and new.size <= room:
            room -= new.size
            with suppress(OSError):
                read[path] = Change(old, replace(new, content=tree.digest(path, new.size)))
    return read


def worth_naming(changes: dict[str, Change]) -> list[str]:
    """A folder that came or went goes without saying if something in it is named."""
    holders = set[str]()
    for path in changes:
        holders.update(takewhile(lambda folder: folder not in holders, above(path)))

    def is_implied(path: str) -> bool:
        return path in holders and None in changes[path] and any(map(is_folder, changes[path]))

    return sorted(path for path in changes if not is_implied(path))
