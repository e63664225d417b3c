import asyncio
import errno
import gc
import os
import random
import socket
import stat
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

from sandbox_kernel.supervisor.proxy import streams
from support.servers import ProxyUnderTest, TcpServer, echo, read_all, read_head

DATA = random.Random(2).randbytes(20_000_000)
HELLO, WELCOME = b"\x05\x01\x00", b"\x05\x00"

# A socket that only the garbage collector closes is a leak too.
pytestmark = pytest.mark.filterwarnings(
    "error::ResourceWarning", "error::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture
def proxy(caplog):
    with ProxyUnderTest() as proxy:
        yield proxy
    assert caplog.get_records("call") == []


@pytest.fixture(autouse=True)
def no_leaked_descriptors():
    gc.collect()
    before = psutil.Process().num_fds()
    yield
    until(lambda: psutil.Process().num_fds() <= before)


@pytest.fixture
def mirror():
    with TcpServer(echo) as server:
        yield server


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def socks(port, place=b"\x03\x0afiles.test", command=1):
    return HELLO + bytes([5, command, 0]) + place + port.to_bytes(2)


def reply(code):
    return WELCOME + bytes([5, code, 0, 1]) + bytes(6)


def flood(connection):
    while True:
        connection.sendall(DATA)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


@pytest.mark.parametrize("splice", ["works", "missing", "cannot read", "cannot write"])
def test_the_answer_arrives_whole_after_a_half_close(proxy, monkeypatch, splice):
    real, calls = os.splice, []

    def watched(source, sink, count, flags):
        calls.append(source)
        if splice == ("cannot write" if stat.S_ISFIFO(os.fstat(source).st_mode) else "cannot read"):
            raise OSError(errno.EINVAL, "unsupported")
        return real(source, sink, count, flags=flags)

    monkeypatch.setattr(os, "splice", watched)
    if splice == "missing":
        monkeypatch.delattr(os, "splice")
    with TcpServer(lambda peer: peer.sendall(read_all(peer))) as server:
        client = proxy.tunnel(server.port, early=b"early")
        with client:
            client.sendall(DATA)
            client.shutdown(socket.SHUT_WR)
            assert read_all(client) == b"early" + DATA
    assert bool(calls) == (splice != "missing")


def test_the_client_can_go_on_after_the_servers_half_close(proxy):
    heard = []
    with TcpServer(lambda peer: (peer.shutdown(socket.SHUT_WR), heard.append(read_all(peer)))) as server:
        with proxy.tunnel(server.port) as client:
            assert read_all(client) == b""
            client.sendall(b"late")
        until(lambda: heard)
    assert heard == [b"late"]


def test_a_reset_is_passed_on(proxy):
    with TcpServer(lambda peer: (peer.recv(1), reset(peer))) as server, proxy.tunnel(server.port) as client:
        client.sendall(b"x")
        with pytest.raises(ConnectionResetError):
            read_all(client)


def test_a_writer_finds_out_that_the_server_has_gone(proxy):
    with (
        TcpServer(lambda peer: peer.recv(1)) as server,
        proxy.tunnel(server.port) as client,
        pytest.raises(ConnectionError),
    ):
        flood(client)


def test_parallel_tunnels_pass_readers_that_have_stalled(proxy, mirror):
    def round_trip(number):
        with proxy.tunnel(mirror.port) as client:
            client.sendall(b"%d" % number * 1000)
            client.shutdown(socket.SHUT_WR)
            return read_all(client)

    with TcpServer(flood) as source, ExitStack() as stalled, ThreadPoolExecutor(20) as pool:
        for _ in range(12):
            stalled.enter_context(proxy.tunnel(source.port))
        assert list(pool.map(round_trip, range(60))) == [b"%d" % number * 1000 for number in range(60)]
    until(lambda: not proxy.tasks)


@pytest.mark.parametrize(
    ("place", "host"),
    [
        (b"\x03\x0bFiles.Test.", "files.test"),
        (b"\x01\xc0\x00\x02\x01", "192.0.2.1"),
        (b"\x04\x20\x01\x0d\xb8" + bytes(11) + b"\x01", "2001:db8::1"),
        (b"\x04" + bytes(10) + b"\xff\xff\x7f\x00\x00\x01", "127.0.0.1"),
    ],
)
def test_socks_takes_names_and_addresses(proxy, mirror, place, host):
    assert proxy.ask(socks(mirror.port, place) + b"early") == reply(0) + b"early"
    assert proxy.gate.permitted == [(host, mirror.port)]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"place": b"\x03\x0bdenied.test"}, 2),
        ({"place": b"\x03\x09gone.test"}, 4),
        ({"place": b"\x03\x03a\x00b"}, 1),
        ({"place": b"\x03\x02\xff\xfe"}, 1),
        ({"place": b"\x03\x00"}, 1),
        ({"place": b"\x09"}, 8),
        ({"command": 2}, 7),
        ({"command": 3}, 7),
    ],
)
def test_socks_says_why_it_will_not_connect(proxy, mirror, change, code):
    proxy.gate.answers["gone.test"] = socket.gaierror()
    assert (proxy.ask(socks(mirror.port, **change)), mirror.connections) == (reply(code), 0)


