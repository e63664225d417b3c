"""Finds runc, crun or runsc, and writes its command lines."""

import json
import os
from dataclasses import dataclass

from ..._boot import helper_argv
from ...policy.paths import FileRules
from ..base import BackendError
from ..programs import find_program, system_folders

# The supervisor keeps the cgroups, so no runtime may make one.
_OPTIONS = {
    "runc": ["--rootless=true"],
    "crun": ["--cgroup-manager=disabled"],
    "runsc": ["--rootless", "--ignore-cgroups", "--oci-seccomp"],
}
REMEDY = "Unprivileged user namespaces must be allowed. The landlock backend needs none."


def kind_of(option: str) -> str:
    """Empty if the choice is ours."""
    kind = os.path.basename(option)
    if option and (kind not in _OPTIONS or not (option == kind or option.startswith("/"))):
        raise BackendError(
            f"runtime cannot be {option!r}. Give {', '.join(_OPTIONS)}, or the full path of one."
        )
    return kind


@dataclass(frozen=True)
class Runtime:
    kind: str
    path: str
    env: dict[str, str]

    def argv(self, bundle: str, *words: str) -> list[str]:
        return [self.path, f"--root={bundle}/state", *_OPTIONS[self.kind], *words]

    def launcher(
        self, bundle: str, *words: str, close_abstract_sockets: bool = False, beside: int = 0
    ) -> list[str]:
        """A command line that is added to this one is run on the host's files. `beside` lends its network."""
        orders = {
            "argv": self.argv(bundle, *words),
            "env": self.env,
            "bundle": bundle,
            "freeze_cgroups": self.kind == "runc",
            "beside": beside,
            "close_abstract_sockets": close_abstract_sockets,
        }
        return helper_argv("backends.containers.launcher", [], json.dumps(orders))


def find_runtime(option: str, files: FileRules) -> Runtime:
    for name in [option] if option else ["runc", "crun"]:
        if path := find_program(name, files):
            return Runtime(kind_of(name), path, {"PATH": ":".join(system_folders(files))})
    if option.startswith("/"):
        raise BackendError(f"{option} is no program, or commands can write it. Name one that they cannot.")
    raise BackendError(f"{option or 'runc'} is not installed in a system folder. Install its package.")
