"""Waits on many descriptors, at a cost that does not grow with the quiet ones."""

import select
from collections.abc import Callable
from contextlib import suppress

_MOST_BUSY = 16


class Watches:
    """The descriptors that were last added or roused are polled. The rest lie behind one epoll descriptor.

    epoll alone would wake us on another CPU than the caller's, which costs more than the call.
    """

    def __init__(self, first: int, react: Callable[[int], None]) -> None:
        """`first` is always polled, and is served ahead of the others."""
        # The events wanted of each polled descriptor, oldest first. poll and epoll number them alike.
        self._busy: dict[int, int] = {}
        self._quiet: dict[int, int] = {}
        self._poll, self._epoll = select.poll(), select.epoll()
        self._reactions = {first: react, self._epoll.fileno(): self._rouse}
        for descriptor in self._reactions:
            self._poll.register(descriptor, select.POLLIN)
        self._removals = 0

    def add(self, descriptor: int, react: Callable[[int], None], events: int = select.POLLIN) -> None:
        self._reactions[descriptor] = react
        self._make_busy(descriptor, events)

    def remove(self, descriptor: int) -> None:
        if self._busy.pop(descriptor, None) is None:
            del self._quiet[descriptor]
            self._epoll.unregister(descriptor)
        else:
            self._poll.unregister(descriptor)
        del self._reactions[descriptor]
        self._removals += 1

    def react(self, milliseconds: float | None) -> None:
        removals = self._removals
        for descriptor, events in self._poll.poll(milliseconds):
            self._reactions[descriptor](events)
            if self._removals != removals:
                # The next descriptor may be closed by now.
                return

    def _make_busy(self, descriptor: int, events: int) -> None:
        if len(self._busy) >= _MOST_BUSY:
            oldest = next(iter(self._busy))
            # If the user's epoll watches are used up, it stays polled.
            with suppress(OSError):
                self._epoll.register(oldest, self._busy[oldest])
                self._poll.unregister(oldest)
                self._quiet[oldest] = self._busy.pop(oldest)
        self._busy[descriptor] = events
        self._poll.register(descriptor, events)

    def _rouse(self, _: int) -> None:
        for descriptor, _events in self._epoll.poll(0, _MOST_BUSY // 2):
            self._epoll.unregister(descriptor)
            self._make_busy(descriptor, self._quiet.pop(descriptor))
