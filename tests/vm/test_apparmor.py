"""Loads profiles into the kernel, so it runs only in the virtual machine."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from sandbox_kernel import Mount, Policy, Sandbox
from support.hosts import Approver, use_host
from support.world import SECRET

pytestmark = pytest.mark.skipif(
    "VM_CGROUP" not in os.environ or os.geteuid() != 0,
    reason="only the virtual machine's root loads profiles",
)


def parser(text, *options):
    subprocess.run(["apparmor_parser", "--skip-cache", *options], input=text, text=True, check=True)


@pytest.fixture
def load():
    with ExitStack() as stack:

        def load(text, *options):
            parser(text, "--replace", *options)
            stack.callback(subprocess.run, ["apparmor_parser", "-KR"], input=text, text=True)

        yield load


def test_the_profile_is_a_further_layer_under_which_work_goes_on(world, load, backend):
    odd = world.workspace / 'a [b]*{c,d} "é"'
    (odd / "open-1").mkdir(parents=True)
    for path in (odd / "open-1/file", odd / "open-2"):
        path.write_text(f"{path.name}\n")
    policy = Policy(paths={odd.name: "deny", f"{odd.name}/open-1": "read"})
    options = {"backend": backend, "policy": policy, "approver": Approver("once")}
    options |= {"mounts": {"data": Mount(world.outside, "write")}} if backend == "bubblewrap" else {}
    work = f"""
        set -e; git init -q repo; echo x > repo/f; git -C repo add f; cat a*/open-1/file
        printf '#!/bin/sh\\necho ran' > tool; chmod +x tool; ./tool
        sleep 100 & kill $!; echo approved > {world.root}/new; cat {world.root}/new
        if [ -e data ]; then echo x > data/new; ls data >&2; fi
    """
    with Sandbox(world.workspace, **options) as sandbox:
        assert sandbox.info().apparmor is None
        load(text := sandbox.apparmor_profile())
        sandbox.stop()
        name = sandbox.info().apparmor
        assert f"profile {name} " in text
        assert name in sandbox.run("cat /proc/self/attr/apparmor/current").stdout
        result = sandbox.run(work)
        assert (result.outcome, result.stdout) == ("success", "file\nran\napproved\n"), result
        assert sandbox.run("echo typed > /dev/tty", pty=True).stdout == "typed\r\n"
        assert sandbox.run("echo copy > f; cat f", preview=True).stdout == "copy\n"

        parser(text, "--remove")
        result = sandbox.run("touch unheld")
        assert result.outcome == "runner-failure" and "cannot be entered" in result.stderr, result
        load(text)
        assert name in sandbox.run("cat /proc/self/attr/apparmor/current").stdout

    # With no other layer, the profile alone decides.
    script = 'cat a*/open-2 ~/.ssh/id_ed25519; cat "$0/open-2" "$0/open-1/file"; touch ~/new made'
    alone = subprocess.run(
        ["aa-exec", "-p", name, "--", "sh", "-c", script, odd], cwd=world.workspace, capture_output=True
    )
    assert (alone.stdout, (world.home / "new").exists()) == (b"file\n", False)
    assert (world.workspace / "made").exists()


def test_it_closes_gaps_of_a_host_with_no_broker(world, load, monkeypatch):
    world.sh("git init -q")
    script = f"cd ~; ls .s?h; echo x > project/.git/hooks/h; chmod 600 {world.outside}/file"

    def effects(sandbox):
        listed = sandbox.run(script).stdout
        hook, outside = world.workspace / ".git/hooks/h", world.outside / "file"
        return bool(listed), hook.exists(), outside.stat().st_mode & 0o777 == 0o600

    with Sandbox(world.workspace, backend=use_host(monkeypatch, "no-listener")) as sandbox:
        assert effects(sandbox) == (True, True, True)
        world.sh(f"rm .git/hooks/h; chmod 644 {world.outside}/file")
        load(sandbox.apparmor_profile())
        sandbox.stop()
        assert effects(sandbox) == (False, False, False)


def test_only_this_policys_profile_in_enforce_mode_counts(world, load):
    def state(**fields):
        with Sandbox(world.workspace, policy=Policy(**fields), approver=Approver("once")) as sandbox:
            info = sandbox.info()
            label = sandbox.run("cat /proc/self/attr/apparmor/current").stdout.strip()
            assert (info.apparmor or "unconfined") in label
            gaps = [gap for gap in info.gaps if gap.startswith("apparmor")]
            return info.apparmor, "".join(gaps), sandbox.run("cat ~/.ssh/id_ed25519")

    command = [sys.executable, "-m", "sandbox_kernel", "apparmor"]
    text = subprocess.run(command, cwd=world.workspace, capture_output=True, text=True, check=True).stdout
    load(text, "--complain")
    name, gap, _ = state()
    assert name is None and "complain mode" in gap
    load(text)
    name, gap, secret = state()
    assert name and not gap and not secret.stdout and "AppArmor profile keeps" in secret.stderr
    name, gap, secret = state(network="deny")
    assert name is None and "another policy" in gap and secret.stdout == SECRET


def test_an_ordinary_user_finds_and_enters_it(world, load, backend):
    subprocess.run(["chown", "-R", "tester:", world.root], check=True)
    program = f"""
import sys
from sandbox_kernel import Policy, Sandbox
with Sandbox(".", backend={backend!r}, policy=Policy(baseline="deny", network="deny")) as sandbox:
    if sys.argv[1:]:
        result = sandbox.run("echo x > f && cat f /proc/self/attr/apparmor/current")
        print(sandbox.info().apparmor, result.stdout)
    else:
        print(sandbox.apparmor_profile())
"""

    def as_tester(*arguments):
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.check_output(command, cwd=world.workspace, text=True, user="tester", group="tester")

    load(as_tester())
    name, written, label = as_tester("run").split(maxsplit=2)
    assert name.startswith("sandbox-kernel-") and written == "x" and name in label and "(enforce)" in label


def test_commands_and_mounts_work_under_the_profile_for_bwrap(world, load):
    text = subprocess.check_output(
        [sys.executable, "-m", "sandbox_kernel", "apparmor", "--bubblewrap"], text=True
    )
    if not os.path.exists("/etc/apparmor.d/abi/4.0"):
        # An older parser does not know the rule.
        text = text.replace("abi/4.0", "abi/3.0").replace("userns,", "")
    load(text)
    with Sandbox(world.workspace, backend="bubblewrap", mounts={"data": Mount(world.outside)}) as sandbox:
        load(sandbox.apparmor_profile())
        sandbox.stop()
        result = sandbox.run("cat data/file /proc/self/attr/apparmor/current")
        assert all(part in result.stdout for part in ("original", "bwrap-userns", sandbox.info().apparmor)), (
            result
        )
