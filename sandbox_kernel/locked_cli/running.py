"""`sandbox-kernel run`: a notebook, from top to bottom, in a locked kernel."""

import asyncio
import os
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.paths import jupyter_runtime_dir
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

from ..ipython.locked import kernelspec
from ..policy.errors import PolicyError, SandboxError
from ..policy.units import parse_duration
from ..settings import load_settings
from ..supervisor.audit import read_audit
from ..supervisor.scratch import Scratch
from . import report

_STARTUP_SECONDS = 120


def _read(path: str) -> Any:
    try:
        notebook = nbformat.read(path, as_version=4)  # type: ignore[no-untyped-call]
        nbformat.validate(notebook)
    except OSError as error:
        raise PolicyError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, AttributeError, KeyError, nbformat.ValidationError) as error:
        raise PolicyError(f"{path} is not a notebook: {str(error).splitlines()[0]!a:.200}") from None
    language = notebook.metadata.get("kernelspec", {}).get("language", "python")
    if str(language).lower() not in ("python", "python3"):
        raise PolicyError(f"{path} is in {language!a:.40}. The locked kernel runs only Python.")
    # What the cells after a failure once showed has not been through the filter.
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    notebook.metadata.pop("widgets", None)
    return notebook


class _Destination:
    """Its folder is held from the start, and no link is followed: the notebook may put one at this path."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        self._path = os.path.abspath(path)
        folder, self._name = os.path.split(self._path)
        if os.path.isdir(path) or not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise PolicyError(
                f"{path} cannot be written. With -o, name a file in a folder that you can write."
            )
        self._folder = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, self._folder)

    def write(self, notebook: Any) -> None:
        draft = f".{os.urandom(8).hex()}.ipynb"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=self._folder)
        try:
            with open(descriptor, "w", encoding="utf-8", errors="replace") as file:
                nbformat.write(notebook, file)  # type: ignore[no-untyped-call]
            os.replace(draft, self._name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=self._folder)
        with suppress(OSError):
            if os.path.samestat(os.stat(os.path.dirname(self._path)), os.fstat(self._folder)):
                return
        now = os.readlink(f"/proc/self/fd/{self._folder}")
        raise SandboxError(report.line(f"The folder of {self._path} was moved. The result is in {now}."))


class _Manager(AsyncKernelManager):
    words: list[str]

    def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
        """In the kernelspec, a `{prefix}` in the notebook's name would be filled in."""
        return [*super().format_kernel_cmd(extra_arguments), *self.words]


def _manager(words: list[str], stack: ExitStack) -> AsyncKernelManager:
    # In a shared temp folder, the kernelspec could be read and the connection file would slow down reads.
    scratch = Scratch()
    stack.callback(scratch.remove)
    kernelspec.write(f"{scratch.path}/locked", kernelspec.describe("locked", []))
    os.makedirs(jupyter_runtime_dir(), 0o700, exist_ok=True)
    manager = _Manager(
        kernel_name="locked",
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[scratch.path]),
        connection_file=tempfile.mktemp(".json", "kernel-", jupyter_runtime_dir()),
    )
    manager.words = words
    return manager


def _execute(notebook: Any, manager: AsyncKernelManager, workspace: str, timeout: float | None) -> str:
    """Why it stopped early, if it did."""
    reached = 0
    stops: list[asyncio.Future[None]] = []

    def stop() -> None:
        stops.append(asyncio.ensure_future(manager.signal_kernel(signal.SIGKILL)))

    def note_cell(cell: Any, cell_index: int) -> None:
        nonlocal reached
        reached = cell_index + 1
        # In place of nbclient's handlers, which race with its own clean-up.
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)

    client = NotebookClient(
        notebook,
        km=manager,
        resources={"metadata": {"path": workspace}},
        startup_timeout=_STARTUP_SECONDS,
        timeout_func=lambda cell: timeout,
        on_cell_execute=note_cell,
    )
    client.log.disabled = True
    try:
        client.execute(cleanup_kc=True)
    except CellExecutionError as error:
        return f"Cell {reached} failed: {error.ename}: {error.evalue}"
    except CellTimeoutError:
        return f"Cell {reached} was stopped at the time-out."
    except DeadKernelError:
        return f"Cell {reached} was interrupted." if stops else f"The kernel ended in cell {reached}."
    except Exception as error:
        # nbclient trusts the kernel's messages to make sense. A cell must not cost the user the report.
        what = f"Cell {reached} could not be followed" if reached else "The kernel did not start"
        return f"{what}: {type(error).__name__}: {error}"
    except KeyboardInterrupt:
        return "It was interrupted."
    return ""


def run(path: str, output: str | None, words: list[str], timeout: str | None) -> int:
    seconds = None if timeout is None else parse_duration("--timeout", timeout)
    notebook, id = _read(path), f"run-{os.urandom(4).hex()}"
    workspace = os.path.realpath(os.path.dirname(os.path.abspath(path)))
    output = output or f"{path.removesuffix('.ipynb')}.executed.ipynb"
    with ExitStack() as stack:
        destination = _Destination(output, stack)
        # Its cells must not overwrite it either.
        guard = [f"--path={os.path.join(workspace, os.path.basename(path))}=read"]
        before = report.survey(workspace)
        failure = _execute(notebook, _manager([*guard, *words, f"--id={id}"], stack), workspace, seconds)
        records = read_audit(load_settings().state_dir, last=sys.maxsize, workspace=workspace)
        print(
            report.render(notebook, [one for one in records if one.get("sandbox") == id], workspace, before)
        )
        destination.write(notebook)
    print(f"Saved {report.line(output)}")
    if failure:
        raise SandboxError(report.line(failure))
    return 0
