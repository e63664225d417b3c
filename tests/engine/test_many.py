"""`run_many` with no cluster."""

import os
import signal
import threading

import pytest

from sandbox_kernel import Limits, Policy, PolicyError, run_many
from support.hosts import use_host
from support.many import noting, processes_naming, starts
from support.tools import eventually


def test_each_command_has_its_own_workspace_and_result(world, configure):
    configure(output_limit=10_000)
    world.sh("mkdir -p tools/bin; printf '#!/bin/sh\\necho tool' > tools/bin/run; chmod +x tools/bin/run")
    files = {"in/text": "é\n", "raw": b"\xff", "tools": world.workspace / "tools"}
    results = run_many(
        [
            "sleep 0.3; cat in/text; rm -r in; pwd",
            ["cat", "in/text", "raw"],
            "tools/bin/run; exit 3",
            f"touch {world.outside}/new",
            ["no-such-program"],
            "yes | head -c 100000",
            "while :; do :; done",
        ],
        limits=Limits(cpu_time=0.5),
        files=files,
    )
    outcomes = ["success", "success", "failure", "denied", "runner-failure", "success", "limit"]
    assert [result.outcome for result in results] == outcomes
    text, workspace = results[0].stdout.split()
    assert text == "é" and not os.path.exists(workspace)
    assert (results[1].stdout_bytes, results[2].stdout) == ("é\n".encode() + b"\xff", "tool\n")
    assert (results[5].truncated, results[5].output_path) == (True, None)
    assert not (world.outside / "new").exists()
    assert run_many([]) == []


def test_bad_arguments_are_refused_before_anything_runs(world):
    good, policy = noting(world.outside, 0), Policy(paths={world.outside: "write"})
    (world.workspace / "link").symlink_to(world.key)
    for arguments, words in [
        ({"commands": "true"}, "must be a list"),
        ({"commands": [good, 3]}, r"commands\[1\]"),
        ({"client": "tcp://127.0.0.1:1"}, "distributed.Client"),
        ({"retries": -1}, "0 or more"),
        ({"limits": {"memory": 1}}, "must be a Limits"),
        ({"files": ["a"]}, "must be a dict"),
        ({"files": {"../up": ""}}, "inside the workspace"),
        ({"files": {"/absolute": ""}}, "inside the workspace"),
        ({"files": {"a": 1}}, "Give text"),
        ({"files": {"a": "", "a/b": ""}}, "both a file and a folder"),
        ({"files": {"a": world.root / "missing"}}, "no such file"),
        ({"files": {"a": world.workspace}}, "the link"),
    ]:
        with pytest.raises(PolicyError, match=words):
            run_many(**{"commands": [good], "policy": policy} | arguments)
    assert not starts(world.outside)


def test_an_interrupt_cancels_the_rest_and_keeps_what_was_done(world):
    folder = world.outside
    commands = [noting(folder, 0), *(noting(folder, number, "sleep 1000") for number in range(1, 300))]
    cores = len(os.sched_getaffinity(0))

    def interrupt():
        eventually(lambda: len(starts(folder)) > cores)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        run_many(commands, policy=Policy(paths={folder: "write"}))
    assert [result.outcome for result in caught.value.results] == ["success"] + ["cancelled"] * 299
    assert (len(starts(folder)), processes_naming(folder)) == (cores + 1, [])


def test_a_host_that_cannot_confine_runs_nothing(world, monkeypatch):
    use_host(monkeypatch, "nothing")
    (result,) = run_many([noting(world.outside, 0)], policy=Policy(paths={world.outside: "write"}))
    assert result.outcome == "runner-failure" and "No backend can confine" in result.stderr
    assert not starts(world.outside)
