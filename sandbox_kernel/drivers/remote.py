"""What all drivers for other hosts share: they only have to supply a byte stream."""

import socket
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import msgspec

from ..policy.display import visible
from ..policy.errors import SandboxUnavailableError
from ..policy.model import path_text
from ..policy.redact import redact
from ..policy.units import format_duration, parse_duration
from ..supervisor import framing
from ..supervisor.messages import Reply
from ..supervisor.relay.far_end import error_of
from ..supervisor.relay.greeting import MARK, Errand, Report, release
from .base import API_VERSION, Driver, Place, Slot

__all__ = ["SERVE_ARGUMENTS", "Channel", "RemoteDriver"]

# For the other host's Python. `-P` keeps the current folder, which may be a workspace, off the import path.
SERVE_ARGUMENTS = ("-P", "-m", "sandbox_kernel._serve")
TIMEOUT = 30.0
_MOST_NOISE = 2**20
_LONGEST_RELEASE = 100

Address = Mapping[str, str]


@dataclass(frozen=True)
class Channel:
    """`stream` is a socket that leads to the stdin and stdout of `SERVE_ARGUMENTS` on another host.

    `host` tells that host and account from all others, for saved grants and the audit log. `close` frees all
    that is behind the stream, and returns what is known of why it ended. Given that, `remedy` says what to do
    if the other side never spoke; given None, how to install this release there.
    """

    stream: socket.socket
    host: str
    close: Callable[[], str]
    remedy: Callable[[str | None], str]


class _Listener:
    """Takes no byte past what is asked for, since the stream is then handed on."""

    def __init__(self, stream: socket.socket, timeout: float) -> None:
        self._stream, self._timeout = stream, timeout
        stream.settimeout(timeout)

    def _receive(self, size: int, flags: int = 0) -> bytes:
        if not (part := self._stream.recv(size, flags)):
            raise ConnectionResetError
        return part

    def take(self, size: int) -> bytes:
        taken = b""
        while len(taken) < size:
            taken += self._receive(size - len(taken))
        return taken

    def release(self) -> str:
        """Passes over banners and whatever login scripts print. The other side then waits for us."""
        heard, deadline = b"", time.monotonic() + self._timeout
        while b"\n" not in (line := heard.partition(MARK)[2]):
            if len(heard) > _MOST_NOISE:
                raise framing.ProtocolError("Its login scripts print more than 1M. Have them print less.")
            self._stream.settimeout(max(0.001, deadline - time.monotonic()))
            heard += self._receive(2**16)
        self._stream.settimeout(self._timeout)
        return line.partition(b"\n")[0][:_LONGEST_RELEASE].decode(errors="replace")

    def reply(self) -> Reply:
        while True:
            message_size, data_size = framing.sizes(self.take(framing.HEADER.size))
            if data_size:
                raise framing.ProtocolError("Its first reply cannot be read.")
            if message_size:
                reply: Reply = framing.unpack(self.take(message_size), Reply)
                return reply


def _greet(channel: Channel, where: str, errand: Errand) -> Report:
    listener, theirs = _Listener(channel.stream, errand.timeout), None
    try:
        if (theirs := listener.release()) != release():
            raise SandboxUnavailableError(
                f"{where} has sandbox-kernel {visible(theirs, one_line=True)}, which cannot work with this "
                f"machine's {release()}. {channel.remedy(None)}"
            )
        channel.stream.sendall(framing.pack(errand))
        if (reply := listener.reply()).failure:
            raise error_of(
                msgspec.structs.replace(reply.failure, message=f"On {where}: {reply.failure.message}")
            )
        return msgspec.convert(reply.value, Report)
    except (framing.ProtocolError, msgspec.ValidationError) as error:
        raise SandboxUnavailableError(f"{where} cannot be used. {error}") from None
    except TimeoutError:
        silence = f"{where} did not answer in {format_duration(errand.timeout)}."
        raise SandboxUnavailableError(
            " ".join(filter(None, [silence, hang_up(channel), "If it is only slow, give a longer timeout."]))
        ) from None
    except OSError:
        why = hang_up(channel)
        advice = channel.remedy(why) if theirs is None else ""
        raise SandboxUnavailableError(
            f"sandbox-kernel did not start on {where}. {why} {advice}".strip()
        ) from None


def hang_up(channel: Channel) -> str:
    channel.stream.close()
    why = visible(redact(channel.close().strip()), one_line=True)
    return why + "." * (why[-1:] not in ".?!")


class RemoteDriver(Driver):
    """A subclass has `connect`, and a `create` and `register` that turn their options into an address."""

    api_version = API_VERSION
    kind = "remote"
    capabilities = frozenset({"persistent", "register", "stop"})
    default_folder = "STATE_DIR/sandboxes/workspaces"
    spill_folder = None

    @abstractmethod
    def connect(self, address: Address) -> Channel:
        """Returns without waiting for the other side. `address["timeout"]` is in seconds."""

    def send(self, place: Place, action: str, name: str = "") -> tuple[Channel, Report]:
        fields = {
            "action": action,
            "timeout": float(place.address["timeout"]),
            "name": name,
            "workspace": place.workspace or None,
            "inode": place.address.get("inode"),
            "spill_folder": self.spill_folder,
        }
        channel = self.connect(place.address)
        try:
            return channel, _greet(channel, place.where, msgspec.convert(fields, Errand))
        except BaseException:
            hang_up(channel)
            raise

    def _errand(self, place: Place, action: str, name: str = "") -> tuple[Place | None, str]:
        channel, report = self.send(place, action, name)
        hang_up(channel)
        return report.place, channel.host

    def settle(
        self, slot: Slot | None, where: str, address: Address, workspace: object, timeout: object
    ) -> Place:
        """Creates the workspace there, or with no `slot` finds it."""
        address = {**address, "timeout": str(parse_duration("timeout", timeout))}
        path = "" if workspace is None and slot else path_text("workspace", workspace)
        found, host = self._errand(
            Place(path, where, address), "create" if slot else "register", slot.name if slot else ""
        )
        if found is None or not found.workspace.startswith("/") or "\0" in found.workspace:
            raise SandboxUnavailableError(f"{where} named no workspace.")
        # Nothing else that it says may go into the address, which decides what is run here.
        inode = {"inode": found.address["inode"][:40]} if "inode" in found.address else {}
        return Place(found.workspace, where, address | inode | {"key": host})

    def exists(self, place: Place) -> bool:
        return self._errand(place, "exists")[0] is not None

    def destroy(self, slot: Slot, place: Place | None) -> None:
        if place:
            self._errand(place, "destroy", slot.name)
