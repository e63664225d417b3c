"""The pure policy core, with seeded properties: nothing that a command or a call can ask for widens it."""

import itertools
import random
from functools import reduce

import pytest

from sandbox_kernel import Limits, Policy, PolicyError
from sandbox_kernel.policy.display import visible
from sandbox_kernel.policy.hosts import canonical_host, parse_host
from sandbox_kernel.policy.layout import Site, file_rules
from sandbox_kernel.policy.model import ACCESSES, DEFAULT_POLICY, SCALES, Ceiling
from sandbox_kernel.policy.network import NetworkRules, network_rules
from sandbox_kernel.policy.paths import DENY, READ, WRITE, lineage

SITE = Site(
    workspace="/home/u/w",
    homes=("/home/u",),
    temp="/private/me/tmp",
    output="/private/me/output",
    cache="/home/u/.cache/w",
    shared_temps=("/tmp",),
    git_folders=("/home/u/w/.git",),
    strict_git=("/home/u/w/.git",),
    hidden=("/home/u/.ssh",),
    protected=("/home/u/w/.git/hooks", "/env"),
    system=("/usr", "/env"),
    sealed={"/private": DENY, "/private/me/tmp": WRITE, "/home/u/.state": DENY},
)
ROOTS = (
    "/home/u/w",
    "/home/u/w/.git",
    "/home/u/w/.git/hooks",
    "/home/u/.ssh",
    "/home/u/.state/x",
    "/home/u/.rc",
)
PLACES = sorted(
    {step for root in (*ROOTS, "/tmp", "/env", "/private/other", "/usr") for step in lineage(f"{root}/a/b")}
)
PROBES = [
    (f"{place.rstrip('/')}{below}" or "/", want)
    for place in PLACES
    for below in ("", "/z")
    for want in (READ, WRITE)
]
HOSTS = (
    "a.test",
    "b.a.test",
    "*.a.test",
    "a.test:22",
    "localhost",
    "localhost:5432",
    "10.0.0.0/8",
    "*",
    "github",
)
ENDPOINTS = list(
    itertools.product(("a.test", "c.b.a.test", "127.0.0.1", "10.1.1.1", "github.com"), (22, 5432))
)


def rules(ceiling=None, **fields):
    return file_rules(Policy(**fields)._over(DEFAULT_POLICY), (), ceiling or Ceiling(), SITE)


@pytest.mark.parametrize(
    ("path", "reading", "writing"),
    [
        ("/home/u/w/a", "allow", "allow"),
        ("/home/u/w/.git/hooks/x", "allow", "ask"),
        ("/home/u/w2", "allow", "ask"),
        ("/home/u/.ssh/id", "ask", "ask"),
        ("/home/u/.state/x", "refuse", "refuse"),
        ("/home/u/w/data/a", "allow", "refuse"),
        ("/home/u/w/data/out/a", "allow", "allow"),
        ("/home/u/w/data/out/.env", "refuse", "refuse"),
    ],
)
def test_the_deepest_rule_wins(path, reading, writing):
    data = "/home/u/w/data"
    files = rules(paths={data: "read", f"{data}/out": "write", f"{data}/out/.env": "deny"})
    assert (files.check(path, READ).action, files.check(path, WRITE).action) == (reading, writing)


def test_opening_a_folder_leaves_what_is_guarded_beneath_it():
    for files in (rules(paths={"/home/u": "write"}), rules().granting([("/home/u", WRITE)])):
        assert files.check("/home/u/notes", WRITE).allowed
        assert files.check("/home/u/.lesshst", WRITE).allowed
        assert not files.check("/home/u/.anything", WRITE).allowed
        assert not files.check("/home/u/.ssh/id", READ).allowed


def test_protection_does_not_reopen_what_is_denied():
    assert rules(paths={"/home/u": "deny"}).check("/home/u/.rc", READ).action == "refuse"
    assert not rules(baseline="deny").check("/home/u/.rc", READ).allowed


def any_policy(chance):
    fields = {name: chance.choice([None, *scale]) for name, scale in SCALES.items()}
    paths = {chance.choice(PLACES): chance.choice(ACCESSES) for _ in range(chance.randrange(4))}
    hosts = chance.choice([None, chance.sample(HOSTS, chance.randrange(3))])
    return Policy(**fields, paths=paths, allow_hosts=hosts)


def any_grants(chance):
    return [(chance.choice(PLACES), chance.choice([READ, WRITE])) for _ in range(chance.randrange(6))]


def allowed(files):
    return {probe for probe in PROBES if files.check(*probe).allowed}


@pytest.mark.parametrize("seed", range(4))
def test_no_chain_of_narrowings_widens(seed):
    chance = random.Random(seed)
    for _ in range(100):
        policy, grants = any_policy(chance)._over(DEFAULT_POLICY), any_grants(chance)
        chain = [any_policy(chance) for _ in range(3)]
        steps = [chain[:length] for length in range(4)]
        paths = [allowed(file_rules(policy, step, Ceiling(), SITE).granting(grants)) for step in steps]
        networks = (reduce(NetworkRules.narrowed, step, network_rules(policy, Ceiling())) for step in steps)
        hosts = [{to for to in ENDPOINTS if network.check(*to).allowed} for network in networks]
        for reach in (paths, hosts):
            assert all(later <= earlier for earlier, later in itertools.pairwise(reach)), (policy, chain)


