"""An interrupt can land anywhere in the code that the caller's own thread runs."""

import _thread
import itertools
import threading
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest

from sandbox_kernel.api.mailbox import Mailbox
from sandbox_kernel.api.waiting import Flag, Promise
from sandbox_kernel.backends import system
from support.interrupts import is_interrupted


def test_a_mailbox_raises_it_as_it_is_and_blocks_no_other_thread():
    for moment in itertools.count():
        mailbox = Mailbox()
        mailbox.post(lambda: None)
        interrupted = is_interrupted(partial(mailbox.serve, lambda: False, timeout=0.001), moment)
        reader = threading.Thread(target=mailbox.wake, daemon=True)
        reader.start()
        reader.join(10)
        assert not reader.is_alive()
        if not interrupted:
            break
    assert moment > 10


def _await_future(future):
    future.add_done_callback(lambda _: None)
    future.done()
    for wait in (future.result, future.exception):
        with suppress(TimeoutError):
            wait(0.001)


@pytest.mark.parametrize(
    ("make", "wait", "settle"),
    [
        (Promise, _await_future, lambda promise: promise.set_result(1)),
        (Flag, lambda flag: flag.wait(0.001), Flag.set),
    ],
)
def test_waiting_for_a_reply_or_an_end_never_blocks_the_reading_thread(make, wait, settle):
    for moment in itertools.count():
        awaited = make()
        interrupted = is_interrupted(partial(wait, awaited), moment)
        reader = threading.Thread(target=settle, args=[awaited], daemon=True)
        reader.start()
        reader.join(10)
        assert not reader.is_alive()
        if not interrupted:
            break
    assert moment > 5


def test_one_that_does_not_break_the_wait_is_still_raised():
    started = time.monotonic()
    # Like a signal that comes just before the wait, this only leaves a flag.
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        Mailbox().serve(lambda: False, timeout=60)
    assert time.monotonic() - started < 60


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_reading_the_umask_leaks_no_descriptor():
    read, before = system.current_umask, psutil.Process().num_fds()
    moments = next(moment for moment in itertools.count() if not is_interrupted(read, moment))
    assert moments > 3
    assert psutil.Process().num_fds() <= before
