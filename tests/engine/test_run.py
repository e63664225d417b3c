import asyncio
import gzip
import hashlib
import inspect
import io
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import sandbox_kernel
from sandbox_kernel import Limits, Policy, PolicyError, Sandbox, SandboxDeniedError, SandboxError
from sandbox_kernel.api.sandbox import RunOptions
from support.tools import eventually, is_alive

pytestmark = pytest.mark.usefixtures("one_supervisor")


def digest(data):
    return f"{hashlib.sha256(data).hexdigest()}  -\n"


def test_a_string_is_bash_and_a_list_is_not(open_sandbox, world):
    sandbox = open_sandbox()
    result = sandbox.run("echo {1..3}; echo oops >&2; pwd")
    assert (result.ok, result.outcome, result.exit_code) == (True, "success", 0)
    assert (result.stdout, result.stderr) == (f"1 2 3\n{world.workspace}\n", "oops\n")
    assert (result.violations, result.limit, result.truncated, result.output_path) == ([], None, False, None)
    assert result.usage.wall_time > 0
    words = ["$HOME", "a b", "", "*", "; touch x", "line\nbreak", "é"]
    assert sandbox.run(("printf", "%s|", *words, Path("a/b"))).stdout == "|".join([*words, "a/b", ""])
    assert sandbox.run("").ok
    assert not list(world.workspace.iterdir())


def test_exit_codes_and_signals(open_sandbox, world):
    sandbox = open_sandbox()
    (world.workspace / "plain").write_text("not a program")
    cases = [
        ("exit 3", 3, "failure"),
        ("exit 137", 137, "failure"),
        ("exit 255", 255, "failure"),
        ("kill -TERM $$", -signal.SIGTERM, "failure"),
        ("kill -KILL $$", -signal.SIGKILL, "failure"),
        ("kill -INT $$", -signal.SIGINT, "failure"),
        ("no-such-program", 127, "failure"),
        ("./plain", 126, "failure"),
        (["no-such-program"], 127, "runner-failure"),
        ([""], 127, "runner-failure"),
        (["./plain"], 126, "runner-failure"),
    ]
    for pty in (False, True):
        results = [(command, sandbox.run(command, pty=pty)) for command, *_ in cases]
        assert [(command, result.exit_code, result.outcome) for command, result in results] == cases
    assert "no-such-program: command not found" in sandbox.run(["no-such-program"]).stderr


def test_check_raises_with_the_result(open_any, world):
    sandbox = open_any()
    assert sandbox.run("echo fine", check=True).stdout == "fine\n"
    with pytest.raises(SandboxError, match=r"exit code 3\.\nbroken") as failed:
        sandbox.run("echo broken >&2; exit 3", check=True)
    assert (failed.value.code, failed.value.result.exit_code) == ("command-failed", 3)
    with pytest.raises(SandboxDeniedError) as denied:
        asyncio.run(sandbox.arun(f"echo > {world.outside}/file", check=True))
    assert (denied.value.code, denied.value.target) == ("denied", f"{world.outside}/file")
    for error in (failed.value, denied.value):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_a_refused_command_has_exit_code_126(open_any, world):
    result = open_any(policy=Policy(rules={"touch": "deny"})).run("touch made")
    assert (result.outcome, result.exit_code, result.violations[0].target) == ("denied", 126, "touch")
    assert not (world.workspace / "made").exists()


def test_cwd(open_any, world):
    sandbox = open_any()
    (world.workspace / "sub dir").mkdir()
    assert sandbox.run(["pwd"], cwd="sub dir").stdout == f"{world.workspace}/sub dir\n"
    assert sandbox.run(["pwd"], cwd=world.outside).stdout == f"{world.outside}\n"
    missing = sandbox.run("pwd", cwd="gone")
    assert (missing.outcome, missing.exit_code) == ("runner-failure", 126)
    assert f"{world.workspace}/gone" in missing.stderr


