"""Finding and ending the processes of a command.

Each command gets its own value of RLIMIT_LOCKS, a limit that Linux ignores. Children inherit it and seccomp
keeps it fixed, so it still names the command after a double fork or a `setsid`.
"""

import os
import resource

from .syscalls import syscall

MARKER_LIMIT = 10
_SIGKILL = 9
_HAS_CHILDREN_FILE = os.path.exists("/proc/thread-self/children")


def read_file(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        data = b""
        while chunk := os.read(descriptor, 65536):
            data += chunk
        return data
    finally:
        os.close(descriptor)


def status_fields(pid: int, *names: bytes) -> list[list[bytes]]:
    # The owner calls this too, where an interrupt could leak a bare descriptor.
    with open(f"/proc/{pid}/status", "rb", 0) as file:
        status = file.read(65536)
    return [status.partition(b"\n%b:" % name)[2].partition(b"\n")[0].split() for name in names]


def status_field(pid: int, name: bytes) -> list[bytes]:
    return status_fields(pid, name)[0]


def stat_fields(pid: int) -> list[bytes]:
    """The fields of `/proc/PID/stat` from the state on; the name before them can hold anything."""
    return read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def parent_of(pid: int) -> int | None:
    try:
        return int(stat_fields(pid)[1])
    except (OSError, IndexError):
        return None


def children(pid: int) -> list[int]:
    if not _HAS_CHILDREN_FILE:
        return [int(name) for name in os.listdir("/proc") if name.isdigit() and parent_of(int(name)) == pid]
    found: list[int] = []
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return found
    for thread in threads:
        try:
            found += map(int, read_file(f"/proc/{pid}/task/{thread}/children").split())
        except OSError:
            continue
    return found


def with_descendants(roots: list[int]) -> list[int]:
    found = list(roots)
    for pid in found:
        found += children(pid)
    return found


def marker_of(pid: int) -> int | None:
    try:
        return resource.prlimit(pid, MARKER_LIMIT)[1]
    except OSError:
        return None


def signal_marked(pid: int, marker: int, number: int) -> None:
    """Signals the process only if it bears the marker, so never a stranger that reused the id."""
    try:
        handle = syscall("pidfd_open", pid)
    except ProcessLookupError:
        return
    except OSError:
        handle = None
    try:
        if marker_of(pid) != marker:
            return
        if handle is None:
            os.kill(pid, number)
        else:
            syscall("pidfd_send_signal", handle, number)
    except OSError:
        return
    finally:
        if handle is not None:
            os.close(handle)


def kill_child(pid: int) -> bool:
    """Kills an unreaped child, whose id is therefore safe, and its group, which no fork can outrun."""
    try:
        if os.getsid(pid) != os.getsid(0):
            os.killpg(os.getpgid(pid), _SIGKILL)
        os.kill(pid, _SIGKILL)
    except OSError:
        return False
    return True


def kill_children(spared: "set[int] | frozenset[int]" = frozenset()) -> None:
    """In a subreaper, ends all descendants: each generation is adopted as the one above it dies."""
    while doomed := [pid for pid in children(os.getpid()) if pid not in spared and kill_child(pid)]:
        for pid in doomed:
            os.waitpid(pid, 0)
