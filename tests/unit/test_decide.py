"""Command lines here are classified, never run."""

import pytest

from sandbox_kernel import Policy, classify
from sandbox_kernel.policy.decide import Facts, bind_to, decide, is_bound_to, kinds_of
from sandbox_kernel.policy.model import DEFAULT_POLICY


def outcome(command, narrower=None, **fields):
    policy = Policy(**{"allow_unconfined": True, **fields})._over(DEFAULT_POLICY)
    decision = decide(classify(command), policy, [narrower or Policy()], Facts(command))
    return "unconfined" if any(need.kind == "unconfined" for need in decision.needs) else decision.action


@pytest.mark.parametrize(
    ("command", "standard", "strict"),
    [
        ("ls -l | wc", "run", "run"),
        ("python train.py", "run", "run"),
        ("./configure", "run", "ask"),
        ("rm -r build", "run", "ask"),
        ("kill 12", "run", "ask"),
        ("pip install pandas", "run", "ask"),
        ("systemctl restart nginx", "unconfined", "unconfined"),
        ("docker run --env-file .env app", "unconfined", "refuse"),
        ("echo go; sudo apt-get update > /dev/null && sudo python x.py", "unconfined", "unconfined"),
        ("sudo ls > listing", "refuse", "refuse"),
        ("make && sudo make install", "refuse", "refuse"),
        ("cat .env", "run", "refuse"),
        ("rm -rf ~", "refuse", "refuse"),
    ],
)
def test_what_follows_from_a_capability(command, standard, strict):
    assert (outcome(command), outcome(command, preset="strict")) == (standard, strict)
    assert outcome(command, Policy(preset="strict")) == strict


def test_the_strictest_matching_rule_wins():
    rules = {"git": "allow", "git push": "ask", "git push --force": "deny"}
    commands = ("git log", "ls && env A=1 git -C x push", "sh -c 'git push --force'", "echo git push")
    assert [outcome(command, rules=rules) for command in commands] == ["run", "ask", "refuse", "run"]


def test_a_rule_skips_a_prompt_but_lifts_no_denial():
    assert outcome("rm a", actions={"modify": "ask"}, rules={"rm": "allow"}) == "run"
    assert outcome("rm a; mv b c", actions={"modify": "ask"}, rules={"rm": "allow"}) == "ask"
    assert outcome("rm -rf ~", rules={"rm": "allow"}) == "refuse"
    assert outcome("sudo ls", rules={"sudo": "allow"}) == "run"


def test_a_narrowing_cannot_skip_a_prompt():
    assert outcome("rm a", Policy(actions={"modify": "allow"}, preset="standard"), preset="strict") == "ask"
    assert outcome("rm a", Policy(rules={"rm": "deny"}), rules={"rm": "allow"}) == "refuse"


@pytest.mark.parametrize(
    ("command", "served"),
    [
        ("python -m pip install b > log", True),
        ("cd x && pip install b | tail", True),
        ("pip install b; python x.py", False),
        ("PATH=. pip install b", False),
        ("conda install b", False),
        ("ls", False),
    ],
)
def test_a_bound_grant_serves_only_its_kind(command, served):
    assert is_bound_to(bind_to(kinds_of(classify("pip install a"))), kinds_of(classify(command))) is served
