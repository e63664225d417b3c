"""Turns a command's access into that of its preview."""

import glob
import os
from dataclasses import dataclass, replace

from ...backends.base import Access
from ...policy.advice import PREVIEW, PREVIEW_COPY
from ...policy.decide import Decision
from ...policy.defaults import DEVICES, GPU_DEVICES
from ...policy.paths import DENY, READ, WRITE, FileRules, Layer, Rule, join, within
from ..admission import Admission
from .scope import Scope, covers

# Byte code and a refreshed git index would crowd the diff, and clash with what a real run leaves.
_NO_BY_PRODUCTS = {"PYTHONDONTWRITEBYTECODE": "1", "GIT_OPTIONAL_LOCKS": "0"}


@dataclass(frozen=True)
class Mirror:
    """`folder` holds the copy, and the command's own temporary files and caches."""

    workspace: str
    folder: str
    scope: Scope

    @property
    def copy(self) -> str:
        return f"{self.folder}/copy/{os.path.basename(self.workspace) or 'root'}"

    @property
    def temp(self) -> str:
        return f"{self.folder}/tmp"

    @property
    def cache(self) -> str:
        return f"{self.temp}/cache"

    def variables(self, given: dict[str, str]) -> dict[str, str]:
        return _NO_BY_PRODUCTS | given | {"TMPDIR": self.temp}

    def relative(self, path: str) -> str:
        return path[len(self.workspace) :].lstrip("/")

    def moved(self, path: str) -> str:
        return f"{self.copy}/{self.relative(path)}".removesuffix("/")


def _levels(files: FileRules, mirror: Mirror) -> dict[str, int]:
    """What each place in the copy allows: what the original allows with no prompt, if it was copied."""
    ungranted, workspace = replace(files, grants={}), mirror.workspace
    points = {workspace, *(point for point in files.points if within(point, workspace))}
    points.update(join(workspace, path) for path in mirror.scope if path)
    levels = {}
    for point in points:
        writable = files.check(point, WRITE).allowed and covers(mirror.scope, mirror.relative(point))
        readable = ungranted.check(point, READ).allowed
        levels[mirror.moved(point)] = (WRITE if writable else READ) if readable else DENY
    return levels


def mirrored(access: Access, mirror: Mirror) -> Access:
    """The limits are caps, so that nothing asks, and no grant lifts them."""
    files, levels = access.files, _levels(access.files, mirror)
    dotted = tuple(mirror.moved(home) for home in files.base.dotted if within(home, mirror.workspace))
    opened = {mirror.folder: Rule(WRITE, PREVIEW)}
    own = {mirror.folder: Rule(READ, PREVIEW), mirror.temp: Rule(WRITE, "temp")}
    own |= dict.fromkeys(levels, Rule(WRITE, "workspace"))

    fleeting = [*DEVICES, *(path for name in GPU_DEVICES for path in glob.glob(name))]
    if not within(mirror.workspace, shared_memory := os.path.realpath("/dev/shm")):
        fleeting.append(shared_memory)
    outside = {"/": Rule(READ, PREVIEW)}
    outside |= dict.fromkeys([*fleeting, mirror.temp, mirror.copy], Rule(WRITE, PREVIEW))
    inside = {"/": Rule(WRITE, PREVIEW)} | {path: Rule(level, PREVIEW) for path, level in levels.items()}

    caps = {PREVIEW: Layer(outside), PREVIEW_COPY: Layer(inside, dotted=dotted)}
    caps |= {name: replace(cap, rules=cap.rules | opened) for name, cap in files.caps.items()}
    base = Layer(files.base.rules | own, files.base.marks, (*files.base.dotted, *dotted))
    mounts = files.mounts | {mirror.moved(point): source for point, source in files.mounts.items()}
    return replace(access, files=replace(files, base=base, caps=caps, mounts=mounts))


def _decision(decision: Decision) -> Decision:
    if any(need.kind == "unconfined" for need in decision.needs):
        return Decision(
            "refuse", f"{decision.reason}, and a preview cannot leave it", program=decision.program
        )
    if any(need.kind == "write" for need in decision.needs):
        reason = f"{decision.reason}. It needs to write where a preview cannot"
        return Decision("refuse", reason, program=decision.program)
    return decision


def in_preview(admission: Admission, mirror: Mirror) -> Admission:
    cwd, decision = os.path.realpath(admission.cwd), _decision(admission.decision)
    return replace(
        admission,
        cwd=mirror.moved(cwd) if within(cwd, mirror.workspace) else admission.cwd,
        access=mirrored(admission.access, mirror),
        decision=decision,
        hint=admission.hint if decision is admission.decision else "",
    )
