"""Judges what sets a variable or evaluates one, since either can change what runs."""

import re
from collections.abc import Sequence

from .lexer import ASSIGNMENT
from .options import parse
from .paths import Scope
from .results import Verdict
from .tables.places import STEERING_VARIABLE
from .tables.programs import DECLARERS
from .words import GAP, MAX_EXPANSIONS, UNKNOWN, Word, as_source

_STEERS = Verdict("unknown", "sets a variable that changes what runs")
_EVALUATES = Verdict("unknown", "evaluates text that can run commands")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


class Variables:
    """Bash evaluates a variable that arithmetic names, and runs any substitution in its subscripts."""

    def __init__(self) -> None:
        self._not_numbers = {"_", "REPLY", "MAPFILE", "OPTARG", "BASH_REMATCH"}
        self._evaluated: set[str] = set()

    def store(self, name: str, values: list[str], scope: Scope, *, is_number: bool = False) -> Verdict | None:
        scope.variables[name] = values[:MAX_EXPANSIONS]
        if not _NAME.fullmatch(name) or STEERING_VARIABLE.fullmatch(name):
            return _STEERS
        if any("[" in value and ("$(" in value or "`" in value) for value in values):
            return _EVALUATES
        if not is_number and not all(value.lstrip("-").isdigit() for value in values):
            self._not_numbers.add(name)
            if name in self._evaluated:  # a loop can bring the arithmetic round again
                return _EVALUATES
        return None

    def assign(self, word: Word, scope: Scope) -> Verdict | None:
        if not (match := ASSIGNMENT.match(word.value)):
            return _STEERS
        values = [UNKNOWN] if match[2] or match[3] else scope.values(word.tail(match.end()))
        is_sum = word.text.startswith(match[0] + "$((") and word.value[match.end() :] == UNKNOWN
        verdict = self.store(match[1], values, scope, is_number=is_sum)
        return verdict or (self.evaluate(as_source(match[2])) if match[2] else None)

    def evaluate(self, expression: str) -> Verdict | None:
        names = _NAME.findall(expression)
        self._evaluated.update(names)
        if re.search(r"\$\((?!\()|`|\$\{?[0-9@*]", expression) or self._not_numbers.intersection(names):
            return _EVALUATES
        return _STEERS if "=" in expression and any(map(STEERING_VARIABLE.fullmatch, names)) else None

    def builtin(self, program: str, words: Sequence[Word], scope: Scope) -> Verdict | None:
        if program in DECLARERS:
            return self._declare(program, words, scope)
        if program == "let":
            return self.evaluate(" ".join(as_source(word.value) for word in words))
        if program in ("printf", "wait") and words:
            if program == "printf" and words[0].may_be_option:
                return _EVALUATES
            for name in parse(words, "-v -p", stop=True).values("-v -p"):
                return self.store(name.value, [UNKNOWN], scope)
        elif program in ("test", "[", "[["):
            for index, word in enumerate(words[1:], 1):
                before = words[index - 1]
                if before.value == "-v" and not _NAME.fullmatch(word.value):
                    return _EVALUATES
                compares = program == "[[" and (before.value in _COMPARISONS or word.value in _COMPARISONS)
                if compares and (verdict := self.evaluate(f"{before.text} {word.text}")):
                    return verdict
        elif program == "set" and parse(words, stop=True).has("-k"):
            return _STEERS
        return None

    def _declare(self, program: str, words: Sequence[Word], scope: Scope) -> Verdict | None:
        reads = program in ("read", "mapfile", "readarray")
        arguments = parse(words, "-a -d -i -n -N -p -t -u -C -c -O" if program == "read" else "")
        verdict = _EVALUATES if arguments.has("-C" if reads else "-n -i") else None
        for word in arguments.operands[program == "getopts" :] + arguments.values("-a"):
            if "=" in word.value.partition(GAP)[0]:
                verdict = self.assign(word, scope) or verdict
                if arguments.has("-a -A") and ("$(" in word.value or "`" in word.value):
                    verdict = _EVALUATES
            elif reads or program in ("unset", "getopts", "local"):
                verdict = self.store(word.value, [UNKNOWN], scope) or verdict
            elif not _NAME.fullmatch(word.value):
                verdict = _STEERS
        return verdict
