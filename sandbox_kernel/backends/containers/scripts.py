"""The two shell scripts that run in a container, and what they report.

They share a folder with the supervisor, since no descriptor reaches into a virtual machine. The first process
reports `ready`, waits for the script `command` to appear, runs it, and stays until all others have ended.
A command can write to the report too, and so can lie about its own exit code and final CPU time.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from ..base import Launch, LaunchError

FOLDER = "/.sandbox-kernel"
REPORT, COMMAND, FIRST = "report", "command", "first"
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_TIME = re.compile(r"(\d{1,9})m *(\d{1,9}\.\d+)s")
_EXIT = re.compile(r"^started\n(.*?)^exited (\d{1,3}) (alone|survived)\n", re.MULTILINE | re.DOTALL)


def first_script(*, passed: bool, terminal: bool) -> str:
    """`passed` if the command's streams are descriptors 3 to 5."""
    # A session leader that opens a terminal takes it as its own.
    streams = "true 7<>/proc/self/fd/3" * terminal if passed else "exec 3<&0 4>&1 5>&2"
    return f"""\
trap : INT QUIT
{streams}
exec </dev/null >>{FOLDER}/{REPORT} 2>&1
echo ready
until [ -e {FOLDER}/{COMMAND} ]; do sleep 0.005 2>/dev/null; done
/bin/sh {FOLDER}/{COMMAND}
code=$? others=alone
exec 2>/dev/null 3<&-
kill -0 -1 && others=survived
echo "exited $code $others"
while kill -0 -1; do sleep 0.05; done
times
"""


def command_script(launch: Launch, env: Mapping[str, str], *, adds_to_path: bool) -> str:
    """With `adds_to_path`, the container's own PATH follows that in `env`."""
    lines = [f"cd -- {shlex.quote(launch.cwd)} 2>/dev/null || {{ echo no-folder; exit; }}", "unset OLDPWD"]
    odd = [f"{name}={value}" for name, value in env.items() if not _NAME.fullmatch(name)]
    # A shell cannot set these itself.
    lines += [f'set -- "$(command -v env)" -- {shlex.join(odd)}'] if odd else []
    for name, value in env.items():
        if name == "PATH" and adds_to_path:
            lines += [f'PATH={shlex.quote(value)}:"$PATH"'] if value else []
        elif _NAME.fullmatch(name):
            # Some names are read-only in some shells.
            lines.append(f"command export {name}={shlex.quote(value)} 2>/dev/null")
    errors = 4 if launch.stdio[1] == launch.stdio[2] else 5
    lines += [
        f"umask {launch.umask:o}",
        f"command -v -- {shlex.quote(launch.argv[0])} >/dev/null || {{ echo no-program; exit; }}",
        "echo started",
        f'exec "$@" {shlex.join(launch.argv)} <&3 >&4 2>&{errors} 3<&- 4>&- 5>&-',
    ]
    return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class Report:
    text: str

    def says(self, word: str) -> bool:
        return word in self.text.splitlines()

    def failure(self, launch: Launch) -> LaunchError | None:
        if self.says("no-folder"):
            return LaunchError(f"The folder {launch.cwd} cannot be entered in the container")
        if self.says("no-program"):
            return LaunchError(f"{launch.argv[0]}: command not found in the container", 127)
        return None

    def exit_code(self, sent: set[int]) -> int | None:
        """A shell gives 128 + N for a signal. It also names the signal, unless that is SIGINT or SIGPIPE."""
        if not (found := _EXIT.search(self.text)):
            return None
        code = int(found[2])
        return 128 - code if code > 128 and (found[1] or code - 128 in sent) else code

    @property
    def has_survivors(self) -> bool:
        return bool((found := _EXIT.search(self.text)) and found[3] == "survived")

    @property
    def cpu_time(self) -> float:
        return sum(60 * int(minutes) + float(seconds) for minutes, seconds in _TIME.findall(self.text))
