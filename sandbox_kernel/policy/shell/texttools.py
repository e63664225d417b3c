"""Decides whether `sed`, `awk`, `find` and the other guarded readers only read."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .options import Arguments, parse
from .results import Verdict
from .tables import names
from .tables.programs import OBSERVE, REMOVE, UNREADABLE, WRITE
from .tables.readers import GPU_REPORTS, GUARDS, VALUED
from .words import UNKNOWN, Word, literal

OPEN_ARGUMENT = Verdict("unknown", "has an argument that cannot be read in advance")
_RUNS = Verdict("unknown", "can run other programs")
_CHANGES = Verdict("modify", "writes a file or changes a setting")

# Python before 3.11.5 gets `(?:...)*+` wrong, hence `(?>(?:...)*)`.
# A bracket expression may hold the delimiter, so it is matched as a unit.
_REGEX = r"(?>(?:\\.|\[\^?+\]?+(?>(?:\[:\w+:\]|(?!\[[:.=])[^]\n])*)\]|(?!{0})[^\\\n[])*)"
_ADDRESS = rf"(?>(?:[0-9$~+,! \t]|/{_REGEX.format('/')}/[IM]*)*)"
_SED_COMMAND = (
    rf"[;\s]*+{_ADDRESS}(?:s(?P<d>[^\\\n]){_REGEX.format('(?P=d)')}(?P=d)"
    r"(?>(?:\\.|(?!(?P=d))[^\\])*)(?P=d)[gpiImM0-9]*"
    r"|y/(?>(?:\\.|[^\\/])*)/(?>(?:\\.|[^\\/])*)/"
    r"|[aic#][^\n]*|[:btT][ \t]*\w*|[{}=dDgGhHlnNpPqQxzF]|(?P<other>.)|\Z)"
)
_AWK_TEXT = r'"(?>(?:\\.|[^"\\\n])*)"|/(?>(?:\\.|\[\^?+[^]/[\\]++\]|[^/[\\\n])*)/|["/#]'


def sed(words: Sequence[Word]) -> Verdict:
    arguments = parse(words, VALUED["sed"], gnu=True)
    if arguments.has("-i -I --in-place", abbreviated=True):
        return WRITE
    scripts = arguments.values("-e --expression") or arguments.operands[:1]
    if arguments.has("-f --file") or not all(script.static and not script.glob for script in scripts):
        return UNREADABLE
    for script in scripts:
        for command in re.finditer(_SED_COMMAND, script.value, re.S):
            if command["other"]:
                return WRITE if command["other"] in "wW" else _RUNS
    return _unless_open(words)


def awk(words: Sequence[Word]) -> Verdict:
    arguments = parse(words, VALUED["awk"], stop=True)
    if any(value.text.startswith("inplace") for value in words[:3]):
        return WRITE
    if any(name not in ("-F", "-v") for name, _ in arguments.options):
        return UNREADABLE
    if any(value and value.splits for _, value in arguments.options):
        return OPEN_ARGUMENT
    for script in arguments.operands[:1]:
        code, is_bare = _awk_code(script.value.replace("\\\n", ""))
        if not script.static or script.glob or re.search(r"system|getline|@|\|", code.replace("||", "")):
            return _RUNS
        if any(">" in text for text in re.findall(r"print[^;}]*" if is_bare else r"print.*", code, re.S)):
            return WRITE
    return OBSERVE


def _awk_code(script: str) -> tuple[str, bool]:
    """The script without its strings and patterns, and whether all of them could be told apart."""
    code, at = "", 0
    for token in re.finditer(_AWK_TEXT, script):
        code += script[at : token.start()]
        if len(token[0]) == 1 or (token[0][0] == "/" and code.rstrip()[-1:] not in "~(!{;,&|"):
            return code + script[token.start() :], False  # a division, perhaps
        code, at = code + "0", token.end()
    return code + script[at:], True


def guarded(program: str, words: Sequence[Word]) -> Verdict:
    guard = GUARDS[program]
    arguments = parse(words, guard.valued, gnu=guard.only is None)
    if arguments.has(guard.writes, abbreviated=True) or _has_output(program, arguments):
        return _CHANGES
    if guard.only is not None and any(name not in guard.only.split() for name, _ in arguments.options):
        return _CHANGES
    if arguments.has(guard.runs, abbreviated=True):
        return _RUNS
    if program == "less" and any(text.startswith("+") for text in arguments.texts):
        return _RUNS
    values = [value for _, value in arguments.options if value and not value.splits]
    return _unless_open([word for word in words if word not in values[:16]])


def _has_output(program: str, arguments: Arguments) -> bool:
    if program == "date":
        return any(word.static and not word.value.startswith("+") for word in arguments.operands)
    if program == "nvidia-smi":
        # `-lgc=0` is not `-l` with a value.
        intervals = all(word.value.isdigit() for word in arguments.values("-l"))
        return not (intervals and GPU_REPORTS.issuperset(arguments.texts))
    most = GUARDS[program].operands
    return most is not None and sum(1 + word.glob for word in arguments.operands) > most


def _unless_open(words: Sequence[Word]) -> Verdict:
    return OPEN_ARGUMENT if any(word.may_be_option for word in words) else OBSERVE


class Search(NamedTuple):
    verdict: Verdict
    found: list[Word]  # stand-ins for the paths that it finds
    commands: list[list[Word]]
    outputs: list[Word]


_FIND_NAMES = names("-name -iname")
_FIND_FILTERS = _FIND_NAMES | names(
    """-path -ipath -wholename -regex -iregex -mtime -mmin -atime -amin -ctime -cmin -newer -size -user -perm
    -lname"""
)


def find(words: Sequence[Word]) -> Search:
    roots: list[Word] = []
    commands, outputs = [], []
    verdict, pattern, in_roots, negated = OBSERVE, "", True, False
    rest = iter(words)
    for word in rest:
        text = word.value
        if word.may_be_option:
            verdict = verdict.at_least(OPEN_ARGUMENT)
        if in_roots and text in ("-H", "-L", "-P"):
            continue
        in_roots = in_roots and not text.startswith(("-", "(", "!"))
        if in_roots:
            roots.append(word)
        elif text in ("-exec", "-execdir", "-ok", "-okdir"):
            command: list[Word] = []
            for item in rest:
                if item.value == ";" or (item.value == "+" and command[-1:] == [literal("{}")]):
                    break
                if item.may_be_option:  # it could end the command and begin another action
                    verdict = verdict.at_least(OPEN_ARGUMENT)
                command.append(item)
            commands.append(command)
        elif text == "-delete":
            verdict = REMOVE
        elif text in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            verdict = verdict.at_least(WRITE)
            outputs.append(next(rest, literal("")))
        elif text in _FIND_FILTERS:
            value = next(rest, literal(""))
            verdict = verdict.at_least(OPEN_ARGUMENT if value.splits else None)
            pattern = value.value if text in _FIND_NAMES and not negated else pattern or UNKNOWN
        elif text == "-empty":
            pattern = pattern or UNKNOWN
        negated = text in ("!", "-not")
    below = "/*" if pattern in ("", "*") else f"/{UNKNOWN}/{pattern}"
    found = [root._replace(value=root.value + below, glob=True) for root in roots or [literal(".")]]
    return Search(verdict, found, commands, outputs)
