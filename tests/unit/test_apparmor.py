"""What a profile means, as AppArmor's own parser compiles it. Nothing is loaded."""

import asyncio
import os
import random

import pytest

from sandbox_kernel import Mount, Policy, Sandbox
from sandbox_kernel.api import doctor
from sandbox_kernel.backends.base import BackendError, Launch, Placement
from sandbox_kernel.backends.linux import apparmor
from sandbox_kernel.backends.linux.enclosure import LinuxEnclosure
from sandbox_kernel.policy.apparmor import profile_for
from sandbox_kernel.policy.errors import SandboxUnavailableError
from sandbox_kernel.policy.layout import Site, file_rules
from sandbox_kernel.policy.model import ACCESSES, DEFAULT_POLICY, SCALES, Ceiling
from sandbox_kernel.policy.paths import READ, WRITE, lineage
from support.apparmor import compiled
from support.tools import need

ODD = 'a [b]*{c}@{d} "é"\\#'
NAMES = (".ssh/id", ".rc", ".lesshst", "w/a-b", "w/a", "w/ab/c", "w/data/key", f"w/{ODD}/x", "w/.git/hooks")
PLACES = sorted({step for name in NAMES for step in lineage(f"/home/u/{name}")} | {"/sets/x", "/sets/x/key"})


@pytest.mark.parametrize("seed", range(12))
def test_a_profile_allows_just_what_the_rules_do(seed):
    chance = random.Random(seed)
    site = Site(
        workspace=chance.choice(["/home/u", "/home/u/w"]),
        homes=("/home/u",),
        temp="/private/tmp",
        output="/private/output",
        cache="/home/u/.cache/w",
        hidden=("/home/u/.ssh", "/sets/x/key"),
        protected=("/home/u/w/.git/hooks",),
        mounts={"/home/u/w/data": Mount("/sets/x", chance.choice(ACCESSES[1:]))},
    )
    paths = {place: chance.choice(ACCESSES) for place in chance.sample(PLACES, 6) if "/data" not in place}
    policy = Policy(paths=paths, **{name: chance.choice(SCALES[name]) for name in ("mode", "baseline")})
    files = file_rules(policy._over(DEFAULT_POLICY), (), Ceiling(), site)
    allows = compiled(profile_for(files, "deny", site.workspace).text)
    near = {
        path for place in PLACES[1:] for path in (place, f"{place}z", f"{place}/z", place[:-1].rstrip("/"))
    }
    for path in near - {"/home/u/."}:
        for want in (READ, WRITE):
            assert allows(path, want) == allows(f"{path}/", want) == files.check(path, want).allowed, path


def test_no_command_starts_under_a_profile_that_has_stopped_enforcing(tmp_path, monkeypatch):
    name = "sandbox-kernel-a-b"
    (folder := tmp_path / f"{name}.1").mkdir()
    (folder / "name").write_text(f"{name}\n")
    (folder / "mode").write_text("complain\n")
    monkeypatch.setattr(apparmor, "_PROFILES", str(tmp_path))
    enclosure = LinuxEnclosure("landlock", Placement(str(tmp_path), str(tmp_path), False, {}))
    with pytest.raises(BackendError, match="complain mode"):
        asyncio.run(enclosure.launch(Launch(["true"], {}, "/", (0, 1, 2), None, apparmor=name), None))


@pytest.mark.parametrize("restricted", [True, False])
def test_doctor_gives_the_profile_for_bwrap_where_namespaces_are_restricted(monkeypatch, restricted):
    def unavailable(**options):
        raise SandboxUnavailableError("setting up uid map: Permission denied")

    monkeypatch.setattr(doctor, "restricts_namespaces", lambda: restricted)
    monkeypatch.setattr(Sandbox, "temporary", unavailable)
    rule = f'"{os.path.realpath(need("bwrap"))}" flags=(unconfined) {{\n  userns,\n}}'
    assert doctor.render(doctor.examine()).count(rule) == restricted
