"""Imports that skip the folders which commands can write, since this process is not confined."""

import importlib
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

workspaces: set[str] = set()
_thread = threading.local()


def trusted_path() -> list[str]:
    untrusted = set(workspaces)
    with suppress(OSError):
        untrusted.add(os.getcwd())
    # Whoever works inside an environment's own folder still needs its packages.
    return [
        entry
        for entry in sys.path
        if os.path.isabs(entry) and (entry.endswith("-packages") or os.path.realpath(entry) not in untrusted)
    ]


def installed_path() -> list[str]:
    """Less also the folders deeper in a workspace, such as the `src` that an editable install adds."""
    folders = tuple(os.path.join(os.path.normpath(folder), "") for folder in list(workspaces))
    return [
        entry
        for entry in trusted_path()
        if entry.endswith("-packages") or not os.path.join(os.path.realpath(entry), "").startswith(folders)
    ]


class _Finder:
    """Stands in for `PathFinder`, only on a thread that is inside `trusted_imports`."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        trusted = getattr(_thread, "path", None)
        if trusted is None or path is not None:
            return None
        spec = PathFinder.find_spec(name, trusted)
        if spec is None and PathFinder.find_spec(name) is not None:
            raise ModuleNotFoundError(f"No module named {name!r} outside the workspace", name=name)
        return spec


@contextmanager
def trusted_imports() -> Iterator[None]:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    outer = getattr(_thread, "path", None)
    _thread.path = trusted_path()
    try:
        yield
    finally:
        _thread.path = outer


def trusted_import(name: str) -> ModuleType:
    with trusted_imports():
        return importlib.import_module(name)
