"""The grants that were given `always`: one JSON file for each workspace."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ..policy.errors import PolicyError
from ..policy.grants import Grant
from ..policy.model import NEED_KINDS
from .state_files import locked, workspace_key, workspace_name

VERSION = 1

_Entry = dict[str, Any]


def _grant(entry: _Entry) -> Grant | None:
    words: list[Any] = [entry.get("id"), entry.get("kind"), entry.get("target")]
    scope, bound_to, created = (
        entry.get("scope", "always"),
        entry.get("bound_to", ""),
        entry.get("created", 0.0),
    )
    if all(isinstance(word, str) for word in (*words, scope, bound_to)) and isinstance(created, int | float):
        return Grant(words[0], words[1], words[2], scope, bound_to, created)
    return None


def _is_sound(entry: object) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("kind"), str):
        return False
    # A kind from a later release may have another shape.
    return _grant(entry) is not None or entry["kind"] not in (*NEED_KINDS, "deny")


class GrantStore:
    """Every method raises `PolicyError` if the file is damaged, too new or out of reach."""

    def __init__(self, state_dir: str, workspace: str, host: str = "") -> None:
        self._workspace = workspace_name(workspace, host)
        self._folder = os.path.join(state_dir, "grants")
        self.path = os.path.join(self._folder, f"{workspace_key(workspace, host)}.json")
        self._parsed: tuple[bytes | None, list[Grant]] = (None, [])

    def load(self) -> list[Grant]:
        # The bytes are compared because times and inode numbers repeat, and NFS answers `stat` from a cache.
        data, parsed = self._read(), self._parsed
        if data != parsed[0]:
            grants = [grant for entry in self._parse(data)["grants"] if (grant := _grant(entry))]
            self._parsed = parsed = (data, grants)
        return list(parsed[1])

    def add(self, grants: Sequence[Grant]) -> None:
        def with_new(entries: list[_Entry]) -> list[_Entry]:
            seen = {(old.kind, old.target, old.bound_to) for entry in entries if (old := _grant(entry))}
            added = []
            for grant in grants:
                if (identity := (grant.kind, grant.target, grant.bound_to)) not in seen:
                    seen.add(identity)
                    added.append(asdict(grant))
            return entries + added

        if grants:
            self._update(with_new)

    def revoke(self, grant_id: str) -> bool:
        if self._read() is None:
            return False
        return self._update(lambda entries: [entry for entry in entries if entry.get("id") != grant_id])

    def _read(self) -> bytes | None:
        try:
            # Opening the folder makes an NFS client forget that the file was missing.
            if sys.platform != "win32":
                os.close(os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY))
            with open(self.path, "rb", buffering=0) as file:
                return file.readall()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unreachable("read", error) from None

    def _parse(self, data: bytes | None) -> dict[str, Any]:
        if data is None:
            return {"version": VERSION, "workspace": self._workspace, "grants": []}
        try:
            document = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise self._damaged(str(error)) from None
        version = document.get("version") if isinstance(document, dict) else None
        if type(version) is not int or version < 1:
            raise self._damaged("it has no version")
        if version > VERSION:
            raise PolicyError(
                f"The saved grants in {self.path} have format version {version}, and this sandbox-kernel "
                f"reads version {VERSION}. Upgrade sandbox-kernel, or move the file away to start with none."
            )
        if not isinstance(entries := document.get("grants"), list) or not all(map(_is_sound, entries)):
            raise self._damaged("its list of grants is malformed")
        return dict(document)

    def _update(self, change: Callable[[list[_Entry]], list[_Entry]]) -> bool:
        try:
            with locked(f"{self.path}.lock"):
                document = self._parse(self._read())
                entries = change(document["grants"])
                if len(entries) == len(document["grants"]):
                    return False
                self._write(document | {"grants": entries})
                return True
        except OSError as error:
            raise self._unreachable("save", error) from None

    def _write(self, document: dict[str, Any]) -> None:
        # One fixed name is safe under the lock, and a crash leaves no pile of drafts.
        draft = f"{self.path}.new"
        with suppress(FileNotFoundError):
            os.unlink(draft)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(json.dumps(document, indent=2).encode("ascii") + b"\n")
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, self.path)
        if sys.platform == "win32":
            return
        folder = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        # Some network file systems cannot sync a folder.
        with suppress(OSError):
            os.fsync(folder)
        os.close(folder)

    def _damaged(self, reason: str) -> PolicyError:
        return PolicyError(
            f"The saved grants in {self.path} are damaged: {reason}. "
            "Repair the file, or move it away to start with none."
        )

    def _unreachable(self, verb: str, error: OSError) -> PolicyError:
        return PolicyError(
            f"Cannot {verb} the grants in {self.path}: {error.strerror}. "
            "Mend that, or set Sandbox.state_dir to a folder that you can write.",
            field="state_dir",
        )
