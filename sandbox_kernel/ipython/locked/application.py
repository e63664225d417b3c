"""ipykernel, on the listening sockets that it was handed in place of a connection file."""

import os
from contextlib import suppress
from importlib import import_module
from typing import Any

import zmq
from ipykernel import kernelapp
from ipykernel.iostream import IOPubThread
from IPython.core.application import ENV_CONFIG_DIRS
from zmq.eventloop.zmqstream import ZMQStream

from .inside import begin_cell


class _Publisher(IOPubThread):
    """Forked children send their output over a Unix socket. The stock TCP one fails under `network=deny`."""

    def _setup_pipe_in(self) -> None:
        self._pipe_uuid = os.urandom(16)
        self._pipe_address = f"ipc://@sandbox-kernel-{os.urandom(8).hex()}"
        pipe = self.socket.context.socket(zmq.PULL)
        pipe.linger = 0
        pipe.bind(self._pipe_address)
        self._pipe_in = ZMQStream(pipe, self.io_loop)
        self._pipe_in.on_recv(self._handle_pipe_msg)

    def _setup_pipe_out(self) -> tuple[Any, Any]:
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        pipe = context.socket(zmq.PUSH)
        pipe.linger = 3000
        pipe.connect(self._pipe_address)
        return context, pipe


class _Application(kernelapp.IPKernelApp):
    """Each of its ports is the number of a descriptor."""

    listeners: dict[str, int]
    inner_key: str

    def _bind_socket(self, s: Any, port: int) -> int:
        # Output waits for the relay, and is never dropped on the way there.
        s.sndhwm = 0
        s.set(zmq.USE_FD, port)
        s.bind(f"ipc://descriptor-{port}")
        # The debugger connects to the shell socket at its last address.
        s.bind(f"inproc://descriptor-{port}")
        return port

    def init_connection_file(self) -> None:
        self.transport = "ipc"
        self.session.key, self.session.signature_scheme = self.inner_key.encode(), "hmac-sha256"
        for channel, descriptor in self.listeners.items():
            setattr(self, f"{channel}_port", descriptor)

    def write_connection_file(self, **kwargs: Any) -> None:
        """There is none: other clients connect to the launcher."""

    def init_heartbeat(self) -> None:
        """The launcher answers it."""


def _move_completion_cache(kernel: Any, folder: str) -> None:
    """Jedi finds nothing if it cannot write its cache. It is slow to import, so this waits for a use."""
    complete = kernel.do_complete

    def do_complete(*arguments: Any) -> Any:
        with suppress(ImportError):
            vars(import_module("jedi.settings"))["cache_directory"] = folder
        return complete(*arguments)

    kernel.do_complete = do_complete


def run_kernel(listeners: dict[str, int], key: str, users_profile: str, arguments: list[str]) -> None:
    # IPython takes config and start-up files from these folders too, and writes to none of them.
    ENV_CONFIG_DIRS.insert(0, users_profile)
    vars(kernelapp)["IOPubThread"] = _Publisher
    application: Any = _Application.instance()
    application.default_extensions.append("sandbox_kernel")
    application.listeners, application.inner_key = listeners, key
    application.initialize(arguments)
    _move_completion_cache(application.kernel, f"{application.ipython_dir}/jedi")
    shell = application.shell
    shell.events.register("pre_execute", lambda: begin_cell(shell))
    application.start()
