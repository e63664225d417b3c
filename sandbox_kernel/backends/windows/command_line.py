"""Turns an argv into the program and the one line of text that Windows starts a process with."""

import ntpath
import os
import re
import subprocess
from collections.abc import Mapping

from ...policy.errors import one_of
from ..base import LaunchError

SHELLS = ("cmd", "powershell", "pwsh")

_NOT_FOUND = 127
_CMD_OPTIONS = ["/d", "/v:off", "/s", "/c"]
_BATCH = (".bat", ".cmd")
# Inside quotes cmd still acts on these, and a batch file has no way to be given them.
_UNQUOTABLE = re.compile(r'["%\r\n]')
_BARE = re.compile(r"[\w./\\:+@-]+")
_USE_POWERSHELL = "use PowerShell: backend_options={'shell': 'powershell'}"


def system_program(*names: str) -> str:
    return ntpath.join(os.environ.get("SYSTEMROOT", "C:\\Windows"), "System32", *names)


def chosen_shell(options: Mapping[str, str]) -> str:
    return one_of("backend_options['shell']", options.get("shell", "cmd"), SHELLS)


def shell_argv(shell: str, text: str) -> list[str]:
    """No profile or AutoRun script is run first."""
    if shell == "cmd":
        return [system_program("cmd.exe"), *_CMD_OPTIONS, text]
    program = shell if shell == "pwsh" else system_program("WindowsPowerShell", "v1.0", "powershell.exe")
    return [program, "-NoLogo", "-NoProfile", "-NonInteractive", "-Command", text]


def _find(word: str, env: Mapping[str, str], cwd: str) -> str:
    """Unlike Windows, this looks on the command's own PATH, and not in the current folder."""
    path = (entry.strip('"') for entry in env.get("PATH", "").split(";"))
    folders = [cwd] if ntpath.dirname(word) else list(filter(ntpath.isabs, path))
    endings = (".com", ".exe", *_BATCH)
    names = [word] if word.lower().endswith(endings) else [word + ending for ending in endings]
    for candidate in (ntpath.join(folder, name) for folder in folders for name in names):
        if os.path.isfile(candidate):
            return ntpath.normpath(candidate)
    raise LaunchError(
        f"{word}: no such program. For one of the shell's own commands, such as dir, give a string",
        _NOT_FOUND,
    )


def _through_cmd(text: str, cwd: str) -> tuple[str, str]:
    if re.search(r"[\r\n]", text := text.strip()):
        raise LaunchError(f"cmd would run only the first line. Join the lines with &&, or {_USE_POWERSHELL}")
    if cwd.startswith("\\\\"):
        raise LaunchError(
            f"cmd cannot work in {cwd}, and would move to the Windows folder; {_USE_POWERSHELL}"
        )
    cmd = system_program("cmd.exe")
    return cmd, f'{subprocess.list2cmdline([cmd, *_CMD_OPTIONS])} "{text}"'


def _batch_word(word: str) -> str:
    if _UNQUOTABLE.search(word):
        raise LaunchError(f"A batch file cannot be given {word!r} safely: cmd would read it as a command")
    # A program that is handed the word on would take a last backslash for the escape of the quote.
    backslashes = word[len(word.rstrip("\\")) :]
    return word if _BARE.fullmatch(word) else f'"{word}{backslashes}"'


def command_line(argv: list[str], env: Mapping[str, str], cwd: str) -> tuple[str, str]:
    if argv[:-1] == shell_argv("cmd", "")[:-1]:
        return _through_cmd(argv[-1], cwd)
    program = _find(argv[0], env, cwd)
    if program.lower().endswith(_BATCH):
        return _through_cmd(" ".join(map(_batch_word, [program, *argv[1:]])), cwd)
    return program, subprocess.list2cmdline([program, *argv[1:]])
