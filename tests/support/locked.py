"""A real locked kernel, and the terminal from which its requests are answered."""

import itertools
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

from sandbox_kernel.ipython.locked import kernelspec
from sandbox_kernel.locked_cli import DISPLAY_NAME, NAME

from .hosts import HOSTS, need_bubblewrap, shim_argv
from .kernel import Kernel

_numbers = itertools.count(1)


def cli(world, *words, cwd=None):
    argv = [sys.executable, "-P", "-m", "sandbox_kernel", *map(str, words)]
    return subprocess.run(argv, cwd=cwd or world.root, env=world.env, capture_output=True, text=True)


def install(world, *options, name=NAME):
    """Writes the kernelspec for the world's user, as `install-kernel` does, and returns its folder."""
    folder = world.home / ".local/share/jupyter/kernels" / name
    shutil.rmtree(folder, ignore_errors=True)
    kernelspec.write(str(folder), kernelspec.describe(DISPLAY_NAME, list(options)))
    return folder


def install_on(world, host, *options):
    """`host` is one of `HOSTS`. A `container` has no namespaces and no `pidfd_getfd`."""
    if host == "bubblewrap":
        need_bubblewrap()
    folder = install(world, f"--backend={HOSTS[host][0]}", *options)
    if HOSTS[host][1]:
        spec = json.loads((folder / "kernel.json").read_text())
        spec["argv"][:0] = shim_argv(host, ["env"], execute=True)
        (folder / "kernel.json").write_text(json.dumps(spec))
    return folder


class LockedKernel(Kernel):
    """Its connection file is in the runtime folder, as under a Jupyter server."""

    def __init__(self, world, *options, spec=None, **arguments):
        runtime = world.home / ".local/share/jupyter/runtime"
        runtime.mkdir(parents=True, exist_ok=True)
        arguments.setdefault("connection_file", str(runtime / f"kernel-{next(_numbers)}.json"))
        self.world = world
        super().__init__(world, spec=spec or install(world, *options), **arguments)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def do(self, code):
        cell = self.run(code)
        assert cell.error is None, cell.text
        return cell.stdout.strip()

    def control(self, kind, **content):
        """Sends a request on the control channel, and returns the content of its reply."""
        message = self.client.session.msg(kind, content)
        self.client.control_channel.send(message)
        while (reply := self.client.get_control_msg(timeout=90))["parent_header"]["msg_id"] != message[
            "msg_id"
        ]:
            pass
        return reply["content"]

    def ask(self, code):
        """Starts a cell that needs an approval. Returns the cell, and the id of its request."""
        cell = self.submit(code)
        self.until(lambda: cell.displays or cell.reply)
        assert "Waiting for your approval" in cell.text, cell.text
        return cell, json.loads(cli(self.world, "requests", "--json").stdout)["id"]


@contextmanager
def watching(world):
    """Runs `requests --watch`. Its value returns the next request that it prints."""
    argv = [sys.executable, "-P", "-m", "sandbox_kernel", "requests", "--watch", "--json"]
    with subprocess.Popen(argv, env=world.env, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            yield lambda: json.loads(watcher.stdout.readline())
        finally:
            watcher.kill()


def wait_until_watched(kernel, next_request):
    """A watcher takes a moment to find a kernel, and until then each request is denied."""
    target = kernel.world.outside / "is-anyone-there"
    for _ in range(300):
        cell = kernel.submit(f"import time; time.sleep(0.1); open({str(target)!r}, 'w')")
        kernel.until(lambda cell=cell: cell.displays or cell.reply)
        if cell.displays:
            next_request()
            kernel.manager.interrupt_kernel()
            kernel.finish(cell)
            return
    raise AssertionError("the watcher never came")
