"""A client whose supervisor is on another host, behind a relay process on this one."""

import json
import os
import socket
import time

import msgspec

from .._boot import helper_argv
from .._imports import trusted_imports
from ..drivers import local
from ..drivers.registry import load_driver
from ..drivers.remote import RemoteDriver, hang_up
from ..policy.display import visible
from ..policy.errors import SandboxUnavailableError
from ..policy.model import Ceiling
from ..policy.narrowing import bend
from ..settings.ceilings import strictest
from ..supervisor.messages import Setup
from ..supervisor.place import Origin
from ..supervisor.relay.host import Host
from .client import Client


def _start_relay(far: socket.socket, host: Host) -> local.Link:
    """A process of its own keeps the connection alive, and the panel working, while Python holds the GIL."""
    rest = (far.fileno(), os.getpid(), json.dumps(msgspec.to_builtins(host)))
    with far:
        return local.start_linked(
            lambda near: helper_argv("supervisor.relay.main", local.import_path(), near, *rest), far.fileno()
        )


class RemoteClient(Client):
    def __init__(self, origin: Origin) -> None:
        driver, place = load_driver(origin.driver), origin.place
        if not isinstance(driver, RemoteDriver):
            raise SandboxUnavailableError(
                f"The {origin.driver} driver is remote, but is no subclass of RemoteDriver."
            )
        with trusted_imports():
            self._channel, self._report = driver.send(place, "serve")
        self.where = place.where
        try:
            if self._report.place is None:
                raise SandboxUnavailableError(f"The workspace {place.workspace} is gone from {place.where}.")
            ahead, timeout = self._report.time - time.time(), float(place.address["timeout"])
            host = Host(self._channel.host, place.where, self._report.home, ahead, timeout)
            link = _start_relay(self._channel.stream, host)
        except BaseException:
            hang_up(self._channel)
            raise
        super().__init__(link)

    @property
    def search_path(self) -> str:
        return self._report.path

    def settled(self, setup: Setup, reply: object) -> Setup:
        ceiling = strictest(setup.ceiling, msgspec.convert(reply, Ceiling))
        policy, limits = bend(setup.policy, setup.limits, ceiling)
        return msgspec.structs.replace(setup, policy=policy, limits=limits, ceiling=ceiling)

    def _account(self, problem: str) -> tuple[str, ...]:
        why = f": {visible(problem[:400].removesuffix('.'), one_line=True)}" if problem else ""
        sentences = (
            f"The connection to {self.where} was lost{why}.",
            hang_up(self._channel),
            "That ends its commands there. The next command connects again.",
        )
        return (" ".join(filter(None, sentences)),)
