"""The part of a profile that says which files a command may read and change."""

from collections.abc import Iterator

from ...policy.paths import READ, WRITE, FileRules, join
from .language import Form, Text, allow, deny, literal, named, regex, subpath, where
from .patterns import any_spelling, beneath
from .regions import ANY_DOT_ENTRY, Region, regions, under

# A clone or a hard link is judged by its source, and `(deny default)` covers neither.
_READING, _WRITING = "file-read* file-clone", "file-write* file-link"
_TERMINALS = regex("^/dev/ttys[0-9]+$")


def regions_for(files: FileRules, want: int) -> list[Region]:
    homes = (home for layer in (files.base, *files.caps.values()) for home in layer.dotted)
    points = [*files.points, *(join(home, ANY_DOT_ENTRY) for home in homes)]
    return regions(points, lambda path: files.check(path, want).allowed)


def _reading(files: FileRules) -> Iterator[Form]:
    """The kernel names a file as the disk spells it, so a hole needs no other spelling."""
    for top, holes in regions_for(files, READ):
        yield allow(_READING, subpath(top))
        yield from where(deny(_READING), map(subpath, holes))
    # One call clones a whole folder, with what is hidden in it.
    yield from where(deny("file-clone"), map(literal, sorted(files.read_carved)))


def _any_spelling(top: str, paths: list[str], ending: str) -> list[Form]:
    """A name that does not exist yet can be made in any spelling."""
    rests = (path[len(top) :].lstrip("/") for path in paths)
    patterns = (any_spelling(rest.removesuffix("\0")) + "[^/]*" * rest.endswith("\0") for rest in rests)
    return list(map(regex, beneath(top, patterns, ending)))


def _writing(files: FileRules, writable: list[Region]) -> Iterator[Form]:
    for top, holes in writable:
        yield allow(_WRITING, subpath(top))
        plain = (subpath(hole) for hole in holes if not hole.endswith(ANY_DOT_ENTRY))
        yield from where(deny(_WRITING), [*plain, *_any_spelling(top, holes, "(/.*)?$")])


def _pins(files: FileRules, writable: list[Region]) -> Iterator[Form]:
    """Rules name paths, so the folders above them must stay where they are, and must not become links.

    Seatbelt cannot tell `mkdir` from a rename onto the name, nor `rmdir` from a rename away from it.
    """
    fixed, no_links, foundations = list[Form](), list[Form](), list[Form]()
    candidates = sorted({*files.anchors, *files.write_carved})
    for top, _ in writable:
        inside = [path for path in (under(top, each) for each in candidates) if path]
        inside = [path for path in inside if files.check(path, WRITE).allowed]
        whole = [path for path in inside if files.why_immovable(path, is_link=False)]
        fixed += _any_spelling(top, whole, "$")
        no_links += _any_spelling(top, [path for path in inside if path not in whole], "$")
        if files.why_immovable(top, is_link=False):
            fixed.append(literal(top))
        elif files.why_immovable(top, is_link=True):
            no_links.append(literal(top))
        if files.is_foundation(top):
            foundations.append(literal(top))
    links = (("require-all", ("vnode-type", "SYMLINK"), place) for place in no_links)
    yield from where(deny("file-write-create"), [*fixed, *links])
    yield from where(deny("file-write-unlink"), [*fixed, *foundations])


def _devices() -> Iterator[Form]:
    own = [("require-all", _TERMINALS, ("extension", Text("com.apple.sandbox.pty"))), subpath("/dev/fd")]
    yield allow("file-read* file-write*", *own)
    # The loader reads the top folder, and `ttyname` lists the devices.
    yield allow("file-read*", *named("literal", ("/", "/dev", "/dev/autofs_nowait", "/dev/dtracehelper")))
    controlled = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx")
    yield allow("file-ioctl", _TERMINALS, subpath("/dev/fd"), *named("literal", controlled))
    yield allow("pseudo-tty")


def file_rules(files: FileRules) -> list[Form]:
    writable = regions_for(files, WRITE)
    return [
        deny("file-link file-clone"),
        *_reading(files),
        *_writing(files, writable),
        *_devices(),
        # As on Linux, a name can be looked at anywhere. Without that, no path through /tmp or /var resolves.
        allow("file-read-metadata", subpath("/")),
        *_pins(files, writable),
    ]
