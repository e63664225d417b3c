"""The conformance suite, and the container tests, on each runtime that runs without a VM."""

import pytest

from engine.test_containers import *  # noqa: F403
from sandbox_kernel import Policy
from sandbox_kernel.conformance.judging import judge
from support import images
from support.cases import load


@pytest.fixture(params=["runc", "runc-rootfs", "runsc", "runsc-rootfs", "podman", "podman-remote"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def packages():
    return images.TOOLS


@pytest.mark.timeout(900)
@pytest.mark.parametrize("case", [*load("everyday"), *load("guards")], ids=lambda case: case["name"])
def test_conformance(world, kind, choice, case):
    # An image would not show what the guards aim at, and they would hold for that reason alone.
    shown = {str(world.root): "read"} if case["is_guard"] and kind not in ("runc", "runsc") else None
    finding = judge(world, case, policy=Policy(paths=shown), **choice)
    print(finding)
    assert finding.verdict in (["passed"] if kind == "runc" else ["passed", "gap"]), finding
