"""A supervisor in a network namespace of its own, where real host names lead nowhere."""

import os
import sys

from support.hosts import need_bubblewrap, use_host
from support.tools import eventually


class Island:
    """Its `resolv.conf` is a link into /run, as under systemd, and names a server on its own loopback."""

    def __init__(self, world, monkeypatch, open_any, host, *, names):
        self._world, self._open = world, open_any
        self.lookups = world.root / "lookups"
        (settings := world.root / "resolv.conf").write_text("nameserver 127.0.0.53\nsearch cluster.test\n")
        wrapper = [
            need_bubblewrap(),
            "--dev-bind",
            "/",
            "/",
            "--unshare-net",
            "--tmpfs",
            "/etc",
            "--tmpfs",
            "/run",
        ]
        for name in {"passwd", "group", "hosts", "nsswitch.conf", "ld.so.cache", "alternatives", "ssl"}:
            wrapper += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
        wrapper += ["--ro-bind", str(settings), "/run/resolve/stub.conf"]
        wrapper += ["--symlink", "/run/resolve/stub.conf", "/etc/resolv.conf"]
        self._backend = use_host(monkeypatch, host, wrapper, names=names, lookups=str(self.lookups))

    def open(self, *workspace, **options):
        return self._open(*workspace, backend=self._backend, **options)

    def serve(self, folder):
        """Serves a folder from another sandbox, which to the others is a service of the host's."""
        server = self.open(os.fspath(folder)).spawn([sys.executable, "-m", "http.server", "0"])
        return eventually(lambda: server.info().ports)[0]