def test_socks_turns_away_a_client_that_insists_on_a_login(proxy):
    assert proxy.ask(b"\x05\x01\x02") == b"\x05\xff"


@pytest.mark.parametrize("opening", [b"", b"\x05", b"\x05\x02\x00", b"GET http://files.test/ HTTP/1.1\r\n"])
def test_a_stalled_handshake_is_closed(proxy, monkeypatch, opening):
    monkeypatch.setattr(streams, "HANDSHAKE_SECONDS", 0.05)
    with proxy.connect(opening) as client:
        assert read_all(client) == b""


def test_waiting_for_a_person_is_not_a_stalled_handshake(proxy, mirror, monkeypatch):
    monkeypatch.setattr(streams, "HANDSHAKE_SECONDS", 0.5)
    monkeypatch.setattr(proxy.gate, "permit", lambda host, port: asyncio.sleep(1))
    with proxy.connect(socks(mirror.port)) as first, proxy.tunnel(mirror.port):
        first.shutdown(socket.SHUT_WR)
        assert read_all(first) == reply(0)


def test_cancelling_closes_everything_at_any_stage(proxy, mirror):
    asked, permit = threading.Event(), proxy.gate.permit

    async def undecided(host, port):
        if host == "slow.test":
            asked.set()
            await asyncio.Event().wait()
        await permit(host, port)

    proxy.gate.permit = undecided
    with TcpServer(flood) as source, TcpServer(read_all) as silent, ExitStack() as stack:
        clients = [
            proxy.connect(),
            proxy.connect(b"CONNECT slow.test:1 HTTP/1.0\r\n\r\n"),
            proxy.connect(b"GET http://files.test:%d/ HTTP/1.0\r\n\r\n" % silent.port),
            proxy.tunnel(source.port),
            proxy.tunnel(mirror.port),
        ]
        until(lambda: asked.is_set() and silent.connections)
        proxy.cancel_all()
        ends = [read_all(stack.enter_context(client)) for client in clients]
    assert ends == [b"", b"", b"", (DATA * 2)[: len(ends[3])], b""]


def mutate(rng, message):
    data = bytearray(message)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        data[start : start + rng.choice([0, 1, 1, 4, 999])] = rng.choice(
            [b"", b"\r\n", b"0", b" ", b":", rng.randbytes(1), rng.randbytes(20)]
        )
    return bytes(data)


@pytest.mark.parametrize("seed", range(3))
def test_garbage_from_either_side_is_survived(proxy, mirror, seed):
    rng = random.Random(seed)
    chunks = b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nSum: 1\r\n\r\n"
    answers = [
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 9\r\n" + chunks,
        b"HTTP/1.0 204 None\r\nContent-Length: 2\r\n\r\nhi",
        b"HTTP/1.1 101 OK\r\nUpgrade: x\r\n\r\nhi",
    ]
    answer = b""
    with TcpServer(lambda peer: (read_head(peer), peer.sendall(answer))) as server:
        place = b"files.test:%d" % server.port
        requests = [
            socks(server.port),
            b"CONNECT %s HTTP/1.1\r\nHost: a\r\n\r\nhi" % place,
            b"POST http://%s/a?b HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n%s" % (place, chunks),
            b"HEAD http://%s HTTP/1.0\r\nUpgrade: x\r\nContent-Length: 2\r\n\r\nhi" % place,
            b"GET http://%s HTTP/1.1\r\nHost: a\r\nUpgrade: x\r\n\r\n" % place,
        ]
        for _ in range(500):
            request, answer = rng.choice(requests), rng.choice(answers)
            request = rng.choice([request, mutate(rng, request), mutate(rng, request), rng.randbytes(40)])
            answer = rng.choice([answer, mutate(rng, answer)])
            with suppress(ConnectionError), proxy.connect(request) as client:
                with suppress(OSError):
                    client.shutdown(socket.SHUT_WR)
                assert b"HTTP/1.1 ".startswith(start := read_all(client)[:9]) or start[0] == 5
    until(lambda: not proxy.tasks)
    assert proxy.ask(socks(mirror.port) + b"alive") == reply(0) + b"alive"
