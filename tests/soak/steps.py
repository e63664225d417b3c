"""What can happen to one command. Each step checks its own result."""

import json
import os
import signal
import time
from contextlib import contextmanager, suppress

import psutil

from sandbox_kernel import Limits, SandboxError
from sandbox_kernel.api import client
from sandbox_kernel.supervisor import framing
from sandbox_kernel.supervisor import messages as m
from support.mutation import damaged_bytes, damaged_json
from support.samples import proxy_requests, supervisor_requests
from support.tools import eventually, is_alive

from .rig import APPROVED, UNANSWERED

_SCATTERED = "(setsid sleep 600 &); sleep 600 | cat"
_TO_PROXY = (
    "port=${http_proxy##*:}; exec 3<>/dev/tcp/127.0.0.1/${port%%/}; cat >&3; timeout %s cat <&3; echo end"
)


class Step:
    def __init__(self, rig, number, random):
        self.rig, self.number, self.random = rig, number, random
        self.sandbox = random.choice(rig.sandboxes)

    def run(self, script, **options):
        return self.sandbox.run(self.rig.marked(self.number, script), **options)

    def spawn(self, script):
        return self.sandbox.spawn(self.rig.marked(self.number, script))


def expect(result, outcome, stdout=None):
    assert result.outcome == outcome and stdout in (None, result.stdout), (
        f"wanted {outcome}, got {result.outcome}: {result.stdout[:80]!r} {result.stderr[-300:]!r}"
    )


def prints(step):
    expect(step.run(f"echo {step.number} | cat"), "success", f"{step.number}\n")


def fails(step):
    code = step.random.randrange(1, 100)
    result = step.run(f"exit {code}")
    expect(result, "failure")
    assert result.exit_code == code


def writes(step):
    script = (
        "d=$(mktemp -d {}XXXXXX) && echo a > $d/a && mv $d/a $d/b && chmod 600 $d/b && cat $d/b && rm -r $d"
    )
    expect(step.run(script.format(step.random.choice(["./", "$TMPDIR/"]))), "success", "a\n")


def reads_input(step):
    text = step.random.randbytes(step.random.randrange(30_000)).hex()
    expect(step.run("cat", stdin=text), "success", text)


def has_terminal(step):
    expect(step.run("test -t 1", pty=True), "success")


def floods(step):
    size, sizes = step.random.randrange(1, 300_000), []
    expect(step.run(f"yes | head -c {size}", on_stdout=lambda text: sizes.append(len(text))), "success")
    assert sum(sizes) == size


def downloads(step):
    result = step.run(_TO_PROXY % 60, stdin=f"GET http://127.0.0.1:{step.rig.port}/ HTTP/1.0\r\n\r\n")
    assert result.stdout.endswith("helloend\n"), result


def is_killed(step):
    process = step.spawn(_SCATTERED)
    time.sleep(step.random.uniform(0, 0.03))
    process.kill()
    expect(process.wait(60), "cancelled")


def kills_itself(step):
    number = step.random.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
    assert step.run(f"kill -{number:d} $$; sleep 60").exit_code == -number


def times_out(step):
    expect(step.run(_SCATTERED, limits=Limits(wall_time=step.random.uniform(0.001, 0.1))), "limit")


def _asks(step, word):
    path = step.rig.world.outside / f"{word}-{step.number}"
    try:
        return step.run(f"echo a > {path}"), path.exists()
    finally:
        path.unlink(missing_ok=True)


def is_approved(step):
    result, written = _asks(step, APPROVED)
    # Requests are put one at a time, so this one can expire behind one that nobody answers.
    expect(result, "success" if written else "denied")


def is_denied(step):
    result, written = _asks(step, "refused")
    expect(result, "denied")
    assert not written


def goes_unanswered(step):
    result, written = _asks(step, UNANSWERED)
    expect(result, "denied")
    assert not written


def confuses_proxy(step):
    request = damaged_bytes(step.random.choice(proxy_requests(step.rig.port)), step.random.randrange)
    assert step.run(_TO_PROXY % 0.1, stdin=request).stdout.endswith("end\n")


class _RawRequest(dict):
    """Takes its ticket as a typed request would."""

    ticket = property(lambda self: self["ticket"], lambda self, ticket: self.update(ticket=ticket))


def confuses_supervisor(step):
    process = step.spawn("echo a")
    expect(process.wait(60), "success", "a\n")
    # Asking for the whole audit log is valid, and takes the memory that it must.
    requests = [one for one in supervisor_requests(step.sandbox.id, process.id) if one["type"] != "ReadAudit"]
    valid = step.random.choice(requests)
    request = _RawRequest(damaged_json(valid, step.random.randrange))
    error = step.sandbox._handle.start().send(request).exception(60)
    assert "The supervisor failed" not in str(error), f"{error} for {json.dumps(request)[:600]}"


def is_interrupted(step):
    """Only for the main thread, where a signal is raised."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, step.random.uniform(0.0001, step.random.choice([0.003, 0.05])))
        result = step.run(_SCATTERED)
    except KeyboardInterrupt:
        return
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    expect(result, "interrupted")


@contextmanager
def _crash(step, *, fatal=True):
    """Gives the supervisor's client. The command that is running must end, and the next must work."""
    with step.rig.crashing:
        step.rig.upsets += 1
        try:
            process = step.spawn(f"echo ready; {_SCATTERED}")
            process.reader.readline()
            yield (link := client.shared())
            expect(process.wait(60), "cancelled")
            eventually(lambda: not is_alive(process.pid) and not (fatal and link.is_running()))
            for sandbox in step.rig.sandboxes:
                with suppress(SandboxError):
                    sandbox.start()
        finally:
            step.rig.upsets += 1


def crashes_supervisor(step):
    with _crash(step) as link:
        os.kill(link.pid, step.random.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV]))


def breaks_stream(step):
    text = step.random.randbytes(20)
    with _crash(step) as link:
        link._outbox.put(framing.HEADER.pack(step.random.choice([0, m.VERSION]), len(text), 0) + text)


def crashes_helpers(step):
    with _crash(step, fatal=False) as link:
        for helper in psutil.Process(link.pid).children():
            with suppress(psutil.NoSuchProcess):
                helper.kill()


ORDINARY = {
    prints: 200,
    fails: 80,
    writes: 120,
    reads_input: 60,
    has_terminal: 40,
    floods: 30,
    downloads: 30,
    is_killed: 80,
    kills_itself: 40,
    times_out: 60,
    is_approved: 30,
    is_denied: 30,
    goes_unanswered: 8,
    confuses_proxy: 50,
    confuses_supervisor: 90,
    is_interrupted: 40,
}
CRASHES = {crashes_supervisor: 6, breaks_stream: 2, crashes_helpers: 2}
