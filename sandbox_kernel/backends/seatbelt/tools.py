"""The system's programs that this backend runs. They are on the sealed volume, where nobody can write."""

import asyncio
import subprocess

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
LOG = "/usr/bin/log"
NETSTAT = "/usr/sbin/netstat"


async def run(*argv: str) -> "subprocess.CompletedProcess[str]":
    """A program that is missing or stuck counts as one that failed."""
    try:
        return await asyncio.to_thread(
            subprocess.run,
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={},
            timeout=30,
            encoding="utf-8",
            errors="replace",
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(argv, 127, "", str(error))
