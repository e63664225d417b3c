"""Runs each command of a sandbox in a container of its own, with the policy as its mounts."""

import asyncio
import os
import tempfile
import time

from ...policy.paths import WRITE, within
from ..base import Access, Launch, LaunchError, Placement, Tree, Watcher
from ..stamps import is_settled, stamp
from . import view
from .container import Container, Engine
from .scripts import command_script
from .view import Bind

_ATTEMPTS = 4
_IDLE = ["/bin/sh", "-c", "while sleep 86400; do :; done"]
# These name things on the host, which mislead programs where those things are not.
_HOST_PLACES = (
    *("TMPDIR", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "JAVA_HOME", "CUDA_HOME", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
)
# Root has no capabilities to give files to an archive's owners, and each mount is a boundary to git.
_DEFAULTS = {"TAR_OPTIONS": "--no-same-owner", "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}
# Of all this supervisor's sandboxes, since they can share a workspace.
_running: dict[Container, list[Bind]] = {}
# For each one that is being mounted, the binds of all that have run meanwhile, even if they have ended.
_overlapping: dict[Container, list[list[Bind]]] = {}


def _is_networked(access: Access) -> bool:
    """A list of hosts cannot be enforced, so under one there is no network."""
    return access.network.mode == "allow-all" and not access.network.caps


class ContainerEnclosure:
    has_proxy = False

    can_mount = True

    def __init__(self, name: str, engine: Engine, placement: Placement) -> None:
        self.name, self._engine, self._placement = name, engine, placement
        self.made_in_temp: dict[str, int] = {}
        self._containers: set[Container] = set()
        self._loopback: Container | None = None
        self._starting = asyncio.Lock()
        self._temp = tempfile.mkdtemp(prefix="tmp-", dir=placement.spare_folder)

    async def prepare(self, access: Access) -> None:
        await self._engine.prepare(access)

    def note_made(self, entries: dict[str, int]) -> None:
        """No container sees the host's temp folder."""

    def gaps(self, access: Access) -> list[str]:
        files, networked = access.files, _is_networked(access)
        gaps = {
            "no-broker": "a blocked write or connection is a plain error, with no prompt or record, and no "
            "host can be reached short of allow-all, because the policy is in the container's mounts",
            "separate-commands": "commands cannot signal one another"
            + ("" if self._engine.shares_loopback else ", nor reach one another's ports"),
            "private-temp": "/tmp and /dev/shm are the container's own, and there are no GPUs",
            "late-secrets": "a hidden file that is made or replaced while a command runs can be read by it",
        }
        if not self._engine.shows_host:
            gaps["host-files"] = "of the host, only the workspace and paths that were named can be read"
        if any(files.check(folder, WRITE).allowed for folder in files.write_carved):
            gaps["missing-paths"] = (
                "a protected path that does not exist yet, or is a link, can be replaced; so can one that is "
                "replaced from outside while the command runs, as git does with its config"
            )
            if view.ignores_case(self._placement.workspace):
                gaps["other-case"] = "a protected path can be written by spelling it in another case"
        if networked:
            gaps["jupyter-ports"] = "Jupyter's own ports can be reached"
        elif access.network.mode == "deny":
            gaps["own-loopback"] = "the processes of one command can still reach one another on its loopback"
        else:
            gaps["private-ports"] = "a port that a command listens on cannot be reached from the host"
        gaps |= self._engine.gaps(networked=networked)
        return [f"{name}: {detail}" for name, detail in gaps.items()]

    def _binds(self, access: Access) -> list[Bind]:
        shared = view.given_paths(access, self._placement.workspace)
        return view.plan_binds(access, shared | view.host_paths() if self._engine.shows_host else shared)

    def _variables(self, launch: Launch, binds: list[Bind]) -> dict[str, str]:
        def is_there(path: str) -> bool:
            return not path.startswith("/") or view.shows(binds, path)

        env = {
            name: value for name, value in launch.env.items() if name not in _HOST_PLACES or is_there(value)
        }
        if "PATH" in env and not self._engine.shows_host:
            env["PATH"] = ":".join(filter(is_there, env["PATH"].split(":")))
        return _DEFAULTS | env

    async def _shared_loopback(self, access: Access) -> Container | None:
        """An idle container, whose network has only a loopback, through which commands reach one another."""
        if access.network.mode == "deny" or _is_networked(access) or not self._engine.shares_loopback:
            return None
        async with self._starting:
            if not (self._loopback and self._loopback.is_running):
                if self._loopback:
                    await self._loopback.discard()
                with open(os.devnull, "r+b") as null:
                    launch = Launch(_IDLE, {}, "/", (null.fileno(),) * 3, access)
                    container = Container(self._engine, launch, self._placement.spare_folder)
                    try:
                        await container.create([], networked=False)
                        await container.start(command_script(launch, {}, adds_to_path=True))
                    except BaseException:
                        await container.discard()
                        raise
                self._loopback = container
            return self._loopback

    async def launch(self, launch: Launch, watcher: Watcher) -> Tree:
        beside = await self._shared_loopback(launch.access)
        for _ in range(_ATTEMPTS):
            container = Container(self._engine, launch, self._placement.spare_folder)
            try:
                if await self._start(container, launch, beside):
                    return container
            except BaseException:
                await container.discard()
                raise
            await container.discard()
        raise LaunchError(
            "A running command keeps changing a folder that this one needs mounted. Wait for it, or stop it"
        )

    async def _start(self, container: Container, launch: Launch, beside: Container | None) -> bool:
        """False if a running command may have put a link in the way while the runtime was mounting."""
        began, binds = time.time_ns(), self._binds(launch.access)
        for hidden in (launch.access.files.on_host(bind.target) for bind in binds if bind.source is None):
            if view.ignores_case(hidden):
                raise LaunchError(
                    f"{hidden} cannot be hidden in a container, since its name also works in another case. "
                    "Move it out of the workspace, or use another backend"
                )
        before = {step: stamp(step) for step in view.steps(binds)}
        # A command could misplace mount points in a /tmp that it shares with this one.
        temp = self._temp
        if any(within(bind.target, "/tmp") for bind in binds):
            os.mkdir(temp := f"{container.folder}/tmp")
        own = [] if any(bind.target == "/tmp" for bind in binds) else [Bind("/tmp", temp, writable=True)]
        mounted = [*own, *view.make_blanks(binds, launch.access, container.folder)]
        for seen in _overlapping.values():
            seen.append(binds)
        _overlapping[container] = others = list(_running.values())
        _running[container] = binds
        self._containers.add(container)
        container.ended.add_done_callback(lambda _: self._forget(container))
        try:
            await container.create(mounted, networked=_is_networked(launch.access), beside=beside)
        finally:
            del _overlapping[container]
        for step in {step for other in others for step in view.movable(set(before), other)}:
            if stamp(step) != before[step] or not is_settled(before[step], began):
                return False
        env = self._variables(launch, binds)
        await container.start(command_script(launch, env, adds_to_path=not self._engine.shows_host))
        return True

    def _forget(self, container: Container) -> None:
        del _running[container]
        self._containers.discard(container)

    async def close(self) -> None:
        await asyncio.gather(*(container.discard() for container in self._containers))
        if self._loopback:
            await self._loopback.discard()
