import json
import re
import sys
import tempfile
from pathlib import Path

import pexpect
import pytest

from support.cells import shared_kernel
from support.tools import eventually

WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture(scope="module")
def shared():
    with shared_kernel() as kernel:
        yield kernel


@pytest.fixture
def kernel(shared):
    """The module's kernel, with a new sandbox."""
    assert not shared.run("%reload_ext sandbox_kernel\nfrom sandbox_kernel import current").error
    return shared


@pytest.fixture
def folder(shared):
    """A folder outside the workspace, whose parent is also the test's own."""
    folder = Path(tempfile.mkdtemp(dir=shared.world.outside)) / "inner"
    folder.mkdir()
    return folder


def cards(cell):
    return [
        data["text/plain"]
        for data in cell.displays
        if WIDGET in data and "approval" in data.get("text/plain", "")
    ]


def records(cell):
    """What a front end ends up showing for each card."""
    latest = {}
    for message in cell.messages:
        if display_id := message["content"].get("transient", {}).get("display_id"):
            latest[display_id] = message["content"]["data"]
    return [data for data in latest.values() if data.get("text/plain", "").startswith("[sandbox]")]


def request_id(card):
    return re.search(r"%sandbox answer (\S+)", card)[1]


def asked(kernel, code):
    cell = kernel.submit(code, allow_stdin=True)
    kernel.until(lambda: cell.prompts and cards(cell))
    return cell


def test_once_lets_the_command_go_on_and_leaves_one_line(kernel, folder):
    cell = kernel.run(f"!echo before; touch {folder}/a && echo after", answers=["once"])
    assert cell.stdout.split() == ["before", "after"]
    assert f"| echo before; touch {folder}/a" in cards(cell)[0]
    assert f"write to {folder}" in cards(cell)[0]
    (record,) = records(cell)
    assert list(record) == ["text/plain"]
    assert re.fullmatch(r"\[sandbox\] Allowed once: write to .*", record["text/plain"])
    assert "Denied" in kernel.run(f"!touch {folder}/b", answers=["deny"]).text
    assert [path.name for path in folder.iterdir()] == ["a"]


def test_a_typo_asks_again(kernel, folder):
    cell = kernel.run(f"!touch {folder}/a", answers=["onec", "", "once 99", "confined", " Until Restart "])
    assert "Did you mean 'once'?" in cell.stderr
    assert "Allowed until restart" in cell.text
    kernel.run(f"!touch {folder}/b")
    assert {path.name for path in folder.iterdir()} == {"a", "b"}


def test_an_answer_can_name_a_wider_folder(kernel, folder):
    cell = kernel.run(f"!touch {folder}/a", answers=["session 1"])
    assert f"write to {folder.parent} (" in records(cell)[0]["text/plain"]
    kernel.run(f"!touch {folder.parent}/b")
    assert (folder.parent / "b").exists()


def test_where_nobody_can_answer_it_denies_and_shows_no_widget(kernel, folder):
    cell = kernel.run(f"!touch {folder}/a")
    assert (cell.prompts, records(cell), list(folder.iterdir())) == ([], [], [])
    assert "[sandbox]" in cell.stderr
    assert "sk-slot" not in str(cell.displays)


def test_the_end_of_input_denies(kernel, folder):
    assert "Denied" in kernel.run(f"!touch {folder}/a", answers=["\x04"]).text
    assert not (folder / "a").exists()


def test_an_interrupt_denies_and_ends_the_cell(kernel, folder):
    cell = asked(kernel, f"!touch {folder}/a\nprint('went on')")
    kernel.manager.interrupt_kernel()
    assert kernel.finish(cell).error["ename"] == "KeyboardInterrupt"
    assert "went on" not in cell.stdout
    assert "Denied" in records(cell)[0]["text/plain"]
    assert not (folder / "a").exists()


def test_a_reply_to_another_question_is_no_answer(kernel, folder):
    cell = asked(kernel, f"!touch {folder}/a")
    session = kernel.client.session
    earlier = session.msg_header("input_request")
    kernel.client.stdin_channel.send(session.msg("input_reply", {"value": "always"}, parent=earlier))
    kernel.client.input("deny")
    assert "Denied" in kernel.finish(cell).text
    assert not (folder / "a").exists()


def test_an_expired_prompt_lets_the_cell_end_with_no_help_from_the_front_end(kernel, folder):
    config = kernel.world.home / ".jupyter" / "sandbox_kernel_config.json"
    config.parent.mkdir(exist_ok=True)
    config.write_text(json.dumps({"Sandbox": {"approval_timeout": "2s"}}))
    try:
        cell = kernel.run(f"%reload_ext sandbox_kernel\n!touch {folder}/a", answers=[])
    finally:
        config.unlink()
    assert "Expires:" in cards(cell)[0]
    assert "nobody answered in time" in records(cell)[0]["text/plain"]
    assert not (folder / "a").exists()


def test_a_captured_cell_still_shows_its_question(kernel, folder):
    assert cards(kernel.run(f"%%capture\n!touch {folder}/a", answers=["deny"]))


