"""System V shared memory, semaphores and queues, where no IPC namespace keeps the host's apart.

The broker makes each object, and so knows the sandbox's own. An id is in a register, where it cannot change,
so a call that names one of those can continue.
"""

import errno
from collections.abc import Callable
from functools import partial

from ..syscalls import failure, syscall
from .call import CONTINUE, Call, signed

_IPC_CREAT, _IPC_EXCL = 0o1000, 0o2000
# The call that makes each kind of object, which of its arguments holds the flags, and the calls that use one.
KINDS = {
    "shmget": (2, ("shmat", "shmctl")),
    "semget": (2, ("semop", "semtimedop", "semctl")),
    "msgget": (1, ("msgsnd", "msgrcv", "msgctl")),
}


def _get(kind: str, call: Call, arguments: tuple[int, ...]) -> int:
    at = KINDS[kind][0]
    key, flags = signed(arguments[0]), signed(arguments[at])
    get: Callable[[int], int] = partial(syscall, kind, *arguments[:at])
    if key == 0 or flags & _IPC_CREAT:
        try:
            made = get(flags | _IPC_EXCL)
        except FileExistsError:
            if flags & _IPC_EXCL:
                raise
        else:
            call.broker.ipc_objects.add((kind, made))
            return made
    found = get(flags & ~_IPC_CREAT)
    _use(kind, call, (found,))
    return found


def _use(kind: str, call: Call, arguments: tuple[int, ...]) -> int:
    if (kind, signed(arguments[0])) not in call.broker.ipc_objects:
        raise failure(errno.EACCES)
    return CONTINUE


HANDLERS: dict[str, Callable[..., int]] = {kind: partial(_get, kind) for kind in KINDS} | {
    name: partial(_use, kind) for kind, (_, names) in KINDS.items() for name in names
}
