"""Podman, on this machine or in a virtual one that shares the user's folders at the same paths."""

import csv
import io
import json
import math
import os
import re
import sys
from contextlib import suppress

from ...policy.narrowing import limit_values
from ...policy.paths import WRITE, FileRules
from ..base import Access, BackendError, Placement
from ..programs import find_program, is_exposed, system_folders
from . import pulling, spec, view
from .calls import Invocation, output_of, succeeds
from .container import SHARED_SOCKETS, Order
from .view import Bind

_IMAGE = re.compile(r"[A-Za-z0-9][\w.:/@-]*")
# Podman would read these from a file or a folder, past the rules.
_TRANSPORTS = ("dir:", "oci:", "oci-archive:", "docker-archive:", "docker-daemon:", "sif:", "tarball:")
_PASSED = re.compile(
    r"HOME|USER|LOGNAME|TMPDIR|XDG_\w+|CONTAINERS?_\w+|REGISTRY_AUTH_FILE|DOCKER_CONFIG|SSL_CERT_(FILE|DIR)"
    r"|DBUS_SESSION_BUS_ADDRESS|SSH_AUTH_SOCK|(?i:(https?|no)_proxy)"
)
_USUAL_HOMES = {"XDG_CONFIG_HOME": "~/.config", "XDG_DATA_HOME": "~/.local/share"}
# Whatever the image or containers.conf says.
_CONFINED = (
    *("--rm", "--pull=never", "--log-driver=none", "--no-healthcheck", "--init=false", "--systemd=false"),
    *("--read-only", "--read-only-tmpfs=false", "--image-volume=ignore", "--http-proxy=false"),
    *("--cap-drop=all", "--security-opt=no-new-privileges", "--pid=private", "--ipc=private"),
    # Rootless, the container's root is the user, so files keep their owner and no further ids are needed.
    *("--user=0:0", "--userns=host", "--workdir=/"),
    # SELinux would otherwise need the user's files relabelled.
    "--security-opt=label=disable",
)
# Some remote clients refuse an empty list of keys.
_NO_DETACHING = "--detach-keys=" + ",".join(["ctrl-^", "ctrl-_", "ctrl-]"] * 4)
# Podman refuses less.
_LEAST_MEMORY = 6 * 2**20
_TASKS_PER_PROCESS, _SPARE_TASKS = 4, 256


def _mount(bind: Bind) -> str:
    fields = [
        "type=bind",
        f"source={view.for_runtime(bind.source or '')}",
        f"destination={view.for_runtime(bind.target)}",
        *["ro"] * (not bind.writable),
    ]
    csv.writer(line := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="").writerow(fields)
    return f"--mount={line.getvalue()}"


def _settings() -> list[str]:
    """These can name any program for Podman to run, and any folder for it to mount."""
    named = (value for name, value in os.environ.items() if name.startswith("CONTAINERS_"))
    homes = (home for name, usual in _USUAL_HOMES.items() for home in (os.environ.get(name), usual) if home)
    paths = (*named, *(os.path.expanduser(f"{home}/containers") for home in homes))
    return [path for path in (*paths, "/etc/containers", "/usr/share/containers") if path.startswith("/")]


def _exposure(path: str) -> BackendError:
    return BackendError(
        f"Commands can write {path}, which Podman trusts. Move it, or keep it out of the writable paths."
    )


