"""`python -P -m sandbox_kernel._serve [PATH...]`: a supervisor on stdin and stdout, for an owner elsewhere.

It is this host's owner of an ordinary supervisor. It passes frames both ways, and puts this host's facts,
variables and ceiling into the requests. Each PATH is closed to commands.
"""

import os
import select
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from msgspec.structs import replace

from .backends.system import current_umask
from .drivers import local
from .drivers.base import Place, Slot
from .drivers.folder import LocalDriver
from .drivers.leftovers import forget_workspace
from .drivers.owner import describe_owner
from .policy.environment import is_basic
from .policy.errors import PolicyError, SandboxError, SandboxUnavailableError
from .policy.model import Ceiling, Limits, Policy
from .policy.narrowing import bend, settle_limits, settle_policy
from .policy.paths import parent
from .settings import Settings, config_files, load_settings
from .settings.ceilings import strictest
from .supervisor import framing
from .supervisor import messages as m
from .supervisor.relay.greeting import BEAT, BEATS_PER_TIMEOUT, MARK, Errand, Report, release
from .supervisor.stores import store_in

_FIRST_SILENCE = 60.0


class Wire:
    """Whole frames over two descriptors."""

    def __init__(self, incoming: int, outgoing: BinaryIO, timeout: float | None) -> None:
        self._incoming, self._outgoing, self.timeout = incoming, outgoing, timeout
        self._lock = threading.Lock()

    def write(self, frame: bytes) -> None:
        with self._lock:
            self._outgoing.write(frame)
            self._outgoing.flush()

    def _take(self, size: int) -> bytes:
        parts = []
        while size:
            if not select.select([self._incoming], [], [], self.timeout)[0]:
                raise TimeoutError
            parts.append(os.read(self._incoming, min(size, 2**20)))
            if not parts[-1]:
                raise ConnectionResetError
            size -= len(parts[-1])
        return b"".join(parts)

    def read(self) -> tuple[bytes, bytes, bytes]:
        """The header, the message and the data of the next frame that is not empty."""
        while (header := self._take(framing.HEADER.size)) == BEAT:
            pass
        message_size, data_size = framing.sizes(header)
        return header, self._take(message_size), self._take(data_size)


def _store(settings: Settings) -> str:
    return os.path.join(os.path.realpath(store_in(settings.state_dir)), "workspaces")


def _run_errand(errand: Errand) -> Place | None:
    settings, driver = load_settings(), LocalDriver()
    slot, workspace = Slot(errand.name, _store(settings)), errand.workspace
    if errand.action in ("create", "register"):
        # As for scp, a relative path starts at the home.
        path = workspace and os.path.join(os.path.expanduser("~"), os.path.expanduser(workspace))
        return (
            driver.create(slot, workspace=path)
            if errand.action == "create"
            else driver.register(workspace=path or "")
        )
    place = Place(workspace or "", address={"inode": errand.inode} if errand.inode else {})
    if errand.action == "destroy":
        driver.destroy(slot, place)
        forget_workspace(place.workspace, settings.state_dir, settings.cache_dir)
    return place if driver.exists(place) else None


