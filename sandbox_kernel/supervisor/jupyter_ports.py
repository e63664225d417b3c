"""The ports of this user's kernels and servers, which no mode or grant opens."""

import json
import os
from contextlib import suppress
from urllib.parse import urlsplit

from ..backends.system import is_alive
from ..policy.defaults import JUPYTER_DATA
from .messages import Owner


class JupyterPorts:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._by_file: dict[tuple[str, int], set[int]] = {}

    def _files(self) -> list[str]:
        files = [self._owner.connection_file] if self._owner.connection_file else []
        usual = (f"{self._owner.home}{folder[1:]}/runtime" for folder in JUPYTER_DATA)
        for folder in {self._owner.runtime_dir, *usual}:
            with suppress(OSError):
                files += (f"{folder}/{name}" for name in os.listdir(folder) if name.endswith(".json"))
        return files

    @staticmethod
    def _read(path: str) -> set[int]:
        with suppress(OSError, ValueError, AttributeError), open(path, "rb") as file:
            info = json.load(file)
            if isinstance(pid := info.get("pid"), int) and not is_alive(pid):
                return set()
            return {port for key, port in info.items() if key.endswith("port") and isinstance(port, int)}
        return set()

    def __contains__(self, port: object) -> bool:
        known, self._by_file = self._by_file, {}
        for path in self._files():
            with suppress(OSError):
                key = (path, os.stat(path).st_mtime_ns)
                self._by_file[key] = known[key] if key in known else self._read(path)
        for name in ("JUPYTERHUB_SERVICE_URL", "JUPYTERHUB_API_URL", "JUPYTER_SERVER_URL"):
            with suppress(ValueError):
                if urlsplit(self._owner.environ.get(name, "")).port == port:
                    return True
        return any(port in ports for ports in self._by_file.values())
