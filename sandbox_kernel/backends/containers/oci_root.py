"""An OCI runtime on a given root file system, or gVisor on the host's."""

import os
from collections.abc import Iterator
from contextlib import suppress

from ...policy.paths import HIDDEN, READ, FileRules, join, lineage, parent, within
from ..base import Access, BackendError, Placement
from ..linux import landlock
from ..programs import is_exposed
from . import runtimes, spec, view
from .calls import Invocation
from .container import SHARED_SOCKETS, Order
from .view import Bind

# These are the host's own files, whose modes root could change.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
_NAME_SERVICE = ("/etc/resolv.conf", "/etc/hosts")
# Root could write these with no capability.
_KERNEL_SETTINGS = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/acpi")


def _check_root(root: str, files: FileRules) -> None:
    verdict = files.check(root, READ)
    if not os.path.lexists(f"{root}/bin/sh") and not os.path.lexists(f"{root}/usr/bin/sh"):
        raise BackendError(
            f"rootfs {root} has no /bin/sh. Name the folder of an unpacked image that has one."
        )
    inside = [point for point in files.points if within(point, root)]
    if any(is_exposed(path, files) for path in (root, *inside)):
        raise BackendError(f"Commands can write in rootfs {root}. Move it out of the workspace.")
    if root in files.read_carved or verdict.source == HIDDEN or verdict.action == "refuse":
        raise BackendError(f"rootfs {root} holds files that commands may not read. Name another folder.")


def _fits(root: str, bind: Bind) -> bool:
    """Whether the root has the mount point already."""
    path = root + bind.target
    is_real = os.path.realpath(path) == path and os.path.exists(path)
    return is_real and os.path.isdir(path) == os.path.isdir(bind.source or "")


def _graft(root: str, binds: list[Bind], skeleton: str) -> list[Bind]:
    """Mounts the root piece by piece around our own mounts, so that no mount point is made in it."""
    targets = {bind.target for bind in binds}.union(view.OWN_FOLDERS)
    outermost = (bind for bind in binds if targets.isdisjoint(lineage(parent(bind.target))))
    split = {step for bind in outermost if not _fits(root, bind) for step in lineage(parent(bind.target))}

    def pieces(folder: str) -> Iterator[Bind]:
        os.makedirs(skeleton + folder, exist_ok=True)
        for path in (join(folder, name) for name in os.listdir(root + folder)):
            source = root + path
            if path in targets or (path in split and os.path.islink(source)):
                continue
            if os.path.islink(source):
                os.symlink(os.readlink(source), skeleton + path)
            elif path in split:
                yield from pieces(path) if os.path.isdir(source) else ()
            elif os.path.isdir(source) or os.path.isfile(source):
                yield Bind(path, source)

    found = list(pieces("/"))
    beneath = (point for point in sorted(view.host_mount_points()) if view.shows(found, point[len(root) :]))
    return found + [Bind(point[len(root) :], point) for point in beneath if within(point, root)]


def _link_like_host(skeleton: str) -> None:
    os.mkdir(skeleton)
    for path in filter(os.path.islink, view.host_paths()):
        os.symlink(os.readlink(path), skeleton + path)


def _has_socket_scope() -> bool:
    with suppress(OSError):
        return landlock.abi() >= landlock.ABI_SCOPES
    return False


class OciEngine:
    shows_processes = leaves_cgroup_to_us = True

    def __init__(self, placement: Placement) -> None:
        self._runtime, given = placement.options.get("runtime", ""), placement.options.get("rootfs", "")
        if given and not os.path.expanduser(given).startswith("/"):
            raise BackendError(f"rootfs cannot be {given!r}. Give the full path of a folder.")
        self._root = given and os.path.realpath(os.path.expanduser(given))
        self._is_gvisor = runtimes.kind_of(self._runtime) == "runsc"
        self.shows_host = not given
        self.passes_streams = self.shares_loopback = not self._is_gvisor

    async def prepare(self, access: Access) -> None:
        runtimes.find_runtime(self._runtime, access.files)
        if self._root:
            _check_root(self._root, access.files)

    def gaps(self, *, networked: bool) -> dict[str, str]:
        if self._is_gvisor:
            return {
                "set-id": "a file that a command writes can be made set-user-ID",
                "gvisor": "gVisor lacks parts of Linux, which by its version can be unnamed temporary files, "
                "/dev/tty, thread names and a flag that ls uses; and its own memory and processes count "
                "towards the limits",
            }
        gaps = dict(SHARED_SOCKETS)
        if networked and not _has_socket_scope():
            gaps["abstract-sockets"] = "the host's abstract Unix sockets can be connected to"
        return gaps

    def _mounts(self, order: Order) -> list[spec.Json]:
        binds, skeleton = order.binds, f"{order.folder}/root"
        if self._root:
            _check_root(self._root, order.launch.access.files)
            names = (path for path in _NAME_SERVICE if order.networked and os.path.isfile(path))
            binds = [*(Bind(path, os.path.realpath(path)) for path in names), *binds]
            binds = [*_graft(self._root, binds, skeleton), *binds]
        else:
            _link_like_host(skeleton)
        terminals = ["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"]
        mounts = [
            spec.PROC,
            spec.tmpfs("/dev", "mode=755"),
            {"destination": "/dev/pts", "type": "devpts", "source": "devpts", "options": terminals},
            spec.tmpfs("/dev/shm", "nodev", "mode=1777"),
        ]
        return mounts + [
            spec.bind(bind.source or "", bind.target, "rw" if bind.writable else "ro", "nosuid", "nodev")
            for bind in binds
        ]

    def run(self, order: Order) -> Invocation:
        runtime, bundle = runtimes.find_runtime(self._runtime, order.launch.access.files), order.folder
        network = [] if order.networked or order.beside else ["network"]
        config = spec.config(bundle, self._mounts(order), network)
        config["root"]["readonly"] = True
        config["process"]["args"] = order.argv
        words = ["run", f"--bundle={bundle}", f"--pid-file={order.pid_file}"]
        if self._is_gvisor:
            # It makes a user namespace by itself.
            config["process"]["terminal"] = order.launch.terminal
            config["linux"] = {
                "namespaces": config["linux"]["namespaces"][1:],
                "seccomp": spec.namespace_seccomp(),
            }
            argv = runtime.argv(
                bundle, f"--network={'host' if order.networked else 'none'}", *words, order.name
            )
        else:
            config["linux"] |= {"seccomp": spec.seccomp(), "readonlyPaths": [*_KERNEL_SETTINGS, *_DEVICES]}
            words += ["--no-new-keyring", "--preserve-fds=3", order.name]
            scoped = order.networked and _has_socket_scope()
            argv = runtime.launcher(
                bundle, *words, close_abstract_sockets=scoped, beside=order.beside.pid if order.beside else 0
            )
        spec.write(bundle, config)
        return Invocation(argv, runtime.env)

    def execute(self, order: Order, argv: list[str]) -> Invocation:
        runtime = runtimes.find_runtime(self._runtime, order.launch.access.files)
        return Invocation(runtime.argv(order.folder, "exec", order.name, *argv), runtime.env)
