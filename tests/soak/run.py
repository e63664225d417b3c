"""Runs a seeded mix of commands and mishaps, and checks that nothing grows, is left behind or goes unlogged.

Crashes come in the first third. One supervisor serves the rest, and is measured at two thirds and at the end.
The seed fixes each command and its mishap, though not how the threads interleave.
"""

import argparse
import ctypes
import faulthandler
import gc
import os
import resource
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from sandbox_kernel import SandboxError
from soak import steps
from soak.rig import Rig
from support.servers import TcpServer
from support.tools import comes_true
from support.world import World

BATCH, THREADS, BATCH_SECONDS, MOST_PROBLEMS = 100, 4, 300, 20
# The allocator's arenas alone move a process by a few megabytes.
SLACK = {"memory (KiB)": 4096, "descriptors": 0, "threads": 8, "processes": 0, "temporary files": 0}
_SET_CHILD_SUBREAPER = 36


def descendants():
    alive = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def measure(rig):
    """What this process, the supervisor and its helpers hold together once all is quiet."""
    time.sleep(2)
    gc.collect()
    processes = [psutil.Process(), *descendants()]
    return {
        "memory (KiB)": sum(process.memory_info().rss - process.memory_info().shared for process in processes)
        // 1024,
        "descriptors": sum(process.num_fds() for process in processes),
        "threads": sum(process.num_threads() for process in processes),
        "processes": len(processes),
        "temporary files": sum(len(os.listdir(sandbox.info().temp_dir)) for sandbox in rig.sandboxes),
    }


class Soak:
    def __init__(self, rig, seed, count):
        self.rig, self.seed, self.count = rig, seed, count
        self.problems, self.done, self.lost = [], Counter(), []

    def _plan(self, number):
        random = Random(f"{self.seed} {number}")
        weights = steps.ORDINARY | (steps.CRASHES if number < self.count // 3 else {})
        (kind,) = random.choices(list(weights), list(weights.values()))
        return kind, steps.Step(self.rig, number, random)

    def _take(self, kind, step):
        upsets = self.rig.upsets
        try:
            kind(step)
        except Exception as error:
            upset = kind not in steps.CRASHES and (upsets % 2 or upsets != self.rig.upsets)
            if upset and isinstance(error, AssertionError | SandboxError):
                self.lost.append(step.number)
            else:
                self.problems.append(f"command {step.number} ({kind.__name__}): {traceback.format_exc(-3)}")
        else:
            calm = upsets == self.rig.upsets and not upsets % 2
            self.rig.returned[step.number] = calm and kind is not steps.is_interrupted

    def run(self, pool, first, end):
        for start in range(first, end, BATCH):
            if len(self.problems) >= MOST_PROBLEMS:
                return
            faulthandler.dump_traceback_later(BATCH_SECONDS, exit=True)
            plans = [self._plan(number) for number in range(start, min(start + BATCH, end))]
            self.done.update(kind.__name__ for kind, _ in plans)
            others = [pool.submit(self._take, *plan) for plan in plans if plan[0] is not steps.is_interrupted]
            for plan in plans:
                if plan[0] is steps.is_interrupted:
                    self._take(*plan)
            for future in others:
                future.result()
            if (total := self.done.total()) // 1000 > (total - len(plans)) // 1000:
                print(f"{total} commands, {len(self.problems)} problems", flush=True)

    def load(self):
        middle = 2 * self.count // 3
        with ThreadPoolExecutor(THREADS) as pool:
            self.run(pool, 0, middle)
            before = measure(self.rig)
            self.run(pool, middle, self.count)
            after = measure(self.rig)
        for name, slack in SLACK.items():
            print(f"{name:16} {before[name]:>7} after {middle} commands, {after[name]:>7} after {self.count}")
            if after[name] > before[name] + slack:
                self.problems.append(f"{name} grew from {before[name]} to {after[name]}")
        for sandbox in self.rig.sandboxes:
            self.problems += [
                f"still running: {one!r}" for one in sandbox.processes() if one.status == "running"
            ]

    def check_what_is_left(self):
        if not comes_true(lambda: not descendants(), 10):
            self.problems.append(f"processes are left: {[process.cmdline() for process in descendants()]}")
        if left := [folder for folder in self.rig.private_folders if folder.exists()]:
            self.problems.append(f"temporary folders are left: {left}")
        problems, logged = self.rig.audit_problems()
        self.problems += problems
        print(", ".join(f"{name} {count}" for name, count in self.done.most_common()))
        print(
            f"{logged} of {self.done.total()} commands are in the audit log. One that is not must have been "
            f"stopped before it was accepted. Crashes ended {len(self.lost)} bystanders."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000, help="below 6000, memory may still be settling")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--backends", nargs="+", default=["bubblewrap", "landlock"])
    options = parser.parse_args()
    # Orphans then become children of this process, where they can be counted.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    world, started = World(), time.monotonic()
    os.environ.clear()
    os.environ.update(world.env)
    with TcpServer(lambda peer: (peer.recv(4096), peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nhello"))) as server:
        soak = Soak(Rig(world, options.backends, options.count, server.port), options.seed, options.count)
        try:
            soak.load()
        finally:
            for sandbox in soak.rig.sandboxes:
                sandbox.close()
    soak.check_what_is_left()
    print(*soak.problems, sep="\n")
    if soak.problems:
        sys.exit(f"The soak failed with seed {options.seed}. Its files are in {world.root}.")
    world.remove()
    print(f"The soak passed with seed {options.seed}, in {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main()
