"""Every address here is on the loopback, and names resolve only through the test's own table."""

import socket
import sys
from contextlib import closing

import pytest

from sandbox_kernel import Policy, PolicyError
from support.cases import telling
from support.hosts import Approver, use_host
from support.island import Island
from support.servers import Certificate, UpstreamProxy, WebServer
from support.tools import eventually, need, unavailable
from support.world import SECRET

NAMES = dict.fromkeys(("files.test", "deep.files.test", "other.test"), "127.0.0.1")
FETCH = "import socket, sys; print(socket.create_connection((sys.argv[1], sys.argv[2]), 9).recv(99))"


@pytest.fixture(params=["bubblewrap", "landlock", "old-container"])
def open_host(request, monkeypatch, open_any):
    backend = use_host(monkeypatch, request.param, names=NAMES)
    return lambda **options: open_any(backend=backend, **options)


@pytest.fixture
def open_one(world, monkeypatch, open_any):
    backend = use_host(monkeypatch, "landlock", names=NAMES, lookups=str(world.root / "lookups"))
    return lambda **options: open_any(backend=backend, **options)


@pytest.fixture
def port():
    with telling(socket.AF_INET, ("127.0.0.1", 0)) as address:
        yield address[1]


@pytest.fixture
def web(world):
    with WebServer(world.outside) as server:
        yield server


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def need_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        unavailable("there is no IPv6 loopback")


def test_a_host_service_asks_and_is_then_reached(open_host, port):
    sandbox = open_host(approver=(approver := Approver("deny", "once")))
    denied = sandbox.run(python(FETCH, "127.0.0.1", port))
    assert (denied.outcome, denied.violations[0].target) == ("denied", f"127.0.0.1:{port}")
    assert SECRET in sandbox.run(python(FETCH, "127.0.0.1", port)).stdout
    assert approver.needs == [[("host", f"127.0.0.1:{port}")]] * 2


def test_modes(open_host, port):
    fetch = python(FETCH, "localhost", port)
    assert SECRET in open_host(policy=Policy(allow_hosts=[f"localhost:{port}"])).run(fetch).stdout
    assert open_host(policy=Policy(allow_hosts=["localhost:1"])).run(fetch).outcome == "denied"
    wide = open_host(policy=Policy(network="allow-all"), approver=(approver := Approver("once")))
    assert SECRET in wide.run(fetch).stdout
    for narrower in ("loopback", "deny"):
        assert wide.run(fetch, policy=Policy(network=narrower)).outcome == "denied"
    assert approver.requests == []
    with pytest.raises(PolicyError):
        open_host().run(fetch, policy=Policy(allow_hosts=["localhost"]))


def test_deny_leaves_only_local_means(open_host, port):
    policy = Policy(network="deny", allow_hosts=["localhost"])
    sandbox = open_host(policy=policy, approver=(approver := Approver("once")))
    for code in (
        FETCH,
        "import socket; socket.create_server(('127.0.0.1', 0))",
        "import socket, sys; socket.socket(type=2).sendto(b'x', (sys.argv[1], int(sys.argv[2])))",
    ):
        assert sandbox.run(python(code, "127.0.0.1", port)).outcome == "denied"
    local = (
        "from socket import *; socketpair(); a = socket(1); a.bind('s'); a.listen(); socket(1).connect('s')"
    )
    assert sandbox.run(python(local)).ok
    assert approver.requests == []


@pytest.mark.parametrize("address", ["0.0.0.0", "::"])
def test_a_server_is_reached_on_the_hosts_loopback_only(open_host, address):
    if address == "::":
        need_ipv6()
    sandbox = open_host()
    server = sandbox.spawn([sys.executable, "-m", "http.server", "0", "-b", address])
    (port,) = eventually(lambda: server.info().ports)
    socket.create_connection(("127.0.0.1", port)).close()
    # A server on every address would answer here too.
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))
    assert sandbox.run([need("curl"), "-sf", f"http://localhost:{port}"]).ok
    assert open_host().run(["curl", "-sf", f"http://localhost:{port}"]).outcome == "denied"
    server.kill()
    assert sandbox.run(["curl", "-sf", f"http://localhost:{port}"]).outcome == "failure"


def test_listening_without_binding_stays_on_the_loopback(open_host):
    code = "import socket; a = socket.socket(); a.listen(); print(a.getsockname()[0])"
    assert open_host().run(python(code)).stdout == "127.0.0.1\n"


