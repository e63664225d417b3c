"""Tells when a command is waiting for someone to type at its terminal."""

import re
import sys
import termios

if sys.platform == "linux":
    from ..backends.linux.waits import awaits_terminal

_MAX_LOOKED_AT = 32
_PROMPT = re.compile(rb"[:?>\])$#] ?(\x1b\[[0-9;?]*[A-Za-z])*\Z")


def is_masked(master: int) -> bool:
    """Line editors also turn echo off, to do it themselves, but they leave line mode as well."""
    modes = termios.tcgetattr(master)[3]
    return not modes & termios.ECHO and bool(modes & termios.ICANON)


def wants_input(master: int, name: str, pids: list[int], latest: bytes) -> bool:
    """`latest` is the end of the output so far."""
    prompting = latest[-1:] not in b"\n"
    if sys.platform == "linux":
        for pid in pids[-_MAX_LOOKED_AT:]:
            try:
                if awaits_terminal(pid, name, prompting=prompting):
                    return True
            except PermissionError:
                # A program such as sudo cannot be looked into, but its password prompt gives it away.
                if prompting and is_masked(master):
                    return True
        return False
    # Nothing says what a process waits for, so this goes by how the unfinished line looks.
    line = latest.rpartition(b"\n")[2]
    return prompting and (is_masked(master) or (b"\r" not in line and bool(_PROMPT.search(line))))
