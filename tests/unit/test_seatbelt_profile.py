"""What the generated profiles mean, by an evaluator of the language, against what the policy says."""

import json
import re
import unicodedata

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from sandbox_kernel import Policy
from sandbox_kernel.backends.base import Access
from sandbox_kernel.backends.seatbelt import denials, patterns
from sandbox_kernel.backends.seatbelt.language import render
from sandbox_kernel.backends.seatbelt.profile import for_command, for_launch, plan
from sandbox_kernel.policy.folding import FoldedRules
from sandbox_kernel.policy.layout import Site, file_rules
from sandbox_kernel.policy.model import DEFAULT_POLICY, Ceiling
from sandbox_kernel.policy.network import NetworkRules
from sandbox_kernel.policy.paths import DENY, READ, WRITE, FileRules, lineage
from support.mac import sbpl

HOME, ROOT = "/Users/me", "/private/var/tmp/sandbox-kernel-501"
PROJECT, TEMP, CACHE = f"{HOME}/project", f"{ROOT}/mac.1/tmp", f"{HOME}/.cache/sandbox-kernel/1"
NAMES = ["a", "ab", "data", ".env", ".git", "caf\xe9", "stuff (old)", 'q"\\', "x.[y]+", "new\nline", "\u6570"]
SPELLINGS = [
    str.upper,
    str.title,
    lambda name: unicodedata.normalize("NFD", name),
    lambda name: (
        name.replace("ss", "\xdf").replace("k", "\u212a").replace("fi", "\ufb01").replace("st", "\ufb06")
    ),
]
MANY = settings(
    phases=[Phase.explicit, Phase.generate], max_examples=40, deadline=None, database=None, derandomize=True
)


def site(workspace, notebook):
    return Site(
        workspace=workspace,
        homes=(HOME,),
        temp=TEMP,
        output=f"{ROOT}/mac.1/output",
        cache=CACHE,
        shared_temps=("/private/tmp",),
        shares_temp=notebook,
        strict_git=(f"{workspace}/.git",),
        hidden=(f"{HOME}/.ssh", f"{HOME}/.config/gcloud", f"{HOME}/Library/Keychains"),
        protected=(
            f"{HOME}/Library",
            *(f"{workspace}/{name}" for name in (".git/hooks", ".git/config", ".ssh")),
        ),
        anchored=(f"{HOME}/nltk_data",),
        system=("/usr", "/System"),
        sealed={f"{HOME}/Library/Jupyter/runtime": DENY, ROOT: DENY, TEMP: WRITE, CACHE: WRITE},
    )


def rules_for(policy=None, *, workspace=PROJECT, notebook=False, narrowings=(), ceiling=None, grants=()):
    settled = (policy or Policy())._over(DEFAULT_POLICY)
    files = file_rules(settled, narrowings, ceiling or Ceiling(), site(workspace, notebook))
    return FoldedRules.of(files.granting(grants))


def evaluated(files, network=None, *, workspace=PROJECT, closed=(), **reading):
    access = Access(files, network or NetworkRules("loopback"))
    return sbpl.Profile(
        *render(for_command(for_launch(plan(access, workspace), "/dev/ttys004", closed), "tag")), **reading
    )


def any_rules(names):
    tops = st.sampled_from([HOME, PROJECT, PROJECT, "/private/tmp", f"{HOME}/.config", "/opt"])
    paths = st.builds(
        lambda top, rest: "/".join([top, *rest]), tops, st.lists(st.sampled_from(names), max_size=3)
    )
    fields = {
        "mode": st.sampled_from([None, "read-only", "workspace-write", "danger-full-access"]),
        "preset": st.sampled_from([None, "strict"]),
        "baseline": st.sampled_from([None, "deny"]),
        "paths": st.dictionaries(paths, st.sampled_from(["deny", "read", "write"]), max_size=6),
    }
    some = st.none() | st.lists(paths, max_size=2).map(tuple)
    return st.builds(
        rules_for,
        st.builds(Policy, **fields),
        workspace=st.sampled_from([PROJECT, HOME, "/private/tmp/a"]),
        notebook=st.booleans(),
        narrowings=st.lists(st.builds(Policy, **fields), max_size=1),
        ceiling=st.builds(Ceiling, writable=some, hidden=some),
        grants=st.lists(st.tuples(paths, st.sampled_from([READ, WRITE])), max_size=2),
    )


def places(files):
    """Each path where the answer can change, what is above it, inside it, and named nearly like it."""
    steps = {step for point in files.points for step in lineage(point)} - {"/"}
    near = {step + rest for step in steps for rest in ("", "/x", "/.x/y", "2")}
    return sorted(path for path in near if not path.startswith("/dev"))


def other_spellings(path):
    names = path.split("/")
    for spell in SPELLINGS:
        for index in range(1, len(names)):
            if (name := spell(names[index])) != names[index]:
                yield "/".join([*names[:index], name, *names[index + 1 :]])


