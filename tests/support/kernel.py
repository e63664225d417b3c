"""A real IPython kernel, driven as a front end would drive it."""

import json
import queue
import sys
import time
from dataclasses import dataclass, field

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager


@dataclass
class Cell:
    id: str
    messages: list = field(default_factory=list)
    prompts: list = field(default_factory=list)
    reply: dict | None = None
    idle: bool = False

    def _contents(self, *kinds):
        return [message["content"] for message in self.messages if message["msg_type"] in kinds]

    def stream(self, name):
        return "".join(content["text"] for content in self._contents("stream") if content["name"] == name)

    @property
    def stdout(self):
        return self.stream("stdout")

    @property
    def stderr(self):
        return self.stream("stderr")

    @property
    def displays(self):
        kinds = ("display_data", "update_display_data", "execute_result")
        return [content["data"] for content in self._contents(*kinds)]

    @property
    def lasting_displays(self):
        """Less those that a slow command shows for a while and then blanks."""
        contents = self._contents("display_data", "update_display_data", "execute_result")
        last = {(c.get("transient") or {}).get("display_id", n): c["data"] for n, c in enumerate(contents)}
        return [data for data in last.values() if data != {"text/plain": ""}]

    @property
    def error(self):
        return next(iter(self._contents("error")), None)

    @property
    def text(self):
        """All that a plain-text front end would show."""
        shown = [data.get("text/plain", "") for data in self.displays]
        return "\n".join([self.stdout, self.stderr, *shown, *(self.error or {}).get("traceback", [])])


class Kernel:
    def __init__(self, world, *, python=sys.executable, cwd=None, env=None, spec=None, **manager):
        """`spec` is the folder of a kernelspec to use in place of the stock one."""
        if spec is None:
            spec = world.root / "kernels" / "test"
            spec.mkdir(parents=True, exist_ok=True)
            argv = [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
            (spec / "kernel.json").write_text(
                json.dumps({"argv": argv, "display_name": "test", "language": "python"})
            )
        specs = KernelSpecManager(kernel_dirs=[str(spec.parent)])
        self.manager = KernelManager(kernel_name=spec.name, kernel_spec_manager=specs, **manager)
        self.manager.start_kernel(cwd=str(cwd or world.workspace), env=world.env | (env or {}))
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(90)
        self.cells = {}

    @property
    def pid(self):
        return self.manager.provisioner.pid

    def submit(self, code, *, allow_stdin=False):
        cell = Cell(self.client.execute(code, allow_stdin=allow_stdin, stop_on_error=False))
        self.cells[cell.id] = cell
        return cell

    def until(self, condition, timeout=90):
        """Sorts incoming messages into their cells until the condition holds."""
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, "the kernel never got there"
            self._receive(self.client.iopub_channel, 0.02)
            self._receive(self.client.shell_channel, 0)
            self._receive(self.client.stdin_channel, 0)

    def _receive(self, channel, timeout):
        try:
            message = channel.get_msg(timeout=timeout)
        except queue.Empty:
            return
        if cell := self.cells.get(message["parent_header"].get("msg_id")):
            kind, content = message["msg_type"], message["content"]
            if kind == "input_request":
                cell.prompts.append(content)
            elif kind == "execute_reply":
                cell.reply = content
            elif kind == "status":
                cell.idle = content["execution_state"] == "idle"
            else:
                cell.messages.append(message)

    def finish(self, cell):
        self.until(lambda: cell.idle and cell.reply)
        return cell

    def run(self, code, *, answers=None):
        """Runs a cell to its end. With `answers`, input is possible, and each is typed at one prompt."""
        cell = self.submit(code, allow_stdin=answers is not None)
        for count, answer in enumerate(answers or ()):
            self.until(lambda count=count: len(cell.prompts) > count or cell.reply)
            assert len(cell.prompts) > count, f"no prompt came for {answer!r}: {cell.text}"
            self.client.input(answer)
        return self.finish(cell)

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=not self.manager.is_alive())