@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_grants_lifts_a_refusal(seed):
    chance = random.Random(seed)
    for _ in range(100):
        policy = any_policy(chance)._over(DEFAULT_POLICY)
        ceiling = Ceiling(
            writable=chance.sample(PLACES, 2),
            hidden=[chance.choice(PLACES[1:])],
            allow_hosts=chance.sample(HOSTS, 2),
        )
        files, grants = file_rules(policy, [any_policy(chance)], ceiling, SITE), any_grants(chance)
        one_by_one = reduce(lambda f, grant: f.granting([grant]), chance.sample(grants, len(grants)), files)
        assert allowed(one_by_one) == allowed(files.granting(grants))
        for path, want in allowed(one_by_one) - allowed(files):
            assert files.check(path, want).action == "ask"
            assert any(granted in lineage(path) and access >= want for granted, access in grants)
        assert not any(ceiling.hidden[0] in lineage(path) for path, _ in allowed(one_by_one))

        network = network_rules(policy, ceiling)
        wider = network.granting(chance.sample(HOSTS, 4), [])
        assert not any(wider.check(*to).allowed for to in ENDPOINTS if network.check(*to).action == "refuse")


@pytest.mark.parametrize(
    ("pattern", "host", "port", "expected"),
    [
        ("*.example.com", "a.b.example.com", 1, True),
        ("*.example.com", "example.com", 1, False),
        ("*.example.com", "badexample.com", 1, False),
        ("Example.COM.", "example.com", 1, True),
        ("bücher.example", "xn--bcher-kva.example", 1, True),
        ("localhost:5432", "::1", 5432, True),
        ("localhost:5432", "127.0.0.1", 5433, False),
        ("[::1]:80", "::1", 80, True),
        ("10.0.0.0/8", "::ffff:10.1.2.3", 1, True),
        ("*", "10.1.2.3", 1, False),
        ("*", "localhost", 1, False),
        ("*", "203.0.113.5", 1, True),
    ],
)
def test_host_patterns(pattern, host, port, expected):
    assert parse_host(pattern).matches(canonical_host(host), port) is expected


@pytest.mark.parametrize("host", ["2130706433", "0x7f.1", "127.1", "a b", "a\0.test", "", "a..test"])
def test_odd_spellings_are_not_names(host):
    assert canonical_host(host) is None


@pytest.mark.parametrize("address", ["127.0.0.1", "10.0.0.1", "169.254.0.1", "fe80::1", "64:ff9b::a00:1"])
def test_only_an_exact_name_may_resolve_to_a_private_address(address):
    def may(*hosts, ceiling=None):
        network = network_rules(Policy(network="loopback", allow_hosts=hosts), Ceiling(allow_hosts=ceiling))
        return network.may_resolve_to("db.a.test", 443, address)

    assert [may("*.a.test"), may("*"), may("db.a.test"), may("*", address)] == [False, False, True, True]
    assert [may("db.a.test", ceiling=[host]) for host in ("*", "*.a.test")] == [False, True]


@pytest.mark.parametrize(
    ("make", "field", "said"),
    [
        (lambda: Policy(mode="readonly"), "mode", "Did you mean 'read-only'"),
        (lambda: Policy(network=True), "network", "deny, loopback, allow-all"),
        (lambda: Policy(paths={"a": "rw"}), "paths", "deny, read, write"),
        (lambda: Policy(allow_hosts="a.test"), "allow_hosts", "must be a list"),
        (lambda: Policy(allow_hosts=["https://a.test/"]), "allow_hosts", "Leave out the scheme"),
        (lambda: Policy(allow_hosts=["fe80::%\x1b[2J/64"]), "allow_hosts", "10.0.0.0/8"),
        (lambda: Policy(actions={"modfy": "ask"}), "actions", "Did you mean 'modify'"),
        (lambda: Policy(gpu="no"), "gpu", "True, False"),
        (lambda: Limits(memory="lots"), "memory", "2G"),
        (lambda: Limits(wall_time=-1), "wall_time", "90s"),
        (lambda: Limits(processes=1.5), "processes", "whole number"),
    ],
)
def test_bad_values_name_the_field_and_the_fix(make, field, said):
    with pytest.raises(PolicyError, match=said) as caught:
        make()
    assert (caught.value.field, caught.value.code) == (field, "invalid-policy")


def test_sizes_and_durations_as_people_type_them():
    assert {Limits(memory=size).memory for size in ("2G", "2 GiB", "2048mb", 2**31, " 2.0 gb")} == {2**31}
    assert {Limits(wall_time=time).wall_time for time in ("90s", "1.5m", "1m 30s", 90, "90")} == {90}


def test_nothing_can_hide_in_shown_text():
    text = "ls\x1b[2K\r\u202e\u200b" + " " * 300 + "\n" * 50 + "rm café"
    assert visible(text) == "ls\\x1b[2K\\r\\u202e\\u200b ⟨300 spaces⟩ \n⟨49 empty lines⟩\nrm café"
