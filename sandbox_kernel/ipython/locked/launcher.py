"""What Jupyter starts for a locked kernel. It is the sandbox's owner, and runs none of the notebook's code.

It is started with `-I -S` and a fixed import path, so no variable, `.pth` file or `sitecustomize` module can
lead it to the workspace.
"""

import argparse
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from ...policy.errors import SandboxError, SandboxUnavailableError
from ...supervisor import messages as m
from ...supervisor.discovery import Beacon
from ...supervisor.guest.greeting import Addresses
from .front import Front
from .options import add_policy_options
from .owner_link import OwnerLink

# Of the kernelspec's command line.
VERSION = "1"
# Where the kernelspec puts LD_LIBRARY_PATH aside, since an entry of it may mean the current folder.
LIBRARY_PATH = "SANDBOX_KERNEL_LIBRARY_PATH"
# A message can have any number of frames, and must not take the machine's memory with it.
_MOST_MEMORY = 4 * 2**30


def _read_options(words: tuple[str, ...]) -> tuple[argparse.Namespace, list[str]]:
    """Ours, and those that a front end has added for ipykernel."""
    parser = argparse.ArgumentParser(prog="sandbox-kernel launcher", allow_abbrev=False)
    parser.add_argument("-f", dest="connection_file", required=True, type=os.path.abspath)
    parser.add_argument("--id", default="notebook")
    add_policy_options(parser)
    return parser.parse_known_args(words)


def _restore_library_path() -> None:
    if (given := os.environ.pop(LIBRARY_PATH, None)) == "${LD_LIBRARY_PATH}":
        os.environ.pop("LD_LIBRARY_PATH", None)
    elif given is not None:
        os.environ["LD_LIBRARY_PATH"] = given


def _orphan_check() -> Callable[[], bool]:
    parent = os.getppid()
    is_watched = os.environ.get("JPY_PARENT_PID") == str(parent)
    return lambda: is_watched and os.getppid() != parent


def _announce(beacon: Beacon, **content: object) -> None:
    # The status bar then claims less than is true.
    with suppress(OSError):
        beacon.publish(locked=True, **content)


def _serve(options: argparse.Namespace, arguments: list[str], stack: ExitStack) -> int:
    is_orphaned = _orphan_check()
    front = stack.enter_context(closing(Front(options.connection_file)))
    from jupyter_core.paths import jupyter_runtime_dir

    beacon = Beacon(jupyter_runtime_dir(), options.connection_file, "extension")
    stack.callback(beacon.withdraw)
    try:
        link = stack.enter_context(closing(OwnerLink(options.id)))
        # The rest is imported while the supervisor, and then the kernel, is starting.
        from ...settings import load_settings
        from .confinement import kernel_command, locked_setup

        try:
            workspace, sockets = os.getcwd(), list(map(os.path.abspath, front.paths))
        except FileNotFoundError:
            raise SandboxUnavailableError("The notebook's folder has been removed.") from None
        os.chdir("/")
        setup = locked_setup(options, workspace, options.connection_file, sockets)
        allow_scripts = load_settings().allow_output_scripts
        link.ask(m.Open(setup), object)
        kernel = link.ask(m.StartGuest(kernel_command(workspace, arguments)), Addresses)
    except SandboxError as error:
        from .refusal import refuse_everything

        print(f"sandbox-kernel: {error}", file=sys.stderr, flush=True)
        _announce(beacon, problem=str(error)[:2000])
        refuse_everything(front, error, is_orphaned)
        return 1
    _announce(beacon, mode=setup.policy.mode, network=setup.policy.network)
    from .cleaning import OutputFilter
    from .relay import Relay

    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    return Relay(front, link, kernel, OutputFilter(allow_scripts)).run(is_orphaned)


def main(version: str, prefix: str, *words: str) -> None:
    if version != VERSION:
        sys.exit("sandbox-kernel: this kernelspec is another version's. Run sandbox-kernel install-kernel.")
    # Without `site`, Python does not know that it is in a virtual environment.
    sys.prefix = sys.exec_prefix = prefix
    signal.signal(signal.SIGINT, lambda *_: None)
    _restore_library_path()
    try:
        with ExitStack() as stack:
            sys.exit(_serve(*_read_options(words), stack))
    except SandboxError as error:
        sys.exit(f"sandbox-kernel: {error}")
