"""The commands that put this very release on another host. It is not on PyPI."""

import json
import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from .._plugins import own_distribution


def pip_line(python: str, requirement: str) -> str:
    """Both are shell text. The second step is for another build that has the same version."""
    pip = f"{python} -m pip install"
    return f"{pip} {requirement} && {pip} --force-reinstall --no-deps {requirement}"


def _source() -> str:
    """Where pip got this copy, less any login: a requirement, or a path on this machine."""
    with suppress(ValueError, KeyError):
        origin = json.loads(own_distribution().read_text("direct_url.json") or "")
        url = urlsplit(origin["url"])
        if url.scheme != "file":
            if url.scheme.startswith("http"):
                url = url._replace(netloc=url.netloc.rpartition("@")[2], query="")
            vcs = origin.get("vcs_info")
            return f"{vcs['vcs']}+{url.geturl()}@{vcs['commit_id']}" if vcs else url.geturl()
        if os.path.exists(path := unquote(url.path)):
            return path
    return "git+URL-OF-THIS-REPOSITORY"


def install_line(install: Callable[[str], str], install_file: Callable[[str], str]) -> str:
    """`install` gives the line for a requirement, and `install_file` that for a wheel on this machine."""
    if not os.path.isabs(source := _source()):
        return install(source)
    if not os.path.isdir(source):
        return install_file(source)
    wheel = f"sandbox_kernel-{own_distribution().version}-py3-none-any.whl"
    return f"pip wheel --no-deps {shlex.quote(source)} && {install_file(wheel)}"
