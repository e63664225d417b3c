"""Fuzzes this project's parsers with atheris, one at a time. An input that fails is kept in build/fuzz."""

import argparse
import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
FINDINGS = TESTS.parent / "build/fuzz"
MODULES = ("policy", "wire", "stored", "notebook")
sys.path[0] = str(TESTS)


def load_targets():
    from fuzz.target import TARGETS

    for name in MODULES:
        importlib.import_module(f"fuzz.{name}")
    return TARGETS


def fuzz_here(name, arguments):
    import atheris

    with atheris.instrument_imports(include=["sandbox_kernel"]):
        target = load_targets()[name]
    atheris.Setup([sys.argv[0], *arguments], target.check)
    atheris.Fuzz()


def fuzz(name, target, options):
    with tempfile.TemporaryDirectory() as folder:
        (corpus := Path(folder, "corpus")).mkdir()
        for number, seed in enumerate(target.seeds):
            (corpus / str(number)).write_bytes(seed if isinstance(seed, bytes) else seed.encode())
        limits = [
            f"-runs={options.runs}",
            f"-max_total_time={options.seconds}",
            "-max_len=2048",
            "-timeout=20",
        ]
        rest = [f"-seed={options.seed}", f"-artifact_prefix={FINDINGS}/{name}-", "-print_final_stats=1"]
        done = subprocess.run(
            [sys.executable, __file__, "--inside", name, *limits, *rest, options.replay or corpus],
            cwd=folder,
            env=os.environ | {"HOME": folder, "PYTHONHASHSEED": "0"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    runs = re.search(r"number_of_executed_units: (\d+)", done.stdout)
    print(
        f"{name:16} {runs[1] if runs else '?':>8} inputs  {'FAILED' if done.returncode else 'ok'}", flush=True
    )
    if done.returncode:
        lines = [
            line[:300] for line in done.stdout.splitlines() if not line.startswith(("#", "INFO", "stat::"))
        ]
        print(*lines[-30:], sep="\n")
    return not done.returncode


def main():
    targets = load_targets()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TARGET", help=f"default: all of {', '.join(targets)}")
    parser.add_argument("--seed", type=int, default=1, help="not 0, which would mean a random one")
    parser.add_argument("--runs", type=int, default=200_000, help="the most inputs for each target")
    parser.add_argument("--seconds", type=int, default=60, help="the most time for each target")
    parser.add_argument("--replay", type=os.path.abspath, metavar="FILE", help="try only this input")
    options = parser.parse_args()
    if unknown := set(options.names) - set(targets):
        parser.error(f"there is no target {', '.join(unknown)}. Targets: {', '.join(targets)}")
    if options.replay:
        options.runs = 1
    FINDINGS.mkdir(parents=True, exist_ok=True)
    passed = [fuzz(name, targets[name], options) for name in options.names or targets]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(fuzz_here(sys.argv[2], sys.argv[3:]) if sys.argv[1:2] == ["--inside"] else main())
