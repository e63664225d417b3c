"""`run_many` on a Dask cluster: the caller's part, the scheduler's and the workers'.

Dask runs a task again when its worker is lost, and cannot tell whether it had begun. So a task first claims
its command in a ledger on the scheduler, which grants each as many starts as the caller allowed.
"""

import asyncio
import importlib
import os
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from distributed import KilledWorker, as_completed, get_client, get_worker, wait

from ..policy.errors import SandboxUnavailableError
from ..policy.results import Result
from . import client as local
from .batch import Batch, cancelled, without_run
from .order import VERSION, Order

_WATCH_SECONDS = 2
_SETTLE_SECONDS = 10
# How often a task that Dask has given up on is sent again, in case its command never began.
_RESUBMISSIONS = 3
_KILLED_EXIT_CODE = -9
_INSTALL = "Install the same version of sandbox-kernel there."


@dataclass
class _Ledger:
    caller: str
    order: bytes
    most: int
    starts: dict[int, list[str]] = field(default_factory=dict)


_ledgers: dict[str, _Ledger] = {}
_batches: dict[str, Batch] = {}
_batches_lock = threading.Lock()


def _by_name(function: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in that is sent as code. A worker that lacks this package then fails a task, and stays up."""
    module, name, version = __name__, function.__name__, VERSION

    def sandboxed(*arguments: object) -> Any:
        there = importlib.import_module(module)
        if version != there.VERSION:
            raise ImportError("it has another version of sandbox-kernel")
        return getattr(there, name)(*arguments)

    return sandboxed


def _open_ledger(id: str, caller: str, order: bytes, most: int) -> None:
    _ledgers[id] = _Ledger(caller, order, most)


def _close_ledger(id: str) -> list[int]:
    return list(ledger.starts) if (ledger := _ledgers.pop(id, None)) else []


def _is_wanted(id: str, dask_scheduler: Any) -> bool:
    if id in _ledgers and _ledgers[id].caller not in dask_scheduler.clients:
        del _ledgers[id]
    return id in _ledgers


def _order_of(id: str) -> bytes | None:
    return ledger.order if (ledger := _ledgers.get(id)) else None


def _claim(id: str, index: int, worker: str) -> str | None:
    """Empty if the command may start; else the worker that was lost with it. None if nobody is waiting."""
    if (ledger := _ledgers.get(id)) is None:
        return None
    starts = ledger.starts.setdefault(index, [])
    if len(starts) == ledger.most:
        return starts[-1]
    starts.append(worker)
    return ""


def _watch(id: str, batch: Batch, scheduler: Callable[..., Any]) -> None:
    """Ends a worker's commands if their caller or the scheduler has gone."""
    with suppress(Exception):
        while not batch.closed.wait(_WATCH_SECONDS) and scheduler(_is_wanted, id):
            pass
    _close_batch(id)


def _batch(id: str, scheduler: Callable[..., Any]) -> Batch | None:
    with _batches_lock:
        if id not in _batches and (order := scheduler(_order_of, id)) is not None:
            batch = _batches[id] = Batch(msgspec.msgpack.decode(order, type=Order))
            local.start_thread("batch", lambda: _watch(id, batch, scheduler))
        return _batches.get(id)


def _close_batch(id: str) -> None:
    with _batches_lock:
        batch = _batches.get(id)
    if batch:
        batch.close()
        _batches.pop(id, None)


async def _end_here(id: str) -> None:
    await asyncio.to_thread(_close_batch, id)


def _lost(why: str) -> Result:
    return without_run("lost", f"{why}. It may have run, in part or in full", _KILLED_EXIT_CODE)


def _work(id: str, index: int, command: str | list[str]) -> Result:
    scheduler, worker = get_client().run_on_scheduler, get_worker().address
    batch = _batch(id, scheduler)
    if batch is None or (lost_with := scheduler(_claim, id, index, worker)) is None:  # type: ignore[no-untyped-call]
        return cancelled()
    if lost_with:
        return _lost(
            f"This command was lost with the worker {lost_with}, and `retries` allows no further start"
        )
    return batch.run(command, f"The worker {worker} refused: ")


def _result(future: Any) -> Result:
    try:
        result: Result = future.result()
    except (KilledWorker, CancelledError, OSError) as error:
        return _lost(f"The cluster lost this command ({type(error).__name__})")
    except ImportError as error:
        return without_run("runner-failure", f"A worker refused ({error}). {_INSTALL}")
    except Exception as error:
        return _lost(f"The cluster failed to run this command ({error!r})")
    return result


def run_on(
    client: Any, commands: list[Any], order: Order, retries: int, deliver: Callable[[int, Result], None]
) -> None:
    id, work = os.urandom(8).hex(), _by_name(_work)
    waiting: dict[Any, int] = {}
    given_up = Counter[int]()

    def submit(indexes: list[int]) -> list[Any]:
        keys = [f"sandboxed-{id}{os.urandom(8).hex()}" for _ in indexes]
        chosen = [commands[index] for index in indexes]
        futures: list[Any] = client.map(work, [id] * len(indexes), indexes, chosen, key=keys, retries=0)
        waiting.update(zip(futures, indexes, strict=True))
        return futures

    try:
        try:
            client.run_on_scheduler(
                _by_name(_open_ledger), id, client.id, msgspec.msgpack.encode(order), retries + 1
            )
        except Exception as error:
            remedy = f" {_INSTALL}" if isinstance(error, ImportError) else ""
            raise SandboxUnavailableError(f"The Dask scheduler cannot be used: {error}.{remedy}") from error
        finished = as_completed(submit(list(range(len(commands)))), loop=client.loop)  # type: ignore[no-untyped-call]
        for future in finished:
            index = waiting[future]
            killed = future.status == "error" and isinstance(future.exception(), KilledWorker)
            if killed and given_up[index] < retries + _RESUBMISSIONS:
                given_up[index] += 1
                finished.update(submit([index]))  # type: ignore[no-untyped-call]
            else:
                deliver(index, _result(future))
            del waiting[future]
            future.release()
    finally:
        with suppress(Exception):
            _wind_up(client, id, waiting, deliver)


def _wind_up(client: Any, id: str, waiting: dict[Any, int], deliver: Callable[[int, Result], None]) -> None:
    started = set(client.run_on_scheduler(_close_ledger, id))
    client.cancel([future for future, index in waiting.items() if index not in started])
    client.run(_end_here, id, on_error="ignore")
    ending = [future for future, index in waiting.items() if index in started]
    with suppress(TimeoutError, CancelledError):
        wait(ending, timeout=_SETTLE_SECONDS)  # type: ignore[no-untyped-call]
    for future in ending:
        deliver(waiting[future], _result(future) if future.done() else _lost("Its worker did not answer"))
    client.cancel(ending)
