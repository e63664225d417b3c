import base64
import socket

import pytest

from sandbox_kernel.supervisor.proxy import Refused
from sandbox_kernel.supervisor.proxy.upstream import choose
from support.servers import (
    Certificate,
    ProxyUnderTest,
    TcpServer,
    UpstreamProxy,
    WebServer,
    read_all,
    read_head,
)


@pytest.fixture
def proxy(caplog):
    with ProxyUnderTest() as proxy:
        yield proxy
    assert caplog.get_records("call") == []


@pytest.fixture
def site(tmp_path):
    with WebServer(tmp_path) as server:
        yield server


def get(port, host="files.test", method="GET"):
    return f"{method} http://{host}:{port}/ HTTP/1.0\r\n\r\n".encode()


def connect(port):
    return f"CONNECT files.test:{port} HTTP/1.0\r\n\r\n".encode()


def assert_quiet_failure(answer, reason, status=502):
    assert answer.startswith(b"HTTP/1.1 %d " % status) and reason in answer
    assert b"secret" not in answer and base64.b64encode(b"me:secret") not in answer


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "a.test", False),
        ("", "localhost", True),
        ("", "127.0.0.9", True),
        ("", "::1", True),
        ("*", "a.test", True),
        ("b.test, A.TEST", "a.test", True),
        ("a.test", "x.a.test", True),
        (".a.test", "x.a.test", True),
        ("*.a.test", "x.a.test", True),
        ("a.test", "xa.test", False),
        ("a.test:443", "a.test", True),
        ("a.test:80", "a.test", False),
        ("10.1.2.3/8", "10.9.9.9", True),
        ("10.0.0.0/8", "11.0.0.1", False),
        ("10.0.0.0/8", "a.test", False),
        ("fd00::/8", "fd00::1", True),
        ("fd00::1", "fd00::1", True),
        ("[fd00::1]:443", "fd00::1", True),
        ("0.0.1", "10.0.0.1", False),
        (",.,/,:,<local>", "a.test", False),
    ],
)
def test_no_proxy_exempts_what_it_names(no_proxy, host, direct):
    chosen = choose({"https_proxy": "gateway.test:3128", "NO_PROXY": no_proxy}, ["https"], host, 443)
    assert (chosen is None) == direct


def test_lower_case_wins_unless_it_is_empty():
    variables = {"https_proxy": "lower.test", "HTTPS_PROXY": "upper.test"}
    assert choose(variables, ["https"], "a.test", 443).host == "lower.test"
    assert choose(variables | {"https_proxy": ""}, ["https"], "a.test", 443).host == "upper.test"


def test_each_scheme_has_its_own_proxy(proxy, site):
    with UpstreamProxy() as plain, UpstreamProxy() as secure:
        proxy.gate.upstream = {
            "http_proxy": f"127.0.0.1:{plain.port}",
            "https_proxy": f"127.0.0.1:{secure.port}",
        }
        for request in (get(site.port), connect(site.port), get(site.port, host="localhost")):
            assert proxy.ask(request).startswith(b"HTTP/1.1 200 ")
        assert proxy.ask(b"\5\1\0\5\1\0\3\6a.test" + site.port.to_bytes(2)).startswith(b"\5\0\5\0")
    assert plain.targets == [f"GET http://files.test:{site.port}/"]
    assert secure.targets == [f"CONNECT files.test:{site.port}", f"CONNECT a.test:{site.port}"]


@pytest.mark.parametrize(("answer", "status"), [(socket.gaierror(), b"200"), (Refused("private"), b"403")])
def test_names_are_vetted_but_need_not_resolve(proxy, site, answer, status):
    proxy.gate.answers["files.test"] = answer
    with UpstreamProxy() as upstream:
        proxy.gate.upstream = {"all_proxy": f"127.0.0.1:{upstream.port}"}
        assert proxy.ask(get(site.port)).split()[1] == status
    assert upstream.connections == (status == b"200")


@pytest.mark.parametrize(
    "url",
    [
        "socks4://me:secret@127.0.0.1:{port}",
        "ftp://me:secret@127.0.0.1:{port}",
        "http://me:secret@",
        "http://me:secret",
        "http://me:secret@127.0.0.1:0",
        "http://me:secret@[::1",
        "http://127.0.0.1:{port}/secret@127.0.0.1:{port}",
    ],
)
def test_an_unusable_setting_is_a_502_and_never_a_direct_connection(proxy, site, url):
    proxy.gate.upstream = {"ALL_PROXY": url.format(port=site.port)}
    assert_quiet_failure(proxy.ask(get(site.port)), b"ALL_PROXY setting cannot be used")
    assert site.connections == 0


def test_a_proxy_that_is_down_is_a_502(proxy, site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy.gate.upstream = {"all_proxy": f"me:secret@127.0.0.1:{closed.getsockname()[1]}"}
        assert_quiet_failure(proxy.ask(get(site.port)), b"all_proxy: connection refused")
    assert site.connections == 0


@pytest.mark.parametrize("ask", [get, connect])
@pytest.mark.parametrize("scheme", ["http", "socks5h"])
def test_a_wrong_login_is_reported_but_not_shown(proxy, site, scheme, ask):
    with UpstreamProxy(("me", "other")) as upstream:
        proxy.gate.upstream = {"all_proxy": f"{scheme}://me:secret@127.0.0.1:{upstream.port}"}
        assert_quiet_failure(proxy.ask(ask(site.port)), b"login")


@pytest.mark.parametrize(("method", "reason", "status"), [("TRACE", b"TRACE", 403), ("GET", b"503", 502)])
def test_a_proxy_that_quotes_requests_does_not_leak_its_login(proxy, site, method, reason, status):
    page = b"HTTP/1.1 503 No\r\nX-Squid-Error: ERR_DNS_FAIL 0\r\n\r\n"
    with TcpServer(lambda peer: peer.sendall(page + read_head(peer))) as upstream:
        proxy.gate.upstream = {"http_proxy": f"me:secret@127.0.0.1:{upstream.port}"}
        assert_quiet_failure(proxy.ask(get(site.port, method=method)), reason, status)


def test_an_https_proxy_must_be_trusted_and_then_carries_a_half_close(proxy, tmp_path, monkeypatch):
    certificate, data = Certificate.make(tmp_path), bytes(range(256)) * 4000
    with (
        TcpServer(lambda peer: peer.sendall(read_all(peer))) as server,
        UpstreamProxy(("me", "secret"), certificate) as upstream,
    ):
        proxy.gate.upstream = {"https_proxy": f"https://me:secret@127.0.0.1:{upstream.port}"}
        assert_quiet_failure(proxy.ask(connect(server.port)), b"certificate is not trusted")
        assert upstream.targets == []
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", certificate.path)
        assert proxy.ask(connect(server.port) + data).partition(b"\r\n\r\n")[2] == data
