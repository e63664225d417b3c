import re

import pytest
from playwright.sync_api import expect

from sandbox_kernel.policy.units import parse_size
from support.tools import comes_true, eventually

pytestmark = pytest.mark.slow

SETUP = """%load_ext sandbox_kernel
import sys, threading, time
import sandbox_kernel
from sandbox_kernel import Limits, Policy, Sandbox
box = sandbox_kernel.current()
def until(condition):
    while not condition():
        time.sleep(0.02)
def feeding():
    return any(thread.name == "sandbox-kernel view" for thread in threading.enumerate())
"""
TOP, SCRATCH = 0, 1


@pytest.fixture(scope="module")
def notebook(lab):
    notebook = lab.open(["%sandbox top", "", SETUP], height=1200)
    assert notebook.run(2) == ""
    notebook.run(TOP)
    yield notebook
    notebook.close()
    assert notebook.errors == []


@pytest.fixture
def top(notebook):
    yield notebook.outputs(TOP)
    if notebook.is_busy(SCRATCH):
        notebook.interrupt()
        notebook.wait(SCRATCH)


def start(notebook, source):
    notebook.write(SCRATCH, source)
    notebook.start(SCRATCH)


def run(notebook, source):
    start(notebook, source)
    return notebook.wait(SCRATCH).strip()


def entry(top, text):
    return top.get_by_role("rowgroup").filter(has_text=text)


def test_a_job_appears_unfolds_and_is_stopped_while_a_cell_is_busy(notebook, top):
    script = r"printf '\\033[31m10%%\\r99%%\\033[0m\\n'; sleep 601 & sleep 602; true"
    start(notebook, f'job = box.spawn("{script}", limits=Limits(memory="1G"))\nprint(job.wait().outcome)')
    row = entry(top, "sleep 601")
    expect(row).to_contain_text("running")
    expect(row).to_contain_text("memory ≤ 1 GiB")
    expect(top).to_contain_text("Memory is measured as")
    row.get_by_role("button", expanded=False).first.press("Enter")
    expect(row.get_by_label("Processes")).to_contain_text(re.compile(r"├ sleep 601\n *\d+  └ sleep 602"))
    expect(row.get_by_label("Output").locator("pre")).to_have_text("99%")
    assert notebook.is_busy(SCRATCH)
    row.get_by_role("button", name=re.compile("^Stop")).click()
    assert notebook.wait(SCRATCH).strip() == "cancelled"
    expect(row).to_contain_text("stopped")
    expect(row.get_by_role("button", name=re.compile("^Stop"))).to_be_hidden()


def test_another_sandboxs_server_shows_its_port(notebook, top):
    server = "import socket, time; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1])"
    port = run(
        notebook,
        f"""other = Sandbox.temporary(id="helper")
job = other.spawn([sys.executable, "-uc", "{server}; time.sleep(600)"])
until(lambda: job.stdout.endswith("\\n")); print(job.stdout)""",
    )
    row = entry(top, "in helper")
    expect(row).to_contain_text(f"port {port}")
    run(notebook, "other.close()")
    expect(row).to_have_count(0)


def test_the_gauges_and_the_sorted_rows_follow_a_real_load(notebook, top):
    load = "held = b'x' * (900 << 20)\\nwhile True: pass"
    spawn = f'job = box.spawn([sys.executable, "-c", "{load}"]); idle = box.spawn("sleep 603")'
    rows = top.get_by_role("rowgroup")

    def used(gauge):
        meter = top.get_by_role("meter", name=gauge, exact=True)
        return meter.get_attribute("aria-valuetext").split(" of ")[0]

    def memory_follows():
        run(notebook, spawn)
        expect(rows.first).to_contain_text(re.compile(r"held.*[1-9]\d+%9\d\d(\.\d)? MiB"))
        eventually(lambda: float(used("CPU")) >= 0.4)
        loaded = parse_size("memory", used("Memory"))
        run(notebook, "job.kill(); idle.kill(); job.wait();")
        expect(top).to_contain_text("0 running")
        # Linux keeps some freed pages per CPU, and does not count them as available at once.
        return comes_true(lambda: loaded - parse_size("memory", used("Memory")) > 200 << 20, timeout=5)

    top.get_by_role("button", name="CPU", exact=True).click()
    # Other programs move the gauge too, and may hide one try.
    assert any(memory_follows() for _ in range(5))
    expect(top.locator(".skl-line").first).to_have_attribute("d", re.compile("L"))
    top.get_by_role("button", name="ID", exact=True).click()
    top.get_by_role("button", name="ID", exact=True).click()
    expect(rows.last).to_contain_text("sleep 603")
    top.get_by_role("button", name="ID", exact=True).click()
    expect(rows.first).to_contain_text("sleep 603")


