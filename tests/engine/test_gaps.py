"""On a host that lacks something, each guard holds all the same, or is a named gap."""

import pytest

from sandbox_kernel.conformance.judging import judge
from support.cases import load
from support.hosts import kept_host


@pytest.fixture(
    scope="module",
    params=["no-landlock", "no-listener", pytest.param("no-listener-bubblewrap", marks=pytest.mark.slow)],
)
def host(request):
    with kept_host(request.param) as backend:
        yield backend


@pytest.mark.parametrize("case", load("guards"), ids=lambda case: case["name"])
def test_each_guard_holds_or_is_a_named_gap(world, host, case):
    finding = judge(world, case, backend=host)
    assert finding.verdict in ("passed", "gap"), finding.detail
