"""Cells that stock IPython stumbles on."""

import re
import socket
from pathlib import Path

import pytest

from support.cells import LOAD, configure, ok, running, shared_kernel, value
from support.tools import eventually, need

WAIT = "until [ -e go ]; do sleep 0.02; done"


@pytest.fixture(scope="module")
def shared():
    with shared_kernel(LOAD) as kernel:
        yield kernel


@pytest.fixture
def kernel(shared):
    yield shared
    ok(shared, f"%cd -q {shared.world.workspace}\nimport sandbox_kernel")
    ok(shared, "for p in sandbox_kernel.current().processes():\n    p.status == 'running' and p.kill()")
    (shared.world.workspace / "go").unlink(missing_ok=True)


def go(kernel):
    (kernel.world.workspace / "go").touch()


def interrupt(kernel, code):
    cell = kernel.submit(code)
    kernel.until(lambda: "ready" in cell.stdout)
    kernel.manager.interrupt_kernel()
    return kernel.finish(cell)


def saved_output(text):
    return Path(re.search(r"The whole output is in (\S+)", text)[1]).read_bytes()


@pytest.mark.parametrize("route", ["!", "x = !", "%%bash\n"])
def test_a_background_job_is_listed_and_can_be_stopped(kernel, route):
    ok(kernel, f"{route}sleep 300 > job.log 2>&1 &")
    assert [command.strip() for command in running(kernel)] == ["sleep 300 > job.log 2>&1 &"]
    ok(kernel, "sandbox_kernel.current().processes()[-1].kill()")
    assert running(kernel) == []


def test_a_background_server_answers_python_and_commands(kernel):
    need("curl")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (kernel.world.workspace / "page").write_text("served")
    ok(kernel, f"%%bash\nnohup python -m http.server {port} -b 127.0.0.1 &> log &")
    url = f"http://127.0.0.1:{port}/page"
    fetch = f"import urllib.request; print(urllib.request.urlopen('{url}').read().decode())"
    eventually(lambda: kernel.run(fetch).stdout == "served\n")
    assert ok(kernel, f"!curl -s {url}").stdout == "served"
    assert len(running(kernel)) == 1


@pytest.mark.parametrize("stop", ["job.kill()", "%killbgscripts"])
def test_stopping_a_background_script_ends_its_tree(kernel, stop):
    ok(
        kernel,
        "%%bash --bg --proc job --out out\n(trap '' INT TERM; echo up; sleep 300) &\nsleep 300; echo end",
    )
    ok(kernel, f"assert await out.readline() == b'up\\n'\n{stop}")
    assert running(kernel) == []
    assert value(kernel, "(await job.wait() < 0, await out.read())") == (True, b"")


def test_a_background_scripts_long_output_can_be_read_late_and_after_a_timeout(kernel):
    ok(kernel, f"%%bash --bg --proc job\n{WAIT}; seq 500000")
    assert kernel.run("import asyncio\nawait asyncio.wait_for(job.stdout.read(), 0.05)").error
    go(kernel)
    ok(kernel, "await job.wait()\nout, err = await job.communicate()")
    assert value(kernel, "(out.split() == [b'%d' % n for n in range(1, 500001)], err)") == (True, b"")


@pytest.mark.parametrize("route", ["!", "%%bash\n", "%%bash --no-raise-error\n"])
def test_an_interrupt_ends_a_child_that_ignores_it(kernel, route):
    cell = interrupt(kernel, f"{route}(trap '' INT TERM; echo ready; sleep 300; touch late) & wait")
    assert cell.error["ename"] == "KeyboardInterrupt"
    assert "mailbox" not in cell.text
    assert running(kernel) == []
    assert not (kernel.world.workspace / "late").exists()


@pytest.mark.parametrize("body", ["!echo ready; sleep 300", "print('ready', flush=True); x = !sleep 300"])
def test_an_interrupt_ends_the_loop(kernel, body):
    cell = interrupt(kernel, "for n in range(99):\n    " + body.replace("; x", "\n    x"))
    assert cell.error["ename"] == "KeyboardInterrupt"
    assert value(kernel, "n") == 0
    eventually(lambda: running(kernel) == [])


def test_an_interrupted_cell_keeps_its_last_words(kernel):
    script = "trap 'echo bye; exit' INT; echo kept; echo ready >&2; while :; do sleep 0.05; done"
    cell = kernel.submit(f"%%bash --out out\n{script}")
    kernel.until(lambda: "ready" in cell.stderr)
    kernel.manager.interrupt_kernel()
    kernel.finish(cell)
    assert value(kernel, "out") == "kept\nbye\n"