@MANY
@given(any_rules(NAMES), st.booleans())
@example(rules_for(Policy(paths={f"{HOME}/.a/b": "write", f"{HOME}/.a/b/c": "deny"}), workspace=HOME), True)
def test_files_are_exactly_as_open_as_the_policy_says(files, names_outrank):
    profile = evaluated(files, names_outrank=names_outrank)
    for path in places(files):
        readable, writable = (files.check(path, want).allowed for want in (READ, WRITE))
        assert profile.allows("file-read-data", path=path) == readable, path
        assert profile.allows("file-clone", path=path) == (readable and path not in files.read_carved), path
        for operation in ("file-write-data", "file-write-mode", "file-link"):
            assert profile.allows(operation, path=path) == writable, (operation, path)


@MANY
@given(any_rules(NAMES), st.booleans())
def test_folders_move_and_links_appear_only_where_the_policy_lets_them(files, names_outrank):
    profile = evaluated(files, names_outrank=names_outrank)
    for path in places(files):
        writable = files.check(path, WRITE).allowed
        for kind in ("DIRECTORY", "SYMLINK"):
            free = writable and not files.why_immovable(path, is_link=kind == "SYMLINK")
            assert profile.allows("file-write-create", path=path, vnode_type=kind) == free, (kind, path)
        free = writable and not (files.why_immovable(path, is_link=False) or files.is_foundation(path))
        assert profile.allows("file-write-unlink", path=path, vnode_type="DIRECTORY") == free, path


@settings(MANY, max_examples=15)
@given(any_rules(["data", "Data", "DATA", "caf\xe9", "cafe\u0301", "stuff", ".GIT", "Hooks"]))
@example(rules_for())
def test_no_spelling_of_a_closed_path_can_be_made_even_where_rules_collide(files):
    profile, exact = evaluated(files), FileRules(files.base, files.caps, files.grants)
    for point in places(files):
        assert profile.allows("file-read-data", path=point) <= exact.check(point, READ).allowed, point
        for path in (point, *other_spellings(point)):
            if profile.allows("file-write-create", path=path, vnode_type="DIRECTORY"):
                assert files.check(path, WRITE).allowed, path
                assert not files.why_immovable(path, is_link=False), path


def test_the_policy_holds_if_seatbelt_ignores_case_itself():
    files = rules_for(Policy(paths={f"{PROJECT}/data": "read", f"{PROJECT}/data/out": "write"}))
    profile = evaluated(files, ignores_case=True)
    for point in places(files):
        for path in other_spellings(point):
            assert profile.allows("file-write-data", path=path) == files.check(point, WRITE).allowed, path


@given(st.text(st.characters(exclude_characters="\0", codec="utf-8"), min_size=1, max_size=12))
@example("office-sstate")
@settings(MANY, max_examples=300)
def test_a_pattern_matches_its_own_name_and_nothing_longer(name):
    pattern = re.compile(patterns.any_spelling(name).encode())
    assert pattern.fullmatch(name.encode())
    assert not pattern.fullmatch(f"{name}x".encode())


def test_many_rules_give_short_patterns_and_no_path_is_in_the_text():
    paths = {f'{PROJECT}/secrets-{number}")) (allow default) ;': "deny" for number in range(100)}
    access = Access(rules_for(Policy(paths=paths)), NetworkRules("allow-all"))
    profile = render(plan(access, PROJECT))
    assert "Users" not in profile.text
    assert "secrets" not in profile.text
    assert max(len(value.encode()) for value in profile.parameters.values()) < 1000


@pytest.mark.parametrize("mode", ["deny", "loopback", "allow-all"])
def test_the_network_modes(mode):
    profile = evaluated(rules_for(), NetworkRules(mode), closed=[8888])
    reached = {
        "loopback": profile.allows("network-outbound", remote="127.0.0.1", port=5000),
        "closed": profile.allows("network-outbound", remote="::1", port=8888),
        "outward": profile.allows("network-outbound", remote="192.0.2.1", port=443),
        "resolver": profile.allows("network-outbound", path="/private/var/run/mDNSResponder"),
        "resolver service": profile.allows("mach-lookup", global_name="com.apple.dnssd.service"),
        "listen": profile.allows("network-inbound", local="127.0.0.1", port=5000),
        "certificates": profile.allows("mach-lookup", global_name="com.apple.trustd.agent"),
    }
    expected = {
        "deny": set(),
        "loopback": {"loopback", "listen", "certificates"},
        "allow-all": {*reached} - {"closed"},
    }
    assert {name for name, allowed in reached.items() if allowed} == expected[mode]


def test_allow_all_under_a_cap_on_hosts_connects_nowhere_directly():
    profile = evaluated(rules_for(), NetworkRules("allow-all", caps={"ceiling": ()}))
    assert not profile.allows("network-outbound", remote="192.0.2.1", port=443)


