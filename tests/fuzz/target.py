"""A target is a function that raises if the parser mishandles its input, with inputs to start from."""

import json
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import atheris

from support.mutation import ODD_VALUES, damaged_json

DEEP = "[" * 5000 + "]" * 5000


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: Sequence[str | bytes]


class _Logged(logging.Handler):
    """Some parsers catch every error and log it, which must count as a fault too."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.errors = []

    def emit(self, record):
        self.errors.append(record.exc_info[1] if record.exc_info else AssertionError(record.getMessage()))


TARGETS = {}
_logged = _Logged()
logging.getLogger().addHandler(_logged)


def target(*seeds):
    def register(function):
        def check(data):
            function(data)
            if _logged.errors:
                raise _logged.errors[0]

        TARGETS[function.__name__] = Target(check, seeds)
        return function

    return register


def as_text(data):
    return data.decode(errors="surrogateescape")


def variant(data, documents, replacements=ODD_VALUES):
    """One of the documents, damaged as the data says. Changed bytes would seldom still be JSON."""
    source = atheris.FuzzedDataProvider(data)

    def pick(count):
        return source.ConsumeIntInRange(0, count - 1)

    return damaged_json(documents[pick(len(documents))], pick, (*replacements, as_text(data[:-16])))


def json_variant(data, documents):
    """The bytes of a variant, at times nested very deep; or the data itself, if it starts like an object."""
    if data.startswith(b"{"):
        return data
    return json.dumps(variant(data, documents)).replace("[[]]", DEEP).encode()
