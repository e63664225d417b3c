"""The one place where the supervisor and its owner choose among operating systems."""

import os
import sys

if sys.platform == "linux":
    from .linux import system as _own
elif sys.platform == "win32":
    from .windows import system as _own
else:
    from .portable import system as _own

PIN = _own.PIN
cannot_rise = _own.cannot_rise
current_umask = _own.current_umask
end_children = _own.end_children
is_alive = _own.is_alive
new_outside = _own.new_outside
on_exit = _own.on_exit
own_helpers = _own.own_helpers
program_of_parent = _own.program_of_parent
take_charge = _own.take_charge
without_capabilities = _own.without_capabilities


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))