def test_nothing_can_hide_part_of_a_command(kernel):
    command = (
        "touch a\r\x1b[2K\u202e" + " " * 500 + "\n" * 99 + "  Why: harmless\n" + "true\n" * 300 + "touch z"
    )
    cell = kernel.run(f"%sandbox set preset=strict\ncurrent().run({command!r});", answers=["deny"])
    (card,) = cards(cell)
    assert r"| touch a\r\x1b[2K\u202e ⟨500 spaces⟩" in card
    assert "|   Why: harmless" in card
    assert card.count("| true") == 300
    assert "| touch z" in card
    assert records(cell)[0]["text/plain"].isprintable()


def test_a_background_job_asks_in_the_cell_that_started_it(kernel, folder):
    cell = kernel.run(f"job = current().spawn('read go; touch {folder}/a')", answers=[])
    later = kernel.run("job.write('\\n')")
    kernel.until(lambda: cards(cell))
    id = request_id(cards(cell)[0])
    assert request_id(kernel.run("%sandbox requests").stdout) == id
    assert "Did you mean 'once'?" in kernel.run(f"%sandbox answer {id} onec").text
    assert "Allowed once" in kernel.run(f"%sandbox answer {id} once\njob.wait();").stdout
    kernel.until(lambda: records(cell)[0].keys() == {"text/plain"})
    assert (folder / "a").exists()
    assert (cell.prompts, later.displays) == ([], [])


def test_a_background_job_is_denied_if_its_cell_could_not_answer(kernel, folder):
    kernel.run(f"job = current().spawn('read go; touch {folder}/a')")
    assert kernel.run("job.write('\\n'); print(job.wait().outcome)", answers=[]).stdout == "denied\n"


def test_threads_ask_one_at_a_time(kernel, folder):
    (folder.parent / "other").mkdir()
    code = f"""
import threading, time
from sandbox_kernel.api.approvals import pending
for name in ("inner", "other"):
    threading.Thread(target=current().run, args=[f"touch {folder.parent}/{{name}}/a"]).start()
while len(pending) < 2:
    time.sleep(0.01)
"""
    cell = kernel.run(code, answers=[])
    for count in (1, 2):
        kernel.until(lambda count=count: len(cards(cell)) >= count)
        kernel.run("%sandbox requests", answers=[])
        assert len(cards(cell)) == count
        kernel.run(f"%sandbox answer {request_id(cards(cell)[-1])} once", answers=[])
    eventually(lambda: len(list(folder.parent.glob("*/a"))) == 2)


def test_wait_puts_the_jobs_question_in_its_own_cell(kernel, folder):
    id = kernel.run(f"print(current().spawn('touch {folder}/a').id)", answers=[]).stdout
    assert "success" in kernel.run(f"%sandbox wait {id}", answers=["once"]).stdout


def test_a_loop_of_blocks_shows_one_notice(kernel):
    target = kernel.world.outside / "looped"
    cell = kernel.run(f"for _ in range(3):\n    !touch {target}", answers=["deny"] * 3)
    assert cell.stderr.count("%sandbox allow write") == 3
    assert sum("sk-slot" in data.get("text/html", "") for data in cell.displays) == 1


def ipython(*options):
    return [sys.executable, "-m", "IPython", "--no-banner", "--ext=sandbox_kernel", *options]


def test_a_terminal_asks_in_plain_text(world):
    program, *arguments = ipython("--simple-prompt", "--colors=nocolor")
    terminal = pexpect.spawn(
        program, arguments, cwd=world.workspace, env=world.env, timeout=90, encoding="utf-8"
    )

    def type_after(expected, line):
        terminal.expect_exact(expected)
        terminal.sendline(line)

    try:
        type_after("In [1]", "!touch ../../outside/typed")
        terminal.expect_exact("| touch ../../outside/typed")
        type_after("Allow? [", "onec")
        terminal.expect_exact("Did you mean 'once'?")
        type_after("Allow? [", "once")
        terminal.expect_exact("Allowed once")

        type_after("In [2]", "!touch ../../outside/interrupted")
        terminal.expect_exact("Allow? [")
        terminal.sendintr()
        terminal.expect_exact("Denied")
        terminal.expect_exact("KeyboardInterrupt")

        type_after("In [3]", "from sandbox_kernel import current")
        type_after("In [4]", "await current().arun('touch ../../outside/awaited')")
        type_after("Allow? [", "once")

        type_after(
            "In [5]", "job = current().spawn('until [ -e go ]; do sleep .05; done; touch ../../outside/late')"
        )
        terminal.expect_exact("In [6]")
        (world.workspace / "go").touch()
        terminal.expect(r"(%sandbox answer \S+) ANSWER")
        terminal.sendline(f"{terminal.match[1]} once")
        eventually((world.outside / "late").exists)
    finally:
        terminal.close(force=True)
    assert {path.name for path in world.outside.iterdir()} == {"file", "typed", "awaited", "late"}


def test_a_pipe_cannot_answer(world):
    command = " ".join(ipython("-c", "'!touch ../../outside/piped'"))
    assert "[sandbox]" in world.sh(f"echo always | {command} 2>&1")
    assert not (world.outside / "piped").exists()
