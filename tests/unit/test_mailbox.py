import itertools
import sys
import threading

from sandbox_kernel.api.mailbox import Mailbox


def serve_until_interrupted(mailbox, moment):
    """Python raises a signal's exception as a function is entered or a call returns."""
    moments = itertools.count()

    def interrupt(frame, event, argument):
        if event != "c_call" and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        mailbox.serve(lambda: False, timeout=0.001)
        sys.setprofile(None)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def test_an_interrupt_at_any_moment_is_raised_as_it_is_and_blocks_no_other_thread():
    for moment in itertools.count():
        mailbox = Mailbox()
        mailbox.post(lambda: None)
        interrupted = serve_until_interrupted(mailbox, moment)
        reader = threading.Thread(target=mailbox.wake, daemon=True)
        reader.start()
        reader.join(10)
        assert not reader.is_alive()
        if not interrupted:
            break
    assert moment > 10
