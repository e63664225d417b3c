"""Makes a sandbox's mounts inside bubblewrap, then becomes the fork server.

Bubblewrap mounts by name, so a link that was swapped in for a mount point could put a folder anywhere, even
over the fork server's own code. Here both ends are opened with no link followed, and joined by descriptor.
"""

import os
import stat
import struct
import sys

from .syscalls import AT_FDCWD, open_exactly, syscall

_CLONE_NEWNS = 0x20000
_MS_RDONLY, _MS_BIND, _MS_REC = 0x1, 0x1000, 0x4000
_MOUNT_ATTR_NODEV = 0x4


def _pinned(path: str, flags: int = 0) -> bytes:
    return b"/proc/self/fd/%d" % open_exactly(path, os.O_PATH | flags)


def _cover(path: str) -> None:
    if stat.S_ISDIR(os.stat(target := _pinned(path)).st_mode):
        syscall("mount", b"tmpfs", target, b"tmpfs", _MS_RDONLY, b"mode=0")
        return
    syscall("mount", b"/dev/null", target, 0, _MS_BIND)
    # Or it would read as an empty file.
    attributes = struct.pack("4Q", _MOUNT_ATTR_NODEV, 0, 0, 0)
    syscall("mount_setattr", AT_FDCWD, _pinned(path), 0, attributes, len(attributes))


def main(*arguments: str) -> None:
    """Takes pairs of a path and its source, which is empty to cover the path; then `--` and a command."""
    end = arguments.index("--")
    step = "Mounts cannot be made here"
    try:
        # Bubblewrap's own mounts may belong to an outer user namespace.
        syscall("unshare", _CLONE_NEWNS)
        for path, source in zip(arguments[:end:2], arguments[1:end:2], strict=True):
            step = f"{source} cannot be mounted at {path}" if source else f"{path} cannot be hidden"
            if source:
                shown, point = (_pinned(folder, os.O_DIRECTORY) for folder in (source, path))
                syscall("mount", shown, point, 0, _MS_BIND | _MS_REC)
            else:
                _cover(path)
    except OSError as error:
        sys.exit(f"{step}: {error.strerror}")
    os.execv(arguments[end + 1], arguments[end + 1 :])
