"""How time grows when the work is ten times as large."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import times
from bench import Bench, Work, compare

from sandbox_kernel import Sandbox


def tenfold(size: int, work: Callable[[Bench, int], Work], rounds: int = 3) -> Callable[[Bench], str]:
    def measure(bench: Bench) -> str:
        return compare(rounds, work(bench, size), work(bench, 10 * size))

    return measure


def commands_at_once(bench: Bench, count: int) -> Work:
    sandbox = bench.sandbox()

    def work() -> None:
        # Each waits on its stdin, so all are alive together.
        processes = [sandbox.spawn(["head", "-n1"]) for _ in range(count)]
        for number, process in enumerate(processes):
            process.write(f"{number}\n")
        assert [process.wait().stdout for process in processes] == [f"{n}\n" for n in range(count)]

    return work


def sandboxes_at_once(bench: Bench, count: int) -> Work:
    def work() -> None:
        sandboxes = [Sandbox.temporary() for _ in range(count)]
        with ThreadPoolExecutor(20) as pool:
            try:
                said = pool.map(lambda one: one.run(f"echo {one.id} > a; cat a").stdout, sandboxes)
                assert list(said) == [f"{one.id}\n" for one in sandboxes]
            finally:
                list(pool.map(Sandbox.close, sandboxes))

    return work


def lines(bench: Bench, count: int) -> Work:
    kernel = bench.kernel(f"{times.LOAD}\n!true")
    return lambda: kernel(f"%%bash\nseq {count}")


def among_folders(bench: Bench, count: int) -> Work:
    sandbox = bench.sandbox(bench.folders(count))
    return lambda: sandbox.run(["true"])


def script(make: Callable[[Bench, int], str]) -> Callable[[Bench, int], Work]:
    return lambda bench, size: bench.pair(make(bench, size))[1]


ROWS: dict[str, Callable[[Bench], str]] = {
    "tenfold: 200 commands at once": tenfold(200, commands_at_once),
    "tenfold: 20 sandboxes at once": tenfold(20, sandboxes_at_once),
    "tenfold: a million lines": tenfold(10**6, lines),
    "tenfold: a command among 50,000 folders": tenfold(50_000, among_folders, 100),
    "tenfold: reading 20,000 files": tenfold(times.FILES, script(times.reading)),
    "tenfold: unpacking 20,000 files": tenfold(times.FILES, script(times.unpacking)),
    "tenfold: a 500 MB download": tenfold(500, lambda bench, size: times.downloading(bench, "", size)[1]),
}