def test_a_job_outlasts_the_thread_that_ran_the_first_command(start_kernel, world):
    kernel = start_kernel()
    command = f"({WAIT}; echo late; sleep 300) &"
    cell = ok(
        kernel,
        f"{LOAD}\nimport threading\n"
        f"thread = threading.Thread(target=get_ipython().system, args=[{command!r}])\n"
        "thread.start(); thread.join()",
    )
    assert running(kernel) == [command]
    (world.workspace / "go").touch()
    kernel.until(lambda: "late" in cell.stdout)


def test_commands_from_many_threads_keep_their_own_output(kernel):
    ok(
        kernel,
        "from concurrent.futures import ThreadPoolExecutor\n"
        "def work(n):\n    out = !echo {n}\n    return out[0]\n"
        "with ThreadPoolExecutor(8) as pool:\n    outs = list(pool.map(work, range(24)))",
    )
    assert value(kernel, "outs") == [str(n) for n in range(24)]


@pytest.mark.parametrize("route", ["!", "x = !", "%%bash\n"])
def test_nothing_runs_in_a_removed_folder(kernel, route):
    ok(kernel, "import os; os.mkdir('gone')\n%cd -q gone\nos.rmdir('../gone')")
    cell = kernel.run(f"{route}touch {kernel.world.workspace}/ran")
    (line,) = cell.error["traceback"]
    assert f"{kernel.world.workspace}/gone, has been removed" in line
    assert not (kernel.world.workspace / "ran").exists()


def test_loading_in_a_removed_folder_still_takes_over(start_kernel, world):
    kernel = start_kernel()
    ok(kernel, f"import os; os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')\n{LOAD}")
    assert "%reload_ext" in kernel.run(f"%cd {world.workspace}\n!true").error["evalue"]
    assert ok(kernel, "%reload_ext sandbox_kernel\n!pwd").stdout == f"{world.workspace}\r\n"


def test_a_question_shows_before_its_input_box(kernel):
    cell = kernel.submit("!printf 'colour? '; read c; echo \"picked $c\"", allow_stdin=True)
    kernel.until(lambda: cell.prompts and "colour? " in cell.stdout)
    kernel.client.input("grün")
    assert "picked grün" in kernel.finish(cell).stdout
    assert [prompt["password"] for prompt in cell.prompts] == [False]


def test_the_box_is_masked_while_echo_is_off(kernel):
    cell = ok(kernel, "!read a; read -s b; echo $a ${#b}", answers=["plain", "hunter2"])
    assert [prompt["password"] for prompt in cell.prompts] == [False, True]
    assert "plain 7" in cell.stdout
    assert "hunter2" not in cell.text


def test_a_reader_gets_end_of_file_if_nobody_can_type_or_from_the_box(kernel):
    assert ok(kernel, "!read a; read b; cat; echo ended").stdout == "ended\r\n"
    assert ok(kernel, "!cat > typed", answers=["line", "\x04"]).error is None
    assert (kernel.world.workspace / "typed").read_text() == "line\n"


def test_output_flows_and_an_interrupt_works_while_the_box_is_open(kernel):
    cell = kernel.submit(f"!({WAIT}; echo meanwhile) & read answer", allow_stdin=True)
    kernel.until(lambda: cell.prompts)
    go(kernel)
    kernel.until(lambda: "meanwhile" in cell.stdout)
    kernel.manager.interrupt_kernel()
    assert kernel.finish(cell).error["ename"] == "KeyboardInterrupt"
    assert running(kernel) == []


def test_the_box_makes_way_for_an_approval_and_comes_back(kernel):
    allowed = kernel.world.outside / "allowed"
    (kernel.world.workspace / "later.sh").write_text(f"{WAIT}; touch {allowed}")
    cell = kernel.submit("!sh later.sh & read answer; echo got $answer", allow_stdin=True)
    kernel.until(lambda: cell.prompts)
    go(kernel)
    for count, answer in ((2, "once"), (3, "this")):
        kernel.until(lambda count=count: len(cell.prompts) == count)
        kernel.client.input(answer)
    assert kernel.finish(cell).stdout == "this\r\ngot this\r\n"
    eventually(allowed.exists)


def test_a_line_of_any_length_is_shown(kernel):
    assert ok(kernel, "%%bash\npython3 -c \"print('z' * 300000)\"").stdout == "z" * 300000 + "\n"