def test_a_command_and_output_made_of_html_stay_text(notebook, top):
    markup = "<img src=x onerror=window.marked=1><b>bold</b>"
    run(notebook, f"job = box.spawn(\"echo '{markup}'; sleep 604\")")
    row = entry(top, "sleep 604")
    row.get_by_role("button", expanded=False).first.click()
    expect(row.get_by_label("Output").locator("pre")).to_have_text(markup)
    expect(row.locator("code")).to_contain_text(markup)
    assert row.locator("img, b").count() == 0
    assert notebook.page.evaluate("window.marked") is None
    run(notebook, "job.kill()")


def test_requests_are_answered_one_at_a_time(notebook, top):
    start(
        notebook,
        """from sandbox_kernel.api.approvals import pending
undecided, results = threading.Event(), {}
with Sandbox.temporary(policy=Policy(preset="strict"), approver=lambda _: undecided.wait()) as strict:
    for count, name in enumerate(["first", "second"], 1):
        threading.Thread(target=lambda n=name: results.update({n: strict.run(f"touch {n}").outcome})).start()
        until(lambda: len(pending) == count)
    until(lambda: len(results) == 2)
undecided.set()
print(sorted(results.items()))""",
    )
    request = top.get_by_role("group", name="Approval request")
    expect(request).to_contain_text("1 of 2")
    expect(request.locator("pre")).to_have_text("touch first")
    request.get_by_role("button", name="Once").click()
    expect(request.locator("pre")).to_have_text("touch second")
    request.get_by_role("button", name="Deny").click()
    assert notebook.wait(SCRATCH).strip() == "[('first', 'success'), ('second', 'denied')]"
    expect(request).to_have_count(0)


def test_a_cells_own_request_can_be_answered_from_the_table(notebook, top):
    start(notebook, "%%sandbox preset=strict\ntouch asked && echo touched-$?")
    top.get_by_role("group", name="Approval request").get_by_role("button", name="Once").click()
    assert "touched-0" in notebook.wait(SCRATCH)
    assert run(notebook, "print('later cells run')") == "later cells run"


def test_a_long_list_is_drawn_as_it_is_scrolled(notebook, top):
    run(notebook, "many = Sandbox.temporary()\nfor n in range(60): many.run(f'echo number-{n}.')")
    expect(entry(top, "number-59.")).to_be_visible()
    assert entry(top, "number-0.").count() == 0
    top.get_by_role("table").evaluate("table => { table.scrollTop = table.scrollHeight; }")
    expect(entry(top, "number-0.")).to_have_count(1)
    run(notebook, "many.close()")


def test_readings_stop_while_the_table_is_out_of_sight(notebook, top):
    run(notebook, "until(feeding)")
    far_below = notebook.add("until(lambda: not feeding())" + "\n#" * 150)
    notebook.cell(far_below).evaluate("cell => cell.scrollIntoView({block: 'start'})")
    assert notebook.run(far_below) == ""
    top.scroll_into_view_if_needed()
    run(notebook, "until(feeding)")

    notebook.select(TOP)
    notebook.command("notebook:clear-cell-output")
    run(notebook, "until(lambda: not feeding())")
    notebook.run(TOP)
    expect(top).to_contain_text("ended.")
