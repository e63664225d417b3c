"""Asks AppArmor's own parser what a profile means, without loading it."""

import os
import re
import subprocess

from sandbox_kernel.policy.paths import READ, WRITE
from support.tools import need

_BITS = {READ: 0x4, WRITE: 0x2}
_RULE = re.compile(rb"^rule: (.*?)  ->  .*?( deny)? \(0x([0-9a-f]+)/", re.MULTILINE)


def compiled(text):
    """A function that says whether the profile allows an access."""
    command = [need("apparmor_parser"), "--skip-kernel-load", "--skip-cache", "--dump=rule-exprs"]
    dump = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stderr
    rules = [(re.compile(pattern), bool(deny), int(bits, 16)) for pattern, deny, bits in _RULE.findall(dump)]

    def allows(path, want):
        raw = os.fsencode(path)
        return {deny for pattern, deny, bits in rules if bits & _BITS[want] and pattern.fullmatch(raw)} == {
            False
        }

    return allows
