"""Encodings, byte-order marks and line endings, which an edit leaves as they were."""

import codecs
import re

from ...policy.units import format_size

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_ENDING = re.compile(r"\r\n?|\n")
_ADVICE = "If it is text, give its encoding, such as encoding='cp1252' or 'utf-16-le'."
HEAD = 8192
LARGEST = 256 * 2**20


def sniff(head: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The byte-order mark, and the encoding of what follows it."""
    try:
        "a".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"There is no text encoding {encoding!r}. Give one such as 'cp1252'.") from None
    named = codecs.lookup(encoding).name.removesuffix("-sig") if encoding else ""
    for mark, marked in _MARKS:
        if head.startswith(mark) and marked.startswith(named):
            return mark, marked
    if not named and b"\0" in head[:HEAD]:
        raise ValueError(f"It holds binary data. {_ADVICE}")
    return b"", {"": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(named, named)


def not_encoded_as(encoding: str) -> ValueError:
    return ValueError(f"It is not valid {encoding}. {_ADVICE}")


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _occurrences(plain: str, old: str, replace_all: bool) -> list[int]:
    if (first := plain.find(old)) < 0:
        close = "".join(old.split()) in re.sub(r"\s+", "", plain)
        hint = ", though it is with other spaces or indentation" if close else ""
        raise ValueError(f"The old text is not in it{hint}. Read the file, and copy the text exactly.")
    if not replace_all and (second := plain.find(old, first + 1)) >= 0:
        lines = " and ".join(str(plain.count("\n", 0, at) + 1) for at in (first, second))
        raise ValueError(
            f"The old text is in it {max(2, plain.count(old))} times, first at lines {lines}. "
            "Include more of the text around it, or set replace_all."
        )
    found = [first]
    while (at := plain.find(old, found[-1] + len(old))) >= 0:
        found.append(at)
    return found


def _replaced(text: str, old: str, new: str, replace_all: bool) -> tuple[str, int]:
    """Any line ending matches any other. New lines get that of the line on which the old text began."""
    starts = _occurrences(_plain(text), old, replace_all)
    pairs = (pair.start() - before for before, pair in enumerate(re.finditer("\r\n", text)))
    pair, shift = next(pairs, None), 0

    def unshifted(at: int) -> int:
        nonlocal pair, shift
        while pair is not None and pair < at:
            pair, shift = next(pairs, None), shift + 1
        return at + shift

    pieces, done = list[str](), 0
    ending = _ENDING.search(text)
    for at in starts:
        start, end = unshifted(at), unshifted(at + len(old))
        while ending and ending.start() < start and (later := _ENDING.search(text, ending.end())):
            ending = later
        pieces += (text[done:start], new.replace("\n", ending[0] if ending else "\n"))
        done = end
    return "".join([*pieces, text[done:]]), len(starts)


def _growth(text: str, old: str, new: str, codec: str, replace_all: bool) -> int:
    """The most bytes that the edit could add."""
    count = _plain(text).count(old)
    widest = new.replace("\n", "\r\n") if "\r\n" in text else new
    each = len(widest.encode(codec, "replace")) - len(old.encode(codec, "replace"))
    return each * (count if replace_all else min(count, 1))


def edited(data: bytes, old: str, new: str, *, replace_all: bool, encoding: str | None) -> tuple[bytes, int]:
    """The new contents, and how many places were changed."""
    if not old:
        raise ValueError("The old text is empty. Give the text to replace, or write the whole file.")
    mark, codec = sniff(data, encoding)
    # ASCII is the same in nearly every encoding, so such an edit need not know which this is.
    errors = "surrogateescape" if not (encoding or mark) and (old + new).isascii() else "strict"
    try:
        text = data[len(mark) :].decode(codec, errors)
        if mark + text.encode(codec, errors) != data:
            raise UnicodeError
    except UnicodeError:
        raise not_encoded_as(codec) from None
    old, new = _plain(old), _plain(new)
    if (size := len(data) + _growth(text, old, new, codec, replace_all)) > LARGEST:
        raise ValueError(
            f"The edit would make it {format_size(size)}, and the limit is {format_size(LARGEST)}. "
            "Replace fewer places, or use a command."
        )
    text, count = _replaced(text, old, new, replace_all)
    try:
        return mark + text.encode(codec, errors), count
    except UnicodeEncodeError as error:
        raise ValueError(f"Its encoding, {codec}, has no {text[error.start]!r}.") from None
