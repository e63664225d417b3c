import asyncio
import json
import os
import subprocess
import sys

import psutil
import pytest

from sandbox_kernel import Limits, Policy, PolicyError, Sandbox
from support.tools import eventually, is_alive, need

# Not an environment's launcher, which is one more process, with a job of its own.
PYTHON = sys._base_executable
SLEEP = "import time; time.sleep(600)"
ORPHAN = f"""
import subprocess, sys
apart = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
print(subprocess.Popen([sys.executable, "-c", {SLEEP!r}], creationflags=apart).pid, flush=True)
"""
ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"


def python(code, *words):
    return [PYTHON, "-c", code, *words]


def test_a_string_runs_in_cmd_in_the_workspace(sandbox, world):
    result = sandbox.run('cd&echo "a  b"&echo oops>&2&exit /b 200')
    assert (result.stdout, result.stderr) == (f'{world.workspace}\r\n"a  b"\r\n', "oops\r\n")
    assert (result.exit_code, result.outcome) == (200, "failure")


def test_a_list_arrives_word_for_word(sandbox):
    words = ["a b", 'say "hi"', "%PATH%", "a&b|c", "back\\", "", "é€😀"]
    assert json.loads(sandbox.run(python(ARGUMENTS, *words)).stdout) == words


def test_cmd_is_not_given_lines_that_it_would_drop(sandbox, world):
    result = sandbox.run("echo > first\necho > second")
    assert (result.outcome, "first line" in result.stderr) == ("runner-failure", True)
    assert not (world.workspace / "first").exists()


def test_a_batch_file_gets_its_words_as_data(sandbox, world):
    (world.workspace / "show.py").write_text(ARGUMENTS)
    (world.workspace / "tool.cmd").write_text(f'@"{PYTHON}" show.py %*\n')
    words = ["plain", "a b", "x&echo>injected", "end \\"]
    assert json.loads(sandbox.run([".\\tool", *words]).stdout) == words
    for word in ('"&echo>injected', "%PATH%"):
        assert sandbox.run([".\\tool.cmd", word]).outcome == "runner-failure"
    assert not (world.workspace / "injected").exists()


def test_a_program_is_looked_for_on_the_commands_path_only(sandbox, world):
    (world.workspace / "mine.cmd").write_text("@echo found\n")
    assert sandbox.run(["mine"]).exit_code == 127
    assert sandbox.run(["mine"], env={"Path": str(world.workspace)}).stdout == "found\r\n"


@pytest.mark.parametrize("shell", ["pwsh", "powershell"])
def test_a_string_can_run_in_powershell(open_sandbox, request, shell):
    need("pwsh") if shell == "pwsh" else request.getfixturevalue("real_windows")
    sandbox = open_sandbox(backend_options={"shell": shell})
    result = sandbox.run('$n = 6 * 7\n[Console]::WriteLine("it is `"$n`"")\nexit 3')
    assert (result.stdout, result.exit_code) == ('it is "42"\r\n', 3)


def test_oem_and_utf8_lines_are_both_read(sandbox):
    pieces = []
    code = "import os; os.write(1, 'café\\n'.encode('oem') + '€😀\\n'.encode())"
    result = sandbox.run(python(code), on_stdout=pieces.append)
    assert result.stdout == "".join(pieces) == "café\n€😀\n"
    assert result.stdout_bytes == "café\n".encode("oem") + "€😀\n".encode()
    assert sandbox.run("echo café").stdout == "café\r\n"
    assert sandbox.run(python("print('é€')")).stdout == "é€\r\n"


def test_bytes_pass_unchanged_through_stdin_stdout_and_the_spill_file(sandbox, world):
    data = bytes(range(256)) * 20_000
    (world.workspace / "input").write_bytes(data)
    echo = python("import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)")
    with open(world.workspace / "input", "rb") as file:
        for stdin in (data, file):
            result = sandbox.run(echo, stdin=stdin)
            with open(result.output_path, "rb") as spilled:
                assert (result.truncated, spilled.read() == data) == (True, True)


def test_a_command_that_never_reads_its_input_can_be_stopped(sandbox):
    assert sandbox.run(python(SLEEP), stdin=b"x" * 5_000_000, timeout=2).limit == "wall_time"


def test_a_process_can_be_talked_to(sandbox):
    process = sandbox.spawn(
        python("import sys\nfor line in sys.stdin: print(line.upper(), end='', flush=True)")
    )
    process.write("one\n")
    assert process.reader.readline() == b"ONE\r\n"
    assert [child.pid for child in process.info().children] == [process.pid]
    process.close_stdin()
    assert process.wait(60).ok
    with pytest.raises(BrokenPipeError):
        process.write("two\n")


def test_variables_are_the_basic_ones_with_a_private_temp_folder(sandbox, monkeypatch):
    monkeypatch.setenv("NOT_BASIC", "1")
    shown = sandbox.run(
        python("import json, os; print(json.dumps(dict(os.environ)))"), env={"jupyter_token": "t"}
    )
    env = json.loads(shown.stdout)
    assert not {"NOT_BASIC", "JUPYTER_TOKEN"} & env.keys()
    assert env["SYSTEMROOT"] == os.environ["SYSTEMROOT"]
    assert os.path.samefile(env["TEMP"], sandbox.info().temp_dir)


def test_a_missing_folder_is_named(sandbox):
    result = sandbox.run("echo hi", cwd="nowhere")
    assert (result.outcome, "nowhere" in result.stderr) == ("runner-failure", True)


def test_commands_run_side_by_side(sandbox):
    async def many():
        return await asyncio.gather(*(sandbox.arun(f"echo {number}") for number in range(12)))

    assert [int(result.stdout) for result in asyncio.run(many())] == list(range(12))


