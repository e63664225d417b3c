"""Carries every channel between the front end and the confined kernel, until one of them goes."""

import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import zmq

from ...policy.display import visible
from ...policy.units import format_size
from ...supervisor import messages as m
from ...supervisor.guest.greeting import KERNEL, Addresses
from .cleaning import OutputFilter
from .front import Front
from .notes import Notes
from .owner_link import OwnerLink
from .wire import Signer

_MOST_MESSAGE = 256 * 2**20
# ZeroMQ refuses a larger one before it has come, but only by closing the channel.
_MOST_FRAME = 2**30
_MOST_ROUTE = 255
_MOST_COMPLAINTS = 20
# The kernel queues the rest, in memory that counts towards its own limit.
_QUEUED = 8
_LAST_WORDS_MS = 50


class Relay:
    def __init__(self, front: Front, link: OwnerLink, kernel: Addresses, output_filter: OutputFilter) -> None:
        self._front, self._link, self._filter = front, link, output_filter
        self._signer, self._notes = Signer(kernel.key), Notes(front)
        self._sockets = {name: self._connect(name, path) for name, path in kernel.paths.items()}
        self._pid = self._complaints = 0
        self._asking: dict[str, m.ApprovalRequest] = {}
        self._unanswered: set[str] = set()
        self._ending: tuple[m.Ending, bytes] | None = None
        self._shutting_down = False

    def _connect(self, channel: str, path: str) -> "zmq.Socket[bytes]":
        made = self._front.context.socket(zmq.SUB if channel == "iopub" else zmq.DEALER)
        made.maxmsgsize, made.rcvhwm, made.sndhwm, made.linger = _MOST_FRAME, _QUEUED, 0, 0
        # The kernel asks for input on stdin at the address that it saw on shell.
        made.set(*((zmq.SUBSCRIBE, b"") if channel == "iopub" else (zmq.ROUTING_ID, b"relay")))
        made.connect(f"ipc://{path}")
        return made

    def run(self, is_orphaned: Callable[[], bool]) -> int:
        """Returns the launcher's exit status."""
        interrupts, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        from_kernel = {each: partial(self._from_kernel, name) for name, each in self._sockets.items()}
        work: dict[Any, Callable[[], object]] = {
            interrupts: partial(self._interrupt, interrupts),
            self._link.fileno(): self._hear_supervisor,
            **{each: partial(self._from_client, name) for name, each in self._front.sockets.items()},
            **from_kernel,
        }
        try:
            self._hear_supervisor()
            _serve(work, 1000, lambda idle: self._ending is not None or is_orphaned())
            deadline = time.monotonic() + 2
            _serve(from_kernel, _LAST_WORDS_MS, lambda idle: idle or time.monotonic() > deadline)
            return self._conclude(*self._ending) if self._ending else 1
        finally:
            for each in self._sockets.values():
                each.close()

    def _from_client(self, channel: str) -> None:
        if (envelope := self._front.receive(channel)) is None:
            return
        header = envelope.message["header"]
        if header["msg_type"] == "execute_request":
            self._notes.remember(header)
            self._unanswered.add(header["msg_id"])
        self._shutting_down |= header["msg_type"] == "shutdown_request"
        self._filter.note_from_client(channel, envelope.message)
        with suppress(zmq.Again):
            self._sockets[channel].send_multipart(self._signer.pack(*envelope), zmq.NOBLOCK)
        if header["msg_type"] in ("interrupt_request", "shutdown_request"):
            self._deny_kernel()

    def _from_kernel(self, channel: str) -> None:
        frames = self._sockets[channel].recv_multipart()
        if (size := sum(map(len, frames))) > _MOST_MESSAGE:
            self._hear_supervisor()
            most = format_size(_MOST_MESSAGE)
            self._notes.say(f"[sandbox] Dropped a message of {format_size(size)}. The most is {most}.\n")
            return
        try:
            route, message, buffers = self._signer.unpack(frames)
            kind = message["header"]["msg_type"]
            if len(route) > 1 or len(b"".join(route)) > _MOST_ROUTE:
                raise ValueError("its address is too long")
            if kind == "iopub_welcome" or not (route or channel == "iopub"):
                return
            if kind == "status":
                # What was refused in a cell must be shown before the cell is over.
                self._hear_supervisor()
            # A front end takes any reply for the end of the cell, whatever its type.
            if (
                channel == "shell"
                and (cell := str(message["parent_header"].get("msg_id"))) in self._unanswered
            ):
                self._unanswered.remove(cell)
                self._link.tell(m.EndCell())
            for cleaned in self._filter.clean(channel, message, buffers):
                self._front.send(channel, route, *cleaned)
        except (ValueError, RecursionError) as error:
            self._complaints += 1
            if self._complaints <= _MOST_COMPLAINTS:
                print(f"sandbox-kernel: dropped a message from the kernel: {error!a:.200}", file=sys.stderr)

    def _hear_supervisor(self) -> None:
        while self._ending is None and (heard := self._link.next_event()):
            match event := heard[0]:
                case m.Started(pid=pid):
                    self._pid = pid
                case m.Asked(request=request) if request.process_id == KERNEL:
                    self._asking[request.id] = request
                case m.Answered(request=request):
                    self._asking.pop(request.id, None)
                case m.Returned(ending=ending) | m.Ended(ending=ending):
                    self._ending = ending, heard[1]
            self._notes.show(event)

    def _interrupt(self, signals: int) -> None:
        """As Jupyter does it: the kernel's process group, which spares the debugger and detached jobs."""
        os.read(signals, 4096)
        self._hear_supervisor()
        if self._pid and self._ending is None:
            with suppress(OSError):
                os.killpg(self._pid, signal.SIGINT)
        self._deny_kernel()

    def _deny_kernel(self) -> None:
        """A call that is paused for an answer does not notice a signal."""
        for request in self._asking.values():
            self._link.tell(m.Answer(request, "deny"))

    def _conclude(self, ending: m.Ending, output: bytes) -> int:
        if ending.exit_code and not self._shutting_down:
            note = f"[sandbox] The kernel ended with exit code {ending.exit_code}.\n"
            note += ending.notes if ending.outcome in ("limit", "runner-failure") else ""
            self._notes.say(note)
            print(f"{visible(output[-4000:].decode(errors='replace'))}\n{note}".strip(), file=sys.stderr)
        return int(ending.exit_code != 0)


def _serve(work: Mapping[Any, Callable[[], object]], patience_ms: int, done: Callable[[bool], bool]) -> None:
    """Gives each ready source one turn a round. `done` is told whether the last round was idle."""
    poller = zmq.Poller()
    for source in work:
        poller.register(source, zmq.POLLIN)
    idle = False
    while not done(idle):
        idle = not (ready := poller.poll(patience_ms))
        for source, _ in ready:
            work[source]()
