import pytest
from jupyter_client.session import Session

from support.kernel import Kernel
from support.views import model_ids, send
from support.world import World

SETUP = """
import asyncio, time, ipywidgets
from sandbox_kernel.widgets.clicks import on_message
heard = []
widget = ipywidgets.Label()
on_message(widget, heard.append)
display(widget)
"""
WAIT = "print('busy', flush=True)\nwhile 'last' not in heard: {pause}\n"


@pytest.fixture(scope="module")
def kernel():
    world = World()
    kernel = Kernel(world)
    yield kernel
    kernel.close()
    world.remove()


@pytest.fixture
def model_id(kernel):
    return model_ids(kernel.run(SETUP))[0]


def start_waiting(kernel, pause="time.sleep(0.01)", then=""):
    cell = kernel.submit(WAIT.format(pause=pause) + then)
    kernel.until(lambda: "busy" in cell.stdout)
    return cell


@pytest.mark.parametrize("pause", ["time.sleep(0.01)", "pass", "await asyncio.sleep(0.01)"])
def test_messages_reach_a_busy_cell_once_and_in_order(kernel, model_id, pause):
    cell = start_waiting(kernel, pause)
    for content in [*range(50), "last"]:
        send(kernel, model_id, content)
    kernel.finish(cell)
    assert kernel.run("print(heard)").stdout == f"{[*range(50), 'last']}\n"


def test_cells_queued_among_the_clicks_run_in_order(kernel, model_id):
    start_waiting(kernel, then="ran = []")
    for number in range(20):
        kernel.submit(f"ran.append({number})")
        send(kernel, model_id, number)
    send(kernel, model_id, "last")
    assert kernel.run("print(ran)").stdout == f"{list(range(20))}\n"


def test_an_error_still_aborts_the_queued_cells(kernel, model_id):
    kernel.client.execute(WAIT.format(pause="time.sleep(0.01)") + "1 / 0", stop_on_error=True)
    queued = kernel.submit("print('ran')")
    send(kernel, model_id, "last")
    assert kernel.finish(queued).reply["status"] == "aborted"


def test_a_message_with_the_wrong_signature_is_not_heard(kernel, model_id):
    cell = start_waiting(kernel)
    send(kernel, model_id, "unsigned", session=Session(key=b"another key"))
    send(kernel, model_id, "last")
    kernel.finish(cell)
    assert kernel.run("print(heard)").stdout == "['last']\n"


def test_without_the_kernels_private_parts_messages_come_between_cells(start_kernel):
    kernel = start_kernel()
    kernel.run("import sandbox_kernel.widgets.clicks as clicks; clicks._tap = lambda: None")
    send(kernel, model_ids(kernel.run(SETUP))[0], "last")
    assert kernel.run(WAIT.format(pause="time.sleep(0.01)") + "print(heard)").stdout == "busy\n['last']\n"
