"""Valid messages for a supervisor and a proxy, for tests that damage them."""

import json

import msgspec

from sandbox_kernel import Limits, Policy
from sandbox_kernel.policy.grants import Need
from sandbox_kernel.supervisor import messages as m


def as_json(value):
    return json.loads(json.dumps(msgspec.to_builtins(value)))


def supervisor_requests(sandbox="s", process="p"):
    """However they are damaged, none of these starts a command, grants anything or names a file to write."""
    policy = Policy(
        mode="read-only", allow_hosts=["a.test:1"], paths={"a": "read"}, rules={"git push": "ask"}
    )
    command = m.Command(command="ls", env={"A": "b"}, cwd=".", policy=policy, limits=Limits(1, 1, "1G", 9))
    shown = m.ApprovalRequest(
        id="r",
        sandbox_id=sandbox,
        process_id=process,
        command="",
        reason="",
        needs=[Need("run", "")],
        answers=(),
    )
    of_sandbox = [m.GetInfo(), m.ListProcesses(), m.ListGrants(), m.ListApprovals(), m.ListSnapshots()]
    of_sandbox += [
        m.Revoke("g"),
        m.Explain(command),
        m.ReadAudit(),
        m.Answer(shown, "deny"),
        m.EndFileCall("c"),
    ]
    of_process = [m.Inspect(), m.Snapshot(), m.Tail(), m.Read((0, 0)), m.Write(), m.Resize((1, 1))]
    of_process += [m.Signal(0), m.Cancel()]
    return [
        *(as_json(request) | {"sandbox": sandbox} for request in of_sandbox),
        *(as_json(request) | {"sandbox": sandbox, "process": process} for request in of_process),
    ]


def proxy_requests(port):
    place = b"127.0.0.1:%d" % port
    get = b"GET http://%s/a?b HTTP/1.1\r\nHost: x\r\n" % place
    return [
        get + b"\r\n" + get + b"Connection: upgrade\r\nUpgrade: websocket\r\n\r\n",
        b"POST http://%s HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n"
        % place,
        b"PUT http://%s HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\na" % place,
        b"CONNECT %s HTTP/1.1\r\nHost: x\r\n\r\n\x16\x03\x01\x00\x04\x01\x00\x00\x00" % place,
        b"\x05\x01\x00\x05\x01\x00\x01\x7f\x00\x00\x01" + port.to_bytes(2) + b"a",
        b"\x05\x02\x02\x00\x05\x01\x00\x03\x09127.0.0.1" + port.to_bytes(2),
    ]
