"""Landlock's three system calls, and what each of its ABI versions can do."""

import struct

from .syscalls import syscall

EXECUTE = 1 << 0
WRITE_FILE = 1 << 1
READ_FILE = 1 << 2
READ_DIR = 1 << 3
REMOVE_DIR = 1 << 4
REMOVE_FILE = 1 << 5
MAKE_CHAR = 1 << 6
MAKE_DIR = 1 << 7
MAKE_REG = 1 << 8
MAKE_SOCK = 1 << 9
MAKE_FIFO = 1 << 10
MAKE_BLOCK = 1 << 11
MAKE_SYM = 1 << 12
REFER = 1 << 13
TRUNCATE = 1 << 14
RESOLVE_UNIX = 1 << 16

TCP = 0b0011
UDP = 0b1100
SCOPES = 0b11

READING = EXECUTE | READ_FILE | READ_DIR
WRITING = (
    WRITE_FILE | TRUNCATE | REMOVE_DIR | REMOVE_FILE | REFER
    | MAKE_DIR | MAKE_REG | MAKE_SOCK | MAKE_FIFO | MAKE_SYM
)  # fmt: skip
# The rights that mean something for a file that is not a folder.
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | RESOLVE_UNIX

# The first ABI with each ability.
ABI_REFER = 2
ABI_TRUNCATE = 3
ABI_TCP = 4
ABI_SCOPES = 6
ABI_UNIX = 9
ABI_UDP = 10

_FILE_RIGHTS_SINCE = {1: REFER - 1, ABI_REFER: REFER, ABI_TRUNCATE: TRUNCATE, ABI_UNIX: RESOLVE_UNIX}
_NETWORK_RIGHTS_SINCE = {ABI_TCP: TCP, ABI_UDP: UDP}
_ASK_VERSION = 1
_RULE_PATH_BENEATH = 1


def abi() -> int:
    return syscall("landlock_create_ruleset", 0, 0, _ASK_VERSION)


def file_rights(abi: int) -> int:
    return sum(rights for since, rights in _FILE_RIGHTS_SINCE.items() if abi >= since)


def network_rights(abi: int) -> int:
    return sum(rights for since, rights in _NETWORK_RIGHTS_SINCE.items() if abi >= since)


def create_ruleset(files: int = 0, network: int = 0, scopes: int = 0) -> int:
    attributes = struct.pack("QQQ", files, network, scopes)
    return syscall("landlock_create_ruleset", attributes, len(attributes))


def allow(ruleset: int, descriptor: int, rights: int) -> None:
    syscall("landlock_add_rule", ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, descriptor))


def restrict_thread(ruleset: int) -> None:
    syscall("landlock_restrict_self", ruleset)
