"""Shows a command's output in its cell, at a pace and a size that a browser can take."""

import os
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TextIO

from ..policy.output_text import output_decoder
from .excerpt import Excerpt, looks_binary, plain_start
from .origin import cell_context

if TYPE_CHECKING:
    from .running import Run

# Jupyter's server drops output that comes in too many messages a second.
_PACE = 0.05
_WINDOW_PACE = 0.5
_WINDOW_LINES = 20
_BATCH = 256 * 1024
_SAMPLE = 1024


class _Stream:
    def __init__(self, run: "Run", index: int, file: TextIO) -> None:
        self._run, self._index, self._file = run, index, file
        self._in_front_end = hasattr(file, "pub_thread")
        # What goes to `%%capture` or a file is data, and stays whole.
        self._watched = self._in_front_end or (hasattr(file, "isatty") and file.isatty())
        self._decoder = output_decoder()
        self._excerpt = Excerpt(run.output_limit)
        self._sample = b""
        self._binary = self._binary_noted = False
        self._line_open = self._skipped = False
        self._window: str | None = None
        self.window_is_stale = False

    def show(self, data: bytes, final: bool = False) -> None:
        text = self._decoder.decode(data, final)
        if not self._watched:
            self.write(text)
            return
        if self._excerpt.cut or self._binary:
            self._skipped |= self._run.skip_backlog(self._index)
        sample = self._sample + data
        self._sample = sample[-_SAMPLE:]
        if self._binary:
            if not text or plain_start(text) != text:
                return
            self._binary, self._sample = False, b""
        elif looks_binary(sample):
            self._binary, text = True, plain_start(text)
        self.write(self._excerpt.take(text))
        self.window_is_stale |= bool(text and self._excerpt.held)
        if self._binary and not self._binary_noted:
            self._binary_noted = True
            self.release()
            self.note(f"[sandbox] This output is binary, so it is not shown. {self._where()}\n")

    def update_window(self) -> None:
        """Past the head, the latest lines replace one another in a display of their own."""
        self.window_is_stale = False
        if not self._in_front_end:
            self.release()
        elif self._excerpt.held:
            title = f"[sandbox] The output is long, so these are its latest lines. {self._where()}"
            self._publish(f"{title}\n{self._excerpt.peek(_WINDOW_LINES)}")

    def release(self) -> None:
        if self._window:
            self._publish("")
        self._window, self.window_is_stale = None, False
        rest = self._excerpt.release()
        if rest.cut:
            missing = f"{rest.lines:,} lines are" if rest.lines > 1 else "Part of the output is"
            missing = "Many lines are" if self._skipped else missing
            self.note(f"[sandbox] {missing} left out here. {self._where()}\n")
        self.write(rest.text)

    def note(self, text: str) -> None:
        self.write("\n" * self._line_open + text)

    def write(self, text: str) -> None:
        if not text:
            return
        self._line_open = not text.endswith("\n")
        encoding = getattr(self._file, "encoding", None) or "utf-8"
        # A file that took the cell's output may be closed before a background job ends.
        with suppress(ValueError):
            self._file.write(text.encode(encoding, "replace").decode(encoding))
            self._file.flush()

    def _publish(self, text: str) -> None:
        known = self._window is not None
        self._window = self._window or os.urandom(8).hex()
        publisher: Any = self._run.notebook.shell.display_pub
        publisher.publish({"text/plain": text}, transient={"display_id": self._window}, update=known)

    def _where(self) -> str:
        if path := self._run.output_path(self._index):
            return f"The whole output is in {path}"
        return f"%sandbox logs {self._run.job.id} shows what was kept."


class CellOutput:
    """A stream with a buffer in `captures` goes there, whole, and is not shown."""

    def __init__(self, run: "Run", captures: tuple[bytearray | None, bytearray | None]) -> None:
        self._captures = captures
        self._streams = (_Stream(run, 0, sys.stdout), _Stream(run, 1, sys.stderr))
        self._context = cell_context(run.notebook.shell)
        self._waiting: dict[int, bytearray] = {}
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None
        self._shown_at = self._window_at = 0.0
        self._settled = False

    def feed(self, stream: int, data: bytes) -> None:
        if (capture := self._captures[stream]) is not None:
            # Nobody would see what a background job adds once the variable is set.
            capture += b"" if self._settled else data
            return
        with self._lock:
            waiting = self._waiting.setdefault(stream, bytearray())
            waiting += data
            if len(waiting) >= _BATCH or time.monotonic() - self._shown_at >= _PACE:
                self._context.copy().run(self._show)
            self._schedule()

    def refresh(self) -> None:
        with self._lock:
            self._window_at = 0.0
            self._context.copy().run(self._show)

    def settle(self, *, final: bool) -> None:
        with self._lock:
            self._settled = True
            if self._timer:
                self._timer.cancel()
                self._timer = None
            self._context.copy().run(self._settle, final)

    def note(self, text: str) -> None:
        with self._lock:
            self._context.copy().run(self._streams[1].note, text)

    def _settle(self, final: bool) -> None:
        self._drain()
        for stream in self._streams:
            stream.show(b"", final)
            stream.release()

    def _drain(self) -> None:
        for index in list(self._waiting):
            self._streams[index].show(bytes(self._waiting.pop(index)))

    def _show(self) -> None:
        # Output that is over in a moment needs no window.
        if not self._shown_at:
            self._window_at = time.monotonic()
        self._drain()
        self._shown_at = now = time.monotonic()
        if now - self._window_at >= _WINDOW_PACE:
            for stream in self._streams:
                if stream.window_is_stale:
                    stream.update_window()
                    self._window_at = now

    def _schedule(self) -> None:
        if self._timer is None and (self._waiting or any(s.window_is_stale for s in self._streams)):
            self._timer = threading.Timer(_PACE, self._tick)
            self._timer.name, self._timer.daemon = "sandbox-kernel output", True
            self._timer.start()

    def _tick(self) -> None:
        with self._lock:
            if self._timer is threading.current_thread():
                self._timer = None
                self._context.copy().run(self._show)
                self._schedule()