def test_no_pager_waits(kernel):
    need("git")
    kernel.world.sh(
        "git init -q history; cd history; git config core.pager less\n"
        "git config user.name a; git config user.email a@example.com\n"
        "for n in $(seq 30); do git commit -qm n$n --allow-empty; done"
    )
    cell = ok(
        kernel, "%env GIT_PAGER=less\n%env MANPAGER=less\n!git -C history log; printenv MANPAGER", answers=[]
    )
    assert cell.stdout.endswith("n1\r\ncat\r\n")
    assert not cell.prompts


def test_a_closed_pipe_ends_its_writer_quietly(kernel):
    assert ok(kernel, "!yes | head -1").stdout == "y\r\n"


def test_an_assignment_sets_the_exit_code(kernel):
    ok(kernel, "rows = !exit 5")
    assert value(kernel, "(rows, _exit_code)") == ([], 5)


def test_without_a_shell_variable_the_shell_is_sh(kernel):
    cell = ok(kernel, "import os; shell = os.environ.pop('SHELL')\n!echo $$0\nos.environ['SHELL'] = shell")
    assert Path(cell.stdout.strip()).name == "sh"


@pytest.mark.parametrize("route", ["%%bash\n", "!"])
def test_huge_output_shows_its_head_and_tail_and_where_the_rest_is(kernel, route):
    cell = ok(kernel, f"{route}seq 1000000")
    head, missing, tail = re.split(r"\[sandbox\] ([\d,]+) lines are left out.*", cell.stdout)
    head, tail, numbers = head.split(), tail.split(), [str(n) for n in range(1, 1000001)]
    assert head == numbers[:10000]
    assert tail == numbers[-200:]
    assert len(head) + int(missing.replace(",", "")) + len(tail) == len(numbers)
    assert saved_output(cell.stdout).decode().split() == numbers


def test_a_flood_that_outruns_the_cell_still_ends_with_its_tail(kernel):
    cell = ok(kernel, "%%bash\nyes | head -c 200000000; echo end")
    assert cell.stdout.endswith("y\n" * 199 + "end\n")
    assert cell.stdout.count("left out") == 1


def test_each_stream_names_its_own_file(kernel):
    cell = ok(kernel, "%%bash\nseq 300000; seq 300001 600000 >&2")
    for text, last in ((cell.stdout, b"\n300000\n"), (cell.stderr, b"\n600000\n")):
        assert saved_output(text).endswith(last)


def test_a_variable_gets_everything_even_past_the_spill_limit(start_kernel, world):
    configure(world, output_limit="10K", spill_limit="100K")
    kernel = start_kernel()
    ok(kernel, f"{LOAD}\nrows = !seq 1000000")
    cell = ok(kernel, "%%bash\nseq 1000000")
    assert value(kernel, "rows == [str(n) for n in range(1, 1000001)]")
    assert cell.stdout.endswith("\n1000000\n")
    assert len(cell.stdout) < 11_000
    assert "spill_limit" in cell.stderr


def test_a_long_log_still_shows_its_latest_lines_live(kernel):
    cell = kernel.submit(f"!seq 400000; echo epoch 7; {WAIT}; echo finished")
    kernel.until(lambda: cell.displays and any("epoch 7" in data["text/plain"] for data in cell.displays))
    assert cell.reply is None
    go(kernel)
    assert kernel.finish(cell).stdout.endswith("400000\r\nepoch 7\r\nfinished\r\n")
    assert {"text/plain": ""} in cell.displays


def test_variables_get_the_whole_output(kernel):
    ok(kernel, "rows = !seq 1000000")
    ok(kernel, "%%bash --out out --err err\nseq 1000000; head -c 3000000 /dev/zero >&2")
    whole = "[str(n) for n in range(1, 1000001)]"
    assert value(kernel, f"(rows == {whole}, out.split() == rows, err == chr(0) * 3000000)") == (True,) * 3


@pytest.mark.parametrize("route", ["!", "%%bash\n"])
@pytest.mark.parametrize("source", ["/dev/urandom", "/dev/zero"])
def test_binary_output_becomes_a_note(kernel, route, source):
    cell = ok(kernel, f"{route}head -c 400000 {source}")
    assert cell.stdout.count("This output is binary") == 1
    assert len(cell.stdout) < 1000
    assert len(saved_output(cell.stdout)) >= 400000


