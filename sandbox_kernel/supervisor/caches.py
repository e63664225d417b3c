"""Each workspace's own package and compiler cache.

`workspaces/<hash>` is the cache. `<hash>.used` beside it says that this product made it and when it was last
used; commands can change the times of the cache, but not of that mark.
"""

import os
import re
import stat
import time
from collections.abc import Collection
from contextlib import suppress

from .._posix import O_PLAIN, O_UNBLOCKED
from .links import real_path
from .removal import remove_tree, tree_size
from .state_files import make_private_folder, workspace_key

TRIM_INTERVAL = 3600

_MARK = re.compile(r"([0-9a-f]{32})\.used")
_MARK_SECONDS = 5
_STAMP = "last-trim"


def _touch(path: str) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT | O_PLAIN | O_UNBLOCKED, 0o600)
    try:
        # The kernel's own file times are too coarse to order two uses in a row.
        now = time.time_ns()
        os.utime(file if os.utime in os.supports_fd else path, ns=(now, now))
    finally:
        os.close(file)


def workspace_cache(cache_dir: str, workspace: str) -> str:
    folder = os.path.join(cache_dir, "workspaces")
    path = os.path.join(folder, workspace_key(workspace))
    make_private_folder(folder)
    _touch(f"{path}.used")
    with suppress(FileNotFoundError):
        # Commands will be let write here, so it must not lead anywhere else.
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
    os.makedirs(path, 0o700, exist_ok=True)
    return path


class CacheInUse:
    def __init__(self, cache_dir: str, workspace: str) -> None:
        self._cache_dir, self._workspace = cache_dir, workspace
        self._path, self._good_until = "", 0.0

    def prepare(self) -> str:
        """Its real path. A run of quick commands marks it as used only now and then."""
        with suppress(OSError):
            if time.monotonic() < self._good_until and stat.S_ISDIR(os.lstat(self._path).st_mode):
                return self._path
        self._path = real_path(workspace_cache(self._cache_dir, self._workspace))
        self._good_until = time.monotonic() + _MARK_SECONDS
        return self._path


def _last_used(path: str) -> int:
    try:
        return os.lstat(f"{path}.used").st_mtime_ns
    except FileNotFoundError:
        return 0


def _caches(cache_dir: str) -> list[str]:
    folder = os.path.join(cache_dir, "workspaces")
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [os.path.join(folder, match[1]) for name in names if (match := _MARK.fullmatch(name))]


def drop_cache(path: str) -> None:
    remove_tree(path)
    remove_tree(f"{path}.used")


def _trim_is_due(cache_dir: str) -> bool:
    stamp = os.path.join(cache_dir, "workspaces", _STAMP)
    with suppress(FileNotFoundError):
        # A stamp from the far future is a wrong clock, and must not put trimming off for good.
        if abs(time.time() - os.lstat(stamp).st_mtime) < TRIM_INTERVAL:
            return False
    _touch(stamp)
    return True


def trim(cache_dir: str, limit: int, keep: Collection[str] = ()) -> int:
    """Drops the least recently used caches until all fit in `limit`, and returns the bytes freed.

    `keep` holds workspaces, or their caches, to spare. Does nothing if it ran within the hour, and passes
    over what cannot be removed.
    """
    try:
        if not _trim_is_due(cache_dir):
            return 0
        used = {path: _last_used(path) for path in _caches(cache_dir)}
        sizes = {path: tree_size(path) for path in used}
    except OSError:
        return 0
    spared = {name for path in keep for name in (workspace_key(path), os.path.basename(path.rstrip("/")))}
    excess, freed = sum(sizes.values()) - limit, 0
    for path in sorted(used, key=used.__getitem__):
        with suppress(OSError):
            # Measuring is slow, and a workspace may have been opened meanwhile.
            if freed < excess and os.path.basename(path) not in spared and _last_used(path) == used[path]:
                drop_cache(path)
                freed += sizes[path]
    return freed


def clean(cache_dir: str) -> int:
    """Drops every cache and returns the bytes freed. Raises `OSError`, at the end, if one is left."""
    freed, failure = 0, None
    for path in _caches(cache_dir):
        try:
            size = tree_size(path)
            drop_cache(path)
            freed += size
        except OSError as error:
            failure = failure or error
    if failure:
        raise failure
    return freed