def test_ipv6(open_host):
    need_ipv6()
    with telling(socket.AF_INET6, ("::1", 0)) as (_, port, *_):
        fetch = python(FETCH, "::1", port)
        assert open_host().run(fetch).violations[0].target == f"[::1]:{port}"
        assert SECRET in open_host(policy=Policy(allow_hosts=["localhost"])).run(fetch).stdout
    own = "from socket import *; a = create_server(('::1', 0), family=10)\n"
    own += "create_connection(a.getsockname()[:2])"
    assert open_host().run(python(own)).ok


SEND = """
import socket, sys
family, address = (1, sys.argv[1].replace('@', '\\0')) if len(sys.argv) == 2 else (2, (sys.argv[1], int(sys.argv[2])))
for send in (lambda s: s.sendto(b'to', address), lambda s: s.sendmsg([b'msg'], [], 0, address), lambda s: (s.connect(address), s.send(b'c'))):
    try: send(socket.socket(family, socket.SOCK_DGRAM))
    except OSError: pass
"""  # noqa: E501


def received(server):
    server.setblocking(False)
    messages = []
    try:
        while True:
            messages.append(server.recv(99))
    except BlockingIOError:
        return messages


@pytest.mark.parametrize("kind", ["udp", "path", "abstract"])
def test_datagrams_to_the_host_need_a_grant(world, open_host, kind):
    name = {"udp": ("127.0.0.1", 0), "path": f"{world.workspace}/s", "abstract": f"\0{world.root}"}[kind]
    with closing(
        socket.socket(socket.AF_INET if kind == "udp" else socket.AF_UNIX, socket.SOCK_DGRAM)
    ) as server:
        server.bind(name)
        send = python(SEND, *(server.getsockname() if kind == "udp" else [name.replace("\0", "@")]))
        sandbox = open_host(approver=(approver := Approver("deny", "once")))
        assert sandbox.run(send).violations
        assert received(server) == []
        sandbox.run(send)
        assert received(server)[:2] == [b"to", b"msg"]
        assert len(approver.requests) == 2


SWAPPER = r"""
#include <arpa/inet.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
static int pair[2], udp;
static volatile int swaps;
static void *swap(void *unused) {
  for (;; swaps++) { dup2(udp, 99); usleep(1); dup2(pair[0], 99); usleep(1); }
}
int main(int count, char **words) {
  pthread_t thread;
  struct sockaddr_in to = {AF_INET, htons(atoi(words[1])), {htonl(INADDR_LOOPBACK)}};
  struct iovec data = {"x", 1};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
  socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
  udp = socket(AF_INET, SOCK_DGRAM, 0);
  pthread_create(&thread, 0, swap, 0);
  message.msg_name = &to;
  message.msg_namelen = sizeof to;
  // The sends alone can be over before the other thread has had a turn.
  for (int i = 0; i < 3000 || swaps < 200; i++) sendmsg(99, &message, MSG_DONTWAIT);
}
"""


def test_swapping_the_socket_during_a_send_gets_nowhere(world, open_host):
    (world.workspace / "swap.c").write_text(SWAPPER)
    world.sh(f"{need('cc')} -w -pthread swap.c -o swap")
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        assert open_host().run(["./swap", str(server.getsockname()[1])]).violations
        assert received(server) == []
        assert eventually(lambda: world.sh(f"./swap {server.getsockname()[1]}") or received(server))


@pytest.mark.parametrize("network", ["loopback", "allow-all"])
def test_the_hosts_unix_sockets_need_a_grant_in_every_mode(world, open_host, network):
    code = "import socket, sys; c = socket.socket(1)\n"
    code += "c.connect(sys.argv[1].replace('@', chr(0))); print(c.recv(99))"
    for name in (f"{world.workspace}/s", f"@{world.root}"):
        with telling(socket.AF_UNIX, name.replace("@", "\0")):
            sandbox = open_host(
                policy=Policy(network=network), approver=(approver := Approver("deny", "once"))
            )
            assert sandbox.run(python(code, name)).outcome == "denied"
            assert SECRET in sandbox.run(python(code, name)).stdout
            assert approver.needs[0] == [("socket", name)]


def test_jupyters_ports_are_out_of_reach(world, open_one, port):
    runtime = world.home / ".local/share/jupyter/runtime"
    runtime.mkdir(parents=True)
    (runtime / "kernel-1.json").write_text(f'{{"shell_port": {port}}}')
    for policy in (Policy(network="allow-all"), Policy(allow_hosts=["localhost", "files.test"])):
        result = open_one(policy=policy).run(python(FETCH, "127.0.0.1", port))
        assert "Jupyter's own ports" in result.violations[0].reason
    result = open_one(policy=policy).run([need("curl"), "-sf", f"http://files.test:{port}"])
    assert "Jupyter's own ports" in result.violations[0].reason


