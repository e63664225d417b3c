"""A stand-in for another host, which keeps all that it is sent and says whatever a test tells it to."""

import socket
import threading
import time
from contextlib import suppress

from msgspec.structs import replace

from sandbox_kernel import Sandbox
from sandbox_kernel.drivers.remote import Channel, RemoteDriver
from sandbox_kernel.policy.model import Ceiling
from sandbox_kernel.supervisor import framing
from sandbox_kernel.supervisor import messages as m
from sandbox_kernel.supervisor.place import Origin, Place
from sandbox_kernel.supervisor.relay.greeting import MARK, Report, release

from .tools import eventually

WORKSPACE, HOME = "/far/work", "/far/home"


class FarSide(RemoteDriver):
    """`replies` maps a kind of request to a function that gives its reply's value, or a `Failure`."""

    def __init__(self, host="first", timeout=120):
        self.host, self.timeout, self.heard, self.requests = host, timeout, b"", []
        self.replies = {m.Open: self._open, m.GetInfo: self._info, m.Start: self._start, m.Stop: self._stop}
        self.replies[m.ListProcesses] = lambda request: []

    def create(self, slot):
        return self.settle(slot, self.host, {"host": self.host}, None, self.timeout)

    def open(self, monkeypatch, local_folder, **options):
        monkeypatch.setattr("sandbox_kernel.api.remote.load_driver", lambda name: self)
        self.sandbox = Sandbox(local_folder, **options)
        origin = Origin("far", "far", "remote", Place(WORKSPACE, self.host, {"timeout": str(self.timeout)}))
        self.sandbox._handle.setup = replace(self.sandbox._handle.setup, workspace=WORKSPACE, origin=origin)
        self.sandbox.start()
        return self.sandbox

    def report(self):
        return Report(place=Place(WORKSPACE), home=HOME, path="/far/bin", time=time.time())

    def connect(self, address):
        ours, self.stream = socket.socketpair()
        (thread := threading.Thread(target=self._serve, args=[self.stream])).start()
        return Channel(ours, self.host, lambda: thread.join(30) or "", lambda why: "")

    def _frames(self, incoming):
        while header := incoming.read(framing.HEADER.size):
            text, data = (incoming.read(size) for size in framing.sizes(header))
            self.heard += text + data
            if text:
                yield text

    def _serve(self, stream):
        with stream, stream.makefile("rb") as incoming, suppress(OSError):
            stream.sendall(MARK + release().encode() + b"\n")
            next(frames := self._frames(incoming))
            self.send_frame(m.Reply(0, self.report()))
            for text in frames:
                request = framing.unpack(text, m.Requests)
                value = self.replies.get(type(request), lambda request: None)(request)
                is_failure = isinstance(value, m.Failure)
                self.send_frame(m.Reply(request.ticket, *((None, value) if is_failure else (value,))))
                self.requests.append(request)

    def send_frame(self, message):
        self.stream.sendall(framing.pack(message))

    def say(self, event, process=""):
        self.send_frame(replace(event, sandbox=self.sandbox.id, process=process))

    def sent(self, kind):
        return eventually(lambda: [request for request in self.requests if isinstance(request, kind)])

    def _open(self, request):
        self.setup = request.setup
        return Ceiling()

    def _info(self, request):
        texts = dict.fromkeys(
            ("id", "workspace", "backend", "accounting", "temp_dir", "cache_dir"), "made-up"
        )
        return m.SandboxInfo(gaps=[], policy=self.setup.policy, limits=self.setup.limits, **texts)

    def _start(self, request):
        self.say(m.Started(1234), request.process)

    def _stop(self, request):
        for start in (one for one in self.requests if isinstance(one, m.Start)):
            self.say(m.Ended(m.Ending(exit_code=-9, outcome="cancelled")), start.process)
