"""What all the commands of one `run_many` have in common, checked where it was called."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from msgspec import Struct

from .._imports import trusted_imports
from ..policy.errors import PolicyError
from ..policy.model import Ceiling, Limits, Policy, path_text
from ..policy.narrowing import settle_limits, settle_policy
from ..settings import load_settings

VERSION = 1


class Seed(Struct, frozen=True):
    content: bytes
    executable: bool = False


class Order(Struct, frozen=True, kw_only=True):
    """`asked` is what the caller passed, and `settled` the same under the caller's settings."""

    asked: tuple[Policy, Limits]
    settled: tuple[Policy, Limits]
    ceiling: Ceiling
    backend: str
    backend_options: dict[str, str]
    require_full: bool
    accept_gaps: tuple[str, ...]
    files: dict[str, Seed]


def _copied(name: PurePosixPath, source: Path) -> Iterator[tuple[str, Seed]]:
    if source.is_dir():
        for entry in sorted(source.iterdir()):
            # A command may have made the link, to have something hidden copied in.
            if entry.is_symlink():
                raise PolicyError(
                    f"files cannot copy the link {entry}. Name the files one by one.", field="files"
                )
            yield from _copied(name / entry.name, entry)
    elif source.is_file():
        yield str(name), Seed(source.read_bytes(), os.access(source, os.X_OK))
    else:
        raise PolicyError(f"files cannot copy {source}: there is no such file or folder.", field="files")


def _seeds(key: object, value: object) -> Iterator[tuple[str, Seed]]:
    name = PurePosixPath(path_text("files", key))
    if name.is_absolute() or ".." in name.parts or not name.parts:
        raise PolicyError(f"files cannot hold {key!r}. Give a path inside the workspace.", field="files")
    if isinstance(value, str | bytes):
        yield str(name), Seed(value.encode() if isinstance(value, str) else value)
    elif isinstance(value, os.PathLike):
        yield from _copied(name, Path(value).expanduser())
    else:
        raise PolicyError(
            f"files[{key!r}] cannot be {value!r:.80}. Give text, bytes, or the Path of a file or folder.",
            field="files",
        )


def _read_files(files: object) -> dict[str, Seed]:
    if not isinstance(files, Mapping):
        raise PolicyError("files must be a dict, such as {'input.txt': 'text'}.", field="files")
    try:
        seeds = dict(seed for key, value in files.items() for seed in _seeds(key, value))
    except (OSError, UnicodeError) as error:
        raise PolicyError(f"files cannot be read: {error}.", field="files") from None
    for name in seeds:
        if clash := next((folder for folder in PurePosixPath(name).parents if str(folder) in seeds), None):
            raise PolicyError(f"files has {clash} as both a file and a folder. Rename one.", field="files")
    return seeds


def make_order(policy: Policy, limits: Limits, files: object) -> Order:
    with trusted_imports():
        settings = load_settings()
    ceiling = settings.ceiling
    return Order(
        asked=(policy, limits),
        settled=(
            settle_policy(policy, settings.policy, ceiling),
            settle_limits(limits, settings.limits, ceiling),
        ),
        ceiling=ceiling,
        backend=settings.backend,
        backend_options=dict(settings.backend_options),
        require_full=settings.require_full,
        accept_gaps=tuple(settings.accept_gaps),
        files=_read_files({} if files is None else files),
    )
