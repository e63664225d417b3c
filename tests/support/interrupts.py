"""An interrupt at a chosen moment."""

import itertools
import sys


def is_interrupted(work, moment):
    """Python raises a signal's exception as a function is entered or a call returns."""
    moments = itertools.count()

    def interrupt(frame, event, argument):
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