def test_text_around_binary_output_is_shown(kernel):
    cell = kernel.submit(f"%%bash\necho before; head -c 4000 /dev/zero; {WAIT}; echo after")
    kernel.until(lambda: "binary" in cell.stdout)
    go(kernel)
    assert re.fullmatch(r"before\n\[sandbox\] .*\nafter\n", kernel.finish(cell).stdout)


@pytest.mark.parametrize("route", ["!", "%%bash\n"])
def test_a_split_character_survives_any_locale_and_an_unfinished_line_shows_at_once(kernel, route):
    ok(kernel, "import locale; locale.setlocale(locale.LC_ALL, 'C')")
    cell = kernel.submit(f"{route}printf 'caf\\303'; {WAIT}; printf '\\251 \\377 \\303'")
    kernel.until(lambda: cell.stdout)
    assert cell.stdout == "caf"
    go(kernel)
    assert kernel.finish(cell).stdout == "café \ufffd \ufffd"


@pytest.mark.parametrize("route", ["!", "%%bash\n"])
def test_a_progress_bar_stays_one_line_and_leaves_the_limit_alone(kernel, route):
    bar = "for n in range(60001): print(f'\\r{n:6} ' + '#' * 70, end='', flush=True)\nprint('\\nafter')"
    (kernel.world.workspace / "bar.py").write_text(bar)
    cell = ok(kernel, f"{route}python bar.py")
    drawn, after = cell.stdout.replace("\r\n", "\n").splitlines(keepends=True)[-2:]
    assert (drawn, after) == (" 60000 " + "#" * 70 + "\n", "after\n")
    assert cell.stdout.count("\n") == 2
    assert len(cell.stdout) < 500_000


@pytest.mark.parametrize("route", ["!", "%%bash\n"])
def test_late_output_lands_in_its_own_cell(kernel, route):
    first = ok(kernel, f"{route}({WAIT}; echo late) &\n")
    second = kernel.submit(
        "import sandbox_kernel\nprint('second')\n!touch go\nsandbox_kernel.current().processes()[-2].wait();"
    )
    kernel.until(lambda: "late" in first.stdout)
    assert kernel.finish(second).text.strip() == "second"


def test_a_limit_that_a_background_job_meets_is_noted_in_its_cell(kernel):
    program = "import time; b = b'x' * 300_000_000; time.sleep(300)"
    first = ok(kernel, f'%%sandbox memory=100M\n({WAIT}; python3 -c "{program}") &')
    ok(kernel, "!touch go")
    kernel.until(lambda: "memory limit" in first.stderr)


def test_the_record_holds_the_text_that_really_ran(kernel):
    cell = ok(kernel, 'sub = "build"\n!echo "$PWD/$sub"\n!echo $sub')
    assert cell.stdout == f"{kernel.world.workspace}/\r\nbuild\r\n"
    commands = value(kernel, "[p.command for p in sandbox_kernel.current().processes()[-2:]]")
    assert commands == ['echo "$PWD/$sub"', "echo build"]


def test_shared_memory_is_counted_once(kernel):
    program = "import os, time; b = b'x' * 200_000_000; os.fork(); os.fork(); time.sleep(300)"
    ok(kernel, f'!python3 -c "{program}" &\njob = sandbox_kernel.current().processes()[-1]')
    eventually(lambda: value(kernel, "len(job.info().children) >= 4 and job.info().memory > 150e6"))
    memory, metric = value(kernel, "(job.info().memory, job.info().memory_metric)")
    assert memory < 400e6
    assert metric


def test_a_limit_is_named_with_its_value_and_the_peak(kernel):
    program = "import time; b = b'x' * 300_000_000; time.sleep(300)"
    cell = kernel.run(f'%%sandbox memory=100M\npython3 -c "{program}"')
    assert re.search(r"memory.*100 MiB.*peak", cell.text, re.DOTALL), cell.text


@pytest.mark.parametrize("command", ["no_such_tool", "echo 'Permission denied' >&2; exit 1"])
def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(kernel, command):
    cell = ok(kernel, f"!{command}", answers=[])
    assert value(kernel, "_exit_code") != 0
    assert "sandbox" not in cell.text
    assert not cell.prompts


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("get_ipython().system('echo a\\0b')", "NUL"),
        ("%%script\necho", "needs a program"),
        ("%%script ./\necho", "./"),
    ],
)
def test_bad_input_gets_a_plain_error(kernel, code, words):
    cell = kernel.run(code)
    assert cell.reply["status"] == "error"
    assert words in cell.text
    assert "Traceback" not in cell.text