class PodmanEngine:
    shows_host = leaves_cgroup_to_us = False
    shares_loopback = True

    def __init__(self, placement: Placement) -> None:
        self._placement, self._image = placement, placement.options.get("image", "")
        self.passes_streams = self.shows_processes = False
        self._controllers: list[str] = []
        self._own_files: list[str] = []

    def _invocation(self, files: FileRules, *words: str) -> Invocation:
        if not (path := find_program("podman", files)):
            raise BackendError("podman is not installed in a system folder. Install Podman.")
        env = {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
        for settings in _settings():
            if is_exposed(settings, files):
                raise _exposure(settings)
        return Invocation([path, *words], env | {"PATH": ":".join(system_folders(files))})

    async def prepare(self, access: Access) -> None:
        files, folder = access.files, self._placement.spare_folder
        if not self._image:
            raise BackendError("It needs an image. Give backend_options={'image': NAME}, or image=NAME.")
        if not _IMAGE.fullmatch(self._image) or self._image.startswith(_TRANSPORTS):
            raise BackendError(f"image cannot be {self._image!r}. Give a name, as `podman images` shows it.")
        asking = self._invocation(files, "info", "--format=json")
        try:
            facts = json.loads(await output_of(asking, folder))
            host, store = facts["host"], facts["store"]
        except (BackendError, ValueError, KeyError) as error:
            advice = "Run `podman machine start`" if sys.platform == "darwin" else "Mend `podman info` first"
            raise BackendError(f"Podman does not answer: {error}. {advice}.") from None
        self.shows_processes = sys.platform == "linux" and not host.get("serviceIsRemote")
        if self.shows_processes:
            programs = (host.get(name, {}).get("path") for name in ("conmon", "ociRuntime"))
            state = f"{run}/libpod" if (run := os.environ.get("XDG_RUNTIME_DIR")) else None
            self._own_files = [
                *filter(None, (store.get("graphRoot"), store.get("runRoot"), state, *programs))
            ]
        if is_exposed(os.path.expanduser("~"), files):
            # A mount protects only what exists.
            for usual in _USUAL_HOMES.values():
                with suppress(OSError):
                    os.makedirs(os.path.expanduser(usual), 0o700, exist_ok=True)
        runtime = os.path.basename(host.get("ociRuntime", {}).get("name", ""))
        self.passes_streams = self.shows_processes and runtime in ("runc", "crun")
        self._controllers = host.get("cgroupControllers") or []
        if not await succeeds(self._invocation(files, "image", "exists", self._image), folder):
            await pulling.pull(self._invocation(files, "pull", self._image), self._placement)
        # A tag can be moved to another image meanwhile.
        found = await output_of(
            self._invocation(files, "image", "inspect", "--format={{.Id}}", self._image), folder
        )
        self._image = found.strip()

    def gaps(self, *, networked: bool) -> dict[str, str]:
        gaps = dict(SHARED_SOCKETS)
        if networked:
            gaps["private-ports"] = "the host's loopback and a command's ports are closed to each other"
        if not self.shows_processes:
            lacking = [
                name
                for name, c in (("memory", "memory"), ("processes", "pids"))
                if c not in self._controllers
            ]
            gaps["remote-limits"] = (
                "processes cannot be watched from here, so memory use is not shown, cpu_time holds for each "
                "process alone, and a command that is stopped at a limit simply fails"
            ) + (f"; {' and '.join(lacking)} cannot be limited at all" if lacking else "")
        return gaps

    def _limits(self, order: Order) -> list[str]:
        """Those that Podman must enforce, since the supervisor cannot."""
        limits, options = limit_values(order.launch.limits), []
        if "pids" in self._controllers:
            tasks = int(limits.get("processes", 0)) * _TASKS_PER_PROCESS + _SPARE_TASKS
            options.append(f"--pids-limit={tasks if 'processes' in limits else -1}")
        if "memory" in limits and "memory" in self._controllers and not self.shows_processes:
            size = max(int(limits["memory"]), _LEAST_MEMORY)
            options += [f"--memory={size}", f"--memory-swap={size}"]
        if "cpu_time" in limits and not self.shows_processes:
            options.append(f"--ulimit=cpu={math.ceil(limits['cpu_time'])}")
        return options

    def run(self, order: Order) -> Invocation:
        files, terminal = order.launch.access.files, order.launch.terminal and not self.passes_streams
        for path in () if files.check("/", WRITE).allowed else (*_settings(), *self._own_files):
            if view.can_change(path, order.binds):
                raise _exposure(path)
        # Podman's own profile allows new namespaces.
        with open(profile := f"{order.folder}/seccomp.json", "w") as file:
            json.dump(spec.seccomp(), file)
        network = f"container:{order.beside.name}" if order.beside else "none"
        options = [f"--name={order.name}", f"--network={'private' if order.networked else network}"]
        options += [f"--security-opt=seccomp={profile}"]
        options += ["--preserve-fds=3"] if self.passes_streams else ["--interactive", _NO_DETACHING]
        options += ["--tty"] * terminal + [f"--pidfile={order.pid_file}"] * self.shows_processes
        options += [*self._limits(order), *map(_mount, order.binds), f"--entrypoint={order.argv[0]}"]
        running = self._invocation(files, "run", *_CONFINED, *options, self._image, *order.argv[1:])
        removal = self._invocation(files, "rm", "--force", "--time=0", "--ignore", "--depend", order.name)
        return Invocation(running.argv, running.env, removal.argv, holds_terminal=terminal)

    def execute(self, order: Order, argv: list[str]) -> Invocation:
        return self._invocation(order.launch.access.files, "exec", order.name, *argv)
