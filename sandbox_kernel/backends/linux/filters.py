"""Which system calls a command may make, which pause for the broker, and which are refused."""

import errno
import os
import socket
from functools import lru_cache
from typing import NamedTuple

from ..refusals import ABSENT, NEW_NAMESPACES, REFUSED, REFUSED_IOCTLS
from . import seccomp
from .bpf import Clause, compile_rules, differs, equals, has_any, if_pointer
from .procfs import MARKER_LIMIT
from .seccomp import ALLOW, NOTIFY
from .syscalls import PR_SET_DUMPABLE

_REFUSE = seccomp.ERRNO | errno.EPERM
_NO_ACCESS = seccomp.ERRNO | errno.EACCES
# Programs take this answer as a cue to use the older call, which the broker understands.
_MISSING = seccomp.ERRNO | errno.ENOSYS
_PRETEND = seccomp.ERRNO

_BROKERED = (
    *("creat", "mkdir", "mkdirat", "mknod", "mknodat", "rmdir", "unlink", "unlinkat", "truncate"),
    *("rename", "renameat", "renameat2", "link", "linkat", "symlink", "symlinkat"),
    *("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat"),
    *("utime", "utimes", "futimesat", "utimensat"),
    *("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
    *("umask", "bind", "listen", "connect"),
)
_SYSTEM_V = (
    *("shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl"),
    *("msgget", "msgsnd", "msgrcv", "msgctl"),
)
_SIGNALLING = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")

_TIOCGPTPEER = 0x5441
_FIOSETOWN, _SIOCSPGRP = 0x8901, 0x8902
_F_SETOWN, _F_SETOWN_EX = 8, 15
_CLONE_NEWTIME = 0x80
_WRITING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
_SOCKET_TYPE = 0xF
_MSG_FASTOPEN = 0x20000000
# Route, socket listing and device events.
_NETLINK_PROTOCOLS = (0, 4, 15)
# A source route would send packets to an address that the broker never saw.
_ROUTING_OPTIONS = (
    (socket.IPPROTO_IP, socket.IP_OPTIONS),
    *((socket.IPPROTO_IPV6, name) for name in (5, 6, 57)),
)


class FilterPlan(NamedTuple):
    broker: bool
    trap_reads: bool
    # Whether IP sockets and Unix sockets may be made at all.
    ip: bool
    unix: bool
    # Whether the floor itself stops a Unix datagram, a signal and a truncation from leaving the sandbox.
    datagrams_held: bool
    signals_held: bool
    truncation_held: bool
    landlock: bool
    namespaces: bool
    server_pid: int


def _files(plan: FilterPlan) -> dict[str, list[Clause]]:
    rules: dict[str, list[Clause]] = {}
    for name, flags in (("openat", 2), ("open", 1)):
        # Landlock checks no right for this access mode, which opens a device for ioctls.
        rules[name] = [([equals(flags, os.O_ACCMODE, os.O_ACCMODE)], _NO_ACCESS)]
        if plan.broker:
            trapped = [] if plan.trap_reads else [has_any(flags, _WRITING)]
            rules[name] += [([has_any(flags, os.O_PATH)], ALLOW), (trapped, NOTIFY)]
        elif not plan.truncation_held:
            rules[name] += [([equals(flags, os.O_TRUNC, os.O_ACCMODE | os.O_TRUNC)], _NO_ACCESS)]
            rules["truncate"] = [([], _NO_ACCESS)]
    rules["ioctl"] = [([equals(1, request)], _REFUSE) for request in REFUSED_IOCTLS.values()]
    if plan.broker:
        # The C library then opens the pty by name, which the broker sees.
        rules["ioctl"].append(([equals(1, _TIOCGPTPEER)], _REFUSE))
        # The broker cannot read the arguments of a process that is not dumpable.
        rules["prctl"] = [([equals(0, PR_SET_DUMPABLE), equals(1, 0)], _PRETEND)]
        rules |= {name: [([], NOTIFY)] for name in _BROKERED}
    if plan.trap_reads:
        rules["execve"] = [([], NOTIFY)]
    return rules


def _sockets(plan: FilterPlan) -> dict[str, list[Clause]]:
    made = NOTIFY if plan.broker else ALLOW
    unix = equals(0, socket.AF_UNIX)
    stream, packets, datagrams = (
        equals(1, kind, _SOCKET_TYPE)
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET, socket.SOCK_DGRAM)
    )
    kinds = [[equals(0, socket.AF_NETLINK), equals(2, protocol)] for protocol in _NETLINK_PROTOCOLS]
    if plan.unix:
        kinds += [[unix, kind] for kind in (stream, packets, datagrams)]
    for family in (socket.AF_INET, socket.AF_INET6) if plan.ip else ():
        for kind, protocol in ((stream, socket.IPPROTO_TCP), (datagrams, socket.IPPROTO_UDP)):
            kinds += [[equals(0, family), kind, equals(2, number)] for number in (0, protocol)]
    datagram_pair = ALLOW if plan.datagrams_held else NOTIFY if plan.broker else _NO_ACCESS
    rules: dict[str, list[Clause]] = {
        "socket": [*((tests, made) for tests in kinds), ([], _NO_ACCESS)],
        "socketpair": [
            *(([unix, kind], ALLOW) for kind in (stream, packets)),
            ([unix, datagrams], datagram_pair),
            ([], _NO_ACCESS),
        ],
        "setsockopt": [
            ([equals(1, level), equals(2, name), differs(4, 0)], _REFUSE) for level, name in _ROUTING_OPTIONS
        ],
    }
    if plan.broker:
        for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
            # A fast-open send is a connect that the broker would not see.
            rules[name] = [([has_any(flags, _MSG_FASTOPEN)], seccomp.ERRNO | errno.EOPNOTSUPP)]
            rules[name] += if_pointer(4, NOTIFY) if name == "sendto" else [([], NOTIFY)]
    return rules


