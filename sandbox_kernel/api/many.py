"""`run_many`: each command in a temporary sandbox of its own."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import TYPE_CHECKING

from .._imports import trusted_import, trusted_imports
from ..policy.errors import PolicyError
from ..policy.model import Limits, Policy
from ..policy.results import Result
from . import ambient
from . import arguments as args
from .arguments import CommandLike, PathLike
from .batch import Batch, cancelled
from .order import Order, make_order

if TYPE_CHECKING:
    from distributed import Client

Commands = list[str | list[str]]
Deliver = Callable[[int, Result], None]


def _run_here(commands: Commands, order: Order, deliver: Deliver) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    batch, pool = Batch(order), ThreadPoolExecutor(cores, "sandbox-kernel many")
    # Not the pool's futures: an interrupt can leave one locked, and the pool would then never shut down.
    results: dict[int, Result] = {}
    finished: SimpleQueue[int] = SimpleQueue()

    def run(index: int) -> None:
        try:
            results[index] = batch.run(commands[index])
        finally:
            finished.put(index)

    try:
        for index in range(len(commands)):
            pool.submit(run, index)
        for _ in commands:
            deliver(index := finished.get(), results[index])
    finally:
        batch.close()
        pool.shutdown()
        for index, result in results.items():
            deliver(index, result)


@contextmanager
def _collecting(results: dict[int, Result], total: int, *, progress: bool) -> Iterator[Deliver]:
    with trusted_imports():
        from tqdm.auto import tqdm

        class Bar(tqdm):  # type: ignore[misc]
            # Or a thread would stay behind.
            monitor_interval = 0

        # With None, it keeps out of a stderr that is no terminal.
        bar = Bar(total=total, unit="command", miniters=1, disable=None if progress else True)
    failed = 0

    def deliver(index: int, result: Result) -> None:
        nonlocal failed
        if index in results:
            return
        results[index] = result
        if result.outcome != "cancelled":
            if failed := failed + (not result.ok):
                bar.set_postfix_str(f"{failed} failed", refresh=False)
            bar.update()

    with bar:
        yield deliver


def _read_commands(commands: object) -> Commands:
    if isinstance(commands, str | bytes | Mapping) or not isinstance(commands, Iterable):
        raise PolicyError(f"commands must be a list, such as [{commands!r:.80}].", field="commands")
    read = []
    for index, command in enumerate(commands):
        try:
            read.append(args.read_command(command))
        except PolicyError as error:
            raise PolicyError(f"commands[{index}]: {error}", field="commands") from None
    return read


def run_many(
    commands: Iterable[CommandLike],
    client: "Client | None" = None,
    policy: Policy | None = None,
    limits: Limits | None = None,
    files: Mapping[str, bytes | PathLike] | None = None,
    *,
    retries: int = 0,
    progress: bool = True,
) -> list[Result]:
    """Runs each command in a new workspace that holds `files`, here or on a Dask cluster.

    The results are in order. After an interrupt, they are the `results` of the `KeyboardInterrupt`.
    """
    ambient.require_unlocked("run_many")
    todo = _read_commands(commands)
    args.check_switches(progress=progress)
    if type(retries) is not int or retries < 0:
        raise PolicyError(f"retries cannot be {retries!r}. Give 0 or more.", field="retries")
    order = make_order(
        args.instance("policy", policy, Policy), args.instance("limits", limits, Limits), files
    )
    if client is not None and not (hasattr(client, "run_on_scheduler") and not client.asynchronous):
        raise PolicyError(f"client must be a blocking distributed.Client; got {client!r}.", field="client")
    results: dict[int, Result] = {}
    try:
        with _collecting(results, len(todo), progress=progress) as deliver:
            if client is None:
                _run_here(todo, order, deliver)
            else:
                trusted_import(f"{__package__}.cluster").Dispatch(client, todo, deliver).run(order, retries)
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["results"] = [results.get(index) or cancelled() for index in range(len(todo))]
        interrupt.add_note("The rest were cancelled. This exception's `results` has each command's result.")
        raise interrupt.with_traceback(None) from None
    return [results[index] for index in range(len(todo))]
