"""Turns one command's denials into its violations, each with the grant that would lift it."""

import os
from collections.abc import Container
from dataclasses import dataclass

from ...policy.defaults import is_harmless_write
from ...policy.paths import READ, WRITE, parent, temp_entry, within
from ..base import Access, Watcher
from .denials import Denial
from .network_rules import RESOLVER

_OPERATIONS = {"file-write-create": "create", "file-write-unlink": "delete", "file-write-data": "write"}
_ESCAPES = {
    "lsopen": "open an application or a document",
    "appleevent-send": "send an Apple event",
    "com.apple.coreservices.launchservicesd": "open an application or a document",
    "com.apple.coreservices.appleevents": "send an Apple event",
    "com.apple.SecurityServer": "use a keychain",
}
_DIRECT = "on macOS other hosts are reached only through the proxy that https_proxy names"
# The system's libraries try these in every process.
_ROUTINE = ("/dev/dtracehelper", "/private/var/run/syslog", "/private/var/run/asl_input")


@dataclass(frozen=True)
class Reporter:
    access: Access
    watcher: Watcher
    closed_ports: Container[int]

    async def __call__(self, denial: Denial) -> None:
        operation, target, _ = denial
        if target in _ROUTINE:
            return
        if operation.startswith("file-write"):
            await self._write(_OPERATIONS.get(operation, "change"), target)
        elif operation == "network-outbound":
            await self._connection(target)
        elif operation == "file-read-data":
            self._read(target)
        elif attempt := _ESCAPES.get(target if operation == "mach-lookup" else operation):
            self.watcher.note(f"It may have tried to {attempt}, which commands cannot do")

    async def _write(self, operation: str, path: str) -> None:
        if not path.startswith("/") or is_harmless_write(path):
            return
        files = self.access.files
        if (verdict := files.check(path, WRITE)).allowed:
            if reason := files.why_immovable(path, is_link=True):
                self.watcher.refused(operation, path, reason)
            return
        if temp_entry(path, verdict):
            self.watcher.note("On macOS this sandbox cannot write in the shared temp folder. Use $TMPDIR")
        # What would have failed anyway is no block.
        if os.access(
            path if operation in ("write", "change") and os.path.exists(path) else parent(path), os.W_OK
        ):
            await self.watcher.denied(operation, path)

    def _read(self, path: str) -> None:
        """As on Linux, a refused read is a plain error."""
        wanted = path.startswith("/") and not within(path, "/dev") and "/Library/Preferences/" not in path
        if wanted and self.access.files.check(path, READ).action == "ask":
            self.watcher.note(f"It was not allowed to read {path}")

    async def _connection(self, target: str) -> None:
        mode, port = self.access.network.mode, target.rpartition(":")[2]
        if target == RESOLVER:
            self.watcher.note(
                f"Names cannot be looked up: {'the network is off' if mode == 'deny' else _DIRECT}"
            )
        elif target.startswith("/"):
            await self.watcher.denied("connect", target)
        elif port.isdecimal() and int(port) in self.closed_ports:
            await self.watcher.route("localhost", int(port), ask=False, record=True)
        elif port.isdecimal():
            # The log leaves out the address.
            self.watcher.refused(
                "connect", f"port {port}", "the network is off" if mode == "deny" else _DIRECT
            )
