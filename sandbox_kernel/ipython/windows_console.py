"""Reads a line at a Windows console, which cannot be polled as a terminal is."""

import msvcrt
import sys
import time
from collections.abc import Callable

assert sys.platform == "win32"

# An arrow or function key arrives as one of these and then its code.
_PREFIXES = "\x00\xe0"


def ask_console(prompt: str, password: bool, until: Callable[[], bool]) -> str | None:
    print(prompt, end="", flush=True)
    line = ""
    try:
        while not until():
            if not msvcrt.kbhit():
                time.sleep(0.02)
                continue
            key, echo = msvcrt.getwch(), ""
            if key == "\r":
                return line
            if key == "\x03":
                raise KeyboardInterrupt
            if key == "\x1a":
                raise EOFError
            if key in _PREFIXES and msvcrt.kbhit():
                msvcrt.getwch()
            elif key == "\b" and line:
                line, echo = line[:-1], "\b \b"
            elif key.isprintable():
                line, echo = line + key, key
            print("" if password else echo, end="", flush=True)
        return None
    finally:
        print(flush=True)
