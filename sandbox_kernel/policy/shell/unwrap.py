"""Finds what a wrapper, a shell or `find` goes on to run."""

from collections.abc import Sequence
from typing import NamedTuple

from . import texttools
from .lexer import ASSIGNMENT
from .options import Arguments, parse
from .results import Verdict
from .scanner import Command
from .tables.programs import SHELLS, UNREADABLE, USE, WRITE
from .tables.subcommands import INSTALLERS
from .tables.wrappers import PASS, RUNNERS, WRAPPERS
from .words import MAX_EXPANSIONS, UNKNOWN, Word, as_source, literal, unescape

_INPUT = Word("{}", UNKNOWN, splits=True)


class Wrapping(NamedTuple):
    verdict: Verdict
    commands: Sequence[Sequence[Word]] = ()
    scripts: Sequence[Word] = ()
    assignments: Sequence[Word] = ()
    folder: Sequence[Word] = ()
    reads: Sequence[Word] = ()
    writes: Sequence[Word] = ()
    removes: Sequence[Word] = ()
    parameters: Sequence[Word] = ()  # a script's $0, $1...


def unwrap(program: str, words: Sequence[Word], command: Command) -> Wrapping | None:
    if program in WRAPPERS:
        return _wrapper(program, words, command)
    if program in SHELLS:
        return _shell(program, words, command)
    if program == "find":
        search = texttools.find(words)
        commands = [_fill(inner, "{}", search.found) for inner in search.commands]
        removes = search.found if any(word.value == "-delete" for word in words) else []
        return Wrapping(search.verdict, commands, writes=search.outputs, removes=removes)
    if program == "trap":
        operands = parse(words, stop=True).operands
        return Wrapping(PASS, scripts=[word for word in operands[:-1][:1] if word.value != "-"])
    if program == "alias":
        scripts = [
            word.tail(word.value.find("=") + 1) for word in words if "=" in word.value or not word.static
        ]
        return Wrapping(Verdict("unknown", "redefines a command") if scripts else PASS, scripts=scripts)
    if program in RUNNERS:
        valued = INSTALLERS[program].valued
        operands = parse(words, valued, stop=True).operands
        if operands and operands[0].value == RUNNERS[program]:
            return Wrapping(USE, [parse(operands[1:], valued, stop=True).operands])
    return None


def _joined(words: Sequence[Word]) -> Word:
    return Word(" ".join(word.text for word in words), " ".join(word.value for word in words))


def _fill(words: Sequence[Word], marker: str, items: Sequence[Word]) -> list[Word]:
    filled: list[Word] = []
    for word in words:
        if word.value == marker:
            filled += (item._replace(text=word.text) for item in items[:MAX_EXPANSIONS])
        elif marker in word.value:  # still readable as a script, but no longer static
            opens = items[0].splits and word.value.startswith(marker)
            filled.append(word._replace(value=f"{word.value}\n{UNKNOWN}", splits=word.splits or opens))
        else:
            filled.append(word)
    return filled


def _printed(command: Command) -> list[Word]:
    """What the command reads on its standard input, if that is plain from the text."""
    if command.stdin:
        return [command.stdin]
    if not command.feeder or not command.feeder.words:
        return []
    name, *words = command.feeder.words
    if name.value in ("echo", "printf"):
        operands = parse(words, stop=True).operands
        if name.value == "printf" and operands and "%" in operands[0].value:
            operands = operands[1:]
        return [word._replace(value=unescape(word.value)) if word.static else word for word in operands]
    if name.value == "find":
        return texttools.find(words).found
    return [command.feeder.stdin] if name.value == "cat" and command.feeder.stdin else []


