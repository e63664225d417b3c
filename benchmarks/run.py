"""Measures each kind of work beside its baseline, alternating, on both Linux backends.

python benchmarks/run.py [WORDS...] runs the rows whose names hold one of the words.
"""

import compileall
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import footprint
import mechanisms
import scaling
import times
from bench import Bench

import sandbox_kernel


def main(words: list[str]) -> None:
    # As pip does when it installs.
    compileall.compile_dir(os.path.dirname(sandbox_kernel.__file__), quiet=1)
    with tempfile.TemporaryDirectory(prefix="sk-bench-", dir="/var/tmp") as home:
        os.environ["HOME"] = home
        (workspace := Path(home, "work")).mkdir()
        print("| work | backend | result |\n| --- | --- | --- |")
        backends = ("bubblewrap", "landlock") if shutil.which("bwrap") else ("landlock",)
        for name, measure in (times.ROWS | mechanisms.ROWS | footprint.ROWS | scaling.ROWS).items():
            for backend in ("none",) if name in mechanisms.ROWS else backends:
                if not words or any(word in name for word in words):
                    with ExitStack() as stack:
                        result = measure(Bench(stack, workspace, backend))
                    print(f"| {name} | {backend} | {result} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