def test_variables(open_any, monkeypatch):
    # Only on Windows is this one of the system's own.
    monkeypatch.setenv("USERNAME", "1")
    monkeypatch.setenv("TWO", "2")
    show = "echo $USERNAME,$TWO,$OWN"
    sandbox = open_any(env={"OWN": "sandbox"})
    assert sandbox.run(show).stdout == ",,sandbox\n"
    assert sandbox.run(show, env={"OWN": "call"}).stdout == ",,call\n"
    assert sandbox.run(f"export OWN=changed; cd /; {show}").stdout == ",,changed\n"
    assert sandbox.run(show).stdout == ",,sandbox\n"
    assert open_any(inherit_env=["TWO"]).run(show).stdout == ",2,\n"
    assert open_any(inherit_env=True).run(show).stdout == "1,2,\n"


def test_a_call_can_only_narrow(open_any, world):
    sandbox = open_any(limits=Limits(wall_time=600))
    assert sandbox.run("touch made", policy=Policy(mode="read-only")).outcome == "denied"
    with pytest.raises(PolicyError) as wider:
        sandbox.run("touch made", policy=Policy(network="allow-all"))
    assert wider.value.field == "network"
    with pytest.raises(PolicyError, match="wall_time"):
        sandbox.spawn("touch made", limits=Limits(wall_time=601), stdin=bytes(3_000_000), on_stdout=print)
    assert not (world.workspace / "made").exists()
    assert sandbox.run("true", timeout="2h").ok
    slow = sandbox.run("sleep 600", timeout=0.1)
    assert (slow.outcome, slow.limit) == ("limit", "wall_time")


def test_undecodable_bytes_in_names_and_output(open_sandbox, world):
    odd = os.fsdecode(b"caf\xe9")
    sandbox = open_sandbox(world.home / odd)
    assert sandbox.run(["mkdir", odd]).ok
    result = sandbox.run(f'printf "%s %s %s\\0" "$PWD" "$ODD" {odd}', cwd=odd, env={"ODD": b"\xff"})
    assert result.stdout_bytes == os.fsencode(world.home) + b"/caf\xe9/caf\xe9 \xff caf\xe9\0"
    assert result.stdout.endswith("caf\ufffd\0")
    refused = sandbox.run(["touch", world.outside / odd])
    assert refused.violations[0].target == f"{world.outside}/{odd}"
    assert sandbox.processes()[1].info().cwd == f"{world.home}/{odd}/{odd}"
    assert sandbox.info().workspace == str(world.home / odd)


def test_huge_arguments(open_any):
    sandbox = open_any()
    many = sandbox.run(["sh", "-c", "echo $# ${#1}", "sh", "x" * 100_000, *map(str, range(20_000))])
    assert many.stdout == "20001 100000\n"
    too_long = sandbox.run(["echo", "x" * 200_000])
    assert (too_long.outcome, too_long.exit_code) == ("runner-failure", 126)
    assert "in a file" in too_long.stderr
    with pytest.raises(PolicyError, match="too large"):
        sandbox.run(["echo", "x" * 2**25])
    assert sandbox.run("true").ok


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("command", [None, 3, [], b"ls", ["ls", 3], "a\0b", ["\ud800"], {"ls"}]),
        ("timeout", [0, -1, "soon", True, float("nan"), [1]]),
        ("cwd", [3, "", "a\0b"]),
        ("env", [["A=1"], {"A": 1}, {"A": None}, {"": "1"}, {"A=B": "1"}, {"A": "\0"}]),
        ("stdin", [3, ["a"], Path("file"), "\ud800"]),
        ("policy", ["read-only", {"mode": "read-only"}, Limits()]),
        ("limits", [3, Policy()]),
        ("output", ["merged", None, True]),
        ("pty", ["no", 2]),
        ("on_stdout", [3, asyncio.sleep]),
        ("on_stderr", [sys.stderr]),
    ],
)
def test_a_bad_option_is_named_before_anything_runs(open_any, field, values):
    sandbox = open_any()
    for call in (sandbox.run, sandbox.spawn):
        for value in values:
            with pytest.raises(PolicyError, match=field):
                call(**{"command": "true", field: value})
    assert sandbox.status == "created"


