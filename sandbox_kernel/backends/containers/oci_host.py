"""runc or crun in bubblewrap's place, around the fork server. The broker and the proxy work as ever."""

import tempfile

from ..base import Access, BackendError, Placement
from ..linux.binds import PRIVILEGE
from ..linux.enclosure import LinuxEnclosure
from ..linux.features import probe
from . import runtimes, spec
from .calls import new_name


def _mounts(view: list[str]) -> list[spec.Json]:
    mounts, words = [], iter(view)
    for word in words:
        if word in ("--bind", "--dev-bind", "--ro-bind"):
            mounts.append(spec.bind(next(words), next(words), *["ro"] * (word == "--ro-bind")))
        elif word == "--tmpfs":
            mounts.append(spec.tmpfs(next(words), "nodev", "mode=755"))
        elif word == "--proc":
            mounts.append(spec.PROC | {"destination": next(words)})
        else:
            raise BackendError(f"This view of the files needs bwrap's {word}. Use the bubblewrap backend.")
    # The first is the host's root, which the launcher mounts. A runtime fills /dev unless that is a bind.
    return [spec.bind("/dev", "/dev"), *mounts[1:]]


class HostEnclosure(LinuxEnclosure):
    _remedy = runtimes.REMEDY

    def __init__(self, placement: Placement) -> None:
        features = probe()
        if not (features.landlock_abi and features.broker):
            why = features.no_landlock_reason or f"There is no broker, because {features.no_broker_reason}."
            raise BackendError(f"On the host's files it needs Landlock and the broker. {why} Or give rootfs.")
        super().__init__("oci", placement)
        self._placement = placement

    @property
    def can_mount(self) -> bool:
        return True

    def _wrapper(self, access: Access, view: list[str]) -> list[str]:
        runtime = runtimes.find_runtime(self._placement.options.get("runtime", ""), access.files)
        bundle = tempfile.mkdtemp(prefix="bundle-", dir=self._placement.spare_folder)
        # Taking the user's own ids back needs CAP_SETFCAP. The fork server gives up all of them.
        held = [word for word in PRIVILEGE if word.startswith("CAP_")] if access.mounts else []
        spec.write(bundle, spec.config(bundle, _mounts(view), [], ["CAP_SETFCAP", *held]))
        return runtime.launcher(bundle, "run", "--no-new-keyring", f"--bundle={bundle}", new_name())
