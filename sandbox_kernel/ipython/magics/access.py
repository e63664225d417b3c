"""`%sandbox allow`, `deny`, `grants` and `revoke`."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from ...policy.errors import suggestion
from ...policy.grants import Grant, Need
from ...policy.model import path_text
from ...supervisor import messages as m
from ...widgets.phrases import need_text, short_path
from ..notebook import Notebook
from ..origin import kernel_folder
from .words import mistake

KINDS = {"write": "PATH", "read": "PATH", "host": "NAME", "socket": "PATH", "secret": "NAME", "run": "WORDS"}
_LASTS = {"once": "for one command", "session": "until restart", "always": "saved"}


class _Denials:
    """The paths that `deny` has added to the notebook's policy, by id."""

    def __init__(self) -> None:
        self.paths: dict[str, str] = {}
        self.numbers = itertools.count(1)
        self._asked: Mapping[str, str] | None = None
        self._in_force: Mapping[str, str] = {}

    def become(self, notebook: Notebook, paths: dict[str, str]) -> None:
        if not self.paths:
            # Setting `paths` replaces the configured rules, so they must be carried over.
            self._asked = notebook.policy.paths
            self._in_force = notebook.sandbox()._handle.setup.policy.paths or {}
        denied = dict.fromkeys(paths.values(), "deny")
        rules = {path: access for path, access in self._in_force.items() if path not in denied} | denied
        notebook.change(policy=replace(notebook.policy, paths=rules if paths else self._asked))
        self.paths = paths


_denials: WeakKeyDictionary[Notebook, _Denials] = WeakKeyDictionary()


def _denials_of(notebook: Notebook) -> _Denials:
    return _denials.setdefault(notebook, _Denials())


def _real_path(notebook: Notebook, text: str) -> str:
    path = path_text("PATH", text)
    if visit := notebook.visit:
        path = visit.path(path)
        if visit.is_remote:
            return path
    path = os.path.expanduser(path)
    return os.path.realpath(path if os.path.isabs(path) else os.path.join(kernel_folder(), path))


def _granted(notebook: Notebook) -> list[Grant]:
    return notebook.sandbox()._handle.ask(m.ListGrants(), list[Grant])


def _grant_text(grant: Grant) -> str:
    only = f", for {short_path(grant.bound_to)} only" if grant.bound_to else ""
    return f"{need_text(Need(grant.kind, grant.target))} ({_LASTS.get(grant.scope, grant.scope)}{only})"


def add_grant(notebook: Notebook, need: Need, *, save: bool = False) -> list[Grant]:
    return notebook.sandbox()._handle.ask(m.AddGrant(need.kind, need.target, save), list[Grant])


def allow(notebook: Notebook, words: Sequence[str]) -> None:
    """A hint for several needs reads `allow A and %sandbox allow B`, and must work as it stands."""
    groups: list[list[str]] = [[]]
    for word in words:
        groups[-1].append(word)
        if groups[-1][-3:] == ["and", "%sandbox", "allow"]:
            groups[-1:] = groups[-1][:-3], []
    for need, save in [_read_need(notebook, group) for group in groups]:
        _allow_one(notebook, need, save)


def _read_need(notebook: Notebook, words: list[str]) -> tuple[Need, bool]:
    kind, *targets = [word for word in words if word != "--save"] or [""]
    if kind not in KINDS:
        forms = ", ".join(f"{name} {what}" for name, what in KINDS.items())
        raise mistake(f"allow cannot take {kind!r}.{suggestion(kind, KINDS)} Give one of: {forms}.")
    for word in targets:
        if word.startswith("--") and kind != "run":
            raise mistake(f"allow has no option {word}. Its only one is --save.")
    if not targets or (len(targets) > 1 and kind != "run"):
        raise mistake(f"allow {kind} takes one {KINDS[kind]}. If it has spaces, put it in quotes.")
    target = " ".join(targets)
    is_path = KINDS[kind] == "PATH" and not (kind == "socket" and target.startswith("@"))
    return Need(kind, _real_path(notebook, target) if is_path else target), "--save" in words


def _allow_one(notebook: Notebook, need: Need, save: bool) -> None:
    denials = _denials_of(notebook)
    before = denials.paths
    kept = {id: path for id, path in before.items() if path != need.target}
    if kept != before:
        denials.become(notebook, kept)
    try:
        added = add_grant(notebook, need, save=save)
    except BaseException:
        if kept != before:
            denials.become(notebook, before)
        raise
    if kept != before:
        print(f"{short_path(need.target)} is no longer denied.")
    lasts = "in this workspace from now on" if save else "until restart"
    wants = dict.fromkeys(need_text(Need(grant.kind, grant.target)) for grant in added)
    print(f"Later commands may {' and '.join(wants)}, {lasts}.")


def deny(notebook: Notebook, words: Sequence[str]) -> None:
    denials, path = _denials_of(notebook), _real_path(notebook, words[0])
    id = next((id for id, denied in denials.paths.items() if denied == path), None)
    if id is None:
        id = f"deny-{next(denials.numbers)}"
        denials.become(notebook, denials.paths | {id: path})
    is_remote = notebook.visit and notebook.visit.is_remote
    missing = "" if is_remote or os.path.lexists(path) else " (it does not exist yet)"
    print(f"Later commands cannot read or write {short_path(path)}{missing}. To undo: %sandbox revoke {id}")


def grant_lines(notebook: Notebook) -> dict[str, str]:
    """What each id that `revoke` takes stands for."""
    lines = {grant.id: _grant_text(grant) for grant in _granted(notebook)}
    denied = _denials_of(notebook).paths
    return lines | {id: f"deny {short_path(path)} (until restart)" for id, path in denied.items()}


def grants(notebook: Notebook, words: Sequence[str]) -> None:
    lines = grant_lines(notebook)
    width = max(map(len, lines), default=0)
    print("\n".join(f"{id:<{width}}  {text}" for id, text in lines.items()) or "There are no grants.")


def revoke(notebook: Notebook, words: Sequence[str]) -> None:
    id, lines, denials = words[0], grant_lines(notebook), _denials_of(notebook)
    if id not in lines:
        raise mistake(f"No grant has the id {id!r}. %sandbox grants lists them.")
    if id in denials.paths:
        denials.become(notebook, {other: path for other, path in denials.paths.items() if other != id})
    else:
        notebook.sandbox()._handle.ask(m.Revoke(id), object)
    print(f"Revoked for later commands: {lines[id]}")
