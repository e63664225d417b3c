"""Has IPython load the extension at start, through a marked block at the top of `ipython_config.py`.

The block adds to the running application's `default_extensions`, which config cannot assign. A setting such
as `extensions` is replaced by the next file that assigns it, and a startup script is skipped if an earlier
one fails.
"""

import ast
import codecs
import errno
import os
import re
import stat
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress

from ..policy.errors import PolicyError, one_of

SCOPES = ("user", "sys-prefix", "system")

_SYSTEM_FOLDER = "/etc/ipython"
_BEGIN = b"# >>> sandbox-kernel >>>"
_END = b"# <<< sandbox-kernel <<<"
_BODY = b"""
# Confines shell commands. `sandbox-kernel disable` removes this block.
from traitlets.config import Application as _Application

if _Application.initialized() and hasattr(_Application.instance(), "default_extensions"):
    _Application.instance().default_extensions.append("sandbox_kernel")
"""
_BLOCK = re.compile(rb"(?s)" + _BEGIN + rb"(?:(?!" + _BEGIN + rb").)*?" + _END + rb"(?:\r\n|\r|\n|\Z)")
_MUST_LEAD = re.compile(rb"#!|[ \t\f]*#.*coding[:=]")


def enable(scope: str) -> str:
    """Returns the config file that now loads the extension."""
    return _edit(scope, lambda source: _with_block(_without_block(source)))


def disable(scope: str) -> str:
    """Returns the config file that no longer does."""
    return _edit(scope, _without_block)


def enabled_scopes() -> list[str]:
    enabled = []
    for scope in SCOPES:
        # IPython passes over a file that it cannot read or parse.
        with suppress(OSError, SyntaxError, ValueError):
            source = _read(_config_file(scope))
            block = _BLOCK.search(source)
            if block and _parse(source) and b"sandbox_kernel" in ast.unparse(_parse(block[0])).encode():
                enabled.append(scope)
    return enabled


def ipython_dir() -> str:
    # IPython's own function creates the folder, and answers with a temporary one if it cannot.
    if folder := os.environ.get("IPYTHONDIR"):
        return os.path.expanduser(folder)
    usual = os.path.expanduser("~/.ipython")
    old = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "ipython")
    return old if os.path.isdir(old) and not os.path.islink(old) and not os.path.exists(usual) else usual


def _config_file(scope: str) -> str:
    folders = {
        "user": os.path.join(ipython_dir(), "profile_default"),
        "sys-prefix": os.path.join(sys.prefix, "etc", "ipython"),
        "system": _SYSTEM_FOLDER,
    }
    return os.path.abspath(os.path.join(folders[one_of("scope", scope, SCOPES)], "ipython_config.py"))


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""


def _parse(source: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        compile(source, "ipython_config.py", "exec", dont_inherit=True)
        return ast.parse(source)


def _without_block(source: bytes) -> bytes:
    rest = _BLOCK.sub(b"", source)
    if _BEGIN in rest or _END in rest:
        raise ValueError("one of the two lines that mark sandbox-kernel's block is missing")
    return rest


def _with_block(source: bytes) -> bytes:
    """The block goes as early as Python allows, so that an error further down does not skip it."""
    mark = codecs.BOM_UTF8 if source.startswith(codecs.BOM_UTF8) else b""
    lines = source.removeprefix(mark).splitlines(keepends=True)
    place = max((number for number, line in enumerate(lines[:2], 1) if _MUST_LEAD.match(line)), default=0)
    for statement in _parse(source).body:
        if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
            place = statement.end_lineno or place
    newline = b"\r\n" if b"\r\n" in source else b"\n"
    before, after = b"".join(lines[:place]), b"".join(lines[place:])
    if before and not before.endswith((b"\n", b"\r")):
        before += newline
    return mark + before + (_BEGIN + _BODY + _END + b"\n").replace(b"\n", newline) + after


def _edit(scope: str, change: Callable[[bytes], bytes]) -> str:
    path = _config_file(scope)
    try:
        source = _read(path)
        _parse(source)
        if (changed := change(source)) != source:
            _parse(changed)
            _write(path, changed, shared=scope != "user")
    except (SyntaxError, ValueError) as error:
        raise PolicyError(
            f"Cannot parse {path}: {error}. Correct it and try again; it is unchanged."
        ) from None
    except OSError as error:
        advice = "Check its permissions" if scope == "user" else "Run this as its owner, or use --user"
        raise PolicyError(f"Cannot change {path}: {error.strerror}. {advice}.") from None
    return path


def _make_folder(path: str, *, shared: bool) -> None:
    if not os.path.isdir(path):
        _make_folder(os.path.dirname(path), shared=shared)
        os.mkdir(path)
        # Under a strict umask, other users' kernels could not read the file and would start unconfined.
        if shared:
            os.chmod(path, 0o755)


def _write(path: str, source: bytes, *, shared: bool) -> None:
    target = os.path.realpath(path)
    old = os.stat(target) if os.path.exists(target) else None
    if old and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    if not source and not os.path.islink(path):
        os.unlink(target)
        return
    _make_folder(os.path.dirname(target), shared=shared)
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".ipython_config.")
    try:
        with open(descriptor, "wb") as file:
            file.write(source)
            file.flush()
            if old and sys.platform != "win32":
                with suppress(PermissionError):
                    os.fchown(descriptor, old.st_uid, old.st_gid)
            os.chmod(
                descriptor if os.chmod in os.supports_fd else draft,
                stat.S_IMODE(old.st_mode) if old else 0o644,
            )
            os.fsync(descriptor)
        os.replace(draft, target)
    except BaseException:
        os.unlink(draft)
        raise
