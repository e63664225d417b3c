"""The lists of bound sockets, on which the broker tells a sandbox's own servers from the host's."""

import os
import socket
from contextlib import ExitStack, suppress

import pytest

from sandbox_kernel.backends.linux import sockets_table
from sandbox_kernel.backends.linux.sockets_table import bound_sockets


@pytest.mark.parametrize("source", ["netlink", "/proc, since the kernel refuses the request"])
def test_every_listener_is_listed_and_no_other_socket(source, monkeypatch):
    if source == "netlink":
        monkeypatch.delattr(sockets_table, "_from_proc")
    else:
        monkeypatch.setattr(sockets_table, "_BY_FAMILY", 999)
    with ExitStack() as stack:
        # More than one reply holds.
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(400)]
        for host in ("::1", "::ffff:127.0.0.1"):
            with suppress(OSError, ValueError):
                server = socket.create_server((host, 0), family=socket.AF_INET6, dualstack_ipv6=host != "::1")
                servers.append(stack.enter_context(server))
        client = stack.enter_context(socket.create_connection(servers[0].getsockname()))
        expected = {
            (host.removeprefix("::ffff:"), port, os.fstat(server.fileno()).st_ino)
            for server in servers
            for host, port, *_ in [server.getsockname()]
        }
        ours = {os.fstat(one.fileno()).st_ino for one in (client, *servers)}
        assert {entry for entry in bound_sockets("tcp") if entry.inode in ours} == expected
