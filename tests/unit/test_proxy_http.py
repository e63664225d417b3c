import asyncio
import http.client
import socket
import subprocess
import sys
import threading

import pytest

from sandbox_kernel.supervisor.proxy import Refused, dial
from support.servers import ProxyUnderTest, TcpServer, WebServer, echo, read_all, read_head


@pytest.fixture
def proxy(caplog):
    with ProxyUnderTest() as proxy:
        yield proxy
    assert caplog.get_records("call") == []


@pytest.fixture
def site(tmp_path):
    (tmp_path / "a").write_text("hello")
    with WebServer(tmp_path) as server:
        yield server


def request(port, headers="", host="files.test", method="GET", version="1.1"):
    return f"{method} http://{host}:{port}/a HTTP/{version}\r\nHost: other.test\r\n{headers}\r\n".encode()


def answering(answer):
    return TcpServer(lambda connection: read_head(connection) and connection.sendall(answer))


def test_each_request_on_a_connection_is_permitted_on_its_own(proxy, site):
    client, answers, sockets = http.client.HTTPConnection("127.0.0.1", proxy.port), [], set()
    for host in ("One.Test.", "[2001:DB8::1]", "denied.test"):
        client.request("GET", f"http://{host}:{site.port}/a")
        sockets.add(client.sock)
        response = client.getresponse()
        answers.append((response.status, response.read()))
    assert answers == [(200, b"hello"), (200, b"hello"), (403, b"denied.test is not allowed\n")]
    assert response.headers.get_content_type() == "text/plain"
    assert [host for host, _ in proxy.gate.permitted] == ["one.test", "2001:db8::1", "denied.test"]
    assert (len(sockets), site.connections) == (1, 2)


def test_pipelined_requests_are_answered_in_order(proxy, site):
    answer = proxy.ask(request(site.port, method="HEAD") + request(site.port) + request(1))
    assert (answer.count(b" 200 OK"), answer.count(b"hello")) == (2, 1)
    assert answer.endswith(b"is not allowed\n")


def test_host_follows_the_url_and_hop_headers_are_dropped(proxy, site):
    hops = "Connection: X-Hop\r\nX-Hop: 1\r\nProxy-Authorization: a\r\nKeep-Alive: 1\r\nTE: trailers\r\n"
    proxy.ask(request(site.port, hops + "X-Kept: 2\r\n"))
    headers = {"Host": f"files.test:{site.port}", "X-Kept": "2", "Connection": "close"}
    assert site.requests == [("GET", "/a", headers)]


