import json
import socket
import tempfile

from sandbox_kernel import Policy
from support.hosts import Approver
from support.servers import TcpServer
from support.tools import eventually


def greet(connection):
    connection.recv(1000)
    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")


def direct(port):
    return f"curl -sSf --noproxy '*' http://127.0.0.1:{port}"


def proxied(port):
    return f"curl -sSf --noproxy '' http://127.0.0.1:{port}"


def test_a_local_service_needs_a_rule(open_sandbox):
    with TcpServer(greet) as server:
        result = open_sandbox().run(direct(server.port))
        assert (result.outcome, server.connections) == ("denied", 0)
        assert f"allow_hosts=['localhost:{server.port}']" in result.stderr
        allowed = open_sandbox(policy=Policy(allow_hosts=[f"localhost:{server.port}"]))
        assert allowed.run(direct(server.port)).stdout == "hello"
        off = allowed.run(direct(server.port), policy=Policy(network="deny"))
        assert [violation.reason for violation in off.violations] == ["the network is off"]


def test_commands_reach_one_another(open_sandbox):
    sandbox = open_sandbox()
    serve = "import http.server as h, socketserver as s; "
    serve += "x = s.TCPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)"
    process = sandbox.spawn(["python", "-uc", f"{serve}; print(x.server_address[1]); x.serve_forever()"])
    port = int(eventually(lambda: process.stdout.endswith("\n") and process.stdout))
    assert sandbox.run(direct(port)).ok
    assert open_sandbox().run(direct(port)).outcome == "denied"


def test_holding_a_services_port_number_does_not_open_it(open_sandbox):
    sandbox = open_sandbox()
    with TcpServer(greet) as server:
        hold = f"import socket as s; (u := s.socket(type=s.SOCK_DGRAM)).bind(('127.0.0.1', {server.port}))"
        process = sandbox.spawn(["python", "-uc", f"{hold}; print('held'); input()"])
        eventually(lambda: process.stdout)
        assert sandbox.run(direct(server.port)).outcome == "denied"


def test_the_proxy_asks_in_mid_command_and_knows_who_calls(open_sandbox):
    sandbox = open_sandbox(approver=(approver := Approver("once", "deny")))
    with TcpServer(greet) as server:
        first = sandbox.spawn(f"{proxied(server.port)}; read line")
        eventually(lambda: first.stdout == "hello")
        second = sandbox.run(proxied(server.port))
        assert (second.outcome, server.connections) == ("denied", 1)
    assert [request.command for request in approver.requests] == [first.command, proxied(server.port)]


def test_the_proxy_serves_no_stranger(open_sandbox):
    with TcpServer(greet) as server:
        sandbox = open_sandbox(policy=Policy(allow_hosts=[f"localhost:{server.port}"]))
        process = sandbox.spawn('echo "${http_proxy##*:}"; read line')
        port = int(eventually(lambda: process.stdout))
        with socket.create_connection(("127.0.0.1", port)) as stranger:
            stranger.sendall(f"CONNECT 127.0.0.1:{server.port} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
            try:
                answer = stranger.recv(100)
            except ConnectionResetError:
                answer = b""
        assert (answer, server.connections) == (b"", 0)


def test_allow_all_leaves_jupyters_ports_closed(world, open_sandbox):
    with TcpServer(greet) as jupyter, TcpServer(greet) as other:
        (runtime := world.home / "Library" / "Jupyter" / "runtime").mkdir(parents=True)
        (runtime / "jpserver-1.json").write_text(json.dumps({"port": jupyter.port}))
        sandbox = open_sandbox(policy=Policy(network="allow-all"))
        assert sandbox.run(direct(other.port)).stdout == "hello"
        assert "one of Jupyter's own ports" in sandbox.run(direct(jupyter.port)).stderr
        assert jupyter.connections == 0


def test_a_socket_of_the_hosts_is_blocked(open_sandbox):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/s")
        listener.listen()
        result = open_sandbox().run(
            ["python", "-c", f"import socket as s; s.socket(s.AF_UNIX).connect('{folder}/s')"]
        )
    assert [violation.reason for violation in result.violations] == ["it is one of the host's sockets"]
