"""The asyncio forms of waiting for a command and of listening for events."""

import queue
import weakref
from collections.abc import AsyncIterator, Callable

from .._imports import trusted_import
from ..supervisor import messages as m
from .events import Event, Listener
from .handle import Handle
from .job import Job
from .mailbox import Mailbox


async def _until(mailbox: Mailbox, done: Callable[[], bool]) -> None:
    reached = trusted_import("asyncio").Event()
    mailbox.after_batch = lambda: reached.set() if done() else None
    mailbox.wake()
    await reached.wait()


async def finish_async(handle: Handle, launch: Callable[[Mailbox], Job]) -> Job:
    asyncio = trusted_import("asyncio")
    if handle.status != "running" or not handle.connected:
        await asyncio.to_thread(handle.start)
    job = launch(Mailbox(asyncio.get_running_loop()))
    try:
        await _until(job.mailbox, job.has_returned)
    except asyncio.CancelledError:
        job.send(m.Cancel(now=True))
        await _until(job.mailbox, job.ended.is_set)
        job.skip_backlog()
        raise
    finally:
        job.mailbox.release()
    if job.error:
        raise job.error
    return job


def iterate_events(handle: Handle) -> AsyncIterator[Event]:
    """Listens from this call on. Output is fetched only as fast as the iterator is read."""
    ready: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
    mailbox = Mailbox()
    unsubscribe = handle.listen(Listener(ready.put, mailbox, on_close=lambda: ready.put(None)))
    if handle.status == "closed":
        ready.put(None)

    async def iterate() -> AsyncIterator[Event]:
        loop = trusted_import("asyncio").get_running_loop()
        try:
            while True:
                if ready.empty():
                    mailbox.loop = loop
                    await _until(mailbox, lambda: not ready.empty())
                    mailbox.loop = None
                if (event := ready.get()) is None:
                    return
                yield event
        finally:
            unsubscribe()
            mailbox.release()

    iterator = iterate()
    weakref.finalize(iterator, unsubscribe)
    return iterator
