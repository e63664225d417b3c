"""The operations that change nothing."""

import errno
import io
import os
import stat
from typing import Literal

from ...backends.base import Access
from ...policy.paths import READ, WRITE, parent, within
from ...policy.units import format_size
from . import actions as a
from . import text
from .fence import Denied, Fence
from .text import LARGEST
from .walking import Glob, Walk

# With the longest paths, a reply must still fit in a message.
_MOST_CHARACTERS = 2**22
_KINDS: dict[int, Literal["file", "folder", "link", "other"]] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "link",
}


def _too_large() -> OSError:
    return OSError(
        errno.EFBIG, f"One call reads at most {format_size(LARGEST)}. Use read_bytes with offset and size"
    )


def read_bytes(fence: Fence, path: str, offset: int = 0, size: int | None = None) -> bytes:
    with open(fence.open(path), "rb") as file:
        left = max(0, os.fstat(file.fileno()).st_size - offset)
        if (size := left if size is None else min(size, left)) > LARGEST:
            raise _too_large()
        file.seek(offset if size else 0)
        return file.read(size)


def read_text(fence: Fence, path: str, action: a.ReadText) -> tuple[bool, bytes]:
    with open(fence.open(path), "rb") as file:
        mark, codec = text.sniff(file.read(text.HEAD), action.encoding)
        if not (action.count or action.most) and os.fstat(file.fileno()).st_size > LARGEST:
            raise _too_large()
        file.seek(len(mark))
        try:
            with io.TextIOWrapper(file, codec, newline="") as lines:
                kept, more = _lines(lines, action)
        except UnicodeError:
            raise text.not_encoded_as(codec) from None
    return more, kept.encode(errors="surrogatepass")


def _lines(lines: io.TextIOWrapper, action: a.ReadText) -> tuple[str, bool]:
    kept, left, room = list[str](), LARGEST, action.most or LARGEST
    for _ in range(action.start - 1):
        if not (line := lines.readline(left + 1)):
            break
        if (left := left - len(line)) < 0:
            raise _too_large()
    while len(kept) != action.count and (line := lines.readline(room + 1)):
        if len(line) > room:
            if action.most is None:
                raise _too_large()
            return "".join(kept) or line[:room], True
        kept.append(line)
        room -= len(line)
    return "".join(kept), bool(lines.read(1))


def entry(fence: Fence, path: str, status: os.stat_result) -> a.Entry:
    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "other")
    return a.Entry(fence.shown(path), kind, status.st_size, stat.S_IMODE(status.st_mode), status.st_mtime)


def allows(fence: Fence, action: a.Allows) -> bool:
    try:
        path = fence.resolve(action.path, "read")
    except Denied:
        return False
    return fence.may_write(path) if action.write else fence.may_read(path)


def worth_asking(fence: Fence, action: a.CanAsk) -> str | None:
    path = fence.resolve(action.path, "read")
    return path if fence.rules.check(path, WRITE if action.write else READ).action == "ask" else None


def find(fence: Fence, path: str, action: a.Find) -> tuple[list[a.Entry], bool]:
    glob, walk = Glob(action.glob), Walk(fence, action.timeout, action.max_depth)
    found, room = list[a.Entry](), _MOST_CHARACTERS
    for visit in walk.over(path):
        if glob.matches(visit.names):
            if len(found) == action.limit or (room := room - len(visit.path) - 20) < 0:
                return found, True
            found.append(entry(fence, visit.path, visit.status))
    return found, walk.cut


def reach(access: Access) -> a.Reach:
    rules = access.files

    def level(path: str) -> int:
        return sum(rules.check(path, want).allowed for want in (READ, WRITE))

    levels: tuple[list[str], ...] = ([], [], [])
    for point in sorted(rules.points):
        if not within(point, "/dev") and (point == "/" or level(point) != level(parent(point))):
            levels[level(point)].append(point)
    hidden, read_only, writable = levels
    return a.Reach(writable, read_only, hidden, [str(host) for host in access.network.allowed])
