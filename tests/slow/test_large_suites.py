"""Large test suites, confined and unconfined. docs/security.md explains each difference."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sandbox_kernel import Sandbox
from support.hosts import Approver
from support.tools import unavailable

pytestmark = pytest.mark.timeout(1800)

AS_ROOT = {"TestMkdtemp.test_read_only_directory", "TestMkstempInner.test_read_only_directory"}
EXPLAINED = AS_ROOT if os.geteuid() == 0 else set()
TOO_DEEP = "test_an_ordinary_user_removes_deep_and_locked_folders"
_FAILURE = re.compile(r"^(?:ERROR|FAIL): \w+ \(test\.\w+\.([\w.]+)\)", re.MULTILINE)


@pytest.mark.parametrize("module", ["test_os", "test_shutil", "test_tempfile", "test_subprocess"])
def test_cpython(world, backend, module):
    if subprocess.run([sys.executable, "-c", f"import test.{module}"], capture_output=True).returncode:
        unavailable("this Python's test suite is not installed")
    argv = [sys.executable, "-m", "unittest", f"test.{module}"]
    env = world.env | {"TMPDIR": str(world.outside)}
    control = subprocess.run(argv, cwd=world.outside, env=env, capture_output=True, text=True, input="")
    with Sandbox(world.workspace, backend=backend, approver=(approver := Approver("deny"))) as sandbox:
        confined = sandbox.run(argv)
    assert re.search(r"^Ran \d\d+ tests", confined.stderr, re.MULTILINE), confined.stderr[-2000:]
    different = set(_FAILURE.findall(confined.stderr)) - set(_FAILURE.findall(control.stderr))
    assert (different - EXPLAINED, approver.needs) == (set(), []), confined.stderr[-9000:]


def test_our_own_unit_tests(world, backend):
    checkout = Path(__file__).parents[2]
    argv = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        os.fspath(checkout / "tests/unit"),
    ]
    with Sandbox(world.workspace, backend=backend, approver=(approver := Approver("deny"))) as sandbox:
        result = sandbox.run(argv)
    failed = set(re.findall(r"^(?:FAILED|ERROR) \S+::(\w+)", result.stdout, re.MULTILINE))
    assert re.search(r"\d{3} passed", result.stdout), result.stdout[-6000:]
    assert (failed - {TOO_DEEP}, approver.needs) == (set(), []), result.stdout[-6000:]
