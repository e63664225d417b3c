"""The life of one command: admitted, perhaps approved, launched, watched, and ended."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from .._posix import SIGKILL
from ..backends.base import BackendError, Launch, LaunchError, Tree
from ..policy import advice
from ..policy.errors import SandboxError
from ..policy.grants import Need
from ..policy.model import Limits
from ..policy.narrowing import limit_values
from ..policy.results import REFUSED_EXIT_CODE, Usage, outcome_of
from . import messages as m
from .admission import Admission
from .command_env import confined_env, outside_env
from .framing import ClosedPipeError
from .mediator import Mediator
from .metering import Meter
from .metering.source import describe
from .notes import block_note, limit_note
from .output import Output
from .removal import remove_tree

if sys.platform == "win32":
    from .windows.plumbing import Plumbing
else:
    from . import terminal
    from .plumbing import Plumbing

if TYPE_CHECKING:
    from .sandbox import Box

_SIGNAL_GAP_SECONDS = 1.0
# How long output may trail the first process, through a `tee` for example, and still be in its result.
_TRAILING_SECONDS = 0.05
_HELPER_LOST = "The sandbox's helper died, and this command with it. The next command starts a new one"
_UNANSWERED = {"expired": "Nobody answered in time", "deny": "It was not approved"}


class Run:
    def __init__(self, box: "Box", start: m.Start, admission: Admission, limits: Limits, stdin: bytes | None):
        self.id, self._box, self._rulebook = start.process, box, box.rulebook
        self._command, self._admission, self._limits = start.command, admission, limits
        self._stdin = stdin if self._command.script is None else self._command.script.encode(errors="replace")
        self.notices = start.notice
        self.mediator = Mediator(box, self.id, self._command, admission)
        self.output = Output(self.id, box.rulebook.setup.storage.output_limit, box.spill, self._wake_readers)
        for stream in self.output.streams if self._command.followed else ():
            stream.held_at = 0
        self.ending: m.Ending | None = None
        self._changed, self._launched = asyncio.Event(), asyncio.Event()
        self._tree: Tree | None = None
        self._plumbing: Plumbing | None = None
        self._meter = Meter(limits)
        self._confined = True
        self._stopped_for: str | None = None
        self._limit: tuple[str, float] | None = None
        self._asked_for_input = self._had_returned = False
        self._started_at, self._ended_at = time.time(), 0.0
        self._clock_start = 0.0
        self._own_cache: str | None = None
        # The ports last found, after the processes and the listening sockets among which they were.
        self._ports: tuple[list[int], dict[str, int], list[int]] = ([], {}, [])
        self._chores: set[asyncio.Task[None]] = set()
        self.task = asyncio.create_task(self._live())

    @property
    def origin(self) -> tuple[str, str | None]:
        """The command's text, and the cell that started it."""
        return self._admission.text, self._command.cell

    async def _live(self) -> None:
        try:
            ending = await self._refusal() or await self._unmet_wish() or await self._run()
        except (LaunchError, BackendError, SandboxError, OSError) as error:
            code = error.exit_code if isinstance(error, LaunchError) else REFUSED_EXIT_CODE
            ending = self._never_started("runner-failure", advice.sandbox_line(str(error)), code)
        except Exception as error:
            asyncio.get_running_loop().call_exception_handler({"message": "a command", "exception": error})
            ending = self._never_started("runner-failure", advice.sandbox_line(f"Internal error: {error!r}"))
        await self._clear_away()
        self.ending, self._ended_at = ending, time.time()
        facts = {"outcome": ending.outcome, "exit_code": ending.exit_code, "limit": ending.limit}
        self._box.try_audit("outcome", process=self.id, wall_time=round(ending.usage.wall_time, 3), **facts)
        snapshot, data = self.snapshot()
        self._box.emit(m.Ended(snapshot, process=self.id), data)
        self._wake_readers()
        self._box.retire(self)

    def _never_started(self, outcome: str, line: str, exit_code: int = REFUSED_EXIT_CODE) -> m.Ending:
        violations = self.mediator.violations
        remedies = [need for needs, _ in violations.values() for need in needs]
        return m.Ending(
            exit_code=exit_code,
            outcome=outcome,
            violations=list(violations),
            notes=self.notices + line,
            remedies=remedies,
        )

    async def _refusal(self) -> m.Ending | None:
        admission, decision = self._admission, self._admission.decision
        self._box.audit("command", process=self.id, command=admission.text, cwd=admission.cwd)
        capability = admission.classification.capability
        self._box.audit(
            "decision", process=self.id, capability=capability, action=decision.action, reason=decision.reason
        )
        reason = decision.reason
        if decision.action == "ask" and not self._stopped_for:
            bound = any(need.kind != "run" for need in decision.needs)
            why = f"{reason}."
            if decision.needs[0].kind == "unconfined":
                fed = self._stdin is not None and self._command.script is None
                why += f" It would run in {admission.cwd}{', with input that is not shown here' * fed}."
            answer = await self.mediator.ask(decision.needs, why, bound=bound)
            if answer not in ("withdrawn", *_UNANSWERED):
                self._confined = decision.needs[0].kind != "unconfined" or answer != "once"
                reason = ""
            else:
                reason = f"{reason}. {_UNANSWERED.get(answer, '')}"
        if self._stopped_for:
            return self._never_started("cancelled", "")
        if decision.action == "run" or not reason:
            return None
        needs = [need for need in decision.needs if need.kind != "unconfined"]
        secret = next((need for need in needs if need.kind == "read"), None)
        target = secret.target if secret else decision.program or admission.text[:200]
        self.mediator.record("read" if secret else "run", target, reason, needs, admission.hint)
        return self._never_started("denied", advice.sandbox_line(f"Refused {reason}", admission.hint))

    async def _unmet_wish(self) -> m.Ending | None:
        if self._command.wish is None:
            return None
        from .asking import refusal_of

        refusal = await refusal_of(self._box, self.mediator, self._command.wish)
        if self._stopped_for:
            return self._never_started("cancelled", "")
        return self._never_started("denied", advice.sandbox_line(refusal)) if refusal else None

    def _cache(self) -> str:
        """An install that may write to an environment must not take its packages from what commands left."""
        if self._admission.installs_for_others:
            self._own_cache = f"{self._rulebook.folders.temp}/install-{os.urandom(6).hex()}"
        return self._own_cache or self._box.prepare_cache()

    def _amended(self, launch: Launch) -> Launch:
        return launch

    async def _launch(self) -> Tree:
        command, admission, access = self._command, self._admission, self.mediator.access
        enclosure = self._box.enclosure_for(access)
        proxy_port = (
            self._box.gateway.port if enclosure.has_proxy and access.network.mode == "loopback" else None
        )
        argv = admission.argv
        if self._confined:
            cache, given = self._cache(), command.env
            if admission.installs_for_others and all(kind.endswith(" install") for kind in admission.kinds):
                # Or `python -m pip` would run the workspace's pip.py, and conda would ask for a cache.
                given = given | {"PYTHONSAFEPATH": "1", "XDG_CACHE_HOME": cache}
            if command.preview:
                mirror = self._box.snapshots.mirror(command.preview)
                cache, given = mirror.cache, mirror.variables(given)
            env = confined_env(
                given, admission.cwd, self._rulebook, access, cache=cache, proxy_port=proxy_port
            )
        else:
            env = outside_env(command.env, admission.cwd, access)
            if command.script is not None and admission.text.endswith(command.script):
                # A shell that reads its script from stdin runs whatever a `read` leaves of a comment.
                argv, self._stdin = [*argv, "-c", command.script], None
        wants_input = command.stdin == "pipe" or self._stdin is not None
        self._plumbing = plumbing = Plumbing(
            command.output, wants_input=wants_input, size=command.terminal_size, output=self.output
        )
        self._meter = self._box.accounting.meter(self._limits)
        layering = self._box.apparmor if self._confined else None
        for note in layering.notes(access) if layering else ():
            self.mediator.note(note)
        launch = Launch(
            argv,
            env,
            admission.cwd,
            plumbing.stdio,
            access,
            umask=command.umask,
            terminal=command.output == "pty",
            cgroup=self._meter.cgroup_entry,
            proxy_port=proxy_port,
            closed_ports=self._box.jupyter_ports,
            apparmor=(layering and layering.enforced) or "",
            limits=self._limits,
        )
        launch = self._amended(launch)
        self._clock_start = time.monotonic() - self.mediator.time_waited
        tree = await (
            enclosure.launch(launch, self.mediator) if self._confined else self._box.outside.launch(launch)
        )
        plumbing.start()
        return tree

    async def _run(self) -> m.Ending:
        if self._box.is_stopped:
            line = advice.sandbox_line("The sandbox was stopped before this command could start.")
            return self._never_started("cancelled", line)
        self._tree = tree = await self._launch()
        assert self._plumbing is not None
        self._launched.set()
        self._box.emit(m.Started(tree.pid, process=self.id))
        if self._stdin is not None:
            self._start_chore(self._feed(self._stdin, close=True))
            self._stdin = None
        if self._stopped_for:
            await self._kill()
        await self._watch_until(tree.exited)
        if not tree.ended.done():
            await asyncio.wait([tree.ended], timeout=_TRAILING_SECONDS)
        if not tree.ended.done() and not self._stopped_for:
            self._plumbing.drain()
            self._meter.settle(tree)
            returned, data = self._with_output(self._judge(tree))
            self._box.emit(m.Returned(returned, process=self.id), data)
            self._had_returned = True
        await self._watch_until(tree.ended)
        self._plumbing.drain()
        self._meter.settle(tree)
        return self._judge(tree)

    def _wall_time(self) -> float:
        return time.monotonic() - self.mediator.time_waited - self._clock_start if self._clock_start else 0

    async def _watch_until(self, event: "asyncio.Future[int] | asyncio.Future[None]") -> None:
        assert self._tree is not None
        allowed = limit_values(self._limits).get("wall_time", float("inf"))
        while not event.done():
            pause = self._meter.interval(self._box.running_count)
            left = allowed - self._wall_time() if not self._limit else pause
            await asyncio.wait([event], timeout=max(0.005, min(pause, left)))
            if event.done():
                return
            self._meter.refresh(self._tree)
            passed = (
                ("wall_time", self._wall_time()) if self._wall_time() >= allowed else self._meter.exceeded()
            )
            if passed and not self._limit:
                self._limit, self._stopped_for = passed, self._stopped_for or "limit"
                await self._kill()
            elif not self._tree.exited.done():
                self._notice_input_wanted(self._meter.pids)

    def _notice_input_wanted(self, pids: list[int]) -> None:
        plumbing = self._plumbing
        if plumbing is None or plumbing.terminal is None:
            return
        wanted = terminal.wants_input(plumbing.terminal, plumbing.terminal_name, pids, self.output.latest)
        was_wanted, self._asked_for_input = self._asked_for_input, wanted
        if wanted and not was_wanted:
            if self._command.stdin == "null":
                self._start_chore(self._feed(b"", close=True))
            else:
                self._box.emit(m.InputWanted(terminal.is_masked(plumbing.terminal), process=self.id))

    def _judge(self, tree: Tree) -> m.Ending:
        meter, violations, code = self._meter, self.mediator.violations, tree.exited.result()
        if not self._stopped_for and (passed := meter.enforced(failed=code != 0)):
            self._limit, self._stopped_for = passed, "limit"
        if getattr(tree, "lost", False) and not self._stopped_for:
            self._stopped_for = "cancelled"
            self.notices += advice.sandbox_line(_HELPER_LOST)
        if self._stopped_for and code == 0 and self._had_returned:
            # The first process did well, but the record is now about the jobs that it left.
            code = -SIGKILL
        outcome = outcome_of(code, stopped_for=self._stopped_for, violated=bool(violations))
        lines = [advice.sandbox_line(problem) for problem in self.output.problems()]
        remedies: list[Need] = []
        if outcome == "limit" and self._limit:
            lines.append(limit_note(self._limits, *self._limit))
        elif outcome == "denied" or (violations and self._had_returned and outcome == "success"):
            line, remedies = block_note(self.mediator)
            lines.append(line)
        elif outcome == "failure":
            lines += map(advice.sandbox_line, self.mediator.hints_on_failure())
        return m.Ending(
            exit_code=code,
            outcome=outcome,
            violations=list(violations),
            limit=self._limit[0] if self._limit and outcome == "limit" else None,
            usage=Usage(self._wall_time(), meter.cpu_time, meter.peak_memory, meter.peak_processes),
            notes=self.notices + "".join(lines),
            remedies=remedies,
        )

    async def _clear_away(self) -> None:
        self.mediator.closed = True
        self._box.approvals.withdraw(self.id)
        self._box.gateway.forget(self.mediator)
        if self._tree:
            await self._kill()
        if self._plumbing:
            self._plumbing.close()
        self._launched.set()
        self._meter.close()
        for stream in self.output.streams:
            stream.finish()
        if self._own_cache:
            with suppress(OSError):
                await asyncio.to_thread(remove_tree, self._own_cache)

    def _start_chore(self, work: Coroutine[object, object, None]) -> None:
        chore = asyncio.create_task(work)
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)

    async def _feed(self, data: bytes, *, close: bool) -> None:
        with suppress(ClosedPipeError):
            await self.write(data, close=close)

    async def write(self, data: bytes, *, close: bool) -> None:
        await self._launched.wait()
        if self._plumbing is None:
            raise ClosedPipeError("The command never started.")
        await self._plumbing.write(data, close=close)
        self._asked_for_input = False

    def resize(self, size: tuple[int, int]) -> None:
        if self._plumbing:
            self._plumbing.resize(size)

    async def _kill(self) -> None:
        if self._tree and not self._tree.ended.done():
            self._meter.kill()
            await self._tree.kill()

    async def signal(self, number: int) -> None:
        if number == SIGKILL:
            await self.cancel(now=True)
        elif self._tree:
            self._tree.signal(number)

    async def cancel(self, *, now: bool) -> None:
        if self.ending:
            return
        self._stopped_for = self._stopped_for or "cancelled"
        self.mediator.closed = True
        self._box.approvals.withdraw(self.id)
        for number in () if now else (signal.SIGINT, signal.SIGTERM):
            if self._tree and not self._tree.ended.done():
                self._tree.signal(number)
                await asyncio.wait([self._tree.ended], timeout=_SIGNAL_GAP_SECONDS)
        await self._kill()
        await asyncio.wait([self.task], timeout=10)

    def _wake_readers(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def read(self, request: m.Read) -> tuple[m.Chunk, bytes]:
        wanted = [(index, offset) for index, offset in enumerate(request.offsets) if offset is not None]
        for index, offset in wanted if request.hold else ():
            self.output.streams[index].held_at = offset
        if request.hold and self._plumbing:
            self._plumbing.resume()
        while True:
            behind = [(index, offset) for index, offset in wanted if offset < self.output.streams[index].size]
            if behind:
                # The stream with less to tell goes first, so that a flood on the other cannot starve it.
                index, offset = min(behind, key=lambda entry: self.output.streams[entry[0]].size - entry[1])
                start, data = self.output.streams[index].read(max(0, offset))
                return m.Chunk(index, start), data
            if self.ending or not wanted:
                return m.Chunk(*(wanted or [(0, 0)])[0], finished=True), b""
            await self._changed.wait()

    def _with_output(self, ending: m.Ending) -> tuple[m.Ending, bytes]:
        stdout, stderr = streams = self.output.streams
        kept = stdout.kept()
        ending = msgspec.structs.replace(
            ending,
            truncated=stdout.truncated or stderr.truncated,
            output_path=next((stream.path for stream in streams if stream.truncated and stream.path), None),
            stdout_size=len(kept),
            sizes=(stdout.size, stderr.size),
        )
        return ending, kept + stderr.kept()

    def spill(self, index: int) -> str | None:
        stream = self.output.streams[index]
        stream.spill()
        if self.ending:
            stream.finish()
        return stream.path

    def snapshot(self) -> tuple[m.Ending, bytes]:
        return self._with_output(self.ending or m.Ending(exit_code=0, outcome=""))

    def describe(self, listening: dict[str, int], *, brief: bool = False) -> m.ProcessInfo:
        """`brief` leaves out the children, and goes by the last sample."""
        tree, ending, meter = self._tree, self.ending, self._meter
        pids = ((brief and meter.pids) or tree.pids()) if tree and not ending else []
        if tree and pids and not meter.memory:
            meter.measure(tree, pids)
        if brief and self._ports[:2] == (pids, listening):
            children, ports = list[m.Child](), self._ports[2]
        else:
            children, ports = describe(pids, listening)
            self._ports = (pids, listening, ports)
        code = ending.exit_code if ending else None
        return m.ProcessInfo(
            id=self.id,
            sandbox_id=self._box.id,
            command=self._admission.text,
            cwd=self._admission.cwd,
            cell=self._command.cell,
            pid=tree.pid if tree else None,
            status="running" if code is None else "signaled" if code < 0 else "exited",
            started=self._started_at,
            ended=self._ended_at or None,
            exit_code=code,
            signal=-code if code and code < 0 else None,
            outcome=ending.outcome if ending else None,
            confined=self._confined,
            awaiting_approval=self.mediator.waiting,
            limits=self._limits,
            cpu_percent=meter.cpu_percent,
            cpu_time=meter.cpu_time,
            memory=meter.memory,
            memory_metric=meter.metric,
            cgroup=meter.cgroup,
            children=children,
            ports=ports,
        )
