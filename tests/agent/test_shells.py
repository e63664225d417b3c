"""Interactive programs on a terminal."""

import sys

from support.tools import eventually


def until_prompt(tools, opened, prompt):
    assert prompt in opened["output"] or tools.shell_expect(opened["shell_id"], prompt)["matched"]
    return opened["shell_id"]


def test_a_python_repl_is_driven_interrupted_and_left(open_any):
    tools = open_any().tools()
    id = until_prompt(tools, tools.open_shell("python3 -q"), ">>> ")
    tools.shell_write(id, "x = 6 * 7; print('\\033[1m', x, sep='')")
    assert tools.shell_expect(id, ">>> ")["output"].splitlines()[1:] == ["42", ">>> "]
    tools.shell_write(id, "import time; print(x + 1); time.sleep(600)")
    assert tools.shell_expect(id, "43")["matched"]
    late = tools.shell_expect(id, ">>> ", timeout=0.1)
    assert (late["matched"], late["status"]) == (False, "running") and "INT" in late["next"]
    tools.shell_signal(id, "INT")
    assert "KeyboardInterrupt" in tools.shell_expect(id, ">>> ")["output"]
    assert tools.shell_read(id, timeout=0)["output"] == ""
    tools.shell_write(id, "x")
    assert "42" in tools.shell_expect(id, ">>> ")["output"]
    tools.shell_signal(id, "EOF")
    ended = tools.shell_expect(id, "never printed")
    # From 3.14, Python remembers the interrupt, and ends itself with that signal.
    expected = ("signaled", -2) if sys.version_info >= (3, 14) else ("exited", 0)
    assert (ended["matched"], ended["status"], ended["exit_code"]) == (False, *expected)
    assert "has ended" in tools.shell_write(id, "1")["error"]


def test_a_shell_keeps_its_state_and_its_screen_and_is_confined(world, open_any):
    tools = open_any().tools()
    id = tools.open_shell()["shell_id"]
    tools.shell_write(id, f"N=4; touch {world.outside}/new; seq 100000; echo end$N")
    reply = tools.shell_expect(id, "end4")
    assert reply["matched"] and reply["truncated"] and len(reply["output"]) < 9000
    assert reply["blocked"][0].startswith(f"create {world.outside}/new: ")
    assert not (world.outside / "new").exists()
    tools.shell_write(id, r"printf '\e[2J\e[3;5Hlow%s\e[1;1Htop' $N; sleep 600")
    eventually(lambda: tools.shell_read(id, timeout=0, screen=True)["output"] == "top\n\n    low4")
    assert tools.shell_signal(id, "KILL")["status"] == "signaled"
