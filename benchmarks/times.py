"""Times, each beside its baseline."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from bench import Bench, Work, compare, in_turn, median_times, ratio

from sandbox_kernel import Policy

LOAD = "%load_ext sandbox_kernel"
FILES = 20_000
_SYSTEM = ["/usr", "/etc"]


def cell(code: str, rounds: int) -> Callable[[Bench], str]:
    def measure(bench: Bench) -> str:
        stock, ours = bench.kernel(), bench.kernel(f"{LOAD}\n!true")
        return compare(rounds, lambda: stock(code), lambda: ours(code))

    return measure


def first_command(bench: Bench) -> str:
    starts, firsts = [], []
    for _ in range(15):
        began = time.perf_counter()
        kernel = bench.kernel()
        starts.append(time.perf_counter() - began)
        firsts += median_times(1, lambda kernel=kernel: kernel(f"{LOAD}\n!true"))
        kernel.close()
    return ratio(starts, firsts)


def _others(workspace: Path) -> dict[str, Work]:
    import nono_py
    import sandlock

    rights = nono_py.CapabilitySet()
    for folder in _SYSTEM:
        rights.allow_path(folder, nono_py.AccessMode.READ)
    rights.allow_path(str(workspace), nono_py.AccessMode.READ_WRITE)
    rights.block_network()
    locked = sandlock.Sandbox(fs_readable=_SYSTEM, fs_writable=[str(workspace)])

    def with_nono() -> None:
        assert nono_py.sandboxed_exec(rights, ["/usr/bin/true"], cwd=str(workspace)).exit_code == 0

    def with_sandlock() -> None:
        assert locked.run(["/usr/bin/true"]).success

    return {"nono-py": with_nono, "sandlock": with_sandlock}


def warm_run(bench: Bench) -> str:
    sandbox, others = bench.sandbox(), _others(bench.workspace)
    argv = ["bwrap", "--ro-bind", "/", "/", "--unshare-all", "--dev", "/dev", "--proc", "/proc", "true"]
    base, ours, *theirs = in_turn(
        200,
        lambda: subprocess.run(argv, check=True),
        lambda: sandbox.run(["true"], check=True),
        *others.values(),
    )
    (in_a_row,) = median_times(3, lambda: [sandbox.run(["true"]) for _ in range(100)])
    beside = "".join(
        f"; {name} {median(taken) * 1000:.1f} ms" for name, taken in zip(others, theirs, strict=True)
    )
    return f"{ratio(base, ours)}; back to back {in_a_row * 10:.1f} ms{beside}"


def many_folders(bench: Bench) -> str:
    empty, full = (bench.sandbox(bench.folders(count)) for count in (0, 50_000))
    return compare(200, lambda: empty.run(["true"]), lambda: full.run(["true"]))


def reading(bench: Bench, files: int = FILES) -> str:
    return f"find {bench.tree(files)} -type f -exec cat {{}} + > /dev/null"


def unpacking(bench: Bench, files: int = FILES) -> str:
    return f'tar xf {bench.tree(files)}.tar -C "$(mktemp -d -p .)"'


def build(bench: Bench) -> str:
    (folder := bench.workspace / "build").mkdir(exist_ok=True)
    for number in range(60):
        (folder / f"f{number}.c").write_text(f'#include <stdio.h>\nvoid f{number}(void) {{ puts("a"); }}\n')
    (folder / "Makefile").write_text("all.a: $(patsubst %.c,%.o,$(wildcard *.c))\n\tar rcs $@ $^\n")
    return compare(31, *bench.pair("make -s -B -j4 -C build"))


def downloading(bench: Bench, option: str = "", megabytes: int = 500) -> tuple[Work, Work]:
    """Direct, and through the proxy."""
    port = bench.web_server()
    sandbox = bench.sandbox(policy=Policy(allow_hosts=[f"localhost:{port}"]))
    fetch = f"curl -fsS -o /dev/null http://localhost:{port}/{megabytes}"
    proxied = f'{fetch} --noproxy "" --proxy "$http_proxy" {option}'
    return bench.pair(f"{fetch} --noproxy '*'", sandbox)[0], bench.pair(proxied, sandbox)[1]


def locked_imports(bench: Bench) -> str:
    taken: dict[str, list[float]] = {"python3": [], bench.install_locked_kernel(): []}
    for _ in range(9):
        for name, times in taken.items():
            kernel = bench.kernel("pass", name)
            times += median_times(1, lambda kernel=kernel: kernel("import numpy, pandas"))
            kernel.close()
    return ratio(*taken.values())


def python(code: str) -> Callable[[Bench], str]:
    return lambda bench: compare(31, *bench.pair(f"{sys.executable} -c '{code}'"))


ROWS: dict[str, Callable[[Bench], str]] = {
    "`!true` through a kernel": cell("!true", 60),
    "`%%bash` printing a million lines": cell("%%bash\nseq 1000000", 1),
    '`run(["true"])`, against a new `bwrap`': warm_run,
    "the same in a workspace of 50,000 folders, against an empty one": many_folders,
    "`%load_ext` and the first `!true`, against a kernel's start": first_command,
    "a compute loop": python("sum(range(40_000_000))"),
    "importing pandas": python("import pandas"),
    f"reading {FILES:,} files": lambda bench: compare(31, *bench.pair(reading(bench))),
    "reading them with the home as the workspace": lambda bench: compare(
        5, *bench.pair(reading(bench), bench.sandbox(Path.home()))
    ),
    f"unpacking {FILES:,} small files": lambda bench: compare(9, *bench.pair(unpacking(bench))),
    "a `make -j` build of 60 files": build,
    "a 500 MB download through the proxy, as HTTP": lambda bench: compare(9, *downloading(bench)),
    "a 500 MB download through the proxy, in a tunnel": lambda bench: compare(9, *downloading(bench, "-p")),
    "`import numpy, pandas` in the locked kernel": locked_imports,
}
