"""What the proxy asks before it connects, and the two ways in which connecting fails."""

from collections.abc import Mapping
from typing import Protocol


class Refused(Exception):
    """The policy or a person said no. The message is one line, and is shown to the client."""


class Unreachable(Exception):
    """The target was allowed but cannot be reached. The message is shown to the client."""


class Gate(Protocol):
    """The decisions for one command. Hosts are spelled as `canonical_host` spells them."""

    @property
    def upstream(self) -> Mapping[str, str]:
        """The machine's own http_proxy, https_proxy, all_proxy and no_proxy, in either case."""

    async def permit(self, host: str, port: int) -> None:
        """Return if the connection is allowed, or raise Refused. May wait for a person."""

    async def resolve(self, host: str, port: int) -> list[str]:
        """The vetted IP addresses of a permitted host, in order. Raises Refused or OSError."""
