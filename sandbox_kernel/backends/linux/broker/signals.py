"""Keeps signals inside the sandbox where neither Landlock nor a pid namespace does.

The target is in a register, where it cannot change, so a call that passes can continue.
"""

import errno
import os
from collections.abc import Callable
from contextlib import suppress

from .. import procfs
from ..syscalls import failure
from .call import CONTINUE, Call, signed


def _is_inside(call: Call, pid: int | None) -> bool:
    while pid:
        if (pid := procfs.parent_of(pid)) == call.broker.server_pid:
            return True
    return False


def check_target(call: Call, argument: int) -> int:
    target = signed(argument)
    if target == 0 or (target > 0 and _is_inside(call, target)):
        return CONTINUE
    # Commands have sessions of their own, so a group is wholly inside or wholly outside.
    for pid in call.broker.members() if target < 0 else ():
        with suppress(OSError):
            if os.getpgid(pid) == -target:
                return CONTINUE
    os.kill(target, 0)
    raise failure(errno.EPERM)


HANDLERS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(
        ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"),
        lambda call, a: check_target(call, a[0]),
    ),
    "fcntl": lambda call, a: check_target(call, a[2]),
}
