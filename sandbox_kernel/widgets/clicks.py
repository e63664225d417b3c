"""Delivers a view's messages while a cell is busy, when the kernel itself would only queue them.

This is the one module that uses the private parts of ipykernel and pyzmq. If they are missing,
messages arrive the ordinary way, once the cell has ended.
"""

import functools
import select
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import zmq
from ipykernel.kernelbase import Kernel

from ..api.client import start_thread
from ..api.mailbox import Mailbox

Handler = Callable[[Any], object]

# By comm id.
_handlers: dict[str, Handler] = {}
_lock = threading.RLock()


def on_message(widget: Any, handler: Handler) -> None:
    """Calls `handler(content)` once for each custom message from the widget's views, until it is closed.

    The calls come in order, on another thread, in a copy of the caller's context.
    """
    mailbox, comm_id = Mailbox(), widget.model_id
    mailbox.release()

    def deliver(content: object) -> None:
        mailbox.post(lambda: handler(content))

    widget.on_msg(lambda _widget, content, _buffers: deliver(content))
    widget.observe(lambda _change: _handlers.pop(comm_id, None), "comm")
    with _lock:
        _handlers[comm_id] = deliver
        if tap := _tap():
            tap.wake()


def heard_while_busy() -> bool:
    with _lock:
        return _tap() is not None


@functools.cache
def _tap() -> "_Tap | None":
    if not Kernel.initialized():
        return None
    kernel = Kernel.instance()
    try:
        return _Tap(kernel) if getattr(kernel, "shell_channel_thread", None) else _PumpedTap(kernel)
    except (AttributeError, KeyError):
        return None


class _Tap:
    """For ipykernel 7, whose shell socket has a thread of its own.

    Messages that are taken go no further: behind a long cell they would fill the kernel's queue.
    """

    def __init__(self, kernel: Any) -> None:
        self._session, self._stream = kernel.session, kernel.shell_stream
        self._dispatch = self._stream._recv_callback
        self._stream._recv_callback = lambda frames: None if self._take(frames) else self._dispatch(frames)

    def wake(self) -> None:
        pass

    def _take(self, frames: list[zmq.Frame]) -> bool:
        if not _handlers:
            return False
        # Whatever is wrong with a message, such as its signature, is the kernel's to report.
        with suppress(Exception):
            _, parts = self._session.feed_identities(frames, copy=False)
            if self._session.unpack(parts[1].bytes)["msg_type"] != "comm_msg":
                return False
            content = self._session.unpack(parts[4].bytes)
            if content["data"]["method"] == "custom" and (deliver := _handlers.get(content["comm_id"])):
                # Checks the signature, and records it against a replay.
                self._session.deserialize(parts, copy=False)
                deliver(content["data"]["content"])
                return True
        return False


class _PumpedTap(_Tap):
    """For ipykernel 6, which reads its shell socket on the thread that runs the cells.

    A second thread reads it too. A zmq socket allows one thread at a time, hence the lock.
    """

    def __init__(self, kernel: Any) -> None:
        stream = kernel.shell_stream
        self._socket_lock = threading.RLock()
        self._held: deque[list[zmq.Frame]] = deque()
        self._pumping = False
        self._descriptor = stream._fd
        handle_events, flush = self._in_turn(stream._handle_events), self._in_turn(stream.flush)
        update_handler = self._locked(stream._update_handler)
        source, _ = stream.io_loop.handlers[self._descriptor]
        super().__init__(kernel)
        stream._handle_events, stream.flush, stream._update_handler = handle_events, flush, update_handler
        stream.io_loop.handlers[self._descriptor] = (source, handle_events)

    def _locked(self, method: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: object, **options: object) -> object:
            with self._socket_lock:
                return method(*arguments, **options)

        return call

    def _in_turn(self, read: Callable[..., object]) -> Callable[..., object]:
        """Held messages go first, so that queued cells keep their order and an error still aborts them."""

        def call(*arguments: object, **options: object) -> object:
            self._hand_over()
            return read(*arguments, **options)

        return self._locked(call)

    def _hand_over(self) -> None:
        while self._held:
            self._stream._run_callback(self._dispatch, self._held.popleft())

    def wake(self) -> None:
        if not self._pumping:
            self._pumping = True
            start_thread("clicks", self._pump)

    def _is_wanted(self) -> bool:
        with _lock:
            self._pumping = bool(_handlers)
            return self._pumping

    def _pump(self) -> None:
        # The errors are those of a kernel that is shutting down.
        with suppress(zmq.ZMQError, OSError, RuntimeError):
            while self._is_wanted():
                # The descriptor signals only an edge, and the main thread may have used that up.
                select.select([self._descriptor], [], [], 0.5)
                with self._socket_lock:
                    if (socket := self._stream.socket) is None:
                        return
                    while socket.events & zmq.POLLIN:
                        frames = socket.recv_multipart(copy=False)
                        if not self._take(frames):
                            self._held.append(frames)
                            self._stream.io_loop.add_callback(self._hand_over)
