"""The queue at each file, which all of a supervisor's sandboxes share."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

# A real path, and the lock on it inside which the calls were made, if any.
Key = tuple[str, str]


class Turns:
    def __init__(self) -> None:
        self._queues: dict[Key, deque[asyncio.Event]] = {}
        self._locks: dict[Key, str] = {}

    def _key(self, path: str, holding: Collection[str]) -> Key:
        """The calls made inside a lock have a queue of their own."""
        key = (path, "")
        while (lock := self._locks.get(key)) is not None and lock in holding:
            key = (path, lock)
        return key

    @asynccontextmanager
    async def _turn(self, key: Key) -> AsyncIterator[None]:
        queue = self._queues.setdefault(key, deque())
        queue.append(called := asyncio.Event())
        try:
            queue[0].set()
            await called.wait()
            yield
        finally:
            queue.remove(called)
            if queue:
                queue[0].set()
            else:
                del self._queues[key]

    @asynccontextmanager
    async def at(self, paths: Sequence[str], holding: Collection[str]) -> AsyncIterator[None]:
        """Never holds one file while it waits for another, so a move cannot deadlock with a lock."""
        awaited = paths[0]
        while True:
            async with AsyncExitStack() as held:
                await held.enter_async_context(self._turn(self._key(awaited, holding)))
                others = {path: self._key(path, holding) for path in paths if path != awaited}
                if busy := [path for path, key in others.items() if key in self._queues]:
                    awaited = busy[0]
                    continue
                for key in others.values():
                    await held.enter_async_context(self._turn(key))
                yield
                return

    @asynccontextmanager
    async def lock(self, path: str, holding: Collection[str], name: str) -> AsyncIterator[None]:
        async with self._turn(key := self._key(path, holding)):
            self._locks[key] = name
            try:
                yield
            finally:
                del self._locks[key]
                # What was begun inside the lock finishes before the file is handed on.
                async with self._turn((path, name)):
                    pass