def _processes(plan: FilterPlan) -> dict[str, list[Clause]]:
    server = [([equals(0, pid)], _REFUSE) for pid in (plan.server_pid, -plan.server_pid, -1)]
    check_signals: list[Clause] = [([], NOTIFY)] if plan.broker and not plan.signals_held else []
    rules: dict[str, list[Clause]] = {name: [*server, *check_signals] for name in _SIGNALLING}
    rules["pidfd_open"] = [*server]
    rules["setrlimit"] = [([equals(0, MARKER_LIMIT)], _REFUSE)]
    # Nothing else stops a process from lowering the limits of the user's other processes.
    rules["prlimit64"] = if_pointer(2, _REFUSE, equals(1, MARKER_LIMIT)) + if_pointer(
        2, _REFUSE, differs(0, 0)
    )
    rules["clone"] = [([has_any(0, NEW_NAMESPACES)], _REFUSE)]
    rules["unshare"] = [([has_any(0, NEW_NAMESPACES | _CLONE_NEWTIME)], _REFUSE)]
    # Once our listener is closed, a second one could wave the paused calls through.
    rules["seccomp"] = [([has_any(1, seccomp.NEW_LISTENER)], seccomp.ERRNO | errno.EBUSY)]
    if not plan.namespaces:
        # These name their target where a filter cannot see it, and it could be the fork server.
        rules |= {name: [([], _MISSING)] for name in ("pidfd_send_signal", "mq_open", "mq_unlink")}
        owners = [[equals(2, pid)] for pid in (plan.server_pid, -plan.server_pid)]
        rules["fcntl"] = [([equals(1, _F_SETOWN), *owner], _REFUSE) for owner in owners]
        rules["fcntl"] += [([equals(1, _F_SETOWN_EX)], _REFUSE)]
        rules["fcntl"] += [([equals(1, _F_SETOWN)], NOTIFY)] if check_signals else []
        rules |= {name: [([], NOTIFY if plan.broker else _NO_ACCESS)] for name in _SYSTEM_V}
    if not plan.landlock:
        rules |= {name: [([], _REFUSE)] for name in ("process_vm_readv", "process_vm_writev")}
    return rules


@lru_cache(maxsize=32)
def build_filter(plan: FilterPlan) -> bytes:
    rules = _files(plan) | _sockets(plan) | _processes(plan)
    if not plan.namespaces:
        rules["ioctl"] += [([equals(1, request)], _REFUSE) for request in (_FIOSETOWN, _SIOCSPGRP)]
    rules |= {name: [([], _MISSING)] for name in ABSENT}
    rules |= {name: [([], _REFUSE)] for name in REFUSED}
    return compile_rules(rules)