def test_arun_checks_its_options_too(open_any):
    with pytest.raises(PolicyError, match="cwd"):
        asyncio.run(open_any().arun("true", cwd=3))


def test_an_unknown_option_is_answered_with_the_right_one(open_any):
    with pytest.raises(TypeError, match=r"no option 'input'\. Use stdin"):
        open_any().run("cat", input="text")
    with pytest.raises(TypeError, match="no option 'check'"):
        open_any().spawn("true", check=True)


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("workspace", [None, "", 3, "/dev/null", "/dev/null/below", "\ud800"]),
        ("policy", ["strict"]),
        ("limits", [{"memory": "1G"}]),
        ("backend", ["docker", "", 3]),
        ("approver", ["once"]),
        ("id", ["", 3, "a\nb", "x" * 101]),
        ("env", [{"A": 1}]),
        ("inherit_env", [3, [3], {"A": "1"}]),
        ("saved_grants", ["no"]),
        ("require_full", ["false"]),
        ("accept_gaps", [True, [None]]),
        ("approval_timeout", [0, "never"]),
        ("on_start", [3, asyncio.sleep]),
    ],
)
def test_a_bad_sandbox_argument_is_named(world, field, values):
    for value in values:
        with pytest.raises(PolicyError, match=field):
            Sandbox(**{"workspace": world.workspace, field: value})


def test_stdin_of_every_kind(open_any, world):
    sandbox = open_any()
    large = os.urandom(5_000_000)
    (path := world.outside / "input").write_bytes(large)
    with gzip.open(packed := world.outside / "input.gz", "wb", compresslevel=0) as file:
        file.write(large)
    with path.open("rb") as whole, path.open("rb") as rest, gzip.open(packed) as unpacked:
        rest.read(10)
        cases = [
            (None, b""),
            ("", b""),
            ("é\udcff", b"\xc3\xa9\xff"),
            (bytearray(b"a\0b"), b"a\0b"),
            (large, large),
            (io.StringIO("text"), b"text"),
            (io.BytesIO(large), large),
            (whole, large),
            (rest, large[10:]),
            (unpacked, large),
            (sandbox.spawn(["cat", path]).reader, large),
        ]
        for stdin, expected in cases:
            assert sandbox.run("sha256sum", stdin=stdin).stdout == digest(expected)
    with (world.outside / "file").open() as text:
        text.read(4)
        process = sandbox.spawn("cat", stdin=text)
    assert process.wait(30).stdout == "inal\n"


def test_stdin_and_output_flow_together(open_any):
    sandbox = open_any()
    data = os.urandom(900_000)
    result = sandbox.run(
        [sys.executable, "-c", "import os\nwhile d := os.read(0, 999): os.write(1, d); os.write(2, d)"],
        stdin=data,
    )
    assert result.stdout_bytes == result.stderr_bytes == data


def test_stdin_that_is_endless_silent_or_unread(open_any):
    sandbox = open_any()
    with open("/dev/zero", "rb") as endless:
        assert sandbox.run("head -c 3000000 | wc -c", stdin=endless).stdout == "3000000\n"
    for size in (500_000, 5_000_000):
        assert sandbox.run("true", stdin=bytes(size)).ok
    reading, writing = os.pipe()
    with open(reading, "rb") as source, open(writing, "wb", 0) as sink:
        sink.write(b"first\n")
        assert sandbox.run("head -n 1", stdin=source).stdout == "first\n"


def test_stdin_that_breaks_ends_the_command(open_any, world):
    class Broken(io.RawIOBase):
        def readinto(self, buffer):
            if len(buffer):
                raise OSError("the disk went away")
            return 0

    sandbox = open_any()
    with pytest.raises(PolicyError, match="the disk went away"):
        sandbox.run("cat && touch complete", stdin=Broken())
    with (world.outside / "file").open("w") as unreadable, pytest.raises(PolicyError, match="stdin"):
        sandbox.run("touch complete", stdin=unreadable)
    with pytest.raises(PolicyError, match="closed file"):
        sandbox.run("touch complete", stdin=unreadable)
    assert not (world.workspace / "complete").exists()