def test_an_orphan_outlives_the_first_process_and_ends_with_the_command(sandbox):
    orphan = int(sandbox.run(python(ORPHAN)).stdout)
    process = sandbox.processes()[-1]
    assert (is_alive(orphan), process.status) == (True, "running")
    process.kill()
    assert (process.wait(60).exit_code, process.status) == (-9, "signaled")
    eventually(lambda: not is_alive(orphan))


def test_a_process_cannot_break_away(sandbox):
    result = sandbox.run(python(ORPHAN.replace("apart =", "apart = subprocess.CREATE_BREAKAWAY_FROM_JOB |")))
    assert "PermissionError" in result.stderr


def test_term_ends_the_tree_and_a_signal_that_windows_lacks_is_refused(sandbox):
    process = sandbox.spawn(python(SLEEP))
    with pytest.raises(PolicyError, match="INT, TERM or KILL"):
        process.kill("FPE")
    process.kill("TERM")
    assert process.wait(60).exit_code == -15


def test_int_is_a_ctrl_break_for_that_command_alone(sandbox, real_windows):
    code = """import signal, sys, time
signal.signal(signal.SIGBREAK, lambda *_: sys.exit(5))
print("ready", flush=True)
while True: time.sleep(0.05)"""
    first, second = (sandbox.spawn(python(code)) for _ in range(2))
    eventually(lambda: first.stdout and second.stdout)
    first.kill("INT")
    assert first.wait(60).exit_code == 5
    second.kill()
    assert second.wait(60).exit_code == -9


def test_commands_end_with_their_supervisor_and_the_next_one_runs(sandbox):
    process = sandbox.spawn(python(ORPHAN + SLEEP))
    orphan = int(eventually(lambda: process.stdout))
    psutil.Process(sandbox._handle._client.pid).kill()
    eventually(lambda: not (is_alive(orphan) or is_alive(process.pid)))
    assert process.wait(60).outcome == "cancelled"
    assert sandbox.run("echo again").stdout == "again\r\n"


def test_commands_end_with_their_owner(world):
    code = f"""from sandbox_kernel import Sandbox
sandbox = Sandbox({str(world.workspace)!r}, accept_gaps=["files", "network"])
import os; print(os.getpid(), sandbox.run({python(ORPHAN)!r}).stdout, flush=True)
{SLEEP}"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as launcher:
        owner, orphan = map(int, launcher.stdout.readline().split())
        assert is_alive(orphan)
        psutil.Process(owner).kill()
    eventually(lambda: not is_alive(orphan))


def test_a_temporary_workspace_goes_even_with_a_read_only_file(world):
    with Sandbox.temporary(accept_gaps=["files", "network"]) as sandbox:
        assert sandbox.run(
            python("import os; os.mkdir('d'); open('d/f', 'w').close(); os.chmod('d/f', 0)")
        ).ok
        # A second sandbox sweeps up the folders of the dead.
        with Sandbox.temporary(accept_gaps=["files", "network"]) as other:
            other.start()
        assert sandbox.files.exists("d/f")
    assert not sandbox.workspace.parent.exists()


def test_memory_is_limited_over_the_tree(sandbox):
    child = python(f"held = b'x' * 150_000_000; {SLEEP}")
    tree = python(f"import subprocess; [p.wait() for p in [subprocess.Popen({child!r}) for _ in range(3)]]")
    assert sandbox.run(tree, limits=Limits(memory="300M"), timeout=60).limit == "memory"
    modest = sandbox.run(
        python("import time; held = b'x' * 150_000_000; time.sleep(2)"), limits=Limits(memory="300M")
    )
    assert (modest.ok, modest.usage.peak_memory > 150_000_000) == (True, True)


def test_processes_are_limited(sandbox):
    tree = python(
        f"import subprocess; [p.wait() for p in [subprocess.Popen({python(SLEEP)!r}) for _ in range(6)]]"
    )
    assert sandbox.run(tree, limits=Limits(processes=3), timeout=60).limit == "processes"


def test_cpu_time_counts_processes_that_have_ended(sandbox, real_windows):
    burn = python("import time\nwhile time.process_time() < 0.3: pass")
    loop = python(f"import subprocess\nwhile True: subprocess.run({burn!r})")
    result = sandbox.run(loop, limits=Limits(cpu_time=1), timeout=120)
    assert (result.limit, result.usage.cpu_time >= 1) == ("cpu_time", True)


def test_text_that_cannot_be_read_is_not_let_past_a_rule(open_sandbox, world):
    sandbox = open_sandbox(policy=Policy(rules={"mkdir": "deny"}))
    for command in (
        "mkdir made",
        "MKDIR made",
        "mk^dir made",
        "echo x & mkdir made",
        ["cmd", "/c", "mkdir made"],
    ):
        assert sandbox.run(command).outcome == "denied", command
    assert not (world.workspace / "made").exists()
    assert sandbox.run("echo plain words").ok


def test_strict_asks_even_for_what_is_harmless_in_bash(open_sandbox):
    asked = []
    sandbox = open_sandbox(
        policy=Policy(preset="strict"), approver=lambda r: asked.append(r.command) or "once"
    )
    assert sandbox.run("echo hi").ok
    assert asked == ["echo hi"]


def test_a_saved_grant_is_found_by_the_next_sandbox(open_sandbox):
    strict = {"policy": Policy(preset="strict"), "saved_grants": True}
    assert open_sandbox(**strict).run("ver").outcome == "denied"
    assert open_sandbox(**strict, approver=lambda request: "always").run("ver").ok
    assert open_sandbox(**strict).run("ver").ok