class Translator:
    """Makes requests from elsewhere into ones for this host."""

    def __init__(self, closed: list[str], spill_folder: str | None) -> None:
        self._closed, self._spill_folder = closed, spill_folder and os.path.expanduser(spill_folder)
        self._basics = {name: value for name, value in os.environ.items() if is_basic(name)}
        self._umask = current_umask()
        # The reply to an Open is the ceiling in force. These are for those on their way, by ticket.
        self.ceilings: dict[int, Ceiling] = {}

    def _setup(self, given: m.Setup) -> m.Setup:
        settings = load_settings()
        try:
            settle_policy(given.asked[0], Policy(), settings.ceiling)
            settle_limits(given.asked[1], Limits(), settings.ceiling)
        except PolicyError as error:
            where = given.origin.place.where if given.origin else os.uname().nodename
            raise PolicyError(f"On {where}: {error}", field=error.field, valid=error.valid) from None
        ceiling = strictest(given.ceiling, settings.ceiling)
        policy, limits = bend(given.policy, given.limits, ceiling)
        owner = describe_owner(config_files())
        storage = m.Storage(*(getattr(settings, name) for name in m.Storage.__struct_fields__))
        chosen_here = given.backend == "auto" and not given.backend_options
        return replace(
            given,
            policy=policy,
            limits=limits,
            ceiling=ceiling,
            backend=settings.backend if chosen_here else given.backend,
            backend_options=dict(settings.backend_options) if chosen_here else given.backend_options,
            owner=replace(owner, secrets=[*owner.secrets, *self._closed]),
            storage=replace(
                storage,
                output_limit=given.storage.output_limit,
                spill_dir=storage.spill_dir or self._spill_folder,
            ),
            origin=given.origin
            and replace(given.origin, private=parent(given.workspace) == _store(settings)),
            relayed=True,
        )

    def translate(self, request: m.Request) -> m.Request:
        match request:
            case m.Open(setup=given):
                request.setup = self._setup(given)
                self.ceilings[request.ticket] = request.setup.ceiling
            case m.Start(command=command) | m.Explain(command=command):
                env = self._basics | command.env
                request.command = replace(command, env=env, owner_env=dict(os.environ), umask=self._umask)
            case m.FileCall():
                request.umask = self._umask
        return request


def _pass_requests(owner: Wire, supervisor: Wire, translator: Translator) -> None:
    while True:
        _, text, data = owner.read()
        request = framing.unpack(text, m.Requests)
        try:
            supervisor.write(framing.pack(translator.translate(request), data))
        except SandboxError as error:
            owner.write(framing.pack(m.Reply(request.ticket, failure=framing.to_failure(error))))


def _pass_notices(owner: Wire, supervisor: Wire, translator: Translator) -> None:
    while True:
        header, text, data = supervisor.read()
        reply = framing.unpack(text, m.Notices) if translator.ceilings else None
        if isinstance(reply, m.Reply) and reply.ticket in translator.ceilings:
            owner.write(framing.pack(replace(reply, value=translator.ceilings.pop(reply.ticket))))
        else:
            owner.write(header + text + data)


def _beat(owner: Wire, timeout: float) -> None:
    while True:
        time.sleep(timeout / BEATS_PER_TIMEOUT)
        owner.write(BEAT)


def _on_thread(work: Callable[[], None], then: Callable[[], object]) -> threading.Thread:
    def run() -> None:
        try:
            with suppress(OSError):
                work()
        finally:
            then()

    (thread := threading.Thread(target=run, daemon=True)).start()
    return thread


def _serve(owner: Wire, translator: Translator) -> None:
    link = local.start_supervisor()
    supervisor = Wire(link.stream.fileno(), link.stream.makefile("wb"), None)
    _on_thread(
        lambda: _pass_requests(owner, supervisor, translator), lambda: link.stream.shutdown(socket.SHUT_WR)
    )
    # This may be stuck writing to a silent connection, so it is the supervisor that is waited for.
    last_words = _on_thread(
        lambda: _pass_notices(owner, supervisor, translator), lambda: link.stream.shutdown(socket.SHUT_RDWR)
    )
    link.process.wait()
    last_words.join(1)


def main(closed: list[str]) -> None:
    # Nothing that is printed later, by a config file for example, can get among the frames.
    owner = Wire(os.dup(0), open(os.dup(1), "wb"), _FIRST_SILENCE)  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    owner.write(MARK + release().encode() + b"\n")
    errand: Errand = framing.unpack(owner.read()[1], Errand)
    owner.timeout = errand.timeout
    _on_thread(lambda: _beat(owner, errand.timeout), lambda: None)
    try:
        place = _run_errand(errand)
    except (SandboxError, OSError) as error:
        failure = error if isinstance(error, SandboxError) else SandboxUnavailableError(str(error))
        owner.write(framing.pack(m.Reply(0, failure=framing.to_failure(failure))))
        return
    home, path = os.path.realpath(os.path.expanduser("~")), os.environ.get("PATH", os.defpath)
    owner.write(framing.pack(m.Reply(0, Report(place=place, home=home, path=path, time=time.time()))))
    if errand.action == "serve" and place:
        _serve(owner, Translator(closed, errand.spill_folder))


if __name__ == "__main__":
    with suppress(ConnectionError, TimeoutError):
        main(sys.argv[1:])
    os._exit(0)