def test_connection_cannot_name_away_the_length_of_a_body(proxy, site):
    post = request(site.port, "Connection: Content-Length\r\nContent-Length: 3\r\n", method="POST")
    assert b'"bytes": 3' in proxy.ask(post + b"abc")


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("1.1", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nSum: 1\r\n\r\n"),
        ("1.0", b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhi"),
    ],
)
def test_responses_are_framed_for_the_client(proxy, version, expected):
    head = (
        b"HTTP/1.1 200 OK\r\nProxy-Authenticate: x\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    with answering(head + b"2\r\nhi\r\n0\r\nSum: 1\r\n\r\n") as server:
        assert proxy.ask(request(server.port, version=version)) == expected


def test_bodies_stream_both_ways_at_once(proxy):
    def talk(connection):
        read_head(connection)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\n")
        echo(connection)

    with TcpServer(talk) as server, proxy.connect(request(server.port, "Content-Length: 8\r\n")) as client:
        read_head(client)
        for part in (b"ping", b"pong"):
            client.sendall(part)
            assert client.recv(4) == part


def test_an_early_answer_reaches_a_client_that_is_still_sending(proxy):
    with answering(b"HTTP/1.1 413 Too big\r\nContent-Length: 0\r\n\r\n") as server:
        post = request(server.port, "Content-Length: 8000000\r\n", method="POST")
        assert proxy.ask(post + bytes(8_000_000)).startswith(b"HTTP/1.1 413 ")


def test_an_upgrade_becomes_a_tunnel(proxy):
    upgrade, heads = "Connection: Upgrade\r\nUpgrade: websocket\r\n", []

    def talk(connection):
        heads.append(read_head(connection).decode())
        connection.sendall(f"HTTP/1.1 101 OK\r\n{upgrade}\r\nfirst ".encode())
        echo(connection)

    with TcpServer(talk) as server:
        answer = proxy.ask(request(server.port, upgrade) + b"second")
    assert answer.decode() == f"HTTP/1.1 101 OK\r\n{upgrade}\r\nfirst second"
    assert upgrade in heads[0]


def test_a_cut_response_does_not_look_whole(proxy):
    with (
        answering(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n") as server,
        proxy.connect(request(server.port, version="1.0")) as client,
        pytest.raises(ConnectionResetError),
    ):
        read_all(client)


def test_the_server_learns_that_the_client_gave_up(proxy):
    ended = threading.Event()
    with TcpServer(lambda connection: (read_all(connection), ended.set())) as server:
        proxy.connect(request(server.port)).close()
        assert ended.wait(30)


@pytest.mark.parametrize("answer", [b"", b"SSH-2.0\r\n\r\n", b"HTTP/1.1 101 Unasked\r\n\r\n"])
def test_a_server_that_does_not_speak_http_is_a_502(proxy, answer):
    with answering(answer) as server:
        assert proxy.ask(request(server.port)).startswith(b"HTTP/1.1 502 ")


@pytest.mark.parametrize(
    "head",
    [
        "GET /a HTTP/1.0",
        "GET https://files.test/ HTTP/1.0",
        "GET http://files.test@other.test/ HTTP/1.0",
        "GET http://files.test\\.other.test/ HTTP/1.0",
        "GET http://files.test:65536/ HTTP/1.0",
        "GET http://0x7f.1/ HTTP/1.0",
        "GET http:/// HTTP/1.0",
        "CONNECT files.test HTTP/1.0",
        "CONNECT files.test:0 HTTP/1.0",
        "CONNECT *.test:443 HTTP/1.0",
        "POST http://files.test/ HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
        pytest.param("GET http://files.test/ HTTP/1.0\r\nBig: " + "x" * 1_000_000, id="oversized"),
        "\x04\x01",
    ],
)
def test_bad_requests_get_a_400_and_never_reach_the_gate(proxy, head):
    assert proxy.ask(f"{head}\r\n\r\n".encode()).startswith(b"HTTP/1.1 400 ")
    assert proxy.gate.permitted == []


@pytest.mark.parametrize(
    ("answer", "status", "reason"),
    [
        (Refused("a private address"), b" 403 ", b"a private address"),
        (socket.gaierror(), b" 502 ", b"does not resolve"),
        ([], b" 502 ", b"does not resolve"),
        (["localhost"], b" 502 ", b"does not resolve"),
    ],
)
def test_nothing_is_dialled_without_a_vetted_address(proxy, site, answer, status, reason):
    proxy.gate.answers["files.test"] = answer
    response = proxy.ask(request(site.port))
    assert status in response and reason in response and site.connections == 0


def test_addresses_are_tried_in_turn(proxy, site, monkeypatch):
    connect, tried = proxy.loop.sock_connect, []

    async def pretend(sock, address):
        tried.append(address[0])
        if address[0] == "127.0.0.1":
            return await connect(sock, address)
        if address[0] == "192.0.2.1":
            await asyncio.Event().wait()
        raise ConnectionRefusedError

    monkeypatch.setattr(proxy.loop, "sock_connect", pretend)
    monkeypatch.setattr(dial, "DIAL_SECONDS", 1)
    proxy.gate.answers["files.test"] = ["192.0.2.1", "192.0.2.2", "127.0.0.1", "192.0.2.3"]
    assert proxy.ask(request(site.port)).endswith(b"hello")
    assert tried == ["192.0.2.1", "192.0.2.2", "127.0.0.1"]


def test_a_broken_gate_closes_the_connection_and_is_logged(proxy, site, caplog):
    proxy.gate.answers["files.test"] = RuntimeError("broken")
    assert (proxy.ask(request(site.port)), site.connections) == (b"", 0)
    assert "broken" in caplog.text
    caplog.clear()


def test_importing_the_interface_loads_no_network_code():
    heavy = "{'h11', 'ssl', 'asyncio'} & set(sys.modules)"
    code = f"import sys; from sandbox_kernel.supervisor.proxy import Refused; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_large_body_ends_where_its_length_says(proxy):
    body = bytes(range(256)) * 20_000
    head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body)
    client = http.client.HTTPConnection("127.0.0.1", proxy.port)
    with answering(head + body + b"HTTP/1.1 200 Smuggled\r\n\r\n") as server:
        for _ in range(2):
            client.request("GET", f"http://files.test:{server.port}/a")
            response = client.getresponse()
            assert (response.reason, response.read() == body) == ("OK", True)


def test_a_large_body_that_is_cut_short_does_not_look_whole(proxy):
    client = http.client.HTTPConnection("127.0.0.1", proxy.port)
    with answering(b"HTTP/1.1 200 OK\r\nContent-Length: 9000000\r\n\r\n" + bytes(3_000_000)) as server:
        client.request("GET", f"http://files.test:{server.port}/a")
        with pytest.raises((ConnectionResetError, http.client.IncompleteRead)):
            client.getresponse().read()
