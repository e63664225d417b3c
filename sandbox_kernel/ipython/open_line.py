"""Keeps a half-written line whole when a display comes in the middle of it.

A front end starts a new block of text after a display, which would leave a progress bar frozen above.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_LONGEST = 2000


def _length(text: str) -> int:
    """As JavaScript counts it."""
    return len(text.encode("utf-16-le", "replace")) // 2


class OpenLine:
    """Follows what is written to the cell until `close`, by wrapping `write` as IPython does."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._undo = ExitStack()
        self._stream: Any = None
        # None for a line that cannot be taken back exactly.
        self._text: str | None = ""
        self._width = 0
        for stream in {sys.stdout, sys.stderr}:
            if hasattr(stream, "pub_thread"):
                self._follow(stream)

    def _follow(self, stream: Any) -> None:
        plain = stream.write

        def write(text: str) -> object:
            with self._lock:
                written = plain(text)
                self._note(stream, text)
                return written

        stream.write = write
        self._undo.callback(setattr, stream, "write", plain)

    def _note(self, stream: Any, text: str) -> None:
        if text and (stream is not self._stream or "\n" in text):
            self._stream, self._text, self._width = stream, "", 0
        if self._text is None:
            return
        drafts = (self._text + text.rpartition("\n")[2]).split("\r")
        self._width = max(self._width, *map(_length, drafts))
        # A carriage return may come before a draft or after it, so two are kept.
        self._text = "\r".join(drafts[-2:])
        if self._width > _LONGEST or "\b" in self._text:
            self._text = None

    @contextmanager
    def carried_over(self) -> Iterator[None]:
        """Rubs the line out, and writes it again after whatever the block shows."""
        with self._lock:
            stream, text, width = self._stream, self._text, self._width
            if text:
                stream.write(("\r" + " " * width if "\r" in text else "") + "\b" * width)
            try:
                yield
            finally:
                if text:
                    stream.write(text)
                    stream.flush()

    def close(self) -> None:
        self._undo.close()
