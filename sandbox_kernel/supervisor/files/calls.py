"""Serves file calls: asks for what they lack, queues the changes, and does the work on threads."""

import asyncio
import errno
import json
import marshal
import re
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from ..._boot import helper_argv
from ..._posix import OUT_OF_TIME
from ...backends.system import own_helpers, without_capabilities
from ...backends.wire import pack_rules
from ...policy import advice
from ...policy.errors import PolicyError, SandboxDeniedError, SandboxError, SandboxUnavailableError
from ...policy.model import Policy
from .. import messages as m
from ..asking import ask_outside_command
from . import actions as a
from . import reading
from .fence import Denied
from .turns import Turns

if sys.platform == "win32":
    from ..windows import changing
    from ..windows.fence import Fence
else:
    from . import changing
    from .fence import Fence

if TYPE_CHECKING:
    from ..sandbox import Box

T = TypeVar("T")

_OPERATIONS = {a.MakeFolder: "mkdir", a.Delete: "delete", a.Move: "rename"}
_turns = Turns()
_arrivals = asyncio.Lock()


def _on_thread(work: Callable[[], T]) -> "asyncio.Future[T]":
    """A pool would make one file wait for another."""
    done: Future[T] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(done)


async def serve(box: "Box", request: m.FileCall, data: bytes) -> tuple[a.Outcome, bytes]:
    try:
        action = msgspec.convert(request.action, a.Actions)
    except msgspec.ValidationError as error:
        raise PolicyError(f"{str(error).replace('`$.', '`')}.") from None
    call = _Call(box, request, action)
    task = box.file_calls[request.call] = asyncio.create_task(call.live(data))
    task.add_done_callback(lambda _: box.file_calls.pop(request.call, None))
    awaited: list[asyncio.Future[Any]] = [task, call.locked]
    await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
    if call.locked.done():
        return a.Outcome(), b""
    if task.cancelled():
        raise SandboxError("The file call was cancelled, or its sandbox was closed.")
    return task.result()


