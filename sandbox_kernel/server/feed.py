"""Follows every supervisor for as long as a browser listens, and measures only while one shows the panel."""

import asyncio
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from ..api.gauges import Gauges
from ..supervisor.panel import messages as panel
from ..widgets import overview
from . import models
from .kernels import Kernel, Kernels, Views, try_look
from .models import Data
from .supervisors import Supervisor

_TICK_SECONDS = 1.0
# With the panel out of sight, a supervisor is asked this often only to see that it still answers.
_HEARTBEAT_SECONDS = 10.0
# A storm of short commands makes this many views a second at most.
_MOST_VIEWS = 4


@dataclass(eq=False)
class Listener:
    watching: bool = False
    stale: asyncio.Event = field(default_factory=asyncio.Event)


class Feed:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._listeners: set[Listener] = set()
        self._runner: asyncio.Task[None] | None = None
        self._measuring = False
        self._found: list[Kernel] | None = None
        self._views: Views = {}
        # Those whose last view was taken without processes, which does not mean that they have none.
        self._unmeasured: set[Supervisor] = set()
        self._gauges: Data = {}

    async def changes(self, listener: Listener) -> AsyncGenerator[Data, None]:
        """What differs from the last message. A slow listener skips states, so nothing queues up for it."""
        told: Data = {}
        rows: dict[str, Data] = {}
        self._listeners.add(listener)
        self.watch(listener, listener.watching)
        try:
            while True:
                await listener.stale.wait()
                listener.stale.clear()
                if self._runner and self._runner.done():
                    self._runner.result()
                if (found := self._found) is None:
                    continue
                watching, unmeasured = listener.watching, tuple(one.tag for one in self._unmeasured)
                state, now = await asyncio.to_thread(_describe, found, dict(self._views), watching)
                now |= {key: row for key, row in rows.items() if key.startswith(unmeasured)}
                state |= {"gauges": self._gauges} if watching and self._gauges else {}
                message = {name: part for name, part in state.items() if told.get(name) != part}
                told |= message
                if watching and now != rows:
                    changed = [row for key, row in now.items() if rows.get(key) != row]
                    message["processes"] = {"changed": changed, "removed": list(rows.keys() - now.keys())}
                    rows = now
                if message:
                    yield message | {"time": time.time()}
        finally:
            self._listeners.discard(listener)
            self._adjust()

    def watch(self, listener: Listener, watching: bool) -> None:
        listener.watching = watching
        listener.stale.set()
        self._adjust()

    def _adjust(self) -> None:
        measuring = any(listener.watching for listener in self._listeners)
        if self._runner and (measuring != self._measuring or not self._listeners):
            self._runner.cancel()
            self._runner, self._gauges = None, {}
        self._measuring = measuring
        if not self._listeners:
            self._found, self._views, self._unmeasured = None, {}, set()
        elif self._runner is None:
            self._runner = asyncio.create_task(self._run(measuring))
            self._runner.add_done_callback(lambda _: self._wake())

    def _wake(self) -> None:
        for listener in self._listeners:
            listener.stale.set()

    async def _run(self, measuring: bool) -> None:
        followers: dict[Supervisor, asyncio.Task[None]] = {}
        gauges = await asyncio.to_thread(Gauges) if measuring else None
        try:
            while True:
                found = await self._kernels.find()
                live = {supervisor for kernel in found for supervisor in kernel.supervisors}
                for supervisor in followers.keys() - live:
                    followers.pop(supervisor).cancel()
                for supervisor in live - followers.keys():
                    followers[supervisor] = asyncio.create_task(self._follow(supervisor, measuring))
                if gauges:
                    readings = await asyncio.to_thread(gauges.read)
                    self._gauges = {"time": time.time(), "readings": list(map(overview.gauge, readings))}
                if gauges or found != self._found:
                    self._found = found
                    self._views = {one: view for one, view in self._views.items() if one in live}
                    self._unmeasured &= live
                    self._wake()
                await asyncio.sleep(_TICK_SECONDS)
        finally:
            for follower in followers.values():
                follower.cancel()
            if gauges:
                gauges.close()

    async def _follow(self, supervisor: Supervisor, measuring: bool) -> None:
        request = panel.Look(processes=measuring)
        while True:
            view = await try_look(supervisor, request)
            (self._unmeasured.discard if measuring else self._unmeasured.add)(supervisor)
            if view != self._views.get(supervisor):
                self._views[supervisor] = view
                self._wake()
            if isinstance(view, panel.View):
                patience = _TICK_SECONDS - 1 / _MOST_VIEWS if measuring else _HEARTBEAT_SECONDS
                request = panel.Look(view.revision, patience, measuring)
                await asyncio.sleep(1 / _MOST_VIEWS)
            else:
                request = panel.Look(processes=measuring)
                await asyncio.sleep(_TICK_SECONDS)


def _describe(kernels: list[Kernel], views: Views, with_rows: bool) -> tuple[Data, dict[str, Data]]:
    rows: dict[str, Data] = {}
    for supervisor, view in views.items() if with_rows else ():
        for sandbox in view.sandboxes if isinstance(view, panel.View) else ():
            id = supervisor.sandbox_id(sandbox.name)
            rows |= {f"{id}/{record.id}": models.process(id, record) for record in sandbox.processes}
    return models.listing(kernels, views), rows
