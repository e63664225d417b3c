"""The public `Sandbox`."""

import os
import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypedDict, Unpack

import msgspec

from .._imports import trusted_import
from ..policy.errors import PolicyError, SandboxDeniedError, SandboxUnavailableError, one_of
from ..policy.model import Limits, Policy, path_text
from ..policy.mounts import Mount, point_name, read_mounts
from ..policy.results import CommandFailedError, Result
from ..policy.units import parse_duration
from ..supervisor import messages as m
from ..supervisor.framing import UnknownIdError
from ..supervisor.place import Origin
from ..supervisor.scratch import Scratch
from . import ambient
from . import arguments as args
from .approvals import Approver
from .arguments import CommandLike, Input, PathLike
from .awaiting import finish_async, iterate_events
from .children import family, open_child
from .events import Decoder, Event, Listener
from .feeding import Feed, read_stdin
from .handle import Handle
from .job import Job
from .mailbox import Mailbox, call_safely
from .process import ChildsProcess, Process
from .setup import build_setup, prepare_workspace

if TYPE_CHECKING:
    from ..agent.tools import After, Before, Tools
    from .files import Files
    from .snapshots import Checkpoint, Preview

Hook = Callable[["Sandbox"], object]
TextCallback = Callable[[str], object]


class RunOptions(TypedDict, total=False):
    timeout: float | str | None
    cwd: PathLike | None
    env: Mapping[str, str] | None
    stdin: Input | None
    policy: Policy | None
    limits: Limits | None
    output: str
    pty: bool
    on_stdout: TextCallback | None
    on_stderr: TextCallback | None


_OPTIONS = tuple(RunOptions.__annotations__)


