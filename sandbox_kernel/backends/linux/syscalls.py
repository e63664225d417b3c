"""System call numbers, and the raw calls that Python, or conda's build of it, does not wrap."""

import ctypes
import os
import struct

# name: (x86-64, arm64). arm64 has only the `*at` forms of the old calls.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "open": (2, None), "creat": (85, None), "openat": (257, 56), "openat2": (437, 437),
    "mkdir": (83, None), "mkdirat": (258, 34), "mknod": (133, None), "mknodat": (259, 33),
    "rmdir": (84, None), "unlink": (87, None), "unlinkat": (263, 35),
    "rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276),
    "link": (86, None), "linkat": (265, 37), "symlink": (88, None), "symlinkat": (266, 36),
    "truncate": (76, 45), "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53),
    "fchmodat2": (452, 452), "chown": (92, None), "fchown": (93, 55), "lchown": (94, None),
    "fchownat": (260, 54), "utime": (132, None), "utimes": (235, None), "futimesat": (261, None),
    "utimensat": (280, 88), "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "setxattrat": (463, 463), "removexattrat": (466, 466), "file_setattr": (469, 469),
    "umask": (95, 166), "execve": (59, 221), "ioctl": (16, 29), "fcntl": (72, 25), "prctl": (157, 167),
    "socket": (41, 198), "socketpair": (53, 199), "bind": (49, 200), "listen": (50, 201),
    "connect": (42, 203), "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "setsockopt": (54, 208), "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240), "pidfd_send_signal": (424, 424),
    "pidfd_open": (434, 434), "pidfd_getfd": (438, 438), "setrlimit": (160, 164), "prlimit64": (302, 261),
    "ptrace": (101, 117), "process_vm_readv": (310, 270), "process_vm_writev": (311, 271),
    "clone": (56, 220), "clone3": (435, 435), "unshare": (272, 97), "setns": (308, 268),
    "mount": (165, 40), "umount2": (166, 39), "pivot_root": (155, 41), "chroot": (161, 51),
    "open_tree": (428, 428), "open_tree_attr": (467, 467), "move_mount": (429, 429), "fsopen": (430, 430),
    "fspick": (433, 433), "mount_setattr": (442, 442), "open_by_handle_at": (304, 265),
    "io_uring_setup": (425, 425), "io_uring_enter": (426, 426), "io_uring_register": (427, 427),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219), "bpf": (321, 280),
    "perf_event_open": (298, 241), "userfaultfd": (323, 282), "fanotify_init": (300, 262),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "semget": (64, 190), "semop": (65, 193),
    "semtimedop": (220, 192), "semctl": (66, 191), "msgget": (68, 186), "msgsnd": (69, 189),
    "msgrcv": (70, 188), "msgctl": (71, 187), "mq_open": (240, 180), "mq_unlink": (241, 181),
    "syslog": (103, 116), "capget": (125, 90), "capset": (126, 91), "seccomp": (317, 277),
    "landlock_create_ruleset": (444, 444), "landlock_add_rule": (445, 445),
    "landlock_restrict_self": (446, 446),
}  # fmt: skip
LAST_KNOWN = 469

# machine: (column above, AUDIT_ARCH_*)
ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
MACHINE = os.uname().machine


def numbers(machine: str) -> dict[str, int]:
    if machine not in ARCHITECTURES:
        return {}
    column = ARCHITECTURES[machine][0]
    return {name: number for name, row in _NUMBERS.items() if (number := row[column]) is not None}


NUMBERS = numbers(MACHINE)

AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
AT_REMOVEDIR = 0x200
AT_SYMLINK_FOLLOW = 0x400
AT_EMPTY_PATH = 0x1000
RENAME_NOREPLACE = 1
RENAME_EXCHANGE = 2
PR_SET_DUMPABLE = 4
PR_SET_NAME = 15
PR_CAPBSET_DROP = 24
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
_RESOLVE_NO_SYMLINKS = 4
_CAPABILITY_VERSION_3 = 0x20080522

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long
_syscall.argtypes = [ctypes.c_long, *[ctypes.c_void_p] * 6]


def syscall(name: str, a: object = 0, b: object = 0, c: object = 0, d: object = 0, e: object = 0) -> int:
    """Arguments are integers, bytes or ctypes buffers."""
    result: int = _syscall(NUMBERS[name], a, b, c, d, e, 0)
    if result < 0:
        raise failure(ctypes.get_errno())
    return result


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def prctl(option: int, value: object) -> None:
    syscall("prctl", option, value)


def open_exactly(path: str, flags: int, mode: int = 0) -> int:
    """Opens an absolute path, failing with ELOOP if a symlink lies on the way."""
    how = struct.pack("QQQ", flags | os.O_CLOEXEC, mode, _RESOLVE_NO_SYMLINKS)
    return syscall("openat2", AT_FDCWD, os.fsencode(path), how, len(how))


def capabilities() -> tuple[int, ...]:
    """This thread's effective, permitted and inheritable sets: their low words, then their high ones."""
    held = ctypes.create_string_buffer(24)
    syscall("capget", _capability_header(), held)
    return struct.unpack("6I", held)


def set_capabilities(*sets: int) -> None:
    syscall("capset", _capability_header(), struct.pack("6I", *sets))


def _capability_header() -> object:
    return ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))


def keep_capabilities(mask: int) -> None:
    """Gives up every capability that is not in the mask, for good."""
    kept = capabilities()[1] & mask
    for capability in range(64):
        try:
            prctl(PR_CAPBSET_DROP, capability)
        except OSError:
            break
    set_capabilities(kept, kept, 0, 0, 0, 0)
    prctl(PR_SET_NO_NEW_PRIVS, 1)
