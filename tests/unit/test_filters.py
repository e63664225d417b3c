import re
import struct
from pathlib import Path

import pytest

from sandbox_kernel.backends.linux import syscalls
from sandbox_kernel.backends.linux.broker.names import Names
from support.tools import unavailable

HEADERS = {"aarch64": "asm-generic/unistd.h", "x86_64": "x86_64-linux-gnu/asm/unistd_64.h"}


@pytest.mark.parametrize("machine", sorted({"aarch64", syscalls.MACHINE}))
def test_system_call_numbers_match_the_kernels_headers(machine):
    if not (header := Path("/usr/include", HEADERS[machine])).exists():
        unavailable("the kernel's headers are not installed")
    known = {
        name: int(number) for name, number in re.findall(r"__NR(?:3264)?_(\w+)\s+(\d+)", header.read_text())
    }
    ours = syscalls.numbers(machine)
    # From 424 on, all architectures share their numbers, and the newest are not in older headers.
    assert {name: known.get(name) for name, number in ours.items() if number <= max(known.values()) - 1} == {
        name: number for name, number in ours.items() if number <= max(known.values()) - 1
    }
    assert not (known.keys() & syscalls.numbers("x86_64").keys()) - ours.keys()


def query(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label for label in name.split(b"."))
    return b"id" + struct.pack("!5H", 0x100, 1, 0, 0, 0) + labels + b"\0" + struct.pack("!HH", kind, 1)


def test_a_name_gets_one_stand_in_address():
    names = Names()
    name, reply = names.answer(query(b"Files.test"))
    assert (name, reply[-4:]) == ("files.test", bytes([198, 18, 0, 1]))
    assert names.name_of("198.18.0.1") == "files.test"
    assert names.answer(query(b"files.test"))[1][-4:] == reply[-4:]
    assert names.answer(query(b"files.test", 28))[1][6:8] == b"\0\0"


def test_a_broken_query_gets_no_reply():
    whole = query(b"files.test")
    assert {Names().answer(whole[:size]) for size in range(len(whole))} == {(None, b"")}
