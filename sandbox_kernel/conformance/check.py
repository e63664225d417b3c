"""`sandbox-kernel doctor --check`: the short form of the suite."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..api.sandbox import Sandbox
from ..policy.errors import SandboxError
from ..policy.model import Policy
from .judging import Finding, judge, tells_apart
from .stage import Case, load
from .world import SetupError, World

_WORDS = {"passed": "ok", "gap": "gap", "untested": "not run", "failed": "FAILED"}


def _set_variables(variables: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)


@contextmanager
def _in_new_world() -> Iterator[World]:
    world, before = World(), dict(os.environ)
    try:
        _set_variables(world.env)
        yield world
    finally:
        _set_variables(before)
        world.remove()


def _examine(case: Case, backend: str, options: Mapping[str, str]) -> Finding:
    try:
        with _in_new_world() as world:
            if not tells_apart(world, case):
                return Finding(case["name"], "untested", "it shows nothing on this machine even unconfined")
        with _in_new_world() as world:
            policy = Policy(mode="workspace-write", preset="standard")
            return judge(world, case, backend=backend, backend_options=options, policy=policy)
    except SetupError as error:
        return Finding(case["name"], "untested", str(error).strip().rpartition("\n")[2])
    except SandboxError as error:
        return Finding(case["name"], "failed", str(error))


def run_short_form(backend: str | None, options: Mapping[str, str] | None) -> tuple[str, Iterator[Finding]]:
    """The backend's name, and the findings as they come. It changes this process's variables meanwhile."""
    if os.name != "posix" or not shutil.which("bash"):
        raise SandboxError("The cases are written for bash on Linux or macOS, so none can run here.")
    # It keeps one supervisor going that has the user's own variables, by which Podman finds its images.
    anchor = Sandbox.temporary(backend=backend, backend_options=options)
    try:
        name = anchor.info().backend
    except BaseException:
        anchor.close()
        raise

    def findings() -> Iterator[Finding]:
        with anchor:
            for case in (*load("everyday"), *load("guards")):
                if case.get("short"):
                    yield _examine(case, name, anchor._handle.setup.backend_options)

    return name, findings()


def render(finding: Finding) -> str:
    return f"  {_WORDS[finding.verdict]:8}{finding.case}" + f" ({finding.detail})" * bool(finding.detail)


def summary(findings: list[Finding]) -> str:
    counts = {verdict: sum(finding.verdict == verdict for finding in findings) for verdict in _WORDS}
    return (
        f"{counts['passed']} passed, {counts['gap']} fell to a named gap, "
        f"{counts['untested']} could not be run, {counts['failed']} failed."
    )


def is_good(findings: list[Finding]) -> bool:
    verdicts = {finding.verdict for finding in findings}
    return "passed" in verdicts and "failed" not in verdicts
