"""An ssh sandbox from a real kernel: silence, a dead kernel, and the panel in JupyterLab."""

import os
import re
import signal
from contextlib import closing

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from sandbox_kernel import Controller
from support.browser import Lab, launch_chromium
from support.sshd import Sshd
from support.tools import eventually, is_alive
from support.world import SECRET


@pytest.fixture(scope="module")
def sshd():
    with closing(Sshd()) as server:
        yield server


def use(sshd, **options):
    options = {name: str(value) for name, value in sshd.options.items()} | options
    return (
        "%load_ext sandbox_kernel\nimport sandbox_kernel\n"
        f"sandbox_kernel.Controller().create('ssh', id='far', **{options!r})\n%sandbox use far"
    )


def test_both_sides_give_up_a_silent_connection(world, sshd):
    controller = Controller()
    with controller.open(controller.create("ssh", timeout=8, **sshd.options)) as sandbox:
        process = sandbox.spawn("yes", on_stdout=lambda text: None)
        (client,) = [child for child in psutil.Process().children() if child.name() == "ssh"]
        client.suspend()
        # With the relay stopped too, nothing that this side does can reach the other.
        (relay := psutil.Process(sandbox._handle.start().pid)).suspend()
        eventually(lambda: not is_alive(process.pid), 60)
        relay.resume()
        assert "The connection to build1 was lost: nothing came for 8" in process.wait(60).stderr
        assert not is_alive(client.pid) and sandbox.run("true").ok


def test_commands_outlive_a_busy_kernel_but_not_a_dead_one(start_kernel, sshd):
    kernel = start_kernel(env={"MADE_UP_TOKEN": SECRET})
    assert kernel.run(use(sshd, timeout=8)).error is None
    variables = kernel.run("!env").stdout
    assert f"HOME={sshd.world.home}" in variables and SECRET not in variables
    pid = int(kernel.run("print(sandbox_kernel.current().spawn('sleep 600').pid)").stdout)
    assert kernel.run("import ctypes; ctypes.PyDLL(None).sleep(12)").error is None
    assert is_alive(pid)
    helpers = psutil.Process(kernel.pid).children()
    os.kill(kernel.pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, [pid, *(helper.pid for helper in helpers)])))


def test_only_variables_given_with_env_go_over(start_kernel, sshd):
    kernel = start_kernel(env={"SAME": "as before"})
    assert kernel.run(use(sshd)).error is None
    kernel.run(f"import os; os.environ['LOADED_LATER'] = {SECRET!r}\n%env LOADED_LATER")
    kernel.run("word = 'two'\n%env ONE=one\n%set_env TWO $word\n%env SAME as before")
    for code in ("!env", "%%bash\nenv", "print(sandbox_kernel.current().run('env').stdout)"):
        variables = kernel.run(code).stdout
        assert SECRET not in variables
        assert {"ONE=one", "TWO=two", "SAME=as before"} <= set(variables.splitlines())
    assert kernel.run("!printenv PAGER GIT_PAGER TERM").stdout.split() == ["cat", "cat", "xterm-color"]
    kernel.run("del os.environ['ONE']")
    assert kernel.run("!printenv ONE").stdout == ""


def test_the_panel_says_where_commands_run_and_can_answer_revoke_and_stop(sshd):
    with (
        sync_playwright() as playwright,
        closing(launch_chromium(playwright)) as browser,
        closing(Lab(browser)) as lab,
    ):
        target = sshd.world.outside / "file"
        notebook = lab.open([use(sshd), f"!echo changed >{target}; echo waiting; sleep 601"])
        notebook.run(0)
        notebook.command("sandbox-kernel:show-panel")
        panel = notebook.page.get_by_role("region", name="Sandbox", exact=True)
        notebook.start(1)
        request = panel.get_by_role("group", name="Approval request")
        expect(request).to_contain_text("On build1: It tried to")
        request.get_by_role("button", name="Always").click()
        eventually(lambda: target.read_text() == "changed\n")

        expect(panel).to_contain_text(re.compile("Commands run on build1"))
        job = panel.get_by_role("list", name="Commands").get_by_role("listitem").filter(has_text="sleep 601")
        job.get_by_role("button", name="Output of").click()
        expect(job.get_by_role("group", name="Output")).to_have_text("waiting")
        panel.get_by_text("Grants (1)").click()
        panel.get_by_role("button", name=re.compile("^Revoke")).click()
        expect(panel.get_by_text("Grants (1)")).to_be_hidden()
        job.get_by_role("button", name=re.compile("^Stop")).click()
        expect(job).to_contain_text("stopped")
        assert notebook.errors == []