class _Call:
    def __init__(self, box: "Box", request: m.FileCall, action: a.Action) -> None:
        self._box, self._request, self._action = box, request, action
        self._path = action.path
        self.locked: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def live(self, data: bytes) -> tuple[a.Outcome, bytes]:
        box, request, action = self._box, self._request, self._action
        self._access = box.rulebook.access({}, Policy(), box.grants.unbound())
        if request.wish:
            self._access = await ask_outside_command(box, request, self._access)
        workspace, home = box.rulebook.setup.workspace, box.rulebook.surveyor.home
        self._fence = Fence(self._access.files, workspace, home, box.made_in_temp, request.umask)
        self._fence.base = box.rulebook.setup.cwd or workspace
        try:
            if isinstance(action, a.Change):
                return a.Outcome(await self._queue(action, data)), b""
            if isinstance(action, a.Grep):
                return await self._grep(action), b""
            value, data = await self._finish(lambda: self._read(action))
            return a.Outcome(value), data
        except Denied as denied:
            raise self._refusal(denied) from None
        except OSError as error:
            named = error.filename if str(error.filename).startswith(f"{workspace}/") else self._path
            return a.Outcome(None, error.strerror or str(error), error.errno or errno.EIO, named), b""
        except SandboxError:
            raise
        except ValueError as error:
            return a.Outcome(None, f"{self._fence.shown(self._path)}: {error}"), b""

    async def _finish(self, work: Callable[[], T]) -> T:
        """A thread cannot be stopped, so a cancelled call keeps its turn until the thread is done."""
        running = _on_thread(work)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            self._fence.cancelled = True
            while not running.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([running])
            running.exception()
            raise
        finally:
            self._box.note_made(self._fence.newly_made)

    def _read(self, action: a.Action) -> tuple[object, bytes]:
        fence = self._fence
        with without_capabilities():
            if isinstance(action, a.Allows):
                return reading.allows(fence, action), b""
            if isinstance(action, a.CanAsk):
                allowed = self._box.grants.may_be_given("write" if action.write else "read")
                return reading.worth_asking(fence, action) if allowed else None, b""
            if isinstance(action, a.Describe):
                return reading.reach(self._access), b""
            path = self._path = fence.readable(action.path)
            match action:
                case a.ReadBytes(offset=offset, size=size):
                    return None, reading.read_bytes(fence, path, offset, size)
                case a.ReadText():
                    return reading.read_text(fence, path, action)
                case a.Stat():
                    return reading.entry(fence, path, fence.status(path)), b""
                case a.Find():
                    return reading.find(fence, path, action), b""
            return path, b""

    def _judge(self, action: a.Change) -> list[str]:
        """The real paths: that of the file to change, and then any source."""
        fence, operation = self._fence, _OPERATIONS.get(type(action), "write")
        path = self._path = fence.resolve(action.path, operation, follow=operation in ("write", "mkdir"))
        fence.require_write(operation, path)
        if isinstance(action, a.Copy):
            return [path, fence.readable(action.source)]
        if isinstance(action, a.Move):
            fence.require_write(operation, source := fence.resolve(action.source, operation, follow=False))
            return [path, source]
        return [path]

    async def _queue(self, action: a.Change, data: bytes) -> object:
        # Calls join their queues in the order in which they came, unless a slow disk holds one up.
        async with _arrivals:
            judging = _on_thread(lambda: self._judge(action))
            judging.add_done_callback(lambda _: judging.cancelled() or judging.exception())
            await asyncio.wait([judging], timeout=1)
        paths, holding = await judging, self._request.holding
        if isinstance(action, a.Lock):
            async with _turns.lock(paths[0], holding, self._request.call):
                self.locked.set_result(None)
                return await asyncio.Event().wait()
        async with _turns.at(paths if isinstance(action, a.Move) else paths[:1], holding):
            facts = dict(zip(("path", "source"), paths, strict=False))
            self._box.audit("file", operation=type(action).__name__.lower(), **facts)
            return await self._finish(lambda: self._change(action, data, *paths))

    def _change(self, action: a.Change, data: bytes, path: str, source: str = "") -> int | None:
        fence = self._fence
        if source:
            self._path = source
            fence.status(source)
            self._path = path
        match action:
            case a.Edit():
                return changing.edit(fence, path, action)
            case a.Write():
                changing.write(fence, path, data)
            case a.MakeFolder():
                changing.make_folder(fence, path)
            case a.Delete(recursive=recursive):
                changing.delete(fence, path, recursive=recursive)
            case a.Copy():
                changing.copy(fence, source, path)
            case a.Move():
                changing.move(fence, source, path)
        return None

    async def _grep(self, action: a.Grep) -> a.Outcome:
        fence, flags = self._fence, int(re.IGNORECASE) * action.ignore_case
        path = await self._finish(lambda: fence.readable(action.path))
        what = (action.pattern, action.glob, flags, action.limit, action.timeout)
        job = marshal.dumps((pack_rules(fence.rules), fence.base, path, *what))
        argv = helper_argv("supervisor.files.searcher", [])
        searcher = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        own_helpers().add(searcher.pid)
        try:
            printed, _ = await _on_thread(lambda: searcher.communicate(job))
        finally:
            searcher.kill()
            own_helpers().discard(searcher.pid)
        if searcher.returncode not in (0, OUT_OF_TIME):
            raise SandboxUnavailableError(f"The search process failed with status {searcher.returncode}.")
        lines = json.loads(b"[%s]" % b",".join(printed.split(b"\n")[:-1]))
        ending = lines.pop() if lines and isinstance(lines[-1], dict) else {"value": True}
        if "problem" in ending:
            return a.Outcome(**ending)
        return a.Outcome(([a.Match(*line) for line in lines], ending["value"]))

    def _refusal(self, denied: Denied) -> SandboxDeniedError:
        box, why, reads = self._box, denied.why, denied.operation == "read"
        reason = why if isinstance(why, str) else advice.reason_for(why, box.rulebook.ceiling)
        if reads and not isinstance(why, str) and why.source == "baseline":
            reason = "it is outside the folders that commands may read"
        box.try_audit("violation", operation=denied.operation, target=denied.path, reason=reason)
        return SandboxDeniedError(
            f"Cannot {'read' if reads else advice.verb(denied.operation)} {denied.path}: {reason}. "
            f"Writable: {', '.join(reading.reach(self._access).writable)}.",
            operation=denied.operation,
            target=denied.path,
        )
