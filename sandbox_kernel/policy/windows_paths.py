"""Windows' ways to spell a path, brought to the one that rules use: `C:/a/b` or `//server/share/a/b`."""

import ntpath
import re
from collections.abc import Callable

MAX_LINKS = 40

_LITERAL = re.compile(r"\A(?://[?.]|/\?\?)/(?:(?=[a-z]:(?:/|\Z))|(unc/))", re.IGNORECASE)
_ROOT = re.compile(r"[a-zA-Z]:(?=/|\Z)|//(?![?.]+(?:/|\Z))[^/]+/[^/]+")
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?", re.DOTALL)
_OBJECTIONS = (
    (re.compile(":").search, "a colon names an alternate data stream"),
    (re.compile(r'[<>"|?*\0-\x1f]').search, 'a name cannot hold < > " | ? * or a control character'),
    (_DEVICE.fullmatch, "Windows keeps that name for a device"),
    (re.compile(r"[. ]\Z").search, "Windows drops the dot or space that ends a name"),
)


def _slashed(path: str) -> str:
    return _LITERAL.sub(lambda prefix: "//" if prefix[1] else "", path.replace("\\", "/"))


def root_of(path: str) -> str:
    """The drive or share of a path as `absolute` spells it. Empty for a device, and for a relative path."""
    return found[0] if (found := _ROOT.match(path)) else ""


def is_absolute(path: str) -> bool:
    return bool(root_of(_slashed(path)))


def _joined(path: str, home: str, base: str) -> tuple[str, list[str]]:
    """Windows applies `..` to the text, before it looks at any link."""
    path, base = _slashed(path), _slashed(base)
    if path == "~" or path.startswith("~/"):
        path = _slashed(home) + path[1:]
    elif not (root_of(path) or path.startswith(("//", "/??/")) or ntpath.splitdrive(path)[0]):
        path = root_of(base) + path if path.startswith("/") else f"{base}/{path}"
    root, names = root_of(path), list[str]()
    if not root:
        return path, []
    for name in path[len(root) :].split("/"):
        if name == "..":
            del names[-1:]
        elif name not in ("", "."):
            names.append(name)
    return root.upper() if root.endswith(":") else root, names


def absolute(path: str, *, home: str = "", base: str = "") -> str:
    """What a Windows program would open, given this text."""
    root, names = _joined(path, home, base)
    return "/".join([root, *filter(None, (name.rstrip(". ") for name in names))])


def objection(path: str, *, home: str, base: str) -> str:
    """Why this spelling might open something other than the file that it seems to name."""
    root, names = _joined(path, home, base)
    if not root_of(root):
        return "it is a device, or is relative to a drive's current folder. Give a path such as C:\\data"
    if root.startswith("//") and root.lower().endswith(("/pipe", "/mailslot", "/ipc$")):
        return "it is a pipe, not a file"
    return next((why for name in names for applies, why in _OBJECTIONS if applies(name)), "")


def native(path: str) -> str:
    """The spelling that Windows takes literally, and at any length."""
    literal = f"//?/UNC/{path[2:]}" if path.startswith("//") else f"//?/{path}"
    return (literal + "/" * (path == root_of(path))).replace("/", "\\")


def follow_links(
    path: str, read_link: Callable[[str], str | None], *, last: bool = True
) -> tuple[str, tuple[str, ...]]:
    """Where symlinks and junctions lead, and those on the way: more than `MAX_LINKS` if they loop."""
    links: tuple[str, ...] = ()
    done = root_of(path)
    while done and done != path and len(links) <= MAX_LINKS:
        step = f"{done}/{path[len(done) + 1 :].partition('/')[0]}"
        link = read_link(step) if last or step != path else None
        # A folder on which a volume is mounted reads as a link to a device.
        if link is None or not root_of(target := absolute(link, base=done)):
            done = step
        else:
            links, path, done = (*links, step), target + path[len(step) :], root_of(target)
    return path, links
