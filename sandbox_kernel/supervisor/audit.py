"""The audit log: JSON Lines in `state_dir/audit`, shared by all of a user's supervisors."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, BinaryIO

from .._posix import O_PLAIN, account, pread
from ..policy.errors import SandboxUnavailableError
from ..policy.redact import MARK, names_secret, redact, redact_argv
from .state_files import locked
from .syslog_sender import SyslogSender

VERSION = 1

_CURRENT = "audit.jsonl"
_ROTATED = re.compile(r"audit\.([0-9]+)\.jsonl")
_FILES = 5
_LONGEST_LINE = 60_000  # fits a UDP datagram
_LONGEST_TEXT = 8192
_DEEPEST = 8


@lru_cache(maxsize=512)
def _key(name: str) -> tuple[str, bool]:
    return redact(name), names_secret(name)


def _redacted(value: object, depth: int = 0) -> Any:
    """The value as plain JSON data with no secrets."""
    if isinstance(value, str):
        return redact(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if depth > _DEEPEST:
        return "[cut]"
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        table = {}
        for name, item in value.items():
            key, is_secret = _key(str(name))
            table[key] = MARK if is_secret and isinstance(item, str | bytes) else _redacted(item, depth + 1)
        return table
    if isinstance(value, list | tuple | set | frozenset):
        if all(isinstance(item, str | bytes | os.PathLike) for item in value):
            return redact_argv([os.fsdecode(item) for item in value])
        return [_redacted(item, depth + 1) for item in value]
    return redact(os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value))


def _cut(value: Any, room: int) -> Any:
    """Keeps both ends of what is too long, so that padding cannot push either out of the record."""
    if isinstance(value, str) and len(value) > room:
        return f"{value[: room // 2]}[cut {len(value) - room} characters]{value[-room // 2 :]}"
    most = room // 8
    if isinstance(value, list):
        if len(value) > most:
            value = [*value[: most // 2], f"[cut {len(value) - most} items]", *value[-most // 2 :]]
        return [_cut(item, room) for item in value]
    if isinstance(value, dict):
        kept = {_cut(key, room): _cut(item, room) for key, item in list(value.items())[:most]}
        return kept if len(value) <= most else kept | {"[cut]": len(value) - most}
    return value


def _line(head: dict[str, Any], facts: dict[str, Any], longest: int) -> bytes:
    line = json.dumps(head | facts)
    room = _LONGEST_TEXT
    if len(line) >= min(room, longest):
        while room >= 32:
            line = json.dumps(head | {name: _cut(fact, room) for name, fact in facts.items()})
            if len(line) < longest:
                break
            room //= 2
        else:
            # However little is left, another host's record must not pass for one of this machine's.
            source = {name: _cut(facts[name], 256) for name in ("host", "reported") if name in facts}
            line = json.dumps(head | source | {"[cut]": len(facts)})
    return line.encode("ascii") + b"\n"


def _rotated(folder: str) -> list[tuple[int, str]]:
    """Newest first."""
    matches = filter(None, map(_ROTATED.fullmatch, os.listdir(folder)))
    return sorted(((int(match[1]), os.path.join(folder, match[0])) for match in matches), reverse=True)


def unwritable(error: OSError) -> SandboxUnavailableError:
    return SandboxUnavailableError(
        f"Nothing runs while the audit log cannot be written ({error}). Free some space, or set state_dir."
    )


class AuditLog:
    def __init__(self, state_dir: str, *, limit: int, syslog: str | None) -> None:
        self._folder = os.path.join(state_dir, "audit")
        self._path = os.path.join(self._folder, _CURRENT)
        self._lock = os.path.join(self._folder, "lock")
        self._limit = limit
        self._file_limit = limit // _FILES
        self._pruned = False
        self._user = account()[0]
        self._syslog = SyslogSender(syslog) if syslog else None

    def record(self, event: str, **facts: object) -> None:
        """Raises `OSError` if the record could not be written."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        head = {"version": VERSION, "time": now, "user": self._user, "event": event}
        safe = _redacted({f"{name}_" if name in head else name: fact for name, fact in facts.items()})
        line = _line(head, safe, min(_LONGEST_LINE, self._file_limit - 1))
        if self._syslog:
            self._syslog.send(line[:-1])
        with locked(self._lock):
            if not self._pruned:
                # The limit may be lower than it was when the files were written.
                self._prune()
            while not self._append(line):
                newest = max((number for number, _ in _rotated(self._folder)), default=0)
                os.rename(self._path, os.path.join(self._folder, f"audit.{newest + 1}.jsonl"))
                self._prune()

    def close(self) -> None:
        if self._syslog:
            self._syslog.close()

    def _append(self, line: bytes) -> bool:
        """False if the current file is full."""
        # NFS has no atomic append. It shows other clients' writes only between an open and a close.
        file = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT | O_PLAIN, 0o600)
        try:
            if size := os.lseek(file, 0, os.SEEK_END):
                if size + len(line) >= self._file_limit:
                    return False
                if pread(file, 1, size - 1) != b"\n":
                    line = b"\n" + line
            while line:
                line = line[os.write(file, line) :]
            return True
        finally:
            os.close(file)

    def _prune(self) -> None:
        total = self._file_limit
        for _, path in _rotated(self._folder):
            with suppress(FileNotFoundError):
                total += os.stat(path).st_size
                if total > self._limit:
                    os.unlink(path)
        self._pruned = True


def _lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    end, rest = file.seek(0, os.SEEK_END), b""
    while end:
        start = file.seek(max(0, end - 65536))
        rest, *lines = (file.read(end - start) + rest).split(b"\n")
        yield from reversed(lines)
        end = start
    yield rest


def read_audit(
    state_dir: str, *, last: int = 50, workspace: str | None = None, host: str | None = None
) -> list[dict[str, Any]]:
    """The newest `last` records, oldest first. `host` is that of the workspace, if it is not this one."""
    folder = os.path.join(state_dir, "audit")
    if last <= 0 or not os.path.lexists(folder):
        return []
    wanted = None if workspace is None else (redact(workspace), host and redact(host))
    records: list[dict[str, Any]] = []
    with ExitStack() as opened:
        files = []
        with ExitStack() as lock:
            # The lock keeps a rotation from hiding a file. A read-only copy of a log needs none.
            with suppress(OSError):
                lock.enter_context(locked(os.path.join(folder, "lock")))
            for path in (os.path.join(folder, _CURRENT), *(path for _, path in _rotated(folder))):
                with suppress(FileNotFoundError):
                    files.append(opened.enter_context(open(path, "rb")))
        for line in (line for file in files for line in _lines_backwards(file)):
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                continue
            if isinstance(record, dict) and wanted in (None, (record.get("workspace"), record.get("host"))):
                records.append(record)
                if len(records) == last:
                    break
    return records[::-1]
