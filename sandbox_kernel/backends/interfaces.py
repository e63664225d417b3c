"""This machine's own addresses."""

import socket

from ..policy.hosts import as_address, is_loopback


def is_local(host: str) -> bool:
    """Whether this machine has the address. Binding is the cheapest way to ask, and sends nothing."""
    if is_loopback(host):
        return True
    if (address := as_address(host)) is None or address.is_multicast or host == "255.255.255.255":
        return False
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as trial:
            trial.bind((host, 0))
    except OSError:
        return False
    return True
