"""Stand-in servers on 127.0.0.1. Each is a context manager with a `port`."""

import asyncio
import base64
import hashlib
import http.server
import json
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from sandbox_kernel.supervisor.proxy import Refused, serve

# Whatever a test asks for, the proxies here connect only to these.
_own_ports = set()


class Certificate(NamedTuple):
    path: str
    key: str

    @classmethod
    def make(cls, folder, names=("files.test", "index.test")):
        """Self-signed for `names` and 127.0.0.1, so `path` is also the authority to trust."""
        made = cls(str(folder / "certificate.pem"), str(folder / "key.pem"))
        alternatives = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
        )
        files = ["-addext", f"subjectAltName={alternatives}", "-out", made.path, "-keyout", made.key]
        subprocess.run([*command.split(), *files], check=True, capture_output=True)
        return made


class TcpServer(socketserver.ThreadingTCPServer):
    """Calls `talk(socket)` for each connection, under TLS if it has a certificate."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, talk, certificate=None):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.talk, self.connections, self._tls = self.server_address[1], talk, 0, None
        if certificate:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(*certificate)

    def finish_request(self, request, client_address):
        self.connections += 1
        with suppress(OSError), self._tls.wrap_socket(request, True) if self._tls else request as connection:
            self.talk(connection)

    def __enter__(self):
        _own_ports.add(self.port)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        _own_ports.discard(self.port)
        self.shutdown()
        self.server_close()


def echo(connection):
    while data := connection.recv(1 << 16):
        connection.sendall(data)


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


class _WebHandler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def parse_request(self):
        if parsed := super().parse_request():
            self.server.requests.append((self.command, self.path, dict(self.headers)))
        return parsed

    def _body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = []
        while size := int(self.rfile.readline(), 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(parts)

    def do_POST(self):
        body = self._body()
        answer = json.dumps({"bytes": len(body), "sha256": hashlib.sha256(body).hexdigest()}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


class WebServer(TcpServer):
    """Serves a folder, answers a POST with its size and digest, and records (method, path, headers)."""

    def __init__(self, folder, certificate=None):
        handler = partial(_WebHandler, client_address=("", 0), server=self, directory=str(folder))
        super().__init__(handler, certificate)
        self.requests = []


class UpstreamProxy(TcpServer):
    """A site's own HTTP and SOCKS5 proxy, for which every host is 127.0.0.1. Records what it is asked for."""

    def __init__(self, login=None, certificate=None):
        super().__init__(self._talk, certificate)
        self.login, self.targets = login, []

    def _talk(self, client):
        first = client.recv(1)
        port, opening = self._socks(client) if first == b"\x05" else self._http(client, first)
        if port in _own_ports:
            with socket.create_connection(("127.0.0.1", port)) as server:
                server.sendall(opening)
                asyncio.run(self._join(client, server))

    async def _join(self, client, server):
        # One thread does all the reading and writing, because a TLS socket cannot be shared.
        def carry(source, sink):
            try:
                source.setblocking(False)
                data = source.recv(1 << 16)
                source.setblocking(True)
                if data:
                    return sink.sendall(data)
                if source is client:
                    loop.remove_reader(client)
                    return server.shutdown(socket.SHUT_WR)
            except ssl.SSLWantReadError:
                return source.setblocking(True)
            except OSError:
                pass
            return ended.set()

        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(client, carry, client, server)
        loop.add_reader(server, carry, server, client)
        await ended.wait()

    def _http(self, client, first):
        line, *headers = (first + read_head(client)).decode("latin-1").split("\r\n")
        if line.count(" ") != 2:
            return None, b""
        method, target, version = line.split(" ")
        self.targets.append(f"{method} {target}")
        expected = (
            f"Proxy-Authorization: Basic {base64.b64encode(':'.join(self.login or ()).encode()).decode()}"
        )
        if self.login and expected not in headers:
            client.sendall(b"HTTP/1.1 407 Who?\r\nConnection: close\r\n\r\n" + "\n".join(headers).encode())
            return None, b""
        if method == "CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            return int(target.rpartition(":")[2]), b""
        url, kept = urlsplit(target), [header for header in headers if header != expected]
        return url.port, "\r\n".join([f"{method} {url.path} {version}", *kept]).encode()

    def _socks(self, client):
        def take(count=None):
            return client.recv(take(1)[0] if count is None else count, socket.MSG_WAITALL)

        take()
        client.sendall(b"\x05\x02" if self.login else b"\x05\x00")
        if self.login:
            take(1)
            accepted = (take().decode(), take().decode()) == self.login
            client.sendall(b"\x01\x00" if accepted else b"\x01\x01")
            if not accepted:
                return None, b""
        host = take().decode() if take(4)[3] == 3 else socket.inet_ntoa(take(4))
        port = int.from_bytes(take(2))
        self.targets.append(f"SOCKS {host}:{port}")
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        return port, b""


class FakeGate:
    """Allows the stand-ins' ports on any host but denied.test, and resolves every host to 127.0.0.1."""

    def __init__(self):
        self.upstream, self.permitted, self.resolved, self.answers = {}, [], [], {}

    async def permit(self, host, port):
        self.permitted.append((host, port))
        if host == "denied.test" or port not in _own_ports:
            raise Refused(f"{host} is not allowed")

    async def resolve(self, host, port):
        self.resolved.append((host, port))
        if isinstance(answer := self.answers.get(host, ["127.0.0.1"]), Exception):
            raise answer
        return answer


class ProxyUnderTest:
    """The product's proxy behind a FakeGate, with its event loop in a thread."""

    def __enter__(self):
        self.gate, self.tasks, self.escaped = FakeGate(), set(), []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.loop = asyncio.new_event_loop()
        self.loop.add_reader(self._listener, self._accept)
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def _accept(self):
        client, _ = self._listener.accept()
        client.setblocking(False)
        self.tasks.add(task := self.loop.create_task(serve(client, self.gate)))
        task.add_done_callback(self._ended)

    def _ended(self, task):
        if not task.cancelled() and task.exception():
            self.escaped.append(task.exception())
        self.tasks.remove(task)

    def connect(self, opening=b""):
        client = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        client.sendall(opening)
        return client

    def ask(self, request):
        with self.connect(request) as client:
            client.shutdown(socket.SHUT_WR)
            return read_all(client)

    def tunnel(self, port, early=b""):
        client = self.connect(b"CONNECT files.test:%d HTTP/1.0\r\n\r\n%s" % (port, early))
        assert read_head(client).startswith(b"HTTP/1.1 200 ")
        return client

    def cancel_all(self):
        async def cancel():
            await asyncio.sleep(0)
            await asyncio.gather(*[task for task in self.tasks if task.cancel()], return_exceptions=True)

        asyncio.run_coroutine_threadsafe(cancel(), self.loop).result(30)

    def __exit__(self, *_):
        self.loop.call_soon_threadsafe(self.loop.remove_reader, self._listener)
        self.cancel_all()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        abandoned = asyncio.all_tasks(self.loop)
        self.loop.close()
        self._listener.close()
        assert (self.escaped, abandoned) == ([], set())