def test_run_returns_while_a_grandchild_holds_the_pipes(open_sandbox, world):
    sandbox = open_sandbox()
    result = sandbox.run("(until [ -e go ]; do sleep 0.02; done; echo late) & echo early")
    assert (result.ok, result.stdout) == (True, "early\n")
    (process,) = sandbox.processes()
    assert process.status == "running"
    (world.workspace / "go").touch()
    assert process.wait(30).stdout == "early\nlate\n"


def test_commands_inherit_no_signal_state_or_descriptor(open_sandbox, world):
    previous = signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    try:
        with world.key.open() as secret:
            os.set_inheritable(secret.fileno(), True)
            sandbox = open_sandbox()
            piped = sandbox.run("yes | head -n 1; echo ${PIPESTATUS[0]}")
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert (piped.stdout, piped.stderr) == (f"y\n{128 + signal.SIGPIPE}\n", "")
    for pty in (False, True):
        masks = sandbox.run(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], pty=pty).stdout.split()
        usable = sum(1 << number - 1 for number in signal.valid_signals())
        assert [int(mask, 16) & usable for mask in masks[1::2]] == [0, 0]
        # The fourth is the folder that is being listed.
        assert sandbox.run(["ls", "--color=never", "/proc/self/fd"], pty=pty).stdout.split() == list("0123")


def test_commands_keep_their_owners_limit_on_open_files(world, backend):
    code = f"import sandbox_kernel as s; print(s.Sandbox('.', backend={backend!r}).run('ulimit -Sn').stdout)"
    limited = ["sh", "-c", 'ulimit -Sn 777 && exec "$@"', "sh", sys.executable, "-c", code]
    assert subprocess.check_output(limited, cwd=world.workspace, text=True).strip() == "777"


def test_pty(open_sandbox, world):
    sandbox = open_sandbox()
    check = "[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && stty size && echo err >&2 && echo direct > /dev/tty"
    result = sandbox.run(check, pty=True)
    assert (result.stdout, result.stderr) == ("24 80\r\nerr\r\ndirect\r\n", "")
    assert not sandbox.run(check).ok
    assert sandbox.run("cat; cat; echo done", pty=True, timeout=30).stdout == "done\r\n"
    with (world.outside / "file").open() as file:
        for stdin in ("original", file):
            assert sandbox.run("cat > got; cat", pty=True, stdin=stdin, timeout=30).ok
            assert (world.workspace / "got").read_text().strip() == "original"
    assert sandbox.run("seq 30000", pty=True).stdout.split() == list(map(str, range(1, 30001)))


def test_combined_output_keeps_its_order(open_any):
    result = open_any().run("for n in {1..200}; do echo o$n; echo e$n >&2; done", output="combined")
    assert result.stdout.split() == [f"{stream}{n}" for n in range(1, 201) for stream in "oe"]
    assert result.stderr == ""


def test_callbacks_get_whole_characters_as_they_come(open_any, world):
    out, err, threads = [], [], set()

    def on_stdout(text):
        out.append(text)
        threads.add(threading.current_thread())
        (world.workspace / "seen").touch()

    script = r"printf 'a\xc3'; until [ -e seen ]; do sleep 0.02; done; printf '\xa9\xc3'; echo bad >&2"
    result = open_any().run(script, on_stdout=on_stdout, on_stderr=err.append, timeout=30)
    assert out[0] == "a"
    assert ("".join(out), "".join(err)) == (result.stdout, result.stderr) == ("aé\ufffd", "bad\n")
    assert threads == {threading.current_thread()}


def test_a_failing_callback_is_logged_and_the_command_goes_on(open_any, caplog):
    result = open_any().run("echo one; echo two", on_stdout=lambda text: 1 / 0)
    assert (result.ok, result.stdout) == (True, "one\ntwo\n")
    assert "ZeroDivisionError" in caplog.text


