"""Small things that POSIX has and Windows lacks, each with its stand-in."""

import os
import sys

from .policy.errors import SandboxUnavailableError

# Windows has no signals, but a command that was killed is reported as if it had.
SIGKILL = 9


def require_posix(what: str) -> None:
    if sys.platform == "win32":
        raise SandboxUnavailableError(f"{what} cannot be used on Windows. Run in WSL2 for that.")


if sys.platform == "win32":
    import msvcrt

    # Without this flag, Windows changes line endings.
    O_BINARY = O_PLAIN = os.O_BINARY
    O_UNBLOCKED = 0
    # A process that is out of time ends with this status.
    OUT_OF_TIME = 1460

    def try_lock(descriptor: int) -> None:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError as error:
            raise BlockingIOError(*error.args) from None

    def unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

    def pread(descriptor: int, size: int, offset: int, /) -> bytes:
        """It moves the position meanwhile, so no other thread may use the file."""
        before = os.lseek(descriptor, 0, os.SEEK_CUR)
        try:
            os.lseek(descriptor, offset, os.SEEK_SET)
            return os.read(descriptor, size)
        finally:
            os.lseek(descriptor, before, os.SEEK_SET)

    def account() -> tuple[str, str | None]:
        return os.getlogin(), None

else:
    import fcntl
    import pwd
    from signal import SIGALRM

    O_BINARY, O_PLAIN = 0, os.O_NOFOLLOW
    O_UNBLOCKED = os.O_NONBLOCK | os.O_NOCTTY
    OUT_OF_TIME = -SIGALRM
    pread = os.pread

    def try_lock(descriptor: int) -> None:
        """Raises `BlockingIOError` if another open file holds it."""
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def account() -> tuple[str, str | None]:
        """The user's name and home, which no variable changes. A container's uid often has neither."""
        try:
            entry = pwd.getpwuid(os.geteuid())
        except KeyError:
            return str(os.geteuid()), None
        return entry.pw_name, entry.pw_dir
