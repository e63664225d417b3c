"""Frames between a client and its supervisor, and the errors that cross."""

import json
import os
import pickle
import sys

import pytest

from sandbox_kernel import (
    Policy,
    PolicyError,
    SandboxDeniedError,
    SandboxError,
    SandboxUnavailableError,
)
from sandbox_kernel.api.client import SupervisorLostError
from sandbox_kernel.api.handle import SandboxClosedError
from sandbox_kernel.drivers import local
from sandbox_kernel.policy.results import CommandFailedError, Result
from sandbox_kernel.supervisor import framing
from sandbox_kernel.supervisor import messages as m


def frame(message, version=m.VERSION):
    text = message if isinstance(message, bytes) else json.dumps(message).encode()
    return framing.HEADER.pack(version, len(text), 0) + text


class Peer:
    def __init__(self):
        link = local.start_supervisor()
        self.stream, self.process = link.stream, link.process
        self.stream.settimeout(30)
        self.replies = self.stream.makefile("rb")

    def reply_to(self, data):
        self.stream.sendall(data)
        size, _ = framing.sizes(self.replies.read(framing.HEADER.size))
        return framing.unpack(self.replies.read(size), m.Reply)

    def close(self):
        self.replies.close()
        self.stream.close()
        return self.process.wait(30)


@pytest.fixture
def peer(world):
    peer = Peer()
    yield peer
    peer.close()


def test_a_bad_request_is_refused_and_the_next_is_served(peer):
    requests = [
        {"type": "NoSuchRequest"},
        {"type": "Reply"},
        {"type": "Start"},
        {"type": "Signal", "number": "nine"},
        {"type": "Open", "setup": {"workspace": 3}},
        {},
    ]
    for ticket, request in enumerate(requests, 1):
        reply = peer.reply_to(frame({**request, "ticket": ticket}))
        assert (reply.ticket, reply.failure.code) == (ticket, "protocol")
    assert peer.reply_to(framing.pack(m.GetInfo(sandbox="none"))).failure.code == "unknown-id"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (frame({}, m.VERSION + 1), "Restart the kernel"),
        (framing.HEADER.pack(m.VERSION, framing.MAX_MESSAGE + 1, 0), "larger"),
        (framing.HEADER.pack(m.VERSION, 2, framing.MAX_DATA + 1), "larger"),
        (frame(pickle.dumps({"ticket": 1})), "cannot be read"),
        (frame(b"[" * 100_000), "cannot be read"),
        (frame({"type": "Nothing"}), "cannot be read"),
    ],
    ids=["version", "message size", "data size", "pickle", "nesting", "no ticket"],
)
def test_a_frame_that_cannot_be_answered_ends_the_connection_with_a_reason(peer, data, words):
    assert words in peer.reply_to(data).failure.message
    assert peer.process.wait(30) == 0


def test_half_a_frame_then_silence_ends_the_supervisor(peer, capfd):
    peer.stream.sendall(framing.pack(m.GetInfo())[:-3])
    assert peer.close() == 0
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (frame({}, m.VERSION + 1), "Restart the kernel after an upgrade"),
        (framing.HEADER.pack(m.VERSION, 2**32 - 1, 0), "larger"),
        (frame(b"not json"), "cannot be read"),
        (framing.pack(m.Reply(99)), "unasked"),
        (framing.pack(m.Reply(0, failure=m.Failure("protocol", "Its own reason"))), "Its own reason"),
        (b"", "supervisor stopped"),
    ],
    ids=["version", "size", "garbage", "unasked", "refusal", "nothing"],
)
def test_a_supervisor_that_talks_nonsense_runs_nothing(open_any, monkeypatch, data, words):
    def argv(descriptor):
        return [
            sys.executable,
            "-S",
            "-c",
            f"import os; os.read({descriptor}, 9); os.write({descriptor}, {data!r})",
        ]

    monkeypatch.setattr(local, "supervisor_argv", argv)
    with pytest.raises(SandboxUnavailableError, match=words):
        open_any().run("true")


def test_a_supervisor_that_cannot_start(open_any, monkeypatch):
    monkeypatch.setattr(local, "supervisor_argv", lambda descriptor: [os.devnull])
    with pytest.raises(SandboxUnavailableError, match="could not start"):
        open_any().run("true")


def test_errors_from_the_supervisor_keep_their_facts(open_any):
    with pytest.raises(SandboxUnavailableError) as unavailable:
        open_any(backend="landlock", backend_options={"image": "x"}).start()
    assert (unavailable.value.code, list(unavailable.value.tried)) == ("unavailable", ["landlock"])
    with pytest.raises(PolicyError) as invalid:
        open_any().run("true", policy=Policy(mode="danger-full-access"))
    assert (invalid.value.code, invalid.value.field) == ("invalid-policy", "mode")


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (SandboxError("text"), "sandbox-error"),
        (PolicyError("text", field="mode", valid=["a"]), "invalid-policy"),
        (SandboxDeniedError("text", operation="write", target="/x", result=Result(1, "denied")), "denied"),
        (SandboxUnavailableError("text", tried={"landlock": "why"}), "unavailable"),
        (CommandFailedError("text", result=Result(1, "failure")), "command-failed"),
        (SupervisorLostError(), "unavailable"),
        (SandboxClosedError("text"), "closed"),
        (framing.UnknownIdError("text"), "unknown-id"),
        (framing.ClosedPipeError("text"), "closed-pipe"),
        (framing.ProtocolError("text"), "protocol"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_errors_pickle(error, code):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.code, str(copy), vars(copy)) == (type(error), code, str(error), vars(error))
