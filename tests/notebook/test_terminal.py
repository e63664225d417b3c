"""The shell routes in terminal IPython."""

import itertools
import subprocess
import sys

import pexpect
import pytest

from support.cells import configure
from support.tools import eventually
from support.world import World

IPYTHON = [sys.executable, "-m", "IPython", "--no-banner", "--ext=sandbox_kernel", "--colors=nocolor"]


class Terminal:
    def __init__(self, world, *options):
        self.world = world
        env = world.env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        self.child = pexpect.spawn(
            IPYTHON[0], [*IPYTHON[1:], *options], cwd=world.workspace, env=env, encoding="utf-8", timeout=90
        )
        self.child.delaybeforesend = None
        self._counts = itertools.count(1)
        self.prompt()

    def prompt(self):
        """Waits for the next prompt, and returns what came before it."""
        self.child.expect(rf"In \[(\x1b\[[\d;]*m)?{next(self._counts)}\D")
        return self.child.before

    def type(self, code):
        self.child.send(f"\x1b[200~{code}\x1b[201~\x1b\r")

    def run(self, code):
        self.type(code)
        return self.prompt()

    def close(self):
        self.child.close(force=True)


@pytest.fixture(scope="module")
def terminal():
    world = World()
    terminal = Terminal(world)
    yield terminal
    terminal.close()
    world.remove()


@pytest.mark.parametrize("route", ["!", "x = !", "%%bash\n"])
def test_routes_are_confined(terminal, route):
    workspace, escaped = terminal.world.workspace, terminal.world.outside / "escaped"
    (workspace / "probe").write_text(f"touch {escaped}; touch ran")
    terminal.type(f"{route}sh probe")
    terminal.child.expect("deny")
    terminal.child.send("deny\r")
    terminal.prompt()
    (workspace / "ran").unlink()
    assert not escaped.exists()


def test_an_answer_reaches_the_prompt_and_later_keys_the_command(terminal):
    allowed = terminal.world.outside / "allowed"
    script = f"touch {allowed}; stty -icanon; echo wait$((1+1)); head -c1 > key"
    (terminal.world.workspace / "probe").write_text(script)
    terminal.type("!sh probe")
    terminal.child.expect("deny")
    terminal.child.send("once\r")
    terminal.child.expect("wait2")
    terminal.child.send("k")
    terminal.prompt()
    assert allowed.exists()
    assert (terminal.world.workspace / "key").read_text() == "k"


def test_single_keys_arrive_raw(terminal):
    terminal.type("!stty raw -echo; echo wait$((1+1)); head -c3 > keys")
    terminal.child.expect("wait2")
    terminal.child.send("q\x03\r")
    assert "KeyboardInterrupt" not in terminal.prompt()
    assert (terminal.world.workspace / "keys").read_bytes() == b"q\x03\r"


def test_the_window_size_is_passed_on_and_followed(terminal):
    terminal.child.setwinsize(31, 101)
    terminal.type("!stty size; until [ \"`stty size`\" = '40 120' ]; do sleep 0.05; done")
    terminal.child.expect("31 101")
    terminal.child.setwinsize(40, 120)
    terminal.prompt()


def test_control_c_ends_the_tree_and_the_loop(terminal):
    terminal.type("for n in range(99):\n    !sleep 300 & echo wait$((1+1)); sleep 300\n")
    terminal.child.expect("wait2")
    terminal.child.sendintr()
    assert "KeyboardInterrupt" in terminal.prompt()
    statuses = "{p.status for p in __import__('sandbox_kernel').current().processes()}"
    assert "(0, False)" in terminal.run(f"n, 'running' in {statuses}")


def test_the_terminal_is_put_back_as_it_was(terminal):
    mode = "__import__('termios').tcgetattr(0)"
    assert "(True, 3)" in terminal.run(
        f"before = {mode}\n!stty raw -echo; exit 3\nbefore == {mode}, _exit_code"
    )


def test_a_background_job_returns_at_once_and_its_output_comes_later(terminal):
    terminal.run("!(until [ -e go ]; do sleep 0.02; done; echo late$((1+1)); touch done) &")
    (terminal.world.workspace / "go").touch()
    terminal.child.expect("late2")
    eventually((terminal.world.workspace / "done").exists)


def test_a_cells_huge_output_is_cut_and_binary_output_is_noted(terminal):
    shown = terminal.run("%%bash\nseq 1000000")
    assert "The whole output is in" in shown
    assert "\n999999\r\n1000000\r\n" in shown
    assert len(shown) < 2_000_000
    assert "This output is binary" in terminal.run("%%bash\nhead -c 400000 /dev/zero")


def test_a_prompt_before_the_start_can_be_answered(world):
    configure(world, rules={"touch": "ask"})
    terminal = Terminal(world)
    try:
        for answer, made in (("deny", False), ("once", True)):
            terminal.type("!touch made")
            terminal.child.expect("deny")
            terminal.child.send(f"{answer}\r")
            assert ("SandboxDeniedError" in terminal.prompt()) != made
            assert (world.workspace / "made").exists() == made
    finally:
        terminal.close()


def test_without_a_terminal_the_streams_stay_apart_and_whole(world):
    done = subprocess.run(
        [*IPYTHON, "-c", "!seq 300000; cat; echo err >&2"],
        cwd=world.workspace,
        env=world.env | {"TERM": "dumb"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == [str(n) for n in range(1, 300001)]
    assert done.stderr == "err\n"
