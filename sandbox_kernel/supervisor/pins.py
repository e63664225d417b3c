"""Acts on exactly the file that a descriptor pins, whatever has become of its name.

Linux reaches it through /proc. Elsewhere a pin is an open file, and calls take it as it is.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

if sys.platform == "linux":

    def handle(pinned: int) -> str:
        return f"/proc/self/fd/{pinned}"

    def reopen(pinned: int) -> int:
        return os.open(handle(pinned), os.O_RDONLY | os.O_NONBLOCK)

    def is_writable(pinned: int, folder: int, name: str) -> bool:
        return os.access(handle(pinned), os.W_OK)

    def copy_attributes(pinned: int, draft: int) -> None:
        for name in os.listxattr(handle(pinned)):
            if name.startswith(("user.", "system.posix_acl_")):
                os.setxattr(draft, name, os.getxattr(handle(pinned), name))

    @contextmanager
    def unnamed_file(folder: int, mode: int) -> Iterator[int]:
        with open(os.open(".", os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=folder), "wb", 0) as file:
            yield file.fileno()

    def link_in(draft: int, folder: int, name: str, spare: str) -> None:
        """Unlike a rename, a link can take a descriptor, which no command can swap. But it cannot replace."""
        if os.fstat(draft).st_nlink:
            # A file system with no unnamed files may have no links either. Learn that before unlinking.
            os.link(handle(draft), f"{spare}~", dst_dir_fd=folder)
            os.unlink(f"{spare}~", dir_fd=folder)
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
        os.link(handle(draft), name, dst_dir_fd=folder)

else:
    import shutil
    import tempfile

    from .scratch import claim_root

    def handle(pinned: int) -> int:
        return pinned

    def reopen(pinned: int) -> int:
        return os.dup(pinned)

    def is_writable(pinned: int, folder: int, name: str) -> bool:
        return os.access(name, os.W_OK, dir_fd=folder)

    def copy_attributes(pinned: int, draft: int) -> None:
        """Python has extended attributes only on Linux."""

    @contextmanager
    def unnamed_file(folder: int, mode: int) -> Iterator[int]:
        """It has a name for a moment, so it is made where commands cannot look."""
        with tempfile.TemporaryFile(dir=claim_root(None)) as file:
            os.fchmod(file.fileno(), mode)
            yield file.fileno()

    def link_in(draft: int, folder: int, name: str, spare: str) -> None:
        """No call links a descriptor, so the draft is copied to a file that nothing can be swapped for."""
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
        made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with open(made, "wb") as target, open(draft, "rb", closefd=False) as source:
            source.seek(0)
            shutil.copyfileobj(source, target)
            os.fchmod(made, os.fstat(draft).st_mode & 0o1777)
