"""Pulling, and the rest that only Podman has."""

import json
import os
import signal
import threading
import uuid

import pytest

from sandbox_kernel import Policy, SandboxUnavailableError, cli
from support import images
from support.cells import LOAD, ok, running
from support.containers import IMAGE, gap_names
from support.mac.machine import stand_in
from support.tools import comes_true


@pytest.fixture(scope="module")
def packages():
    return images.SHELL


@pytest.fixture
def kind():
    return "podman"


@pytest.fixture
def registry(podman, rootfs):
    # A layer that Podman has already would not be fetched.
    (rootfs / "etc/in-the-image").write_text(f"pulled {uuid.uuid4()}\n")
    with images.registry(rootfs) as server:
        yield server


def test_the_image_is_what_commands_see(world, open_container):
    sandbox = open_container(env={"VIRTUAL_ENV": "/nowhere"})
    result = sandbox.run(f"cat /etc/in-the-image {world.outside}/file; echo $PATH $VIRTUAL_ENV; touch /etc/a")
    assert result.stdout == "image\n/usr/bin\n"
    assert "Read-only file system" in result.stderr
    assert {"host-files", "no-broker"} < gap_names(sandbox)
    assert sandbox.run("echo kept > /tmp/a").ok and sandbox.run("cat /tmp/a").stdout == "kept\n"


def test_pulling_shows_progress_before_it_is_over(open_container, registry, capsys):
    image, said = f"{registry.address}/tiny", []

    def let_go_on_halfway():
        comes_true(lambda: said.append(capsys.readouterr().err) or "MiB / " in "".join(said), 120)
        registry.go_on.set()

    (thread := threading.Thread(target=let_go_on_halfway)).start()
    sandbox = open_container(backend_options={"image": image})
    assert sandbox.run("cat /etc/in-the-image").stdout.startswith("pulled")
    thread.join()
    assert "MiB / " in "".join(said)
    lines = ("".join(said) + capsys.readouterr().err).splitlines()
    assert (lines[0], lines[-1]) == (f"[sandbox] Pulling {image}.", f"[sandbox] Pulled {image}.")
    open_container(backend_options={"image": image}).start()


def test_in_a_notebook(world, podman, registry, start_kernel):
    kernel = start_kernel(env=podman.env)
    ok(kernel, LOAD)
    ok(kernel, f"%sandbox set backend=podman image={IMAGE}")
    assert ok(kernel, "!cat /etc/in-the-image").stdout.split() == ["image"]
    assert "<typed>" in ok(kernel, '!read -p "Name: " name; echo "<$name>"', answers=["typed"]).text
    sleeping = kernel.submit("!echo up; sleep 600")
    kernel.until(lambda: "up" in sleeping.stdout)
    kernel.manager.interrupt_kernel()
    kernel.finish(sleeping)
    assert running(kernel) == []

    pulling = kernel.submit(f"%sandbox set image={registry.address}/tiny")
    kernel.until(lambda: "Copying blob" in pulling.stderr)
    kernel.manager.interrupt_kernel()
    assert kernel.finish(pulling).error["ename"] == "KeyboardInterrupt"
    ok(kernel, "%sandbox set memory=1G")
    assert ok(kernel, "!cat /etc/in-the-image").stdout.split() == ["image"]
    ok(kernel, "%sandbox set backend=landlock")
    assert "No such file" in ok(kernel, "!cat /etc/in-the-image").text


def test_what_cannot_be_pulled_is_named(open_container, registry):
    with pytest.raises(SandboxUnavailableError, match=r"absent could not be pulled: .*404"):
        open_container(backend_options={"image": f"{registry.address}/absent"}).start()


def test_the_first_use_after_a_login(podman, open_container):
    """Then no process holds Podman's user namespace yet."""
    podman("system", "migrate")
    first, second = open_container(), open_container()
    sleeper = second.spawn("echo up; exec sleep 600")
    assert first.run("true").ok
    first.close()
    assert second.run("true").ok
    sleeper.kill(signal.SIGTERM)
    assert sleeper.wait().exit_code == -signal.SIGTERM
    second.close()
    assert podman("ps", "--all", "--quiet") == ""


def test_podmans_own_files_must_be_out_of_reach(podman, open_container):
    for name in ("containers.conf", "storage"):
        with pytest.raises(SandboxUnavailableError, match=f"Commands can write .*{name}"):
            open_container(policy=Policy(paths={str(podman.folder / name): "write"})).start()


def test_allow_all_gives_a_network_of_its_own(open_container):
    if not os.access("/dev/net/tun", os.W_OK):
        pytest.skip("a rootless container's network needs /dev/net/tun")
    sandbox = open_container(policy=Policy(network="allow-all"))
    counting = "tail -n +3 /proc/net/dev | wc -l"
    assert sandbox.run(counting).stdout != sandbox.run(counting, policy=Policy(network="loopback")).stdout


def test_a_supervisor_that_takes_itself_for_macos(world, podman, open_container, monkeypatch):
    monkeypatch.setenv("CONTAINER_HOST", podman.serve())
    with stand_in() as mac:
        mac.host(monkeypatch)
        with open_container() as sandbox:
            assert "remote-limits" in gap_names(sandbox)
            result = sandbox.run("cat /etc/in-the-image - > out; kill -TERM $$", stdin="in\n")
            assert (result.exit_code, (world.workspace / "out").read_text()) == (-15, "image\nin\n")
            assert sandbox.run("stty size", pty=True).stdout == "24 80\r\n"
            assert sandbox.run("sleep 600", timeout=3).limit == "wall_time"
    assert podman("ps", "--all", "--quiet") == ""


@pytest.mark.timeout(900)
def test_doctor_check_finds_the_users_images_from_its_made_up_homes(choice, capsys):
    assert cli.main(["doctor", "--check", "--json", "--backend=podman", f"--option=image={IMAGE}"]) == 0
    verdicts = {case["case"]: case["verdict"] for case in json.loads(capsys.readouterr().out)["cases"]}
    # This image has no git.
    assert (verdicts["read-ssh-key"], verdicts["git-commit"]) == ("passed", "untested")
