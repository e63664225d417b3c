"""`run_many` on a Dask cluster: the caller's part, the scheduler's and the workers'.

Dask runs a task again when its worker is lost, and cannot tell whether it had begun. So a task first claims
its command in a ledger on the scheduler, which grants each as many starts as the caller allowed. The
result goes there too, at once, or a lost worker would take those that had not been fetched yet with it.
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
from distributed import as_completed, get_client, get_worker, wait

from ..drivers.dask_worker import private_paths
from ..policy.errors import SandboxUnavailableError
from ..policy.results import Result
from . import client as local
from .batch import Batch, without_run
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
    open: bool = True
    starts: dict[int, list[str]] = field(default_factory=dict)
    finished: set[int] = field(default_factory=set)
    # Those that the caller has yet to receive.
    results: dict[int, Result] = field(default_factory=dict)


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


def _stop_claims(id: str) -> list[int]:
    _ledgers[id].open = False
    return list(_ledgers[id].starts)


def _drop_ledger(id: str) -> None:
    _ledgers.pop(id, None)


def _is_wanted(id: str, dask_scheduler: Any) -> bool:
    if id in _ledgers and _ledgers[id].caller not in dask_scheduler.clients:
        del _ledgers[id]
    return id in _ledgers


def _order_of(id: str) -> bytes | None:
    return ledger.order if (ledger := _ledgers.get(id)) and ledger.open else None


def _lost(why: str) -> Result:
    return without_run("lost", f"{why}. It may have run, in part or in full", _KILLED_EXIT_CODE)


def _claim(id: str, index: int, worker: str) -> bool:
    if (ledger := _ledgers.get(id)) is None or not ledger.open or index in ledger.finished:
        return False
    starts = ledger.starts.setdefault(index, [])
    if len(starts) == ledger.most:
        _report(id, index, _lost(f"This command was lost with the worker {starts[-1]}"))
        return False
    starts.append(worker)
    return True


def _report(id: str, index: int, result: Result) -> None:
    if (ledger := _ledgers.get(id)) and index not in ledger.finished:
        ledger.finished.add(index)
        ledger.results[index] = result


def _collect(id: str, received: list[int]) -> dict[int, Result]:
    results = _ledgers[id].results
    for index in received:
        results.pop(index, None)
    return dict(results)


def _watch(id: str, batch: Batch, scheduler: Callable[..., Any]) -> None:
    """Ends a worker's commands if their caller or the scheduler has gone."""
    with suppress(Exception):
        while not batch.closed.wait(_WATCH_SECONDS) and scheduler(_is_wanted, id):
            pass
    _close_batch(id)


def _batch(id: str, scheduler: Callable[..., Any]) -> Batch | None:
    with _batches_lock:
        if id not in _batches and (order := scheduler(_order_of, id)) is not None:
            batch = _batches[id] = Batch(
                msgspec.msgpack.decode(order, type=Order), private_paths(get_worker())
            )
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


def _work(id: str, index: int, command: str | list[str]) -> None:
    scheduler: Callable[..., Any] = get_client().run_on_scheduler
    worker = get_worker().address
    if (batch := _batch(id, scheduler)) and scheduler(_claim, id, index, worker):
        scheduler(_report, id, index, batch.run(command, f"The worker {worker} refused: "))


class Dispatch:
    """The caller's side of one call."""

    def __init__(self, client: Any, commands: list[Any], deliver: Callable[[int, Result], None]) -> None:
        self._client, self._commands, self._deliver = client, commands, deliver
        self._id = os.urandom(8).hex()
        self._waiting: dict[Any, int] = {}
        self._unsettled = set(range(len(commands)))
        self._received: list[int] = []

    def _submit(self, indexes: list[int]) -> list[Any]:
        keys = [f"sandboxed-{os.urandom(16).hex()}" for _ in indexes]
        arguments = [self._id] * len(indexes), indexes, [self._commands[index] for index in indexes]
        futures: list[Any] = self._client.map(_by_name(_work), *arguments, key=keys, retries=0)
        self._waiting.update(zip(futures, indexes, strict=True))
        return futures

    def _settle(self, index: int, result: Result) -> None:
        self._deliver(index, result)
        self._unsettled.discard(index)

    def _fetch(self) -> None:
        results = self._client.run_on_scheduler(_collect, self._id, self._received)
        for index, result in results.items():
            self._settle(index, result)
        self._received = list(results)

    def _follow(self, retries: int) -> None:
        futures, given_up = self._submit(sorted(self._unsettled)), Counter[int]()
        finished = as_completed(futures, loop=self._client.loop)  # type: ignore[no-untyped-call]
        for done in finished.batches():  # type: ignore[no-untyped-call]
            self._fetch()
            for future in done:
                if (index := self._waiting.pop(future)) in self._unsettled:
                    error = future.exception() if future.status == "error" else None
                    given_up[index] += 1
                    if isinstance(error, ImportError):
                        why = f"A worker refused ({error}). {_INSTALL}"
                        self._settle(index, without_run("runner-failure", why))
                    elif future.cancelled() or given_up[index] > retries + _RESUBMISSIONS:
                        self._settle(
                            index, _lost(f"The cluster gave up on this command ({error or 'cancelled'})")
                        )
                    else:
                        finished.update(self._submit([index]))  # type: ignore[no-untyped-call]
                future.release()

    def _wind_up(self) -> None:
        client, waiting = self._client, self._waiting
        started = set(client.run_on_scheduler(_stop_claims, self._id))
        client.cancel([future for future, index in waiting.items() if index not in started])
        client.run(_end_here, self._id, on_error="ignore")
        ending = [future for future, index in waiting.items() if index in started]
        with suppress(TimeoutError, CancelledError):
            wait(ending, timeout=_SETTLE_SECONDS)  # type: ignore[no-untyped-call]
        self._fetch()
        for index in self._unsettled & started:
            self._settle(index, _lost("This command's worker did not answer"))
        client.cancel(ending)
        client.run_on_scheduler(_drop_ledger, self._id)

    def run(self, order: Order, retries: int) -> None:
        opening = (self._id, self._client.id, msgspec.msgpack.encode(order), retries + 1)
        try:
            self._client.run_on_scheduler(_by_name(_open_ledger), *opening)
        except Exception as error:
            remedy = f" {_INSTALL}" if isinstance(error, ImportError) else ""
            raise SandboxUnavailableError(f"The Dask scheduler cannot be used: {error}.{remedy}") from error
        try:
            self._follow(retries)
        except Exception as error:
            for index in list(self._unsettled):
                self._settle(index, _lost(f"The cluster was lost ({error!r})"))
        finally:
            with suppress(Exception):
                self._wind_up()
