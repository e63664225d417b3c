"""Runs an order's commands in this process, each in a temporary sandbox, from any number of threads."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec

from ..policy.advice import sandbox_line
from ..policy.narrowing import settle_limits, settle_policy
from ..policy.results import REFUSED_EXIT_CODE, Result
from ..settings.ceilings import strictest
from ..supervisor.messages import Event, Setup
from . import client
from .order import Order
from .sandbox import Sandbox


def without_run(outcome: str, why: str, exit_code: int = REFUSED_EXIT_CODE) -> Result:
    return Result(exit_code, outcome, stderr_bytes=sandbox_line(why).encode(errors="replace"))


def cancelled() -> Result:
    return without_run("cancelled", "run_many was interrupted")


def _under(order: Order, own: Setup, closed: Sequence[str]) -> Setup:
    """The caller's settings, held to this machine's ceiling and its wish for no gaps as well."""
    ceiling = own.ceiling if own.ceiling == order.ceiling else strictest(own.ceiling, order.ceiling)
    accepted = [set(side.accept_gaps) for side in (own, order) if side.require_full]
    return msgspec.structs.replace(
        own,
        owner=msgspec.structs.replace(own.owner, secrets=[*own.owner.secrets, *closed]),
        policy=settle_policy(order.asked[0], order.settled[0], ceiling),
        limits=settle_limits(order.asked[1], order.settled[1], ceiling),
        ceiling=ceiling,
        require_full=bool(accepted),
        accept_gaps=tuple(set.intersection(*accepted)) if accepted else (),
    )


class Batch:
    """It is a member of the supervisor's client, which would otherwise stop between two commands."""

    def __init__(self, order: Order, private_paths: Sequence[str] = ()) -> None:
        self._order, self._private_paths = order, private_paths
        self._id = f"batch-{os.urandom(8).hex()}"
        self._lock = threading.Lock()
        self._open: set[Sandbox] = set()
        self._client: client.Client | None = None
        self.closed = threading.Event()

    def receive(self, event: Event, data: bytes) -> None: ...
    def lost(self) -> None: ...

    def _sandbox(self) -> Sandbox:
        order = self._order
        chosen = {"backend": order.backend, "backend_options": order.backend_options}
        return Sandbox.temporary(approver=lambda _: "deny", **({} if order.backend == "auto" else chosen))

    def _run_in(self, sandbox: Sandbox, command: str | list[str]) -> Result:
        sandbox._handle.setup = _under(self._order, sandbox._handle.setup, self._private_paths)
        for name, seed in self._order.files.items():
            path = sandbox.workspace / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(seed.content)
            path.chmod(0o755 if seed.executable else 0o644)
        with self._lock:
            if self.closed.is_set():
                return cancelled()
            self._client, _ = client.join(self._id, self)
            self._open.add(sandbox)
        # The file with the whole output goes with the sandbox.
        return replace(sandbox.run(command), output_path=None)

    def run(self, command: str | list[str], preface: str = "") -> Result:
        """Whatever goes wrong is in the result, after `preface`."""
        if self.closed.is_set():
            return cancelled()
        sandbox = None
        try:
            return self._run_in(sandbox := self._sandbox(), command)
        except Exception as error:
            if self.closed.is_set():
                return cancelled()
            return without_run("runner-failure", preface + " ".join(str(error).split() or [repr(error)]))
        finally:
            if sandbox:
                with suppress(Exception):
                    sandbox.close()
                with self._lock:
                    self._open.discard(sandbox)

    def close(self) -> None:
        """Returns when the commands that were running have ended."""
        with self._lock:
            self.closed.set()
            running, joined, self._client = list(self._open), self._client, None
        for sandbox in running:
            sandbox.close()
        if joined:
            client.leave(joined, self._id)
