"""The sandboxes under load, and the record of what was sent to them."""

import asyncio
import json
import re
import threading
from contextlib import suppress
from pathlib import Path

from sandbox_kernel import Policy, Sandbox, SandboxError

UNANSWERED, APPROVED = "unanswered", "approved"
_SETTINGS = {"approval_timeout": 1, "audit_limit": "2G", "output_limit": "64K", "spill_limit": "32M"}


class Rig:
    def __init__(self, world, backends, count, port):
        self.world, self.port = world, port
        (world.home / ".jupyter").mkdir()
        (world.home / ".jupyter/sandbox_kernel_config.json").write_text(json.dumps({"Sandbox": _SETTINGS}))
        self.private_folders = set()
        # One byte a command, set aside now, so that the soak's own memory stays flat.
        self.returned = bytearray(count)
        # Odd while a crash is under way. A step that sees it change may have lost its command.
        self.upsets, self.crashing = 0, threading.Lock()
        policy = Policy(allow_hosts=[f"127.0.0.1:{port}"])
        self.sandboxes = [
            Sandbox(world.workspace, backend=name, policy=policy, approver=self._approve, on_start=self._note)
            for name in backends
        ]

    def _note(self, sandbox):
        with suppress(SandboxError):
            self.private_folders.add(Path(sandbox.info().temp_dir).parent)

    async def _approve(self, request):
        if UNANSWERED in request.command:
            await asyncio.Event().wait()
        # A damaged request to the proxy may name any host, so no host is ever approved.
        only_ours = all(
            need.kind == "write" and Path(need.target).is_relative_to(self.world.outside)
            for need in request.needs
        )
        return "once" if APPROVED in request.command and only_ours else "deny"

    @staticmethod
    def marked(number, script):
        """The command notes that it ran, which holds even if a crash loses its result."""
        return f"echo {number} >> ran; {script}"

    def audit_problems(self):
        """Also gives the number of commands in the log."""
        logged, ended, numbers = set(), set(), {}
        for path in sorted(self.world.home.glob(".local/state/sandbox-kernel/audit/*.jsonl")):
            for line in path.read_text().splitlines():
                record = json.loads(line)
                if record["event"] == "command":
                    numbers[record["process"]] = number = int(re.match(r"echo (\d+) ", record["command"])[1])
                    logged.add(number)
                elif record["event"] == "outcome":
                    ended.add(record["process"])
        ran = set(map(int, (self.world.workspace / "ran").read_text().split()))
        returned = {number for number, flag in enumerate(self.returned) if flag}
        missing = {
            "are not in the audit log": (ran | returned) - logged,
            "have no outcome in the audit log": returned - {numbers.get(process) for process in ended},
        }
        problems = [
            f"{len(some)} commands {what}: {sorted(some)[:10]}" for what, some in missing.items() if some
        ]
        return problems, len(logged)
