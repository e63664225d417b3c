import pytest

from sandbox_kernel.supervisor.messages import Child, ProcessInfo
from sandbox_kernel.widgets.overview import tree
from sandbox_kernel.widgets.table import process_table
from sandbox_kernel.widgets.tails import TAIL_BYTES, tail_text


def record(**fields):
    usual = {"id": "1", "sandbox_id": "notebook", "command": "true", "cwd": "/", "cell": None, "pid": 40}
    return ProcessInfo(**usual | {"status": "exited", "started": 10.0, "ended": 75.0} | fields)


def test_the_table_lines_up_and_names_the_memory_metric():
    records = [
        record(command="make", outcome="failure", exit_code=2),
        record(id="2", status="signaled", outcome="failure", signal=11, confined=False),
        record(id="3", status="running", cpu_percent=99.6, memory=3 << 20, memory_metric="pss", ports=[8000]),
    ]
    assert process_table(records).splitlines() == [
        "ID  PID  STATUS               TIME   CPU  MEMORY  PORTS  COMMAND",
        "1   40   exit 2               1:05                       make",
        "2   40   SIGSEGV, unconfined  1:05                       true",
        "3   40   running              1:05  100%   3 MiB  8000   true",
        "Memory is measured as: pss.",
    ]


def test_a_command_cannot_draw_rows_of_its_own_or_flood_the_table():
    _, row = process_table([record(command="echo\n9  fake\x1b[2J" + "x" * 100_000)]).splitlines()
    assert "echo\\n9  fake\\x1b[2J" in row
    assert row.endswith("x…")
    assert len(row) < 160


def test_a_tree_shows_descent_and_orphans():
    parents = {10: 1, 11: 10, 12: 11, 13: 10, 20: 1}
    children = [Child(pid, parent, pid, f"job{pid}") for pid, parent in parents.items()]
    assert tree(children).splitlines() == [
        "10  job10",
        "11  ├ job11",
        "12  │ └ job12",
        "13  └ job13",
        "20  job20",
    ]


def test_a_very_deep_tree_is_cut_and_says_so():
    assert tree([Child(pid, pid - 1, pid, "sh") for pid in range(1, 2001)]).endswith("\nand 1800 more")


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        (b"a\r\nb\r\n", "a\nb"),
        (b"\x1b[1;31mred\x1b[0m \x1b(Bplain", "red plain"),
        (b"10%\r55%\r100%\r", "100%"),
        (b"long line\rshort", "shortline"),
        (b"long line\r\x1b[Kshort", "short"),
        (b"long line\x1b[2K\x1b[1Gshort", "short"),
        (b"a 1\nb 1\n\x1b[2Aa 2\nb 2\n", "a 2\nb 2"),
        (b"wait |\b/\b-", "wait -"),
        (b"\x1b]0;title\x07\x1b]8;;address\x1b\\link\x1b]8;;\x1b\\", "link"),
        (b"cut \x1b[3", "cut"),
        (b"\0\x07bad \xff byte", "bad \ufffd byte"),
        (b"\x1b[999999999Gx", "x"),
        (b"".join(b"%d\n" % n for n in range(50)), "\n".join(map(str, range(38, 50)))),
    ],
)
def test_a_tail_reads_as_a_terminal_would_leave_it(output, shown):
    assert tail_text(output) == shown


def test_a_tail_drops_the_piece_of_a_line_that_the_cut_left():
    assert tail_text(b"31mhalf".ljust(TAIL_BYTES - 7, b".") + b"\nwhole\n") == "whole"
