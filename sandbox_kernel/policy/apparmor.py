"""Writes file rules and a network mode as an AppArmor profile.

In AppArmor a denial beats any allowance, however deep. So a closed folder with something open beneath it is
denied name by name, with patterns that match every name but those that lead to what is open.
"""

import hashlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from .paths import READ, WRITE, FileRules, lineage, parent

_ALLOWED = {READ: "rmkix", WRITE: "wl"}
_DENIED = {READ: "rmkx", WRITE: "wl"}
_AND_BENEATH = "{,/,/**}"
_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/")


class Profile(NamedTuple):
    """`family` starts the name of every profile for this workspace. The rest is a digest of the rules."""

    name: str
    family: str
    text: str


def _literal(raw: bytes) -> str:
    return "".join(chr(byte) if byte in _PLAIN else f"\\x{byte:02x}" for byte in raw)


def _all_but(names: set[bytes], start: bytes) -> Iterator[str]:
    """Patterns for each name that begins with `start` and is none of these, and for all beneath it."""
    if start and start not in names:
        yield _literal(start) + _AND_BENEATH
    following = {name[len(start)] for name in names if name.startswith(start) and name != start}
    # Only at the start of a class does the parser take a dash for itself.
    excluded = sorted({*following, ord("/")}, key=lambda byte: (byte != ord("-"), byte))
    yield f"{_literal(start)}[^{_literal(bytes(excluded))}]**"
    for byte in sorted(following):
        yield from _all_but(names, start + bytes([byte]))


def _file_rules(files: FileRules, want: int) -> Iterator[str]:
    homes = files.base.dotted if want == WRITE else ()
    dotted = {name for home in homes for name in (home, *files.through_mounts(home))}
    nodes = sorted({step for point in (*files.points, *dotted) for step in lineage(point)})
    allowed = {node for node in nodes if files.check(node, want).allowed}
    leading = {step for node in allowed for step in lineage(node)}

    def walk(node: str, covered: bool) -> Iterator[str]:
        path = _literal(os.fsencode(node.rstrip("/")))
        whole = path + _AND_BENEATH if path else "/{,**}"
        children = [child for child in nodes if child != "/" and parent(child) == node]
        closed: list[bytes] = []
        if node in allowed:
            yield from () if covered else [f'"{whole}" {_ALLOWED[want]},']
            closed = [b"."] if node in dotted else []
        elif covered and node not in leading:
            yield f'audit deny "{whole}" {_DENIED[want]},'
            return
        elif covered:
            yield f'audit deny "{path}{{,/}}" {_DENIED[want]},'
            closed = [b""]
        for start in closed:
            kept = {os.fsencode(os.path.basename(child)) for child in children if child in leading}
            yield from (f'audit deny "{path}/{rest}" {_DENIED[want]},' for rest in _all_but(kept, start))
        for child in children:
            is_closed = any(os.fsencode(os.path.basename(child)).startswith(start) for start in closed)
            if child in leading or not is_closed:
                yield from walk(child, covered or node in allowed)

    return walk("/", False)


def _digest(text: str, size: int) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:size]


def profile_for(files: FileRules, network: str, workspace: str) -> Profile:
    sockets = ["network unix,", "network netlink,"] if network == "deny" else ["network,"]
    sections = [
        ["# The other layers keep these to the sandbox's own processes.", "signal,", "ptrace,", "unix,"],
        [f"# The network mode is {'deny' if network == 'deny' else 'left to the other layers'}.", *sockets],
        ["# Reading and running.", *_file_rules(files, READ)],
        ["# Writing.", *_file_rules(files, WRITE)],
    ]
    body = "\n".join("".join(f"  {line}\n" for line in section) for section in sections)
    family = f"sandbox-kernel-{_digest(workspace, 12)}-"
    name = family + _digest(body, 24)
    return Profile(
        name,
        family,
        f"# For the commands of sandbox-kernel in {_literal(os.fsencode(workspace))}\n"
        "# Save it in /etc/apparmor.d, and load it with apparmor_parser -r.\n"
        "abi <abi/3.0>,\n\n"
        f"profile {name} flags=(attach_disconnected, mediate_deleted) {{\n{body}}}\n",
    )


def bubblewrap_profile(bwrap: str) -> str:
    return (
        "# Lets bubblewrap make user namespaces where AppArmor restricts them, as on Ubuntu 24.04.\n"
        "# Save it as /etc/apparmor.d/bwrap-userns, and load it with apparmor_parser -r.\n"
        "abi <abi/4.0>,\n\n"
        f'profile bwrap-userns "{_literal(os.fsencode(bwrap))}" flags=(unconfined) {{\n  userns,\n}}\n'
    )
