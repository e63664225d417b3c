"""Works out which path a word names, and whether it is a secret or vital to the machine."""

import posixpath
from fnmatch import fnmatchcase

from .scanner import Budget
from .tables import places
from .words import GAP, HOLE, MAX_EXPANSIONS, UNKNOWN, Word, as_source

_MAX_PATH = 4096


def _tidy(path: str) -> str:
    if path.startswith("~"):  # normpath would cancel `~/..`
        home, _, rest = path.partition("/")
        rest = posixpath.normpath(rest.lstrip("/"))
        return home if rest == "." else f"{home}/{rest}"
    if GAP in path and ".." in path:
        return path
    path = posixpath.normpath(path)
    return "./" + path if path.startswith("~") else path.replace("//", "/")


def _matches(pattern: str, name: str) -> bool:
    if "*" not in pattern and "?" not in pattern and "[" not in pattern:
        return pattern == name
    return (
        len(pattern) < 64 and pattern.startswith(".") == name.startswith(".") and fnmatchcase(name, pattern)
    )


def _names(path: str, target: str) -> bool:
    """Whether the glob `path` can name `target`."""
    return path.count("/") == target.count("/") and all(map(_matches, path.split("/"), target.split("/")))


class Scope:
    """The folder and variables that earlier commands have set. They only ever add to a verdict."""

    def __init__(self, home: str, cwd: str, budget: Budget) -> None:
        self._budget = budget
        self.home = _tidy(home) if home.startswith("/") else ""
        self.cwd = cwd
        self.folder = "."
        self.variables: dict[str, list[str]] = {}

    def copy(self) -> "Scope":
        scope = Scope(self.home, self.cwd, self._budget)
        scope.folder, scope.variables = self.folder, dict(self.variables)
        return scope

    def values(self, word: Word) -> list[str]:
        """What the word can be, with known variables filled in."""
        if word.static or word.value.count(GAP) > 16:
            return ["./" + word.value if word.quoted_tilde else word.value]
        values = [""]
        for index, piece in enumerate(HOLE.split(word.value)):
            choices = [piece]
            if index % 2:
                default = {"HOME": "~", "PWD": self.folder}.get(piece, GAP + piece + GAP)
                choices = self.variables.get(piece) or [default]
            values = [value + choice for value in values for choice in choices][:MAX_EXPANSIONS]
            self._budget.spend(len(values) // 4)
            values = [value if len(value) < _MAX_PATH else UNKNOWN for value in values]
        return values

    def paths(self, word: Word) -> list[str]:
        return [self.path(value) for value in self.values(word) if value]

    def path(self, value: str) -> str:
        if not value.startswith(("/", "~", GAP)):
            value = f"{self.folder}/{value}"
        return self._from_home(_tidy(value))

    def _from_home(self, path: str) -> str:
        if self.home not in ("", "/") and (path + "/").startswith(self.home + "/"):
            return "~" + path[len(self.home) :]
        return path

    def absolute(self, path: str) -> str:
        if path.startswith("~/.."):
            path = (self.home or "/home/user") + path[1:]
        elif self.cwd and not path.startswith(("/", "~", GAP)):
            path = f"{self.cwd}/{path}"
        return self._from_home(_tidy(path))

    def change_folder(self, word: Word | None) -> None:
        paths = self.paths(word) if word and word.value != "-" else []
        self.folder = paths[0] if len(paths) == 1 and len(paths[0]) < _MAX_PATH else UNKNOWN

    def located(self, word: Word) -> list[str]:
        return [self.absolute(path) for path in self.paths(word)]

    def secrets(self, word: Word) -> list[str]:
        return [as_source(path) for path in self.paths(word) if _is_secret(self.absolute(path))]

    def is_vital_tree(self, path: str, *, homes: bool = True) -> bool:
        """Whether `path` is all of the system, of one of its main folders, or of a home."""
        while path.endswith(("/*", "/**", "/.*")):
            path = path.rpartition("/")[0] or "/"
        if places.HOME.fullmatch(path):
            return homes
        if not path.startswith("/"):
            return False
        return self.home.startswith(path + "/") or any(_names(path, tree) for tree in places.VITAL_TREES)


def is_vital_file(path: str) -> bool:
    return bool(places.VITAL_FILE.fullmatch(path))


def _is_secret(path: str) -> bool:
    pieces = path.split("/")
    name = pieces[-1]
    if len(path) > _MAX_PATH or len(name) > 255 or places.PUBLIC_NAME.fullmatch(name):
        return False
    if places.SECRET_NAME.fullmatch(name) or places.SECRET_PATH.fullmatch(path):
        return True
    if path.startswith("/") and name.strip("*") and any(_names(path, file) for file in places.SYSTEM_SECRETS):
        return True
    for index, piece in enumerate(pieces):
        if piece.startswith(".") and piece.strip("."):
            below = pieces[index:]
            in_home = bool(places.HOME.fullmatch("/".join(pieces[:index])))
            same = _matches if in_home else str.__eq__
            for store in places.HOME_SECRETS if in_home else places.UNMISTAKABLE_SECRETS:
                if len(below) >= len(store) and all(map(same, below, store)):
                    return True
    return False
