"""Tells the Jupyter server that the extension is loaded, and in which mode, without starting a supervisor."""

import atexit
from contextlib import ExitStack, suppress

from jupyter_core.paths import jupyter_runtime_dir

from ..drivers.owner import kernel_connection_file
from ..policy.errors import SandboxError
from ..supervisor.discovery import Beacon
from ..supervisor.messages import Setup
from .notebook import Notebook


def announce(notebook: Notebook, undo: ExitStack) -> None:
    if (connection_file := kernel_connection_file()) is None:
        return
    beacon = Beacon(jupyter_runtime_dir(), connection_file, "extension")

    def publish(**content: object) -> None:
        # The status bar then claims less than is true, and commands are confined all the same.
        with suppress(OSError):
            beacon.publish(**content)

    def publish_setup(setup: Setup) -> None:
        publish(mode=setup.policy.mode, network=setup.policy.network, where=notebook.where)

    notebook.on_setup = publish_setup
    atexit.register(beacon.withdraw)
    undo.callback(atexit.unregister, beacon.withdraw)
    undo.callback(beacon.withdraw)
    try:
        publish_setup(notebook.next_setup())
    except SandboxError as error:
        publish(problem=str(error)[:2000])
