"""An interrupt at a chosen moment."""

import itertools
import sys


def is_interrupted(work, moment):
    """Python raises a signal's exception as a function is entered or a call returns."""
    moments = itertools.count()

    def interrupt(frame, event, argument):
        # `with` takes a lock and guards it in one step. From Python 3.14 a profiler sees between the two.
        if event == "c_return" and argument.__name__ == "__enter__":
            return
        if event != "c_call" and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False
