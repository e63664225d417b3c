"""The kernelspec that starts the launcher."""

import json
import os
import re
import shutil
import sys
import tempfile
from typing import Any

from ipykernel.kernelspec import RESOURCES, get_kernel_dict
from jupyter_client.kernelspec import KernelSpecManager

from ..._boot import helper_argv
from ...drivers.local import import_path
from ...policy.errors import PolicyError
from .launcher import LIBRARY_PATH, VERSION


def describe(display_name: str, words: list[str]) -> dict[str, Any]:
    """`words` are the launcher's options."""
    arguments = [VERSION, sys.prefix, "-f", "{connection_file}", *words]
    libraries = [path for path in os.environ.get("LD_LIBRARY_PATH", "").split(":") if path.startswith("/")]
    _, *launcher = helper_argv("ipython.locked.launcher", import_path(), *arguments)
    return get_kernel_dict() | {
        # The launcher runs the kernel with its own Python, which must be the environment's, link or not.
        "argv": [sys.executable, *launcher],
        "display_name": display_name,
        "env": {"LD_LIBRARY_PATH": ":".join(libraries), LIBRARY_PATH: "${LD_LIBRARY_PATH}"},
    }


def write(folder: str, spec: dict[str, Any]) -> None:
    os.makedirs(folder)
    os.chmod(folder, 0o755)
    for logo in os.listdir(RESOURCES):
        shutil.copyfile(os.path.join(RESOURCES, logo), os.path.join(folder, logo))
    with open(os.path.join(folder, "kernel.json"), "w") as file:
        json.dump(spec, file, indent=1)
    for name in os.listdir(folder):
        os.chmod(os.path.join(folder, name), 0o644)


def install(name: str, scope: str, spec: dict[str, Any]) -> str:
    """Returns its folder."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", name):
        raise PolicyError(f"--name cannot be {name!r}. Use letters, digits, '.', '_' and '-'.", field="name")
    manager = KernelSpecManager()
    manager.log.disabled = True
    with tempfile.TemporaryDirectory() as draft:
        write(f"{draft}/spec", spec)
        prefix = sys.prefix if scope == "sys-prefix" else None
        try:
            return manager.install_kernel_spec(f"{draft}/spec", name, user=scope == "user", prefix=prefix)
        except PermissionError as error:
            raise PolicyError(
                f"Cannot write {error.filename}: {error.strerror}. Run this as its owner, or use --user."
            ) from None
