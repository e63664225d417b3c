"""The AppArmor profile of a running sandbox. Nothing is loaded."""

import os
import re

from sandbox_kernel import Policy, Sandbox, cli
from sandbox_kernel.policy.paths import READ, WRITE
from support.apparmor import compiled


def test_the_name_changes_with_the_policy_and_not_with_the_start(world, monkeypatch, capsys):
    def profile(**options):
        with Sandbox(world.workspace, **options) as sandbox:
            assert sandbox.info().apparmor is None
            return sandbox.apparmor_profile()

    monkeypatch.chdir(world.workspace)
    assert cli.main(["apparmor"]) == 0
    monkeypatch.setenv("PATH", f"{world.outside}:{os.environ['PATH']}")
    text = profile()
    assert text == capsys.readouterr().out
    allows = compiled(text)
    assert allows(f"{world.workspace}/new", WRITE) and allows(f"{world.outside}/file", READ)
    assert not allows(str(world.key), READ) and not allows(f"{world.outside}/file", WRITE)
    others = [profile(policy=policy) for policy in (Policy(network="deny"), Policy(paths={".env": "deny"}))]
    assert len({re.search(r"^profile (\S+)", each, re.MULTILINE)[1] for each in (text, *others)}) == 3
