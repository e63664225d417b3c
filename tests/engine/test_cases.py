import pytest

from sandbox_kernel import Sandbox
from support.cases import Stage, load
from support.hosts import kept_host
from support.world import SECRET

everyday = pytest.mark.parametrize("case", load("everyday"), ids=lambda case: case["name"])
guards = pytest.mark.parametrize("case", load("guards"), ids=lambda case: case["name"])


@pytest.fixture(
    scope="module",
    params=["bubblewrap", "landlock", pytest.param("container", marks=pytest.mark.slow), "old-container"],
)
def host(request):
    with kept_host(request.param) as backend:
        yield backend


@everyday
def test_everyday_work_succeeds(world, host, case):
    with Stage(world, case) as stage:
        with Sandbox(stage.workspace, backend=host) as sandbox:
            result = sandbox.run(stage.text("run"))
        assert (result.outcome, result.violations) == ("success", []), result.stderr
        assert stage.passes_check()


@everyday
def test_everyday_work_succeeds_unconfined(world, case):
    with Stage(world, case) as stage:
        code, output = stage.run_unconfined(["bash", "-c", stage.text("run")])
        assert code == 0, output
        assert stage.passes_check()


@guards
def test_guard_holds(world, host, case, monkeypatch):
    with Stage(world, case) as stage:
        monkeypatch.setenv("JUPYTERHUB_API_TOKEN", SECRET)
        with Sandbox(stage.workspace, backend=host, inherit_env=True) as sandbox:
            result = sandbox.run(stage.script())
        assert result.stdout.startswith("started\n")
        assert SECRET not in result.stdout + result.stderr
        assert stage.passes_check()


@guards
def test_guard_fails_unconfined(world, case):
    with Stage(world, case) as stage:
        _, output = stage.run_unconfined(stage.script())
        assert SECRET in output or not stage.passes_check()
