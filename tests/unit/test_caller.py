import os
import subprocess

import pytest

from sandbox_kernel.backends.linux.broker.caller import Caller


def test_a_caller_that_has_died_is_an_ordinary_error():
    with subprocess.Popen(["true"]) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        with pytest.raises(ProcessLookupError):
            Caller(process.pid).umask()