def test_aruns_overlap_on_one_loop(open_any):
    async def main():
        async with open_any() as sandbox:
            heard = []
            waiting = sandbox.arun("until [ -e go ]; do sleep 0.02; done; cat", stdin="in", timeout=30)
            starting = sandbox.arun(
                "echo hi; touch go", on_stdout=lambda text: heard.append((text, asyncio.get_running_loop()))
            )
            results = await asyncio.gather(waiting, starting)
            assert heard == [("hi\n", asyncio.get_running_loop())]
            assert sandbox.run("echo plain").stdout == "plain\n"
        return [result.stdout for result in results], sandbox.status

    assert asyncio.run(main()) == (["in", "hi\n"], "closed")


def test_cancelling_arun_ends_the_tree(open_sandbox):
    sandbox = open_sandbox()

    async def main():
        ready = asyncio.Event()
        script = "trap '' INT TERM; setsid sleep 600 & echo ready; sleep 600"
        task = asyncio.create_task(sandbox.arun(script, on_stdout=lambda _: ready.set()))
        await ready.wait()
        children = sandbox.processes()[0].info().children
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return children

    children = asyncio.run(main())
    assert len(children) >= 2 and not any(is_alive(child.pid) for child in children)
    assert sandbox.processes()[0].wait(0).outcome == "cancelled"


def test_an_interrupt_reaches_the_command_and_is_raised(open_sandbox, world):
    sandbox = open_sandbox()
    main = threading.get_ident()

    def interrupt():
        eventually((world.workspace / "ready").exists)
        signal.pthread_kill(main, signal.SIGINT)

    script = "trap 'echo tidy > tidied; exit 1' INT; echo > ready; while :; do sleep 0.02; done"
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(interrupt)
        sandbox.run(script)
    assert (world.workspace / "tidied").exists()
    assert sandbox.processes()[0].wait(0).outcome == "cancelled"
    assert sandbox.run("true").ok


def test_many_calls_from_tasks_and_threads_get_their_own_output(open_any):
    sandbox = open_any()
    heard = [[] for _ in range(250)]

    async def main():
        return await asyncio.gather(
            *(sandbox.arun(["echo", str(n)], on_stdout=heard[n].append) for n in range(250))
        )

    expected = [f"{n}\n" for n in range(250)]
    assert [result.stdout for result in asyncio.run(main())] == list(map("".join, heard)) == expected
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(lambda n: sandbox.run(f"echo {n}").stdout, range(40))) == expected[:40]


REFERENCE = (Path(__file__).parents[2] / "docs" / "api.md").read_text()


def test_the_examples_of_the_reference_page(world, monkeypatch):
    monkeypatch.chdir(world.workspace)
    examples = re.findall(r"```python\n(.*?)```", REFERENCE, re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})


def test_the_reference_page_names_the_whole_surface():
    names = {*sandbox_kernel.__all__, *inspect.signature(Sandbox).parameters, *RunOptions.__annotations__}
    for kind in (Sandbox, sandbox_kernel.Process, sandbox_kernel.Result, Policy, Limits):
        names |= {name for name in (*vars(kind), *inspect.get_annotations(kind)) if name[0] != "_"}
    assert [name for name in names if not re.search(rf"`(\w+\.)?{name}[`(]", REFERENCE)] == []


def test_commands_that_cannot_start_leave_no_rulesets_open(open_any, world):
    sandbox = open_any(backend="landlock")

    def rulesets():
        (supervisor,) = (p for p in psutil.Process().children() if p.name() == "sandbox-kernel")
        return world.sh(f"ls -l /proc/{supervisor.pid}/fd || true").count("landlock-ruleset")

    for number in range(40):
        assert not sandbox.run(["./missing"], policy=Policy(paths={f"/no-{number}": "deny"})).ok
    # Those of the last few policies are kept for later commands.
    assert 0 < rulesets() <= 5
