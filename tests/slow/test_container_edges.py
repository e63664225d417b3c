"""Where mounts alone would not keep to the policy, or a command's files would reach the runtime."""

import pytest

from engine.test_containers import PATIENCE, hidden
from sandbox_kernel import Policy, SandboxUnavailableError
from sandbox_kernel.policy.grants import Grant
from sandbox_kernel.supervisor.messages import AddGrant
from support import images
from support.tools import eventually

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def packages():
    return (*images.SHELL, "util-linux")


@pytest.mark.parametrize("kind", ["runc-usr", "podman"])
@pytest.mark.parametrize(("name", "twin"), [(".a\udcff", ".a\ufffd"), (".a\r\nb", ".a\nb")])
def test_a_name_is_never_mounted_as_another(world, open_container, name, twin):
    (world.home / name).mkdir()
    (world.home / twin).symlink_to(world.outside)
    with pytest.raises(SandboxUnavailableError, match="cannot be mounted"):
        open_container(policy=Policy(paths={str(world.home / name): "read"})).start()


@pytest.mark.parametrize("kind", ["runc-usr", "runsc-usr", "podman", "podman-remote"])
def test_no_mount_namespace_can_be_made(open_container):
    result = open_container().run(**hidden("unshare --version && unshare -Um --propagation unchanged true"))
    assert "util-linux" in result.stdout and not result.ok


@pytest.mark.parametrize("kind", ["podman"])
def test_podmans_usual_settings_cannot_be_made_by_a_command(world, open_container):
    assert open_container(world.home).run(**hidden("mkdir -p .config/containers; true")).ok
    assert not (world.home / ".config/containers").exists()


@pytest.mark.parametrize("kind", ["podman"])
def test_a_later_grant_does_not_open_podmans_files(world, podman, open_container):
    (settings := world.home / ".config/containers").mkdir(parents=True)
    for path in (settings, podman.folder / "storage/overlay", podman.folder / "run"):
        sandbox = open_container()
        assert sandbox.run("true").ok
        sandbox._handle.ask(AddGrant("write", str(path), False), list[Grant])
        result = sandbox.run("true")
        assert result.outcome == "runner-failure" and "Podman" in result.stderr, path


@pytest.mark.parametrize("kind", ["runc-usr"])
def test_a_protected_file_that_the_host_replaces_is_a_named_gap(world, open_container):
    world.sh("git init -q .")
    sandbox = open_container()
    process = sandbox.spawn(**hidden("echo up; until [ -e go ]; do sleep 0.05; done; test -w .git/config"))
    eventually(lambda: process.stdout, PATIENCE)
    world.sh("git config user.name t; touch go")
    assert process.wait().ok
    assert any(gap.startswith("missing-paths") and "from outside" in gap for gap in sandbox.info().gaps)


@pytest.mark.parametrize("kind", ["podman"])
def test_a_line_feed_in_a_name_stays_text(world, open_container):
    (folder := world.workspace / "a\n,ro").mkdir()
    assert open_container(folder).run("touch made").ok and (folder / "made").exists()
