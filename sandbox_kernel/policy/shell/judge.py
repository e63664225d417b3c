"""Judges one program by its name and arguments."""

import re
from collections.abc import Sequence

from . import texttools
from .installers import judge_installer, verb_keys
from .options import Arguments, parse
from .results import Verdict
from .tables import programs
from .tables.programs import OBSERVE, PROGRAMS, REPORTING, SHELLS, USE
from .tables.readers import GUARDS, READERS, VALUED
from .tables.subcommands import GLOBAL_OPTIONS, INSTALLERS, LOGINS, TOOLS
from .tables.wrappers import WRAPPERS
from .words import Word

UNFAMILIAR = Verdict("unknown", "is not a known program")

_TEXT_TOOLS = {
    **dict.fromkeys(("sed", "gsed"), texttools.sed),
    **dict.fromkeys(("awk", "gawk", "mawk", "nawk"), texttools.awk),
}
_KNOWN = frozenset().union(PROGRAMS, READERS, GUARDS, TOOLS, INSTALLERS, WRAPPERS, SHELLS, _TEXT_TOOLS)
_VERSION_SUFFIX = re.compile(r"(?<=[a-z+])-?[0-9][0-9.]*t?$")
_SSH_ADDRESS = re.compile(r"(?:git\+|svn\+)?ssh://|[\w.-]+@[\w.-]+:(?!//)")
_REMOTE_PATH = re.compile(r"[\w.@-]+:(?!:|//)")


def canonical(name: str) -> str:
    """The name under which the tables list a program. Some file systems ignore case."""
    name = name.lower()
    if name in _KNOWN:
        return name
    if name.startswith("mkfs."):
        return "mkfs"
    plain = _VERSION_SUFFIX.sub("", name[:64])
    return plain if plain in _KNOWN else name


def is_known(name: str) -> bool:
    return name in _KNOWN


def arguments_of(program: str, words: Sequence[Word]) -> Arguments:
    entry = INSTALLERS.get(program) or TOOLS.get(program)
    return parse(words, entry.valued if entry else GLOBAL_OPTIONS.get(program) or VALUED.get(program, ""))


def judge(program: str, executable: str, words: Sequence[Word], arguments: Arguments) -> Verdict:
    if program in _TEXT_TOOLS:
        return _TEXT_TOOLS[program](words)
    if program in GUARDS:
        return texttools.guarded(program, words)
    if program in READERS:
        return OBSERVE
    if program not in _KNOWN:
        return UNFAMILIAR
    verdict = _from_tables(program, executable, arguments)
    if verdict.capability not in ("critical", "observe") and _asks_for_help(program, words):
        return USE
    if program in REPORTING and arguments.has(REPORTING[program]):
        return USE
    if program in LOGINS and arguments.texts[:1] and arguments.texts[0] in LOGINS[program][0].split():
        verdict = verdict.at_least(LOGINS[program][1])
    return _refine(program, words, arguments, verdict)


def _asks_for_help(program: str, words: Sequence[Word]) -> bool:
    if len(words) != 1:
        return False
    return words[0].value in ("--version", "--help") or (program, words[0].value) in (
        ("ssh", "-V"),
        ("docker", "-v"),
    )


def _from_tables(program: str, executable: str, arguments: Arguments) -> Verdict:
    if program in INSTALLERS:
        return judge_installer(program, executable, arguments)
    if tool := TOOLS.get(program):
        given = {name for name, _ in arguments.options}
        keys = [key for key in tool.verbs if key in given] + [k for k in verb_keys(arguments) if k[:1] != "-"]
        return next((tool.verbs[key] for key in keys if key in tool.verbs), tool.default)
    return PROGRAMS.get(program, USE)


def _refine(program: str, words: Sequence[Word], arguments: Arguments, verdict: Verdict) -> Verdict:
    texts = [word.text for word in words]
    if verdict.capability == "observe":
        # `service NAME status` runs the script NAME, and `systemctl -H` runs ssh.
        if any(word.may_be_option or "/" in word.value for word in words) or arguments.has("-H --host"):
            return texttools.OPEN_ARGUMENT
    elif program == "kill":
        if ("-1" in texts[1:] and texts[0] not in ("-s", "-n")) or texts[2:] == ["-1"]:
            return verdict.at_least(Verdict("critical", "signals every process"))
    elif program == "tar":
        mode = parse([words[0]._replace(value="-" + words[0].value.lstrip("-"))] if words else [], "-f -C")
        if arguments.has("--list") or (mode.has("-t") and not texts[0].startswith("--")):
            return USE
    elif program == "curl":
        if arguments.has("-n --netrc"):
            return programs.login("~/.netrc")
        outputs = [word.value for word in arguments.values("-o --output")]
        if arguments.has("-O --remote-name") or not {"-", "/dev/null"}.issuperset(outputs):
            return PROGRAMS["wget"]
    elif program in ("perl", "ruby"):
        if any(re.match(r"-[pnlaw0-9]*i", text) for text in texts):
            return programs.WRITE
    elif program == "sysctl":
        if any("=" in text for text in texts):
            return programs.ADMINISTER
    elif program == "rsync":
        if any(map(_REMOTE_PATH.match, arguments.texts)):
            return verdict.at_least(programs.SSH)
    elif program == "git" or verdict.install:
        if any(_SSH_ADDRESS.match(text.rpartition(" ")[2]) for text in arguments.texts):
            return verdict if arguments.texts[0] in ("remote", "config") else verdict.at_least(programs.SSH)
    elif program == "aws" and arguments.has("--no-sign-request"):
        return programs.WRITE
    return verdict
