import subprocess
import sys

import pytest

from support.kernel import Kernel
from support.views import WIDGET, model_ids, received, send
from support.world import World

SETUP = """%load_ext sandbox_kernel
import sys, threading, time
import sandbox_kernel
from sandbox_kernel.ipython import live
box = sandbox_kernel.current()
"""
WATCH = {"type": "watch", "view": "a", "open": [], "fresh": True}


@pytest.fixture(scope="module")
def kernel():
    world = World()
    kernel = Kernel(world)
    assert kernel.run(SETUP).error is None
    yield kernel
    kernel.close()
    world.remove()


def kinds(cell):
    return [message["msg_type"] for message in cell.messages]


def feeding(kernel):
    return "sandbox-kernel view" in kernel.run("print(threading.enumerate())").stdout


def test_quick_commands_import_no_widgets_and_start_no_timers(start_kernel):
    kernel = start_kernel()
    kernel.run(SETUP + "live.STRIP_DELAY = 600")
    cell = kernel.run("for _ in range(5):\n    !true", answers=[])
    assert (cell.error, cell.displays) == (None, [])
    check = "print('ipywidgets' in sys.modules, str(threading.enumerate()).count('sandbox-kernel strips'))"
    assert kernel.run(check).stdout == "False 1\n"


@pytest.mark.parametrize(("prefix", "answers"), [("", None), ("%%capture kept\n", [])])
def test_no_strip_where_nobody_would_see_it(kernel, prefix, answers):
    kernel.run("from sandbox_kernel.widgets import strip\nusual, live.STRIP_DELAY = live.STRIP_DELAY, 0.05")
    unseen, seen = (
        kernel.run(prefix + "!sleep 0.5", answers=answers),
        kernel.submit("!sleep 600", allow_stdin=True),
    )
    kernel.until(lambda: model_ids(seen))
    send(kernel, model_ids(seen)[0], {"type": "stop"})
    kernel.finish(seen)
    kernel.run("live.STRIP_DELAY = usual")
    assert (unseen.error, kinds(unseen).count("comm_open")) == (None, 0)


def test_an_interrupt_leaves_no_strip_or_widget_behind(kernel):
    cell = kernel.submit("!sleep 600", allow_stdin=True)
    kernel.until(lambda: model_ids(cell))
    kernel.manager.interrupt_kernel()
    kernel.finish(cell)
    assert cell.displays[-1] == {"text/plain": ""}
    assert kinds(cell).count("comm_close") == kinds(cell).count("comm_open")


def test_a_headless_top_is_plain_text(kernel):
    cell = kernel.run("job = box.spawn('sleep 611')\n%sandbox top\njob.kill();")
    assert "comm_open" not in kinds(cell)
    assert cell.stdout.startswith("CPU: ")
    assert any("running" in line and "sleep 611" in line for line in cell.stdout.splitlines())


def test_a_terminal_gets_plain_text(world):
    code = SETUP + "live.STRIP_DELAY = 0\n!sleep 0.2\n%sandbox top\nprint('ipywidgets' in sys.modules)"
    command = [sys.executable, "-m", "IPython", "-c", code]
    done = subprocess.run(
        command, cwd=world.workspace, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    *_, row, imported = done.stdout.splitlines()
    assert ("done" in row, row.endswith("sleep 0.2"), imported) == (True, True, "False")


def test_frames_hold_only_the_rows_that_changed(kernel):
    cell = kernel.run("box.run('echo first')\n%sandbox top", answers=[])
    assert "echo first" in cell.displays[0]["text/plain"]
    (top,) = model_ids(cell)
    assert not feeding(kernel)
    send(kernel, top, WATCH)
    kernel.until(lambda: received(kernel, top))
    kernel.run("box.run('echo second')")
    kernel.until(lambda: "echo second" in str(received(kernel, top)))
    send(kernel, top, {"type": "away", "view": "a"})
    first, *later = received(kernel, top)
    assert "echo first" in str(first["rows"])
    assert "echo first" not in str(later)


def test_a_page_that_vanishes_stops_costing(kernel):
    (top,) = model_ids(kernel.run("%sandbox top", answers=[]))
    send(kernel, top, WATCH)
    kernel.until(lambda: received(kernel, top))
    kernel.run("from sandbox_kernel.widgets import live_view\nusual, live_view.LEASE = live_view.LEASE, 0")
    kernel.until(lambda: not feeding(kernel))
    kernel.run("live_view.LEASE = usual")


def test_malformed_messages_change_nothing(kernel):
    (top,) = model_ids(kernel.run("job = box.spawn('sleep 612')\n%sandbox top", answers=[]))
    bad = [
        None,
        [],
        {"type": "stop", "row": []},
        {"type": "stop", "row": "no/1"},
        {"type": "watch", "open": 1},
    ]
    for content in [*bad, {"type": "answer", "request": "none", "answer": "once"}, WATCH | {"open": [{}]}]:
        send(kernel, top, content)
    kernel.until(lambda: received(kernel, top))
    assert kernel.run("print(job.status); job.kill();").stdout == "running\n"
    assert not any("Traceback" in cell.stderr for cell in kernel.cells.values())


def test_unloading_closes_the_table(start_kernel):
    kernel = start_kernel()
    kernel.run(SETUP)
    opened = kernel.run("%sandbox top", answers=[])
    unloaded = kernel.run("%unload_ext sandbox_kernel")
    assert WIDGET not in opened.displays[-1]
    assert kinds(unloaded).count("comm_close") == kinds(opened).count("comm_open") > 0
