"""Walks the commands of a text, following wrappers and nested scripts, and collects a part for each."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from . import files
from .judge import arguments_of, canonical, is_known, judge
from .options import parse
from .paths import Scope
from .results import RANK, Classification, Part, Verdict
from .scanner import MAX_DEPTH, MAX_LENGTH, Budget, Command, Note, TooMuch, scan
from .tables import places
from .tables.programs import OBSERVE, SERVICE, UNREADABLE
from .tables.subcommands import INSTALLERS
from .unwrap import Wrapping, unwrap
from .variables import Variables
from .words import GAP, UNKNOWN, Word, as_source, literal, without_marks

_REDEFINED = Verdict("unknown", "runs a function that this text defines")
_IMPOSTOR = Verdict("unknown", "is not the system's own program")
_ASSIGNS = Verdict("observe", "sets a variable")
_DESCRIPTOR = re.compile(r"[0-9]+-?|-")


class _Site(NamedTuple):
    """Where a command stands."""

    line: int
    depth: int
    scope: Scope
    elevated: bool = False


def classify(command: str | Sequence[str], *, home: str = "", cwd: str = "") -> Classification:
    """Say what shell text or an argv list can do. Never raises: what cannot be read is `unknown`.

    With `home` and `cwd`, a literal spelling of the home folder and relative paths are understood too.
    """
    walk = _Walk()
    try:
        walk.start(command, _Site(1, 0, Scope(home, cwd, Budget())))
    except TooMuch as limit:
        walk.unread(str(limit), 1)
    except Exception as error:  # fail closed, whatever the cause
        walk.unread(f"could not be read ({type(error).__name__})", 1)
    if not walk.parts:
        return Classification("observe", "", "runs nothing", ())
    worst = max(walk.parts, key=lambda part: RANK[part.capability])
    return Classification(worst.capability, worst.program, worst.reason, tuple(walk.parts), walk.complete)


class _Walk:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.complete = True
        self._budget = Budget()
        self._variables = Variables()
        self._functions: set[str] = set()

    def start(self, command: object, site: _Site) -> None:
        items = [command] if isinstance(command, str) else command
        if not isinstance(items, Sequence) or not items:
            raise TooMuch("is neither text nor a list of words")
        if len(items) > MAX_LENGTH or sum(len(item) for item in items if isinstance(item, str)) > MAX_LENGTH:
            raise TooMuch("is too long to read")
        if not all(isinstance(item, str) and "\0" not in item for item in items):
            self.unread("holds a NUL byte or something that is not text", 1)
        words = [
            literal(without_marks(item.replace("\0", ""))) if isinstance(item, str) else Word("?", UNKNOWN)
            for item in items
        ]
        if isinstance(command, str):
            self._script(words[0].value, site)
        else:
            self._run(words, Command(1), site)

    def unread(self, reason: str, line: int) -> None:
        if self.complete:
            self.parts.append(Part("unknown", "", reason, (), line, ()))
        self.complete = False

    def _add(
        self, verdict: Verdict, program: str, words: Sequence[Word], site: _Site, leading: Sequence[str] = ()
    ) -> None:
        self.parts.append(
            Part(
                verdict.capability,
                program,
                verdict.reason,
                tuple(word.text for word in words),
                site.line,
                tuple(leading),
                verdict.route,
                verdict.needs_root and not site.elevated,
                site.elevated,
                verdict.secrets,
                verdict.install,
            )
        )

    def _script(self, text: str, site: _Site) -> None:
        scopes = [site.scope]
        # The lines of a nested script are not those of the outermost text.
        nested = site.depth > 0
        for item in scan(text, site.line, site.depth, self._budget if nested else Budget()):
            here = site._replace(line=site.line if nested else item.line, scope=scopes[-1])
            if isinstance(item, Command):
                self._command(item, here)
            elif item.kind == "enter":
                scopes.append(here.scope.copy())
            elif item.kind == "leave":
                scopes.pop()
            else:
                self._note(item, here)

    def _note(self, note: Note, site: _Site) -> None:
        verdict, variables = None, self._variables
        if note.kind == "unread":
            self.unread(note.text, site.line)
        elif note.kind == "opaque":
            verdict = Verdict("unknown", note.text)
        elif note.kind == "fork-bomb":
            verdict = Verdict("critical", "starts processes without end")
        elif note.kind == "arithmetic":
            verdict = variables.evaluate(note.text)
        elif note.kind == "assign":
            verdict = variables.store(note.text, [UNKNOWN], site.scope)
        elif note.kind == "loop":
            values = [value for word in note.words[3:] for value in site.scope.values(word)]
            counts = len(note.words) == 4 and bool(re.fullmatch(r"\$\(seq[ 0-9]+\)", note.words[3].text))
            verdict = variables.store(note.text, values or [UNKNOWN], site.scope, is_number=counts)
        elif note.kind == "test":
            verdict = variables.builtin("[[", note.words, site.scope) or OBSERVE
        elif note.kind == "function":
            self._functions.add(note.text)
            verdict = Verdict("unknown", "redefines a command") if is_known(note.text) else None
        if verdict:
            self._add(verdict, "", note.words, site)

    def _command(self, command: Command, site: _Site) -> None:
        for operator, target in command.redirects:
            self._redirect(operator, target, command, site)
        self._assign(command.assignments, site._replace(scope=site.scope.copy()) if command.words else site)
        if command.words:
            self._run(command.words, command, site)
        elif command.assignments:
            self._add(_ASSIGNS, "", command.assignments, site)

    def _assign(self, assignments: Sequence[Word], site: _Site) -> None:
        for word in assignments:
            if verdict := self._variables.assign(word, site.scope):
                self._add(verdict, "", [word], site)

    def _redirect(self, operator: str, target: Word, command: Command, site: _Site) -> None:
        if operator.endswith("&") and _DESCRIPTOR.fullmatch(target.value):
            return
        verdict = OBSERVE
        if target.value.startswith(("/dev/tcp/", "/dev/udp/")):
            verdict = Verdict("unknown", "opens a network connection")
        elif ">" in operator and not places.NOT_FILES.fullmatch(target.value):
            verdict = Verdict("modify", "writes a file").at_least(files.writing([target], site.scope))
        if "<" in operator:
            verdict = verdict.at_least(files.reading([target], site.scope))
        if verdict.capability != "observe":
            program = _base_name(command.words[0]) if command.words else ""
            self._add(verdict, program, [literal(operator), target], site)

    def _run(self, words: Sequence[Word], command: Command, site: _Site, interpreter: int = 0) -> None:
        """Judge one simple command. `interpreter` counts the words of a leading `python -m`."""
        if site.depth > MAX_DEPTH:
            self.unread("is nested too deeply to read", site.line)
            return
        if site.depth:
            self._budget.spend(len(words) + sum(len(word.value) for word in words) // 200)
        head, rest = words[interpreter], words[interpreter + 1 :]
        name = _base_name(head)
        program = canonical(name)
        if not interpreter and program in ("python", "pypy", "ipython", "") and (module := _module(words)):
            if head.may_be_option:
                self._add(UNREADABLE, "", words, site)
            self._run(
                [*words[: module[0]], *module[1]], command, site._replace(depth=site.depth + 1), module[0]
            )
            return
        if not name:
            self._add(Verdict("unknown", "runs a program that cannot be read in advance"), "", words, site)
            for value in site.scope.values(head) if not head.static else ():
                if GAP not in value and value.split():
                    known = [*map(literal, value.split()), *rest]
                    self._run(known, command, site._replace(depth=site.depth + 1))
            if verdict := files.reading(rest, site.scope):
                self._add(verdict, "", words, site)
            return
        arguments = arguments_of(program, rest)
        if wrapping := unwrap(program, rest, command):
            verdict = _with_files(wrapping, site.scope)
        else:
            verdict = judge(program, words[0].text, rest, arguments)
            if head.value.startswith("/etc/init.d/"):
                verdict = SERVICE
            verdict = files.judge_files(program, rest, verdict, site.scope)
            verdict = verdict.at_least(self._variables.builtin(program, rest, site.scope))
        if name in self._functions:
            verdict = (
                _REDEFINED if not is_known(program) and not verdict.secrets else verdict.at_least(_REDEFINED)
            )
        folder = head.value.rpartition("/")[0]
        is_system = name == program and ("/" not in head.value or folder in places.PROGRAM_FOLDERS)
        if verdict.capability == "observe" and not is_system:
            verdict = verdict.at_least(_IMPOSTOR)
        self._add(verdict, name, words, site, [program if is_known(program) else name, *arguments.texts])
        if wrapping:
            self._follow(
                wrapping, command, site, shares_scope=program in ("eval", "command", "builtin", "time")
            )
        elif program in ("cd", "pushd", "popd"):
            default = literal("~") if program == "cd" else None
            site.scope.change_folder(arguments.operands[0] if arguments.operands else default)

    def _follow(self, wrapping: Wrapping, command: Command, site: _Site, shares_scope: bool) -> None:
        scope = site.scope if shares_scope else site.scope.copy()
        site = _Site(site.line, site.depth + 1, scope, site.elevated or wrapping.verdict.route == "privilege")
        self._assign(wrapping.assignments, site)
        for folder in wrapping.folder:
            scope.change_folder(folder)
        for index, parameter in enumerate(wrapping.parameters[:10]):
            scope.variables[str(index)] = scope.values(parameter)
        for inner in wrapping.commands:
            if inner:
                self._run(inner, command, site)
        for script in wrapping.scripts:
            if not script.static:
                self._add(UNREADABLE, "", [script], site)
            self._script(as_source(script.value), site)


def _with_files(wrapping: Wrapping, scope: Scope) -> Verdict:
    return (
        wrapping.verdict.at_least(files.reading(wrapping.reads, scope))
        .at_least(files.writing(wrapping.writes, scope))
        .at_least(files.wiping(wrapping.removes, scope))
    )


def _base_name(word: Word) -> str:
    name = word.value.rpartition("/")[2]
    return "" if GAP in name else name


def _module(words: Sequence[Word]) -> tuple[int, list[Word]] | None:
    """For `python -m TOOL ...` with an installer: how many words come before it, and the rest."""
    for index, word in enumerate(words[1:8], 1):
        if match := re.fullmatch(r"-[BEIOPSbdqsuv]*m(.*)", word.value):
            if parse(words[1:index], "-W -X -c", stop=True).operands:
                return None
            rest = [word.tail(match.start(1))] if match[1] else []
            rest += words[index + 1 :]
            if rest and rest[0].value in INSTALLERS:
                return index + (not match[1]), rest
            return None
    return None