def test_tools_reach_allowed_hosts_through_the_proxy(world, open_host):
    certificate = Certificate.make(world.root)
    world.sh(
        "git init -q r && git -C r -c user.name=t -c user.email=t@t commit -qm a --allow-empty", world.outside
    )
    world.sh("git -C r update-server-info", world.outside)
    trust = dict.fromkeys(("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"), certificate.path)
    with WebServer(world.outside, certificate) as server:
        url = f"https://files.test:{server.port}"
        result = open_host(policy=Policy(allow_hosts=["files.test"]), env=trust).run(
            f"set -e; {need('curl')} -sf {url}/file\n"
            f"{need('wget')} -qO- --ca-certificate $SSL_CERT_FILE {url}/file\n"
            f"git clone -q {url}/r/.git; curl -sf -x socks5h${{http_proxy#http}} {url}/file\n"
            f"python3 -c \"import urllib.request as u, os; os.write(1, u.urlopen('{url}/file').read())\""
        )
    assert (result.outcome, result.stdout) == ("success", "original\n" * 4), result.stderr


def test_a_new_host_is_one_prompt_and_is_not_resolved_before(world, open_one, web):
    sandbox = open_one(approver=(approver := Approver("deny", "once")))
    script = f"for n in 1 2 3 4 5 6; do {need('curl')} -sf http://files.test:{web.port}/file & done; wait $!"
    denied = sandbox.run(f"{script}; code=$?; wait; exit $code")
    assert (denied.outcome, (world.root / "lookups").exists()) == ("denied", False)
    assert denied.stderr.endswith(f"Policy(allow_hosts=['files.test:{web.port}'])\n")
    assert sandbox.run(f"{script}; wait").stdout == "original\n" * 6
    assert approver.needs == [[("host", f"files.test:{web.port}")]] * 2
    assert "any-host" in approver.requests[0].answers


def test_a_wildcard_does_not_lead_to_a_private_address(open_one, web):
    def fetch(name, *allowed):
        sandbox = open_one(policy=Policy(allow_hosts=allowed))
        return sandbox.run([need("curl"), "-sf", f"http://{name}:{web.port}/file"])

    assert "resolves to 127.0.0.1" in fetch("deep.files.test", "*.files.test").violations[0].reason
    assert fetch("deep.files.test", "*.test", "127.0.0.1").ok
    assert fetch("files.test", "*.files.test", "127.0.0.1").outcome == "denied"


def test_the_hosts_own_proxy_is_honoured(open_one, web, monkeypatch):
    with UpstreamProxy() as upstream:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{upstream.port}")
        sandbox = open_one(policy=Policy(allow_hosts=["unresolved.test"]))
        result = sandbox.run([need("curl"), "-sf", f"http://unresolved.test:{web.port}/file"])
    assert (result.stdout, len(upstream.targets)) == ("original\n", 1)


def test_the_proxy_serves_nobody_else(open_one, web):
    sandbox = open_one(policy=Policy(allow_hosts=["files.test"]))
    port = int(sandbox.run("echo ${http_proxy##*:}").stdout)
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(f"GET http://files.test:{web.port}/file HTTP/1.0\r\n\r\n".encode())
        with pytest.raises(ConnectionResetError):
            client.recv(99)
    assert web.requests == []


@pytest.mark.parametrize("host", ["bubblewrap", "old-landlock"])
def test_a_program_that_ignores_the_proxy_gets_the_same_prompt(world, monkeypatch, open_any, host):
    island = Island(world, monkeypatch, open_any, host, names=NAMES)
    port = island.serve(world.outside)
    fetch = [need("curl"), "-sf", "--noproxy", "*", f"http://files.test:{port}/file"]
    sandbox = island.open(approver=(approver := Approver("deny", "once")))
    denied = sandbox.run(fetch)
    assert (denied.outcome, denied.violations[0].target) == ("denied", f"files.test:{port}")
    assert not island.lookups.exists()
    assert sandbox.run(fetch).stdout == "original\n"
    assert sandbox.run(python(f"import socket; socket.create_connection(('other.test', {port}))")).ok
    assert approver.needs == [[("host", f"{name}.test:{port}")] for name in ("files", "files", "other")]
    assert "looked up but never connected" in sandbox.run("getent ahosts lonely.test; false").stderr


def test_any_public_host_is_one_answer_and_opens_no_private_one(open_one, web):
    sandbox = open_one(approver=(approver := Approver("any-host")))
    urls = (f"http://{name}:{web.port}/file" for name in ("files.test", "other.test"))
    result = sandbox.run([need("curl"), "-sf", *urls])
    assert (result.stdout, len(approver.requests)) == ("original\n", 1)
    assert "not a public address" in result.violations[0].reason
