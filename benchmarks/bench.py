"""What every row needs: sandboxes, kernels, material to work on, and a way to compare."""

import os
import socket
import subprocess
import sys
import tarfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

import psutil
from jupyter_client.manager import KernelManager

from sandbox_kernel import Sandbox

Work = Callable[[], object]
MB = 10**6
# Whatever one side does after it has answered must not slow the other.
_REST_SECONDS = 0.02


def in_turn(rounds: int, *works: Work) -> list[list[float]]:
    """Each work's times, after a round to warm up if there are many."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + (rounds > 3)):
        for work, taken in zip(works, times, strict=True):
            time.sleep(_REST_SECONDS)
            began = time.perf_counter()
            work()
            taken.append(time.perf_counter() - began)
    return [taken[-rounds:] for taken in times]


def median_times(rounds: int, *works: Work) -> list[float]:
    return list(map(median, in_turn(rounds, *works)))


def ratio(base: list[float], ours: list[float]) -> str:
    """Each time is set against its neighbour's, which met the machine at much the same speed."""
    ratios = [one / other for one, other in zip(ours, base, strict=True)]
    low, _, high = quantiles(ratios, method="inclusive") if len(ratios) > 1 else 3 * ratios
    times = f"{median(ours) * 1000:.1f} ms against {median(base) * 1000:.1f} ms"
    return f"{median(ratios):.3g}x ({low:.3g} to {high:.3g}): {times}"


def compare(rounds: int, baseline: Work, confined: Work) -> str:
    return ratio(*in_turn(rounds, baseline, confined))


def helpers(owner: psutil.Process) -> list[psutil.Process]:
    """The supervisor first."""
    (supervisor,) = (child for child in owner.children() if child.name() == "sandbox-kernel")
    below = supervisor.children(recursive=True)
    return [supervisor, *(one for one in below if one.name().startswith(("sandbox-", "bwrap")))]


class Kernel:
    """Its connection file is in Jupyter's runtime folder, as under JupyterLab."""

    def __init__(self, workspace: Path, name: str) -> None:
        (runtime := Path.home() / ".local/share/jupyter/runtime").mkdir(parents=True, exist_ok=True)
        file = runtime / f"kernel-{os.urandom(8).hex()}.json"
        self._manager = KernelManager(kernel_name=name, connection_file=str(file))
        self._manager.start_kernel(cwd=workspace, stderr=subprocess.DEVNULL)
        self.process = psutil.Process(self._manager.provisioner.pid)
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(60)

    def __call__(self, code: str) -> None:
        reply = self._client.execute_interactive(code, output_hook=lambda _: None, timeout=900)
        assert reply["content"]["status"] == "ok", reply["content"]

    def close(self) -> None:
        if self._manager.has_kernel:
            self._client.stop_channels()
            self._manager.shutdown_kernel()


@dataclass
class Bench:
    stack: ExitStack
    workspace: Path
    backend: str

    def __post_init__(self) -> None:
        (config := Path.home() / ".jupyter").mkdir(exist_ok=True)
        (config / "sandbox_kernel_config.json").write_text(f'{{"Sandbox": {{"backend": "{self.backend}"}}}}')

    def sandbox(self, workspace: Path | None = None, **options: object) -> Sandbox:
        sandbox = self.stack.enter_context(Sandbox(workspace or self.workspace, **options))
        assert sandbox.info().backend == self.backend
        return sandbox

    def kernel(self, code: str = "", name: str = "python3") -> Kernel:
        kernel = Kernel(self.workspace, name)
        self.stack.callback(kernel.close)
        if code:
            kernel(code)
        return kernel

    def install_locked_kernel(self) -> str:
        argv = [sys.executable, "-m", "sandbox_kernel", "install-kernel", "--user"]
        subprocess.run(argv, check=True, capture_output=True)
        return "sandbox-python3"

    def unconfined(self, script: str) -> None:
        subprocess.run(["bash", "-c", script], cwd=self.workspace, check=True)

    def pair(self, script: str, sandbox: Sandbox | None = None) -> tuple[Work, Work]:
        """The script unconfined, and confined."""
        confining = sandbox or self.sandbox()
        return (
            lambda: self.unconfined(script),
            lambda: confining.run(script, cwd=self.workspace, check=True),
        )

    def tree(self, files: int) -> str:
        """A folder of small files in the workspace, with an archive of it beside it."""
        if not (top := self.workspace / f"tree{files}").exists():
            for number in range(files):
                (folder := top / str(number // 100)).mkdir(parents=True, exist_ok=True)
                (folder / str(number)).write_text(f"{number}\n" * 20)
            with tarfile.open(f"{top}.tar", "w") as archive:
                archive.add(top, "tree")
        return top.name

    def folders(self, count: int) -> Path:
        if not (top := Path.home() / f"folders{count}").exists():
            top.mkdir()
            for number in range(count):
                (top / str(number)).mkdir()
        return top

    def web_server(self) -> int:
        """Its port. `/N` is N megabytes of zeros."""
        listener = self.stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.stack.callback(listener.shutdown, socket.SHUT_RDWR)
        block = bytes(MB)

        def serve() -> None:
            with suppress(OSError):
                while True:
                    with listener.accept()[0] as client:
                        size = int(client.recv(65536).split()[1][1:])
                        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (size * MB))
                        for _ in range(size):
                            client.sendall(block)

        threading.Thread(target=serve, daemon=True).start()
        return listener.getsockname()[1]
