"""Measures each kind of work beside its baseline, alternating, on both Linux backends.

python benchmarks/run.py [WORDS...] runs the rows whose names hold one of the words.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from jupyter_client.manager import run_kernel

from sandbox_kernel import Sandbox

Work = Callable[[], object]
# name, rounds, the baseline, the same work confined
Row = tuple[str, int, Work, Work]

FILES = 20_000


def median_times(rounds: int, *works: Work) -> list[float]:
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + (rounds > 3)):
        for work, taken in zip(works, times, strict=True):
            began = time.perf_counter()
            work()
            taken.append(time.perf_counter() - began)
    return [statistics.median(taken[-rounds:]) for taken in times]


def kernel_rows(stack: ExitStack, workspace: Path, backend: str) -> Iterator[Row]:
    def start() -> Callable[[str], object]:
        client = stack.enter_context(run_kernel(cwd=workspace, stderr=subprocess.DEVNULL))
        return lambda code: client.execute_interactive(code, output_hook=lambda _: None, timeout=600)

    stock, ours = start(), start()
    load = f"%load_ext sandbox_kernel\n%sandbox set backend={backend}"
    ours(load)
    yield "`!true` through a kernel", 30, lambda: stock("!true"), lambda: ours("!true")
    lines = "%%bash\nseq 1000000"
    yield "`%%bash` printing a million lines", 1, lambda: stock(lines), lambda: ours(lines)
    fresh: list[Callable[[str], object]] = []
    yield (
        "`%load_ext` and the first `!true`, against a kernel's start",
        3,
        lambda: fresh.append(start()),
        lambda: fresh.pop()(f"{load}\n!true"),
    )


def command_rows(stack: ExitStack, workspace: Path, backend: str) -> Iterator[Row]:
    sandbox = stack.enter_context(Sandbox(workspace, backend=backend))
    at_home = stack.enter_context(Sandbox(Path.home(), backend=backend))

    def pair(script: str, confining: Sandbox = sandbox) -> tuple[Work, Work]:
        return (
            lambda: subprocess.run(["bash", "-c", script], cwd=workspace, check=True),
            lambda: confining.run(script, cwd=workspace, check=True),
        )

    if bwrap := shutil.which("bwrap"):
        argv = [bwrap, "--ro-bind", "/", "/", "--unshare-all", "--dev", "/dev", "--proc", "/proc", "true"]
        yield (
            '`run(["true"])`, against a new `bwrap`',
            100,
            lambda: subprocess.run(argv),
            lambda: sandbox.run(["true"]),
        )
    yield "a compute loop", 5, *pair(f"{sys.executable} -c 'sum(range(60_000_000))'")
    reading = "find tree -type f -exec cat {} + > /dev/null"
    yield f"reading {FILES:,} files", 7, *pair(reading)
    yield "the same, with the home as the workspace", 5, *pair(reading, at_home)
    yield f"unpacking {FILES:,} small files", 3, *pair('tar xf tree.tar -C "$(mktemp -d -p .)"')
    yield "a `make -j` build of 60 files", 5, *pair("make -s -B -j4 -C build")


def prepare(workspace: Path) -> None:
    for number in range(FILES):
        (folder := workspace / "tree" / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_text(f"{number}\n" * 20)
    with tarfile.open(workspace / "tree.tar", "w") as archive:
        archive.add(workspace / "tree", "tree")
    (build := workspace / "build").mkdir()
    for number in range(60):
        (build / f"f{number}.c").write_text(f'#include <stdio.h>\nvoid f{number}(void) {{ puts("a"); }}\n')
    (build / "Makefile").write_text("all.a: $(patsubst %.c,%.o,$(wildcard *.c))\n\tar rcs $@ $^\n")


def main(words: list[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="sk-bench-", dir="/var/tmp") as home:
        os.environ["HOME"] = home
        prepare(workspace := Path(home, "work"))
        print("| work | backend | baseline | confined | ratio |\n| --- | --- | --- | --- | --- |")
        for backend in ("bubblewrap", "landlock") if shutil.which("bwrap") else ("landlock",):
            for rows in (kernel_rows, command_rows):
                with ExitStack() as stack:
                    for name, rounds, *works in rows(stack, workspace, backend):
                        if not words or any(word in name for word in words):
                            base, ours = median_times(rounds, *works)
                            times = f"{base * 1000:.1f} ms | {ours * 1000:.1f} ms | {ours / base:.2f}"
                            print(f"| {name} | {backend} | {times} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
