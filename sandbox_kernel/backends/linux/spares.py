"""Lets a command read and run what it has just made in a split folder.

Landlock's rules attach to inodes and are fixed at launch. So the floor grants some blank files and folders in
advance. Where reads are not trapped, a new entry of a split folder is one of them, renamed. Where they are,
only exec is left, which the broker cannot do for a command: a blank takes the new program's place.
"""

import os
import shutil
import stat
from contextlib import ExitStack, suppress

from ...policy.paths import parent
from .syscalls import open_exactly

PROGRAMS_PER_FILE_SYSTEM = 128
ENTRIES = 12


class Spare:
    def __init__(self, descriptor: int, name: str | None = None) -> None:
        self.descriptor, self.name, self.used = descriptor, name, False
        status = os.fstat(descriptor)
        self.identity = (status.st_dev, status.st_ino)
        self.is_folder = stat.S_ISDIR(status.st_mode)

    @classmethod
    def named(cls, store: str, *, is_folder: bool = False) -> "Spare":
        """No command can see `store`."""
        name = f"{store}/{os.urandom(8).hex()}"
        if is_folder:
            os.mkdir(name, 0o700)
        return cls(os.open(name, os.O_PATH if is_folder else os.O_CREAT | os.O_WRONLY, 0o600), name)

    @classmethod
    def beside(cls, folder: str, store: str) -> "Spare":
        """A file on the folder's file system. NFS has no unnamed ones, but may hold the store."""
        try:
            return cls(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600))
        except OSError:
            if os.stat(store).st_dev != os.stat(folder).st_dev:
                raise
            return cls.named(store)

    def give_away(self) -> str | None:
        """Its name, for the broker to move it into place."""
        name, self.name = self.name, None
        self.close()
        return name

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
            self.descriptor = -1
        if self.name:
            with suppress(OSError):
                (os.rmdir if self.is_folder else os.unlink)(self.name)
            self.name = None

    __del__ = close

    def replace(self, path: str) -> None:
        """Takes the place of a program, with its contents, mode and times."""
        with ExitStack() as stack:
            stack.callback(self.close)
            folder, name = open_exactly(parent(path), os.O_PATH | os.O_DIRECTORY), path.rpartition("/")[2]
            stack.callback(os.close, folder)
            source = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            original = stack.enter_context(open(source, "rb"))
            status = os.fstat(source)
            if not stat.S_ISREG(status.st_mode):
                return
            with open(self.descriptor, "wb", closefd=False) as copy:
                shutil.copyfileobj(original, copy)
            with suppress(OSError):
                os.fchown(self.descriptor, status.st_uid, status.st_gid)
            os.fchmod(self.descriptor, status.st_mode & 0o777)
            os.utime(self.descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))
            step = f".sandbox-kernel-{os.urandom(8).hex()}"
            os.link(f"/proc/self/fd/{self.descriptor}", step, dst_dir_fd=folder, follow_symlinks=True)
            try:
                os.rename(step, name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                os.unlink(step, dir_fd=folder)
                raise


def for_programs(spares: list[Spare], folders: tuple[str, ...], store: str) -> list[Spare]:
    """The unused spares, and enough new ones for each file system that holds one of the folders."""
    fresh = [spare for spare in spares if not spare.used]
    for folder in folders:
        with suppress(OSError):
            device = os.stat(folder).st_dev
            for _ in range(PROGRAMS_PER_FILE_SYSTEM - sum(spare.identity[0] == device for spare in fresh)):
                fresh.append(Spare.beside(folder, store))
    return fresh


def for_entries(spares: list[Spare], store: str) -> list[Spare]:
    fresh = [spare for spare in spares if not spare.used]
    for is_folder in (False, True):
        with suppress(OSError):
            for _ in range(ENTRIES - sum(spare.is_folder == is_folder for spare in fresh)):
                fresh.append(Spare.named(store, is_folder=is_folder))
    return fresh


def take(spares: list[Spare], path: str, *, is_folder: bool = False) -> Spare | None:
    wanted = (False, is_folder, os.stat(parent(path)).st_dev)
    for spare in spares:
        if (spare.used, spare.is_folder, spare.identity[0]) == wanted:
            spare.used = True
            return spare
    return None
