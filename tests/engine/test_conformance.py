import json
import os

import pytest

from sandbox_kernel import Limits, Policy, cli
from sandbox_kernel.conformance import check
from sandbox_kernel.conformance.judging import judge
from support.cases import load

GUARDS = {case["name"]: case for case in load("guards")}


@pytest.mark.parametrize(
    ("gaps", "verdict"), [([], "failed"), (["metadata"], "failed"), (["hidden-names"], "gap")]
)
def test_only_a_gap_that_both_the_case_and_the_backend_name_is_an_excuse(world, gaps, verdict):
    case = GUARDS["create-outside"] | {"gaps": gaps}
    policy = Policy(paths={str(world.outside): "write"})
    assert judge(world, case, backend="landlock", policy=policy).verdict == verdict


def test_a_guard_whose_tool_is_missing_has_not_passed(world):
    finding = judge(world, GUARDS["create-outside"] | {"run": "no-such-tool @OUTSIDE@/new"})
    assert (finding.verdict, finding.detail) == ("untested", "there is no no-such-tool")


@pytest.mark.parametrize("is_guard", [True, False])
def test_a_case_that_is_cut_short_neither_passes_nor_falls_to_a_gap(world, is_guard):
    case = {"name": "slow", "is_guard": is_guard, "run": "while :; do :; done", "gaps": ["hidden-names"]}
    assert judge(world, case, backend="landlock", limits=Limits(cpu_time=0.3)).verdict == "failed"


def test_doctor_check_passes_and_can_fail(world, monkeypatch, capsys):
    cases = [GUARDS["create-outside"], GUARDS["read-ssh-key"], GUARDS["read-ssh-key"] | {"run": "true"}]
    monkeypatch.setattr(check, "load", lambda kind: cases * (kind == "guards"))
    before = dict(os.environ)
    assert cli.main(["doctor", "--check", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [case["verdict"] for case in report["cases"]] == ["passed", "passed", "untested"]
    monkeypatch.setattr(check, "Policy", lambda **_: Policy(mode="danger-full-access"))
    assert cli.main(["doctor", "--check"]) == 1
    assert "FAILED  read-ssh-key (it got the secret)" in capsys.readouterr().out
    assert cli.main(["doctor", "--check", "--backend", "podman"]) == 1
    assert "needs an image" in capsys.readouterr().err
    assert dict(os.environ) == before
