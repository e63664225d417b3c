"""Who may read and write where.

Invariants:
- Every path is absolute and free of symlinks; whoever builds the rules resolves them. On Windows it is
  spelled as in `windows_paths`, and `/` stands above all drives and shares.
- In one layer the deepest rule wins, and a mark beneath that rule can only lower what it gives.
- A grant lifts the defaults at or above its own path. It never passes an explicit rule or a cap.
- A path in a mount has the verdict of the host's path that it shows. Rules and grants name the latter.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

DENY, READ, WRITE = range(3)

# The sources of a rule that other code acts on. Any other source only explains.
EXPLICIT = "rule"
HIDDEN = "hidden"
PROTECTED = "protected"
SHARED_TEMP = "shared-temp"
ANCHOR = "anchor"
MOUNT = "mount"
_ROOTS = ("workspace", "temp", "cache", "device")


def lineage(path: str) -> Iterator[str]:
    """The path, then each folder above it, ending with `/`."""
    while len(path) > 1:
        yield path
        path = path.rpartition("/")[0]
    yield "/"


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def join(folder: str, name: str) -> str:
    return f"/{name}" if folder == "/" else f"{folder}/{name}"


def within(path: str, folder: str) -> bool:
    return path == folder or folder == "/" or path.startswith(folder + "/")


def on_host(path: str, mounts: Mapping[str, str]) -> str:
    for point, source in mounts.items():
        if within(path, point):
            return source + path[len(point) :]
    return path


class Rule(NamedTuple):
    access: int
    source: str


class Verdict(NamedTuple):
    """`action` is `allow`, `ask` or `refuse`; `at` is where the deciding rule stands."""

    action: str
    source: str = ""
    at: str = ""

    @property
    def allowed(self) -> bool:
        return self.action == "allow"


def temp_entry(path: str, verdict: Verdict) -> str | None:
    """The top-level entry of the shared temp folder that holds this path."""
    if verdict.source != SHARED_TEMP or path == verdict.at:
        return None
    return f"{verdict.at}/{path[len(verdict.at) + 1 :].partition('/')[0]}"


@dataclass(frozen=True)
class Layer:
    """`rules` must hold `/`. Each dot entry of a folder in `dotted` is protected, unless it has a mark."""

    rules: dict[str, Rule]
    marks: dict[str, Rule] = field(default_factory=dict)
    dotted: tuple[str, ...] = ()

    def is_dot_entry(self, path: str) -> bool:
        return path[path.rfind("/") + 1 :].startswith(".") and parent(path) in self.dotted

    def check(self, path: str, want: int) -> Verdict:
        marked: Verdict | None = None
        for step in lineage(path):
            if (rule := self.rules.get(step)) is not None:
                if rule.access >= want:
                    return marked or Verdict("allow", rule.source, step)
                if rule.source in (EXPLICIT, MOUNT):
                    return Verdict("refuse", rule.source, step)
                return marked or Verdict("ask", rule.source, step)
            mark = self.marks.get(step, Rule(READ, PROTECTED) if self.is_dot_entry(step) else None)
            if marked is None and mark is not None and mark.access < want:
                marked = Verdict("ask", mark.source, step)
        raise ValueError("a layer needs a rule for /")


@dataclass(frozen=True)
class FileRules:
    """`caps` maps the name of each narrowing or ceiling to its layer; `grants` maps a path to an access."""

    base: Layer
    caps: dict[str, Layer] = field(default_factory=dict)
    grants: dict[str, int] = field(default_factory=dict)
    # Each mount point, with the host's folder that it shows.
    mounts: dict[str, str] = field(default_factory=dict)

    def on_host(self, path: str) -> str:
        return on_host(path, self.mounts) if self.mounts else path

    def through_mounts(self, path: str) -> list[str]:
        """The other names that mounts give to this path of the host."""
        mounts = self.mounts.items()
        return [point + path[len(source) :] for point, source in mounts if within(path, source)]

    def granting(self, grants: Iterable[tuple[str, int]]) -> "FileRules":
        merged = dict(self.grants)
        for path, access in grants:
            merged[path] = max(access, merged.get(path, DENY))
        return self if merged == self.grants else replace(self, grants=merged)

    @cached_property
    def points(self) -> frozenset[str]:
        """Every path at which the answer can change, but for the dot entries."""
        layers = (self.base, *self.caps.values())
        own = frozenset(self.grants).union(*(layer.rules.keys() | layer.marks.keys() for layer in layers))
        return own.union(*map(self.through_mounts, own)) if self.mounts else own

    @cached_property
    def _verdicts(self) -> dict[tuple[str, int], Verdict]:
        return {}

    def check(self, path: str, want: int) -> Verdict:
        # All paths beneath one point share its verdict. The broker calls this for each trapped call.
        points = self.points
        if self.mounts:
            path = on_host(path, self.mounts)
        while path not in points:
            cut = path.rfind("/")
            if path[cut + 1] == "." and self.base.is_dot_entry(path):
                return self._check(path, want)
            path = path[:cut] or "/"
        if (verdict := self._verdicts.get((path, want))) is None:
            verdict = self._verdicts[path, want] = self._check(path, want)
        return verdict

    def _check(self, path: str, want: int) -> Verdict:
        for name, cap in self.caps.items():
            if not (verdict := cap.check(path, want)).allowed:
                return Verdict("refuse", name, verdict.at)
        verdict = self.base.check(path, want)
        if verdict.action == "ask":
            for step in lineage(path):
                if self.grants.get(step, DENY) >= want:
                    return Verdict("allow", "grant", step)
                if step == verdict.at:
                    break
        return verdict

    def level(self, path: str) -> int:
        return next((want for want in (WRITE, READ) if self.check(path, want).allowed), DENY)

    def leads_to_writable(self, folder: str) -> bool:
        """Whether the folder, though not writable, has to be made on the way to a path that is."""
        beneath = (point for point in self.points if within(point, folder))
        return not self.check(folder, WRITE).allowed and any(self.check(p, WRITE).allowed for p in beneath)

    def is_foundation(self, path: str) -> bool:
        """Whether this is the very top of a place that the sandbox was given, such as its workspace."""
        if self.on_host(path) in self.mounts.values():
            return True
        verdict = self.check(path, WRITE)
        return verdict.source in _ROOTS and verdict.at == path and not self.check(parent(path), WRITE).allowed

    def is_read_only_workspace(self, path: str) -> bool:
        return self.check(path, READ)[:2] == ("allow", "mode") and not self.check(path, WRITE).allowed

    def why_immovable(self, path: str, *, is_link: bool) -> str:
        """A folder or link that came to, or left, this path would take the rules beneath it along."""
        if held := self.write_carved.get(path):
            return f"it holds {held}, which commands may not change"
        if path in self.anchors and (is_link or path not in self._anchored):
            return "a rule of the policy names this path, or one beneath it"
        return ""

    def carved(self, want: int) -> dict[str, str]:
        """Each folder that has something beneath it without this access, and one such path."""
        blocked = [point for point in sorted(self.points) if not self.check(point, want).allowed]
        if want == WRITE:
            blocked += (join(home, ".profile") for home in self.base.dotted)
            # Neither end of a mount can be moved.
            blocked += (*self.mounts, *self.mounts.values())
        return {folder: point for point in blocked if point != "/" for folder in lineage(parent(point))}

    @cached_property
    def read_carved(self) -> dict[str, str]:
        return self.carved(READ)

    @cached_property
    def write_carved(self) -> dict[str, str]:
        return self.carved(WRITE)

    @cached_property
    def anchors(self) -> frozenset[str]:
        """Paths that must not become symlinks, or a later sandbox would resolve its rules elsewhere."""
        return frozenset(step for point in self._anchored for step in lineage(point))

    @cached_property
    def _anchored(self) -> frozenset[str]:
        marked = (path for path, mark in self.base.marks.items() if mark.source == ANCHOR)
        return frozenset(self.base.rules).union(marked)
