"""Compiles a table of system call rules into a seccomp program."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import seccomp, syscalls

_LOAD, _AND, _RETURN = 0x20, 0x54, 0x06
_IF_EQUAL, _IF_GREATER, _IF_ANY_BIT = 0x15, 0x25, 0x45
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALL = 0xFFFFFFFF
_ENOSYS = 38

Instruction = tuple[int, int, int, int]


class Test(NamedTuple):
    """A test of one 32-bit half of an argument. The kernel reads an `int` from the low half alone."""

    offset: int
    jump: int
    value: int
    mask: int = _ALL
    wanted: bool = True


def equals(argument: int, value: int, mask: int = _ALL) -> Test:
    return Test(_ARGUMENTS + 8 * argument, _IF_EQUAL, value & _ALL, mask)


def differs(argument: int, value: int) -> Test:
    return equals(argument, value)._replace(wanted=False)


def has_any(argument: int, bits: int, *, high: bool = False) -> Test:
    return Test(_ARGUMENTS + 8 * argument + 4 * high, _IF_ANY_BIT, bits)


# The first clause whose tests all pass gives the action; with none, the call is allowed.
Clause = tuple[Sequence[Test], int]


def if_pointer(argument: int, action: int, *also: Test) -> list[Clause]:
    return [([has_any(argument, _ALL, high=high), *also], action) for high in (False, True)]


def _clause(tests: Sequence[Test], action: int) -> list[Instruction]:
    code: list[Instruction] = [(_RETURN, 0, 0, action)]
    for test in reversed(tests):
        skip = len(code)
        code.insert(0, (test.jump, 0, skip, test.value) if test.wanted else (test.jump, skip, 0, test.value))
        if test.mask != _ALL:
            code.insert(0, (_AND, 0, 0, test.mask))
        code.insert(0, (_LOAD, 0, 0, test.offset))
    return code


def compile_rules(rules: Mapping[str, Sequence[Clause]], machine: str = syscalls.MACHINE) -> bytes:
    """Other system call ABIs kill the process, and calls newer than our table do not exist."""
    numbers = syscalls.numbers(machine)
    code: list[Instruction] = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, syscalls.ARCHITECTURES[machine][1]),
        (_RETURN, 0, 0, seccomp.KILL_PROCESS),
        (_LOAD, 0, 0, _NUMBER),
        (_IF_GREATER, 0, 1, syscalls.LAST_KNOWN),
        (_RETURN, 0, 0, seccomp.ERRNO | _ENOSYS),
    ]
    for name, clauses in rules.items():
        if name in numbers and clauses:
            body = [instruction for clause in clauses for instruction in _clause(*clause)]
            body += _clause([], seccomp.ALLOW) if clauses[-1][0] else []
            code += [(_IF_EQUAL, 0, len(body), numbers[name]), *body]
    code.append((_RETURN, 0, 0, seccomp.ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code)
