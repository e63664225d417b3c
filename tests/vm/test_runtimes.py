"""crun, and the container backends under cgroup v2."""

import os

import pytest

from engine.test_containers import (  # noqa: F401
    test_background_jobs_and_signals,
    test_mounts,
    test_nothing_outlives_the_sandbox,
    test_streams_and_exit_codes,
    test_the_hosts_services_are_out_of_reach,
    test_the_rules_hold,
)
from sandbox_kernel import Limits
from support import images
from support.containers import gap_names

HOG = "head -c 200M /dev/zero | tail -c 200M > /dev/null"


@pytest.fixture(params=["crun", "crun-usr", "runc-usr", "podman", "podman-remote"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def packages():
    return (*images.SHELL, "grep")


def _cgroups():
    return {
        folder for folder, _, _ in os.walk("/sys/fs/cgroup") if not folder.endswith(("_parent", "/conmon"))
    }


def test_the_kernel_enforces_the_memory_limit(kind, open_container):
    before, sandbox = _cgroups(), open_container()
    assert sandbox.run("head -c 1M /dev/zero | tail -c 1M > /dev/null", limits=Limits(memory="40M")).ok
    result = sandbox.run(HOG, limits=Limits(memory="40M"))
    if "remote-limits" in gap_names(sandbox):
        unlimited = any("memory" in gap.partition(";")[2] for gap in sandbox.info().gaps)
        assert result.ok == unlimited, sandbox.info().gaps
        assert not (unlimited and os.geteuid() == 0)
    else:
        assert (sandbox.info().accounting, result.limit) == ("cgroup v2", "memory")
        # Podman's containers stay in its own cgroups, and are sampled.
        assert kind == "podman" or result.usage.peak_memory == 40 * 2**20
    sandbox.close()
    assert _cgroups() <= before