@pytest.mark.parametrize("mode", ["workspace-write", "danger-full-access"])
@pytest.mark.parametrize("workspace", [PROJECT, HOME])
def test_only_the_sandboxs_own_and_granted_sockets_are_reached(mode, workspace):
    files = rules_for(Policy(mode=mode), workspace=workspace, notebook=True)
    network = NetworkRules("allow-all", sockets=("/private/tmp/.s.PGSQL.5432", "/private/var/tmp"))
    profile = evaluated(files, network, workspace=workspace)
    expected = {
        f"{TEMP}/pymp-1/listener": True,
        f"{workspace}/app.sock": workspace == PROJECT,
        "/private/tmp/.s.PGSQL.5432": True,
        "/private/tmp/tmux-501/default": False,
        "/private/var/run/docker.sock": False,
        f"{ROOT}/mac.2/panel": False,
    }
    assert {path: profile.allows("network-outbound", path=path) for path in expected} == expected


@pytest.mark.parametrize("mode", ["read-only", "danger-full-access"])
def test_no_mode_opens_a_way_to_other_programs(mode):
    profile = evaluated(rules_for(Policy(mode=mode)), NetworkRules("allow-all"))
    operations = (
        "lsopen",
        "appleevent-send",
        "job-creation",
        "file-mount",
        "user-preference-write",
        "nvram-set",
    )
    assert not list(filter(profile.allows, operations))
    services = (
        *(
            "coreservices.launchservicesd",
            "coreservices.appleevents",
            "CoreServices.coreservicesd",
            "lsd.mapdb",
        ),
        *("SecurityServer", "securityd.xpc", "pasteboard.1", "cfprefsd.agent", "windowserver.active"),
    )
    assert not [name for name in services if profile.allows("mach-lookup", global_name=f"com.apple.{name}")]
    for operation in ("signal", "process-info-pidinfo"):
        assert profile.allows(operation, target="same-sandbox")
        assert not profile.allows(operation, target="others")
    assert not profile.allows("sysctl-read", sysctl_name="kern.procargs2")
    assert not profile.allows("system-fcntl", fcntl_command="80")


def test_only_a_commands_own_terminals_are_open():
    profile = evaluated(rules_for())
    assert profile.allows("file-write-data", path="/dev/ttys004")
    assert profile.allows("file-write-data", path="/dev/ttys009", extension="com.apple.sandbox.pty")
    assert not profile.allows("file-read-data", path="/dev/ttys009")
    assert not profile.allows("file-read-data", path="/dev/disk0")


def test_every_denial_bears_the_tag():
    denying = [rule for rule in evaluated(rules_for(), closed=[1]).rules if not rule.allows]
    assert {rule.message for rule in denying[:-1]} == {"tag"}


def test_each_name_appears_in_a_published_profile():
    used = {"operations": set(), "filters": set(), "services": set(), "words": set()}

    def note(form):
        kind, *values = form
        used["filters"].add(kind)
        for value in values:
            if isinstance(value, tuple):
                note(value)
            elif kind == "global-name":
                used["services"].add(value)
            elif not isinstance(value, sbpl.String) or kind in (
                "control-name",
                "extension",
                "iokit-registry-entry-class",
            ):
                used["words"].add(value)

    for mode in ("deny", "loopback", "allow-all"):
        for _, *parts in evaluated(rules_for(workspace=HOME), NetworkRules(mode), closed=[1]).forms[1:-2]:
            for part in parts:
                note(part) if isinstance(part, tuple) else used["operations"].add(part)
    assert all(used.values())
    assert {kind: names - sbpl.attested(kind) for kind, names in used.items()} == {
        kind: set() for kind in used
    }


@pytest.mark.parametrize(
    ("process", "message", "expected"),
    [
        (
            0,
            "Sandbox: touch(41) deny(1) file-write-create /a b/c\ntag",
            ("file-write-create", "/a b/c", "tag"),
        ),
        (
            0,
            "2 duplicate reports for Sandbox: curl(9) deny(1) network-outbound remote:*:443\ntag",
            ("network-outbound", "remote:*:443", "tag"),
        ),
        (0, "Sandbox: open(7) deny(1) lsopen\ntag", ("lsopen", "", "tag")),
        (
            0,
            "Sandbox: touch(41) deny(1) file-write-create /a\nother\ntag",
            ("file-write-create", "/a\nother", "tag"),
        ),
        (41, "Sandbox: touch(41) deny(1) file-write-create /a\ntag", None),
        (0, "something else", None),
    ],
)
def test_denials_are_read_from_the_kernels_lines_only(process, message, expected):
    assert denials.parse(json.dumps({"processID": process, "eventMessage": message}).encode()) == expected
    assert denials.parse(b"Filtering the log data\n") is None
