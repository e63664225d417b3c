"""The broker's one loop: it takes orders from the supervisor, and paused calls from each command."""

import errno
import itertools
import os
import select
import socket
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...wire import unpack_rules
from .. import procfs, seccomp
from ..channel import Channel
from ..syscalls import NUMBERS, failure
from . import connections, datagrams, entries, ipc, metadata, opening, signals
from .call import ANSWERED, CONTINUE, Call, Command, Question
from .held import Sockets, inode_of
from .names import Names
from .resolve import Foreign
from .terminals import Terminals
from .watching import Watches

_HANDLERS: dict[int, Callable[..., int]] = {
    NUMBERS[name]: handler
    for module in (opening, entries, metadata, connections, datagrams, signals, ipc)
    for name, handler in module.HANDLERS.items()
    if name in NUMBERS
}
_CHORE_SECONDS = 1.0


def _respond(call: Call, work: Callable[[], int]) -> None:
    """Does the work, lets go of what the call held, and only then wakes the caller."""
    result = code = 0
    try:
        result = work()
    except OSError as error:
        code = error.errno or errno.EIO
    except Foreign:
        code = errno.EACCES
    except Exception:
        # A fault of ours must cost one call, not leave it paused or let it through.
        traceback.print_exc()
        code = errno.EIO
    call.let_go()
    listener = call.command.listener
    try:
        if result == CONTINUE:
            seccomp.let_continue(listener, call.id)
        elif result != ANSWERED:
            seccomp.answer(listener, call.id, result, code)
    except OSError:
        return


class Broker:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.server_pid = self.abi = 0
        self.namespaces = False
        self.terminals = Terminals()
        self.sockets = Sockets(self.members)
        self.names = Names()
        self.ipc_objects: set[tuple[str, int]] = set()
        self.made_in_temp: dict[str, int] = {}
        self._commands: dict[int, Command] = {}
        self._questions: dict[int, tuple[Call, Question]] = {}
        self._waits: dict[Call, Callable[[], object]] = {}
        self._waits_lock = threading.Lock()
        self._tickets = itertools.count(1)
        self._watches = Watches(channel.stream.fileno(), lambda _: self._obey())

    def members(self) -> list[int]:
        return procfs.with_descendants(procfs.children(self.server_pid))

    def run(self) -> None:
        next_chores = 0.0
        while True:
            has_chores = self._waits or self.sockets.copies
            self._watches.react(_CHORE_SECONDS * 1000 if has_chores else None)
            if has_chores and time.monotonic() > next_chores:
                self._do_chores()
                next_chores = time.monotonic() + _CHORE_SECONDS

    def _obey(self) -> None:
        (order, *details), descriptors = self.channel.receive()
        if order == "host":
            self.server_pid, self.namespaces, self.abi = details
        elif order == "watch":
            marker, rules, network, proxy_port, terminal, settled, split = details
            command = Command(
                marker, descriptors[0], unpack_rules(rules), network, proxy_port, settled, split
            )
            self._commands[marker] = command
            seccomp.hand_over_cpu(command.listener)
            self._watches.add(command.listener, lambda events: self._take_call(command, events))
            if terminal:
                with suppress(OSError):
                    self.terminals.adopt(terminal)
        elif order == "made":
            self.made_in_temp |= details[0]
        elif order == "regrant":
            if found := self._commands.get(details[0]):
                found.files, found.routes, found.sockets = replace(found.files, grants=details[1]), {}, set()
        elif order == "verdict":
            self._resume(*details)
        elif doomed := self._commands.get(details[0]):
            doomed.doomed = True

    def _take_call(self, command: Command, events: int) -> None:
        if not events & select.POLLIN:
            self._watches.remove(command.listener)
            os.close(command.listener)
            command.listener, command.caller = -1, None
            del self._commands[command.marker]
            self.sockets.sweep()
            return
        try:
            call = Call(self, command, seccomp.receive(command.listener))
        except OSError:
            return
        self._handle(call)

    def _handle(self, call: Call) -> None:
        def work() -> int:
            try:
                return _HANDLERS[call.number](call, call.arguments)
            except Question as question:
                ticket = next(self._tickets)
                self._questions[ticket] = (call, question.with_traceback(None))
                self.channel.send((question.topic, call.command.marker, ticket, *question.details))
                return ANSWERED

        # A command that is being killed stays paused, so it does nothing more on its way out.
        if not call.command.doomed and call.command.listener >= 0:
            _respond(call, work)

    def _resume(self, ticket: int, verdict: Any) -> None:
        call, question = self._questions.pop(ticket)
        with suppress(OSError, ValueError):
            if verdict is None or verdict is False:
                seccomp.answer(call.command.listener, call.id, error=errno.EACCES)
            else:
                call.check_waiting()
                question.on_yes(verdict)
                self._handle(call)

    def wait_elsewhere(self, call: Call, work: Callable[[Call], int], release: Callable[[], object]) -> int:
        """Finishes a call that may block on a thread. `release` unblocks that if the caller dies first."""
        # The thread takes over the call's descriptors, and needs a listener that the loop will not close.
        command = replace(call.command, listener=os.dup(call.command.listener))
        handed = Call(self, command, (call.id, call.tid, call.number))
        handed.opened, call.opened = call.opened, []
        handed.sockets, call.sockets = call.sockets, []

        def work_and_leave() -> int:
            try:
                return work(handed)
            finally:
                with self._waits_lock:
                    del self._waits[handed]

        def finish() -> None:
            _respond(handed, work_and_leave)
            os.close(command.listener)

        self._waits[handed] = release
        try:
            threading.Thread(target=finish, daemon=True).start()
        except RuntimeError:
            del self._waits[handed]
            handed.let_go()
            os.close(command.listener)
            raise failure(errno.EAGAIN) from None
        return ANSWERED

    def _do_chores(self) -> None:
        self.sockets.sweep()
        with self._waits_lock:
            for call, release in self._waits.items():
                try:
                    call.check_waiting()
                except OSError:
                    with suppress(OSError):
                        release()

    def drop_when_connected(self, held: socket.socket) -> None:
        watched = socket.socket(fileno=os.dup(held.fileno()))

        def react(_: int) -> None:
            self._watches.remove(watched.fileno())
            with watched, suppress(OSError):
                watched.getpeername()
                self.sockets.drop(inode_of(watched))

        self._watches.add(watched.fileno(), react, select.POLLOUT)

    def serve_names(self, call: Call, line: socket.socket) -> None:
        def react(_: int) -> None:
            with suppress(OSError):
                if query := line.recv(1024, socket.MSG_DONTWAIT):
                    name, reply = self.names.answer(query)
                    if name:
                        call.tell("looked_up", name)
                    line.send(reply, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
                    return
            self._watches.remove(line.fileno())
            line.close()

        self._watches.add(line.fileno(), react)