def _shell(program: str, words: Sequence[Word], command: Command) -> Wrapping:
    words = [
        literal("-" + word.value[1:]) if word.value in ("+e", "+x", "+u", "+o") else word for word in words
    ]
    arguments = parse(words, "-o -O --rcfile --init-file", stop=True)
    operands = arguments.operands
    if arguments.has("--version --help") and not operands:
        return Wrapping(USE)
    # Start-up files are code that the text does not show, and other shells have syntax of their own.
    plain = program in ("sh", "bash", "dash") and not arguments.has(
        "-i -l -k -O --login --rcfile --init-file"
    )
    verdict = PASS if plain and not any(word.glob for word in operands[:1]) else USE
    if arguments.has("-c"):
        return Wrapping(verdict, scripts=operands[:1], parameters=operands[1:])
    if operands and operands[0].value != "-" and not arguments.has("-s"):
        return Wrapping(UNREADABLE._replace(reason="runs a script"), reads=operands)
    if command.stdin and not command.redirects:
        # A command that reads some of this input changes where the shell picks up, even in a comment.
        return Wrapping(USE, scripts=[command.stdin])
    printed = _printed(command)
    return Wrapping(UNREADABLE, scripts=[_joined(printed)] if printed else [])


def _wrapper(program: str, words: Sequence[Word], command: Command) -> Wrapping:
    wrapper = WRAPPERS[program]
    arguments = parse(words, wrapper.valued, stop=True, gnu=True)
    verdict, inner = wrapper.verdict, arguments.operands
    if arguments.has(wrapper.idle):
        return Wrapping(verdict)
    if inner and inner[0].value == "-":
        arguments = parse(inner[1:], wrapper.valued, stop=True, gnu=True)
        inner = arguments.operands
    skip = 0 if program == "runuser" and arguments.has("-u --user") else wrapper.skip
    if any(word.splits for word in words[: len(words) - len(inner) + skip]):
        verdict = verdict.at_least(texttools.OPEN_ARGUMENT)
    if arguments.has(wrapper.writes, abbreviated=True):
        verdict = verdict.at_least(WRITE)
    inner = inner[skip:]
    scripts = arguments.values(wrapper.script)
    if skip and wrapper.script:  # `su USER -c TEXT`
        later = parse(inner, wrapper.valued, stop=True)
        scripts, inner = scripts + later.values(wrapper.script), later.operands
    if split := arguments.values("-S --split-string" if program == "env" else ""):
        return Wrapping(verdict.at_least(USE), scripts=[_joined([literal("env"), *split, *_quoted(inner)])])
    count = 0
    if program in ("env", "sudo", "time"):
        count = next((i for i, word in enumerate(inner) if not _assigns(word)), len(inner))
    assignments, inner = inner[:count], inner[count:]
    if program == "xargs":
        inner = _with_input(inner or [literal("echo")], arguments, command)
    if wrapper.joins and inner:
        if any(word.glob for word in inner):
            verdict = verdict.at_least(texttools.OPEN_ARGUMENT)
        scripts = [_joined(inner)]
        inner = inner if program == "watch" and arguments.has("-x --exec") else []
    if verdict.route == "privilege" and not inner and not scripts and (printed := _printed(command)):
        scripts = [_joined(printed)]
    return Wrapping(
        verdict,
        [inner],
        scripts,
        assignments,
        arguments.values(wrapper.folder),
        reads=arguments.values("-a --arg-file"),
        writes=arguments.values(wrapper.writes),
    )


def _assigns(word: Word) -> bool:
    return bool(ASSIGNMENT.match(word.value)) or (word.static and "=" in word.value)


def _quoted(words: Sequence[Word]) -> list[Word]:
    return [literal("'" + as_source(word.value).replace("'", "'\\''") + "'") for word in words]


def _with_input(inner: list[Word], arguments: Arguments, command: Command) -> list[Word]:
    items = [
        item._replace(text="{}", value=piece)
        for item in _printed(command)
        for piece in item.value.split()[:MAX_EXPANSIONS]
    ]
    if arguments.has("-I -i --replace", abbreviated=True):
        marker = next((word.value for word in arguments.values("-I -i --replace") if word.value), "{}")
        return _fill(inner, marker, [_INPUT, *items])
    return [*inner, *items, _INPUT]
