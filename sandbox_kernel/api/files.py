"""`sandbox.files`."""

from collections.abc import Iterable
from contextvars import Token
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .._imports import trusted_import
from ..policy.display import visible
from ..policy.errors import PolicyError
from ..policy.model import path_text
from ..supervisor.files import actions as a
from ..supervisor.files.actions import Entry, Match
from .arguments import PathLike
from .file_calls import FileCall, holding

if TYPE_CHECKING:
    from .sandbox import Sandbox

T = TypeVar("T")
_MARKS = {"folder": "/", "link": "@"}


class Found(list[T]):
    """`truncated` if the search stopped at its `limit` or `timeout`."""

    def __init__(self, items: Iterable[T], truncated: bool) -> None:
        super().__init__(items)
        self.truncated = truncated

    def __repr__(self) -> str:
        return super().__repr__() + " (truncated)" * self.truncated


def _path(path: object, field: str = "path") -> str:
    return str(path_text(field, path))


def _text(field: str, value: object) -> str:
    if not isinstance(value, str):
        raise PolicyError(f"{field} must be a str; got {value!r:.80}.", field=field)
    return str.__str__(value)


class FileLock:
    """Holds a file against changes from other threads, tasks and sandboxes. Commands do not wait for it."""

    def __init__(self, sandbox: "Sandbox", path: str) -> None:
        self._sandbox, self._path = sandbox, path
        self._held: dict[str, tuple[FileCall, Token[tuple[str, ...]]]] = {}

    def _hold(self, call: FileCall) -> None:
        call.result()
        self._held[call.id] = call, holding.set((*holding.get(), call.id))

    def __enter__(self) -> None:
        call = FileCall(self._sandbox._handle, a.Lock(self._path))
        try:
            self._hold(call)
        except BaseException:
            call.end()
            raise

    def __exit__(self, *exception: object) -> None:
        call, token = self._held.pop(next(id for id in reversed(holding.get()) if id in self._held))
        call.end()
        holding.reset(token)

    async def __aenter__(self) -> None:
        asyncio = trusted_import("asyncio")
        if self._sandbox.status != "running":
            await asyncio.to_thread(self._sandbox.start)
        call = FileCall(self._sandbox._handle, a.Lock(self._path))
        try:
            await asyncio.wrap_future(call.reply)
            self._hold(call)
        except BaseException:
            call.end()
            raise

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()


class Files:
    """Reads and changes files as far as the sandbox's commands may. Paths are relative to the workspace."""

    def __init__(self, sandbox: "Sandbox") -> None:
        self._sandbox = sandbox

    def _call(self, action: a.Action, kind: Any = Any, data: bytes = b"") -> tuple[Any, bytes]:
        return FileCall(self._sandbox._handle, action, data).result(kind)

    def read_bytes(self, path: PathLike, *, offset: int = 0, size: int | None = None) -> bytes:
        return self._call(a.ReadBytes(_path(path), offset, size))[1]

    def read_text(
        self, path: PathLike, *, start: int = 1, count: int | None = None, encoding: str | None = None
    ) -> str:
        """`count` lines from line `start`, with their line endings, and without a byte-order mark."""
        return self._call(a.ReadText(_path(path), start, count, encoding))[1].decode(errors="surrogatepass")

    def write_bytes(self, path: PathLike, data: bytes) -> None:
        """Replaces the file at one stroke, keeping its mode. Makes missing folders."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise PolicyError(f"data must be bytes; got {data!r:.80}. Use write_text for text.", field="data")
        self._call(a.Write(_path(path)), data=bytes(data))

    def write_text(self, path: PathLike, text: str, *, encoding: str = "utf-8") -> None:
        self.write_bytes(path, _text("text", text).encode(encoding))

    def edit(
        self, path: PathLike, old: str, new: str, *, replace_all: bool = False, encoding: str | None = None
    ) -> int:
        """Returns how many places changed. Raises `ValueError` if `old` is absent or ambiguous."""
        action = a.Edit(_path(path), _text("old", old), _text("new", new), replace_all, encoding)
        return int(self._call(action)[0])

    def lock(self, path: PathLike) -> FileLock:
        """For `with` or `async with` around a read-modify-write."""
        return FileLock(self._sandbox, _path(path))

    def stat(self, path: PathLike) -> Entry:
        entry: Entry = self._call(a.Stat(_path(path)), Entry)[0]
        return entry

    def exists(self, path: PathLike) -> bool:
        try:
            self.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def realpath(self, path: PathLike) -> Path:
        return Path(self._call(a.RealPath(_path(path)))[0])

    def can_read(self, path: PathLike) -> bool:
        """Whether the policy allows it, whether or not the file exists."""
        return bool(self._call(a.Allows(_path(path), write=False))[0])

    def can_write(self, path: PathLike) -> bool:
        return bool(self._call(a.Allows(_path(path), write=True))[0])

    def mkdir(self, path: PathLike) -> None:
        """Also makes missing parents. A folder that exists is left as it is."""
        self._call(a.MakeFolder(_path(path)))

    def delete(self, path: PathLike, *, recursive: bool = False) -> None:
        self._call(a.Delete(_path(path), recursive))

    def copy(self, source: PathLike, destination: PathLike) -> None:
        """`destination` is the copy's own path, not the folder to put it in."""
        self._call(a.Copy(_path(destination, "destination"), _path(source, "source")))

    def move(self, source: PathLike, destination: PathLike) -> None:
        self._call(a.Move(_path(destination, "destination"), _path(source, "source")))

    def _entries(self, action: a.Find) -> Found[Entry]:
        return Found(*self._call(action, tuple[list[Entry], bool])[0])

    def find(self, glob: str, path: PathLike = ".", *, limit: int = 1000, timeout: float = 10) -> Found[str]:
        found = self._entries(a.Find(_path(path), _text("glob", glob), None, limit, timeout))
        return Found((entry.path for entry in found), found.truncated)

    def grep(
        self,
        pattern: str,
        path: PathLike = ".",
        *,
        glob: str = "**",
        ignore_case: bool = False,
        limit: int = 1000,
        timeout: float = 10,
    ) -> Found[Match]:
        """The lines of text files that match a Python regular expression."""
        action = a.Grep(
            _path(path), _text("pattern", pattern), _text("glob", glob), ignore_case, limit, timeout
        )
        return Found(*self._call(action, tuple[list[Match], bool])[0])

    def tree(self, max_depth: int = 3, *, path: PathLike = ".", limit: int = 1000) -> str:
        """An indented listing, in which a folder ends with `/` and a symlink with `@`."""
        entries = self._entries(a.Find(_path(path), max_depth=max_depth, limit=limit))
        depths: dict[Path, int] = {}
        lines = []
        for entry in entries:
            place = self._sandbox.workspace / entry.path
            depths[place] = depths.get(place.parent, -1) + 1
            lines.append(
                f"{'  ' * depths[place]}{visible(place.name, one_line=True)}{_MARKS.get(entry.kind, '')}"
            )
        return "\n".join(lines + ["(truncated)"] * entries.truncated)

    def list(self, path: PathLike = ".", *, limit: int = 10_000) -> Found[Entry]:
        return self._entries(a.Find(_path(path), max_depth=1, limit=limit))
