"""The encoding in which a command's output is read.

On Windows, `cmd` and the system's tools write the OEM code page, and git and Node write UTF-8, often into one
pipe. So a line is read as UTF-8 until it proves not to be.
"""

import codecs
import sys


class MixedDecoder(codecs.BufferedIncrementalDecoder):
    def __init__(self, errors: str = "replace", fallback: str = "oem") -> None:
        super().__init__(errors)
        self._fallback = fallback
        self._in_fallback = False

    def _buffer_decode(self, input: bytes, errors: str, final: bool) -> tuple[str, int]:  # type: ignore[override]
        if input.isascii() and not self._in_fallback:
            return input.decode(), len(input)
        pieces, held = [], 0
        for line in input.splitlines(keepends=True):
            whole = line.endswith((b"\r", b"\n"))
            text, held = self._read(line, errors, final or whole)
            pieces.append(text)
            self._in_fallback &= not whole
        return "".join(pieces), len(input) - held

    def _read(self, line: bytes, errors: str, final: bool) -> tuple[str, int]:
        """The text, and how many bytes at the end begin a character that has not all come."""
        if not self._in_fallback:
            try:
                text, used = codecs.utf_8_decode(line, "strict", final)
                return text, len(line) - used
            except UnicodeDecodeError:
                self._in_fallback = True
        decoder = codecs.getincrementaldecoder(self._fallback)(errors)
        return decoder.decode(line, final), len(decoder.getstate()[0])


def output_decoder() -> codecs.IncrementalDecoder:
    return MixedDecoder() if sys.platform == "win32" else codecs.getincrementaldecoder("utf-8")("replace")


def output_text(data: bytes | bytearray) -> str:
    return MixedDecoder().decode(data, True) if sys.platform == "win32" else data.decode(errors="replace")
