"""Judges a command by the files that it names: secrets that it reads, and vital files that it harms."""

import re
from collections.abc import Iterable, Sequence

from .options import Arguments, parse
from .paths import Scope, is_vital_file
from .results import Verdict
from .tables import places
from .tables.programs import COPIERS, WRITE_ONLY
from .tables.readers import GUARDS, NAME_ONLY, PATTERN_FIRST, VALUED
from .words import GAP, Word

_WIPES = Verdict("critical", "destroys the system or a home folder")
_OVERWRITES = Verdict("critical", "overwrites a disk or a vital system file")
_LOGIN = Verdict("credential", "changes login keys")

_OUTPUT_OPTIONS = "-o -O -out -keyout --output --output-document"
_TEXT_OPTIONS = """-e -m -g -x -H -F -v --regexp --expression --message --grep --glob --exclude --exclude-dir
    --filter --header"""
_PATH_PREFIX = re.compile(r"file://|(?:[\w.-]+=)?@|[\w.-]+=<?")


def reading(words: Iterable[Word], scope: Scope) -> Verdict | None:
    secrets = tuple(dict.fromkeys(secret for word in words for secret in scope.secrets(word)))
    return Verdict("credential", "reads a secret", secrets=secrets) if secrets else None


def writing(words: Iterable[Word], scope: Scope) -> Verdict | None:
    paths = [path for word in words for path in scope.located(word)]
    if any(map(is_vital_file, paths)):
        return _OVERWRITES
    return _LOGIN if any(map(places.LOGIN_FILES.fullmatch, paths)) else None


def wiping(words: Iterable[Word], scope: Scope, *, homes: bool = True) -> Verdict | None:
    paths = (path for word in words for path in scope.located(word))
    return _WIPES if any(scope.is_vital_tree(path, homes=homes) for path in paths) else None


def judge_files(program: str, words: Sequence[Word], verdict: Verdict, scope: Scope) -> Verdict:
    if program in NAME_ONLY or not words:
        return verdict
    arguments = parse(words, VALUED.get(program) or (GUARDS[program].valued if program in GUARDS else ""))
    verdict = verdict.at_least(reading(_inputs(program, arguments), scope))
    if verdict.capability == "observe":
        return verdict
    return verdict.at_least(writing(_outputs(program, arguments), scope)).at_least(
        _wipes(program, arguments, scope)
    )


def _destination(program: str, arguments: Arguments) -> list[Word]:
    if program not in COPIERS or len(arguments.operands) < 2 or arguments.has("-t --target-directory"):
        return []
    return arguments.operands[-1:]


def _inputs(program: str, arguments: Arguments) -> list[Word]:
    if program in WRITE_ONLY:
        return []
    operands = arguments.operands
    if program in PATTERN_FIRST and not arguments.has(PATTERN_FIRST[program]):
        operands = operands[1:]
    elif _destination(program, arguments):
        operands = operands[:-1]
    elif program == "git" and not {"add", "show", "diff", "hash-object"}.intersection(arguments.texts[:1]):
        return []
    skipped = f"{_OUTPUT_OPTIONS} {_TEXT_OPTIONS} -t --target-directory".split()
    inputs = []
    for word in operands + [value for name, value in arguments.options if value and name not in skipped]:
        if prefix := _PATH_PREFIX.match(word.value):
            if prefix[0] == "of=":
                continue
            word = word.tail(prefix.end())
        elif program in ("docker", "podman") and ":" in word.value:  # a volume
            word = word._replace(value=word.value.partition(":")[0])
        is_prose = " " in word.value and not word.value.startswith(("/", "~", ".", GAP))
        if "://" not in word.value and not is_prose:
            inputs.append(word)
    return inputs


def _outputs(program: str, arguments: Arguments) -> list[Word]:
    operands = arguments.operands
    if program == "dd":
        return [word.tail(3) for word in operands if word.value.startswith("of=")]
    if program in ("rm", "unlink", "shred", "tee", "truncate", "mv", "sponge", "sudoedit"):
        return operands
    if program == "sed":
        return operands if arguments.has("-i --in-place") else []
    if program in ("chmod", "chown", "chgrp"):
        return [word for word in operands if word.value.startswith("/etc/")]
    if program in COPIERS:
        return _destination(program, arguments) + arguments.values("-t --target-directory")
    return arguments.values(_OUTPUT_OPTIONS)


def _wipes(program: str, arguments: Arguments, scope: Scope) -> Verdict | None:
    operands = arguments.operands
    if program in ("rm", "shred"):
        if arguments.has("-r -R --recursive", abbreviated=True):
            return wiping(operands, scope)
        return wiping([word for word in operands if word.glob], scope, homes=False)
    if program == "mv":
        return wiping(operands[:-1] if _destination(program, arguments) else operands, scope)
    if program in ("chmod", "chown", "chgrp") and arguments.has("-R --recursive", abbreviated=True):
        return wiping(operands, scope, homes=False)
    if program == "rsync" and any(name.startswith("--del") for name, _ in arguments.options):
        return wiping(_destination(program, arguments), scope)
    return None
