"""Memory and processor time that the helpers take."""

import json
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import websocket
from bench import MB, Bench, helpers
from jupyter_client import BlockingKernelClient
from times import LOAD

_WATCHED_SECONDS = 20


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    # Finer than psutil's ticks, which could not tell a thousandth of a core.
    threads = (path for one in processes for path in Path(f"/proc/{one.pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def _share_of_a_core(processes: list[psutil.Process]) -> str:
    before = _cpu_seconds(processes)
    time.sleep(_WATCHED_SECONDS)
    return f"{(_cpu_seconds(processes) - before) / _WATCHED_SECONDS:.2%} of a core"


def idle(bench: Bench) -> str:
    kernel = bench.kernel(f"{LOAD}\n!true")
    time.sleep(3)
    running = helpers(kernel.process)
    memory = sum(one.memory_full_info().pss for one in running)
    return f"{memory / MB:.0f} MB in {len(running)} processes, {_share_of_a_core(running)}"


def _start_server(bench: Bench, token: str) -> tuple[psutil.Popen, int]:
    server = psutil.Popen(
        [sys.executable, "-m", "jupyter_server", "--allow-root", "--ip=127.0.0.1", "--port=0"],
        cwd=bench.workspace,
        env=os.environ | {"JUPYTER_TOKEN": token},
        stderr=subprocess.DEVNULL,
    )
    bench.stack.callback(server.wait)
    bench.stack.callback(server.terminate)
    while server.poll() is None:
        with suppress(OSError, ValueError):
            port = json.loads(_runtime(f"jpserver-{server.pid}.json").read_text())["port"]
            socket.create_connection(("127.0.0.1", port)).close()
            return server, port
        time.sleep(0.1)
    raise RuntimeError("The Jupyter server did not start.")


def _runtime(name: str) -> Path:
    return Path.home() / ".local/share/jupyter/runtime" / name


def panel(bench: Bench) -> str:
    """The server and the helpers together, with a client that asks what the open panel asks."""
    token = secrets.token_hex(16)
    server, port = _start_server(bench, token)
    login = {"Authorization": f"token {token}"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/api/kernels", b"{}", login)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        kernel_id = json.load(reply)["id"]
    client = BlockingKernelClient()
    client.load_connection_file(_runtime(f"kernel-{kernel_id}.json"))
    client.start_channels(hb=False)
    bench.stack.callback(client.stop_channels)
    spawn = "import sandbox_kernel\nfor _ in range(100): sandbox_kernel.current().spawn(['sleep', '600'])"
    assert client.execute(f"{LOAD}\n{spawn}", reply=True, timeout=120)["content"]["status"] == "ok"
    time.sleep(5)
    stream = socket.create_connection(("127.0.0.1", port))
    url = f"ws://127.0.0.1:{port}/sandbox-kernel/api/events"
    events = websocket.create_connection(url, header=login, socket=stream)
    bench.stack.callback(events.shutdown)
    events.send('{"watch": true}')
    while len(json.loads(events.recv()).get("processes", {}).get("changed", ())) < 100:
        continue

    def listen() -> None:
        with suppress(OSError, websocket.WebSocketException):
            while events.recv():
                continue

    threading.Thread(target=listen, daemon=True).start()
    time.sleep(10)
    return _share_of_a_core([server, *helpers(server.children()[0])])


def _peak(process: psutil.Process) -> int:
    return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0])


def flood(bench: Bench) -> str:
    kernel = bench.kernel(f"{LOAD}\n!true")
    watched = {"kernel": kernel.process, "supervisor": helpers(kernel.process)[0]}
    before = {name: process.memory_info().rss for name, process in watched.items()}
    kernel("%%bash\nyes 'a line of ordinary length, as a build or a log would print' | head -c 1000000000")
    return ", ".join(f"{name} +{(_peak(one) - before[name]) / MB:.0f} MB" for name, one in watched.items())


ROWS: dict[str, Callable[[Bench], str]] = {
    "an idle sandbox": idle,
    "the panel open on 100 commands": panel,
    "peak growth with 1 GB of output": flood,
}
