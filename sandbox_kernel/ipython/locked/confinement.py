"""The locked kernel's sandbox, and the command that is the kernel."""

import argparse
import os
import sys

from jupyter_core import paths
from msgspec.structs import replace

from ...api.setup import build_setup
from ...policy.errors import PolicyError
from ...policy.paths import within
from ...settings import load_settings
from ...settings.autoload import ipython_dir
from ...supervisor import messages as m
from .options import read_limits, read_policy

# Python would put the current folder first. IPython adds it later, behind the standard library.
_BOOT = f"import sys; sys.path[:] = filter(None, sys.path); from {__package__}.guest import main; main()"


def _unconfined_later(owner: m.Owner, workspace: str) -> list[str]:
    """What the next launcher, server or kernel will run. No rule, grant or approval opens it."""
    own_code = [os.path.dirname(os.__file__), *owner.environments[2:]]
    for folder in own_code:
        if within(workspace, os.path.realpath(folder)):
            raise PolicyError(
                f"The workspace lies in {folder}, from which Python runs unconfined. Move the notebook.",
                field="workspace",
            )
    around = [*owner.environments[:2], *paths.jupyter_path(), *paths.jupyter_config_path(), ipython_dir()]
    around += paths.jupyter_path("kernels")
    return [*own_code, *(f for f in around if f[:1] == "/" and not within(workspace, os.path.realpath(f)))]


def locked_setup(
    options: argparse.Namespace, workspace: str, connection_file: str, sockets: list[str]
) -> m.Setup:
    """`sockets` are the paths of the front end's own, if it does not use TCP."""
    policy = read_policy(options, load_settings().policy)
    # Not as a notebook's: that kind takes the variables of its commands for the owner's, and shares /tmp.
    setup = build_setup(workspace, policy, read_limits(options), backend=options.backend, saved_grants=True)
    owner = replace(
        setup.owner,
        connection_file=connection_file,
        secrets=[*setup.owner.secrets, connection_file, *sockets],
        config_files=[*setup.owner.config_files, *_unconfined_later(setup.owner, workspace)],
    )
    return replace(setup, owner=owner)


def kernel_command(workspace: str, arguments: list[str]) -> m.Command:
    os.umask(umask := os.umask(0o077))
    # ipykernel would end itself on finding that this is not its parent.
    env = {name: value for name, value in os.environ.items() if name != "JPY_PARENT_PID"}
    argv = [sys.executable, "-c", _BOOT, *arguments]
    return m.Command(command=argv, env=env, cwd=workspace, output="combined", umask=umask)
