"""The agent notebooks, and the tools in a running cell."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import nbformat
import pytest

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def run_notebook(kernel, name):
    notebook = nbformat.read(NOTEBOOKS / name, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    cells = [kernel.run(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.text for cell in cells if cell.error] == []
    return cells


@pytest.fixture
def no_leaks():
    """The kernel's client keeps threads of its own, and the sandboxes are in another process."""


@pytest.fixture
def model_server():
    """A stand-in for a chat API: it calls one tool, and then repeats the result."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, self.headers["Authorization"], body["model"], len(body["tools"])))
            function = {"name": "write_file", "arguments": '{"path": "hello.txt", "content": "hi\\n"}'}
            last = body["messages"][-1]
            calling = {"tool_calls": [{"id": "1", "type": "function", "function": function}]}
            message = {"role": "assistant"} | (
                {"content": last["content"]} if last["role"] == "tool" else calling
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", requests
        server.shutdown()


def test_the_agent_meets_a_block_and_an_approval_and_ends_with_a_diff(model_server, start_kernel):
    url, requests = model_server
    kernel = start_kernel(env={"MODEL_URL": url, "MODEL_NAME": "stand-in", "MODEL_KEY": "made-up"})
    text = "\n".join(cell.text for cell in run_notebook(kernel, "agent.ipynb"))
    lines = [line for line in text.splitlines() if line.startswith("[tool]")]
    assert lines[0].endswith(") …") and "→ exit code 1" in lines[1]
    assert "→ error: Cannot write to" in lines[5] and "→ success" in lines[9]
    assert "→ error" in lines[11] and "→ done" in lines[13]
    for expected in (
        "Approver: once",
        "The test passes: True",
        "+    return sorted(values)[",
        "After restore, the test passes: False",
        '{"path": "hello.txt", "bytes": 3}',
        "+hi",
    ):
        assert expected in text
    assert requests == [("/v1/chat/completions", "Bearer made-up", "stand-in", 17)] * 2


def test_three_policies_give_three_outcomes_and_a_plot(start_kernel):
    last = run_notebook(start_kernel(), "policies.ipynb")[-1]
    assert last.stdout.splitlines() == [
        "read-only: repaired=False reported=False refused=1",
        "workspace: repaired=True reported=False refused=1",
        "with reports: repaired=True reported=True refused=0",
    ]
    assert any("image/png" in shown for shown in last.displays)


def test_a_tool_asks_through_the_notebooks_card(world, start_kernel):
    kernel = start_kernel()
    kernel.run(
        "%load_ext sandbox_kernel\nimport sandbox_kernel\ntools = sandbox_kernel.Sandbox('agent').tools()"
    )
    asking = f"request_access=['write:{world.outside}'], reason='To keep notes.'"
    cell = kernel.run(
        f"tools.write_file('{world.outside}/a', '', {asking})\n"
        f"tools.run_command('touch {world.outside}/b', {asking})",
        answers=["once", "deny"],
    )
    assert "To keep notes." in cell.text and "not approved" in cell.text
    assert sorted(path.name for path in world.outside.iterdir()) == ["a", "file"]
