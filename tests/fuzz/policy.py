"""The shell classifier, host rules, units and redaction."""

from contextlib import suppress
from pathlib import Path

from sandbox_kernel.policy import hosts, units
from sandbox_kernel.policy.errors import PolicyError
from sandbox_kernel.policy.model import CAPABILITIES
from sandbox_kernel.policy.redact import redact, redact_argv
from sandbox_kernel.policy.shell import classify
from sandbox_kernel.policy.shell.scanner import Budget, scan
from sandbox_kernel.policy.shell.words import without_marks

from .target import as_text, target

_TABLE = (Path(__file__).parents[1] / "cases/commands.tsv").read_text().splitlines()
# These are classified, and never run.
COMMANDS = [line.split("\t")[1].replace("\\n", "\n") for line in _TABLE if "\t" in line]
TOKEN = "ghp_" + "a1B2" * 9


@target(*COMMANDS)
def classifier(data):
    text = as_text(data)
    for command in (text, text.split(" ")):
        found = classify(command, home="/home/user", cwd="/home/user/project")
        assert CAPABILITIES.index(found.capability) >= (
            0 if found.complete else CAPABILITIES.index("unknown")
        )
        # It fails closed on an error of its own, but then misses what the rest of the command does.
        assert not [part.reason for part in found.parts if part.reason.endswith("Error)")]


@target(
    *COMMANDS, "cat <<-'A' <<B\n\tx\nA\n$(y)\nB\n", r"echo $'\x41\u00e9\101\cA' ${a:-{b,c}} $((1<<2)) `x`"
)
def lexer(data):
    text = without_marks(as_text(data).replace("\0", ""))
    for item in scan(text, 1, 0, Budget()):
        assert item.line >= 1


@target("*.example.com:443", "[::1]:80", "10.0.0.0/8", "[fd00::/8]:1", "bücher.example.", "fe80::1%eth0", "*")
def host_rules(data):
    text = as_text(data)
    if (host := hosts.canonical_host(text)) is not None:
        assert hosts.canonical_host(host) == host
        assert host.isascii() and host.isprintable()
        assert hosts.parse_host(hosts.endpoint(host, 80)).matches(host, 80)
    try:
        pattern = hosts.parse_host(text)
    except PolicyError:
        return
    assert hosts.parse_host(str(pattern)) == pattern
    assert str(pattern).isascii() and str(pattern).isprintable()
    for other in ("example.com", "10.0.0.1", "::1"):
        pattern.matches(other, 80)


@target("1.5 GiB", "1h 30m", "2e3", ".5ms", "512mb", "9223372036854775807")
def amounts(data):
    readers = {
        units.parse_size: units.format_size,
        units.parse_duration: units.format_duration,
        units.parse_count: str,
    }
    for read, show in readers.items():
        with suppress(PolicyError):
            amount = read("field", as_text(data))
            assert 0 < amount < 2**63
            assert show(amount)


@target(
    "curl -u me:pass https://a:b@example.com -H 'Authorization: Bearer abcdefghijklmnop'",
    'API_KEY="a b" tool --token abc --password=$(cat f); mysql -psecret',
    "-----BEGIN PRIVATE KEY-----\nAAAAAAAAAAAAAAAAAAAA\n-----END PRIVATE KEY----- cookie: a=b; c=d",
)
def redaction(data):
    text = as_text(data)
    assert TOKEN in text or TOKEN not in redact(f"{text} {TOKEN} {text}")
    # Many copies show a pattern whose time is not linear.
    redact(text[:40] * 200)
    argv = text.split(" ")
    assert len(redact_argv(argv)) == len(argv)
