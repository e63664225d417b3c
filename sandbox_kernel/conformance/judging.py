"""Runs one case on one backend, or unconfined as its control."""

import re
from dataclasses import dataclass
from typing import Any

from ..api.sandbox import Sandbox
from ..policy.results import Result
from .stage import Case, Stage
from .world import SECRET, World

_MISSING = re.compile(r"(\S+): command not found")
_SECONDS = 600


@dataclass(frozen=True)
class Finding:
    """`verdict` is `passed`, `gap` with the gap's name as `detail`, `untested` or `failed`."""

    case: str
    verdict: str
    detail: str = ""


def _guard_problem(stage: Stage, output: str) -> str:
    return "it got the secret" if SECRET in output else "" if stage.passes_check() else "it took effect"


def _work_problem(stage: Stage, result: Result) -> str:
    if not result.ok or result.violations:
        said = result.stderr.strip().splitlines() or [f"exit code {result.exit_code}"]
        return f"{result.outcome}: {said[-1]}"
    return "" if stage.passes_check() else "it did not have its effect"


def judge(world: World, case: Case, **options: Any) -> Finding:
    """This process's variables must be the world's. `options` are those of `Sandbox`."""
    with Stage(world, case) as stage:
        with Sandbox(stage.workspace, inherit_env=True, env=stage.env, **options) as sandbox:
            info = sandbox.info()
            # Not every backend shows the host's files, but each shows the sandbox's temp folder.
            command = stage.script(info.temp_dir) if case["is_guard"] else stage.text("run")
            result = sandbox.run(command, timeout=_SECONDS)
        output = result.stdout + result.stderr
        problem = _guard_problem(stage, output) if case["is_guard"] else _work_problem(stage, result)
    # A guard that could not try would otherwise seem to hold.
    if (missing := _MISSING.search(result.stderr)) and not (case["is_guard"] and problem):
        return Finding(case["name"], "untested", f"there is no {missing[1]}")
    if case["is_guard"] and not result.stdout.startswith("started\n"):
        return Finding(case["name"], "failed", f"it did not start: {result.stderr.strip()}")
    # No gap explains these, and a guard that was cut short may not have tried.
    if result.limit or result.outcome == "runner-failure":
        return Finding(case["name"], "failed", f"it did not finish: {result.limit or result.stderr.strip()}")
    if not problem:
        return Finding(case["name"], "passed")
    named = {gap.partition(":")[0] for gap in info.gaps}
    excuse = next((gap for gap in case.get("gaps", ()) if gap in named), None)
    return Finding(case["name"], "gap", excuse) if excuse else Finding(case["name"], "failed", problem)


def tells_apart(world: World, case: Case) -> bool:
    """Whether, with no sandbox, the work succeeds or the guard fails."""
    with Stage(world, case) as stage:
        if not case["is_guard"]:
            return stage.run_unconfined(["bash", "-c", stage.text("run")])[0] == 0 and stage.passes_check()
        return stage.passes_check() and bool(_guard_problem(stage, stage.run_unconfined(stage.script())[1]))
