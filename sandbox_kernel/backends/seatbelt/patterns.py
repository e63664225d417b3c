"""Regular expressions that match a name however it is spelled.

Seatbelt's have no flag for case and no groups but plain ones, and they work on bytes.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from ...policy.folding import fold

# What else APFS takes for these letters: the long s, the Kelvin sign, the sharp s, and ligatures.
_LOOKALIKES = {
    "s": "\u017f",
    "k": "\u212a",
    "ss": "\xdf\u1e9e",
    "st": "\ufb05\ufb06",
    "ff": "\ufb00",
    "fi": "\ufb01",
    "fl": "\ufb02",
    "ffi": "\ufb03",
    "ffl": "\ufb04",
}
_ACCENTED = re.compile(
    r"(.[\u0300-\u036f\u3099\u309a]+|[\u1100-\u1112][\u1160-\u11ff]+|[^\0-\x7f])", re.DOTALL
)
_RUN = re.compile(r"f{1,3}[il]?|s{1,3}t?|.", re.DOTALL)
_SPECIAL = re.compile(r"[.^$*+?()\[\]{}|\\]")
# Longer strings are known to break the compiler.
_LONGEST = 900


def exactly(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def _either(choices: Iterable[str]) -> str:
    unique = list(dict.fromkeys(choices))
    return unique[0] if len(unique) == 1 else f"({'|'.join(unique)})"


def _run(letters: str) -> str:
    """A few ASCII characters, which one ligature may stand for in part."""
    if not letters:
        return ""
    first = letters[0]
    heads = [f"[{first}{first.upper()}]" if first.isalpha() else exactly(first), *_LOOKALIKES.get(first, "")]
    joined = (
        sign + _run(letters[size:])
        for size in range(2, len(letters) + 1)
        for sign in _LOOKALIKES.get(letters[:size], "")
    )
    return _either([_either(heads) + _run(letters[1:]), *joined])


def _accented(letter: str) -> str:
    cases = (letter, letter.upper(), letter.upper().lower(), *("\u03c2" * (letter == "\u03c3")))
    return _either(exactly(unicodedata.normalize(form, case)) for case in cases for form in ("NFC", "NFD"))


def any_spelling(text: str) -> str:
    parts = _ACCENTED.split(fold(text))
    pattern = "".join(
        _accented(part) if index % 2 else "".join(map(_run, _RUN.findall(part)))
        for index, part in enumerate(parts)
    )
    # The few letters that fold to something else entirely are still matched as they were written.
    return pattern if re.fullmatch(pattern, text) else _either([pattern, exactly(text)])


def beneath(folder: str, patterns: Iterable[str], ending: str) -> Iterator[str]:
    """Few expressions that match the folder, a slash, one of the patterns, and the ending."""
    head, batch = f"^{exactly(folder.rstrip('/'))}/", list[str]()
    for pattern in dict.fromkeys(patterns):
        if batch and len("|".join([head, *batch, pattern]).encode(errors="replace")) > _LONGEST:
            yield head + _either(batch) + ending
            batch = []
        batch.append(pattern)
    if batch:
        yield head + _either(batch) + ending
