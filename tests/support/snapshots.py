"""What the tests of checkpoints and previews share."""

import fcntl
import os
import signal
from contextlib import contextmanager
from pathlib import Path

from support.tools import unavailable

PROJECT = """
mkdir -p src/deep empty locked swap
seq 20 > src/code; echo old > src/deep/note; echo moved > before; echo gone > doomed; echo 'exit 0' > tool
printf 'a\\0b' > image; ln -s src/code link; echo f > plain; echo s > swap/inner; echo l > locked/file
chmod 644 tool; chmod 555 locked
"""
UPHEAVAL = """
sed -i s/^10$/ten/ src/code; mv before after; rm -r doomed src/deep swap; rmdir empty; chmod 755 tool
printf 'a\\0c' > image; ln -sfn tool link; mkdir -p new/empty; echo fresh > new/file; echo now > swap
rm plain; mkdir plain; echo p > plain/inner; chmod 755 locked; echo L > locked/file; chmod 555 locked
"""
UPHEAVED = [
    *("after", "before", "doomed", "empty", "image", "link", "locked/file", "new/empty", "new/file", "plain"),
    *("plain/inner", "src/code", "src/deep/note", "swap", "swap/inner", "tool"),
]


def contents(folder):
    """Each path's kind and mode, with its bytes or its target."""
    found = {}
    for holder, folders, files in os.walk(folder):
        for path in (Path(holder, name) for name in folders + files):
            held = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path.relative_to(folder))] = (path.lstat().st_mode, held)
    return found


def stored(world):
    """The folder of each snapshot on disk."""
    return sorted((world.home / ".local/state/sandbox-kernel/snapshots").glob("*/????????"))


def stored_bytes(world):
    return b"".join(file.read_bytes() for folder in stored(world) for file in (folder / "files").iterdir())


@contextmanager
def killed_on_creating_in(folder, pid):
    """Has Linux send SIGKILL to this supervisor of ours at the very moment that a file appears there."""
    watch = os.open(folder, os.O_RDONLY)
    try:
        fcntl.fcntl(watch, fcntl.F_SETOWN, pid)
        try:
            fcntl.fcntl(watch, fcntl.F_NOTIFY, fcntl.DN_CREATE)
        except OSError:
            unavailable("this kernel has no dnotify")
        assert fcntl.fcntl(watch, fcntl.F_GETOWN) == pid
        fcntl.fcntl(watch, fcntl.F_SETSIG, signal.SIGKILL)
        yield
    finally:
        os.close(watch)