class Sandbox:
    """Runs commands confined to a workspace. It starts on first use."""

    _instructions: str | Callable[[str], str] | None = None
    _origin: Origin | None = None

    def __init__(
        self,
        workspace: PathLike,
        *,
        policy: Policy | None = None,
        limits: Limits | None = None,
        mounts: Mapping[str, Mount] | None = None,
        backend: str | None = None,
        backend_options: Mapping[str, str] | None = None,
        approver: Approver | None = None,
        id: str | None = None,
        env: Mapping[str, str] | None = None,
        inherit_env: bool | Iterable[str] = False,
        saved_grants: bool = False,
        require_full: bool | None = None,
        accept_gaps: Iterable[str] | None = None,
        approval_timeout: float | str | None = None,
        instructions: str | Callable[[str], str] | None = None,
        on_start: Hook | None = None,
        on_stop: Hook | None = None,
        on_close: Hook | None = None,
    ) -> None:
        args.check_callable(approver=approver, on_start=on_start, on_stop=on_stop, on_close=on_close)
        if id is not None and not (isinstance(id, str) and id.isprintable() and 0 < len(id) <= 100):
            raise PolicyError(f"id cannot be {id!r}. Give up to 100 printable characters.", field="id")
        if not isinstance(instructions, str):
            args.check_callable(instructions=instructions)
        self._instructions = instructions
        self._env = args.read_env(env)
        self._inherit_env = inherit_env is True or args.names("inherit_env", inherit_env or ())
        policy, limits = args.instance("policy", policy, Policy), args.instance("limits", limits, Limits)
        setup = build_setup(
            self._origin.place.workspace if self._origin else prepare_workspace(workspace),
            policy,
            limits,
            backend=backend,
            backend_options=backend_options,
            origin=self._origin,
            saved_grants=saved_grants,
            require_full=require_full,
            accept_gaps=accept_gaps,
            approval_timeout=approval_timeout,
        )
        if mounts is not None:
            setup = msgspec.structs.replace(setup, mounts=read_mounts(mounts))
        self._handle = Handle(str(id or f"sandbox-{os.urandom(4).hex()}"), setup, approver)
        hooks = {"running": on_start, "stopped": on_stop, "closed": on_close}
        if any(hooks.values()):
            # Hooks are given the sandbox, so one that has any stays open until `close` or exit.
            self._handle.on_status = lambda status: (
                call_safely(hook, self) if (hook := hooks[status]) else None
            )
        weakref.finalize(self, self._handle.abandon).atexit = False

    @classmethod
    def temporary(cls, **options: Any) -> Self:
        """A sandbox in a new, empty workspace that other sandboxes cannot see and that `close` removes."""
        ambient.require_unlocked("Another sandbox")
        scratch = Scratch()
        try:
            sandbox = cls(scratch.folder("workspace"), **options)
        except BaseException:
            scratch.remove()
            raise
        sandbox._handle.setup = msgspec.structs.replace(sandbox._handle.setup, temporary=True)
        sandbox._handle.scratch = scratch
        return sandbox

    @classmethod
    def _from_setup(cls, id: str, setup: m.Setup) -> Self:
        """The notebook's kind: it has no hooks, and its commands get all of this process's variables."""
        sandbox = cls.__new__(cls)
        sandbox._env, sandbox._inherit_env = {}, True
        sandbox._handle = Handle(id, setup, None)
        return sandbox

    def __repr__(self) -> str:
        return f"<Sandbox {self.id} {self.status}: {self.workspace}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A Sandbox cannot be pickled or copied. Pass its workspace and policy, and make another."
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await trusted_import("asyncio").to_thread(self.close)

    @property
    def id(self) -> str:
        return self._handle.id

    @property
    def workspace(self) -> Path:
        return Path(self._handle.setup.workspace)

    @property
    def status(self) -> str:
        """`created`, `running`, `stopped` or `closed`."""
        status = self._handle.status
        return "stopped" if status == "running" and not self._handle.connected else status

    def start(self) -> None:
        self._handle.start()

    def stop(self) -> None:
        """Ends every command. Files, records and grants stay, and the next command starts it again."""
        self._handle.stop()

    def close(self) -> None:
        self._handle.close()

    def info(self) -> m.SandboxInfo:
        if self.status != "running":
            self._handle.start()
        return self._handle.ask(m.GetInfo(), m.SandboxInfo)

    def apparmor_profile(self) -> str:
        """The text of this policy's profile. Once an operator has loaded it, the next start applies it."""
        return self._handle.ask(m.GetAppArmorProfile(), str)

    def processes(self) -> list[Process]:
        """The running and the recently finished commands, oldest first, with those of child sandboxes."""
        jobs = (
            handle.job(record)
            for handle in self._family()
            for record in handle.ask(m.ListProcesses(), list[m.ProcessInfo])
        )
        return [self._process(job) for job in sorted(filter(None, jobs), key=lambda job: int(job.id))]

    def process(self, id: str | int) -> Process:
        """Raises `KeyError` if there is no record of it."""
        for handle in self._family():
            with suppress(UnknownIdError):
                if job := handle.job(handle.ask(m.Inspect(process=str(id)), m.ProcessInfo)):
                    return self._process(job)
        raise UnknownIdError(f"There is no command {str(id)!r}. %sandbox ps or processes() lists them.")

    def _family(self) -> list[Handle]:
        return [handle for handle in family(self._handle) if handle.status != "closed" and handle.connected]

    def _process(self, job: Job) -> Process:
        if job.sandbox_id != self._handle.id:
            return ChildsProcess(job)
        job.keeps_open = self
        return Process(job)

    def child(self, *, policy: Policy | None = None, limits: Limits | None = None) -> Self:
        """A sandbox for a sub-agent, in the same workspace. It can only narrow, and closes with this one."""
        policy, limits = args.instance("policy", policy, Policy), args.instance("limits", limits, Limits)
        handle = open_child(self._handle, policy, limits)
        child = type(self).__new__(type(self))
        # Cached helpers belong to one sandbox. The parent is held so that dropping it does not close both.
        vars(child).update(
            {k: v for k, v in vars(self).items() if k.startswith("_")}, _handle=handle, _parent=self
        )
        return child

    def mount(self, path: PathLike, mount: Mount) -> None:
        """Shows a host folder to later commands, at this path in the workspace."""
        self._remount(point_name(path), read_mounts({path: mount}))

    def unmount(self, path: PathLike) -> None:
        """Commands that are running keep the mount until they end."""
        self._remount(point_name(path), {})

    def _remount(self, name: str, new: dict[str, Mount]) -> None:
        ambient.require_unlocked("Changing the mounts")
        with self._handle._life:
            setup = self._handle.setup
            if setup.parent:
                raise PolicyError("A child has its parent's mounts. Change them there.", field="mounts")
            if (name in setup.mounts) == bool(new):
                problem = (
                    "is a mount already. Unmount it first" if new else "is not a mount. info() lists them"
                )
                raise PolicyError(f"{name!r} {problem}.", field="mounts", valid=() if new else setup.mounts)
            mounts = {other: mount for other, mount in setup.mounts.items() if other != name} | new
            self._handle.configure(msgspec.structs.replace(setup, mounts=mounts))

    def checkpoint(self, *paths: PathLike) -> "Checkpoint":
        """Stores the workspace, or only these parts of it, to compare with or go back to."""
        checkpoint: Checkpoint = _snapshots().Checkpoint(self, _snapshots().take(self, "checkpoint", paths))
        return checkpoint

    def checkpoints(self) -> "list[Checkpoint]":
        """This workspace's checkpoints, oldest first, with those that a crash left."""
        return list(_snapshots().checkpoints(self))

    def previews(self) -> "list[Preview]":
        """This workspace's previews that wait to be applied or discarded, oldest first."""
        return list(_snapshots().previews(self))

    @property
    def files(self) -> "Files":
        """Reads and changes files as far as this sandbox's commands may."""
        files: Files = trusted_import("sandbox_kernel.api.files").Files(self)
        return files

    def tools(
        self,
        *,
        only: Iterable[str] | None = None,
        before: "Before | None" = None,
        after: "After | None" = None,
    ) -> "Tools":
        """Tools for a language model. The hooks see each call, and may replace its arguments or result."""
        tools: Tools = trusted_import("sandbox_kernel.agent.tools").Tools(self, only, before, after)
        return tools

    def instructions(self) -> str:
        """The policy as it stands, for a system prompt."""
        return str(trusted_import("sandbox_kernel.agent.instructions").instructions(self, self._instructions))

    def subscribe(self, callback: Callable[[Event], object]) -> Callable[[], None]:
        """Calls `callback` with each event, on a thread of its own. Returns a function that unsubscribes."""
        args.check_callable(callback=False if callback is None else callback)
        mailbox = Mailbox()
        mailbox.release()
        return self._handle.listen(Listener(callback, mailbox))

    def events(self) -> AsyncIterator[Event]:
        """The events from now until the sandbox closes."""
        return iterate_events(self._handle)

    def run(
        self,
        command: CommandLike,
        *,
        check: bool = False,
        preview: bool | Sequence[PathLike] = False,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Runs a string with bash, or a list as it is, and returns when its first process exits."""
        args.check_options(options, [*_OPTIONS, "check", "preview"])
        if preview is not False:
            job, result = _snapshots().run(self, command, preview, options)
            return _checked(job, check, result)
        job = self._attend(command, "null", Job.has_returned, options)
        for listener in self._handle.listeners:
            if job.ended.is_set():
                listener.catch_up(0.2, job.id)
        return _checked(job, check)

    async def arun(
        self,
        command: CommandLike,
        *,
        check: bool = False,
        preview: bool | Sequence[PathLike] = False,
        **options: Unpack[RunOptions],
    ) -> Result:
        """The awaitable `run`. Cancelling it ends the command's tree."""
        args.check_options(options, [*_OPTIONS, "check", "preview"])
        if preview is not False:
            job, result = await _snapshots().arun(self, command, preview, options)
            return _checked(job, check, result)
        job = await finish_async(
            self._handle, lambda mailbox: self._launch(command, "null", mailbox, **options)
        )
        return _checked(job, check)

    def spawn(self, command: CommandLike, **options: Unpack[RunOptions]) -> Process:
        """Returns once the command has started, or has been refused. Its stdin stays open for `write`."""
        args.check_options(options, _OPTIONS)
        return Process(self._attend(command, "pipe", Job.has_started, options))

    def _attend(
        self,
        command: CommandLike,
        idle_stdin: Literal["null", "pipe"],
        done: Callable[[Job], bool],
        options: RunOptions,
    ) -> Job:
        mailbox = Mailbox()
        try:
            job = self._launch(command, idle_stdin, mailbox, **options)
            job.attend(lambda: done(job))
        except BaseException:
            mailbox.give_up()
            raise
        return job

    def _launch(
        self,
        command: CommandLike,
        idle_stdin: Literal["null", "pipe"],
        mailbox: Mailbox,
        *,
        timeout: float | str | None = None,
        cwd: PathLike | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Input | None = None,
        policy: Policy | None = None,
        limits: Limits | None = None,
        output: str = "separate",
        pty: bool = False,
        on_stdout: TextCallback | None = None,
        on_stderr: TextCallback | None = None,
        preview: str | None = None,
        wish: m.Wish | None = None,
    ) -> Job:
        args.check_callable(on_stdout=on_stdout, on_stderr=on_stderr)
        args.check_switches(pty=pty)
        limits = args.instance("limits", limits, Limits)
        if timeout is not None:
            # A time-out is a wish not to wait longer, so a lower limit simply wins.
            walls = (
                parse_duration("timeout", timeout),
                limits.wall_time,
                self._handle.setup.limits.wall_time,
            )
            limits = replace(limits, wall_time=min(float(wall) for wall in walls if wall))
        combined = one_of("output", output, ("separate", "combined")) == "combined"
        spec = m.Command(
            command=args.read_command(command),
            env=args.inherited_env(self._inherit_env, remote=self._handle.setup.remote)
            | self._env
            | args.read_env(env),
            owner_env=dict(os.environ) if env and self._handle.setup.notebook else None,
            cwd=None if cwd is None else path_text("cwd", cwd),
            stdin=idle_stdin,
            output="pty" if pty else "combined" if combined else "separate",
            policy=None if policy is None else args.instance("policy", policy, Policy),
            limits=limits,
            preview=preview,
            wish=wish,
        )
        source = read_stdin(stdin)
        if not isinstance(source, Feed):
            return self._send(spec, source, mailbox, (on_stdout, on_stderr))
        try:
            job = self._send(
                msgspec.structs.replace(spec, stdin="pipe"), None, mailbox, (on_stdout, on_stderr)
            )
        except BaseException:
            source.close()
            raise
        source.start(job)
        return job

    def _send(
        self,
        spec: m.Command,
        stdin: bytes | None,
        mailbox: Mailbox,
        callbacks: tuple[TextCallback | None, ...],
    ) -> Job:
        decoder = Decoder(lambda stream, text: callback(text) if (callback := callbacks[stream]) else None)
        # It stays None if the launch is interrupted.
        job: Job | None = None

        def on_end() -> None:
            decoder.flush()
            if job and job.ending and job.ending.notes and callbacks[1]:
                callbacks[1](job.ending.notes)

        on_output = decoder.feed if any(callbacks) else None
        job = self._handle.launch(spec, stdin, mailbox=mailbox, on_output=on_output, on_end=on_end)
        job.keeps_open = self
        return job


def _snapshots() -> Any:
    return trusted_import(f"{__package__}.snapshots")


def _checked(job: Job, check: bool, result: Result | None = None) -> Result:
    result = result or job.result
    assert result is not None
    if not check or result.ok:
        return result
    message = f"{job.command[:200]!r} ended with outcome {result.outcome} and exit code {result.exit_code}."
    message = f"{message}\n{(result.stderr or result.stdout)[-1000:]}".strip()
    if result.outcome == "denied":
        first = result.violations[0]
        raise SandboxDeniedError(message, operation=first.operation, target=first.target, result=result)
    raise CommandFailedError(message, result=result)


def current() -> Sandbox:
    """The notebook's own sandbox."""
    if ambient.notebook_sandbox is None:
        raise SandboxUnavailableError("There is no notebook sandbox. Run %load_ext sandbox_kernel first.")
    return ambient.notebook_sandbox()
