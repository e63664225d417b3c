import pytest

from sandbox_kernel.policy.folding import FoldedRules, fold
from sandbox_kernel.policy.paths import (
    DENY,
    EXPLICIT,
    PROTECTED,
    READ,
    WRITE,
    FileRules,
    Layer,
    Rule,
    Verdict,
)

EXACT = FileRules(
    Layer(
        {
            "/": Rule(READ, "baseline"),
            "/Users/me/work": Rule(WRITE, "workspace"),
            "/Users/me/work/caf\xe9": Rule(DENY, EXPLICIT),
        },
        {"/Users/me/work/.git/hooks": Rule(READ, PROTECTED), "/Users/me/.ssh": Rule(DENY, "hidden")},
    )
)
RULES = FoldedRules.of(EXACT)


@pytest.mark.parametrize(
    ("path", "want", "action", "source"),
    [
        ("/Users/me/work/.GIT/Hooks", WRITE, "ask", PROTECTED),
        ("/Users/me/work/.git/hoo\u212as", WRITE, "ask", PROTECTED),
        ("/Users/me/work/.g\u200cit/hooks", WRITE, "ask", PROTECTED),
        ("/users/ME/.\xdfh", READ, "ask", "hidden"),
        ("/Users/me/work/CAFE\u0301", READ, "refuse", EXPLICIT),
    ],
)
def test_a_closed_path_is_closed_in_every_spelling(path, want, action, source):
    assert EXACT.check(f"{path}/x", want).allowed
    assert RULES.check(f"{path}/x", want) == Verdict(action, source, path)


def test_an_open_path_is_open_only_as_it_is_spelled():
    assert RULES.check("/Users/me/work/a", WRITE) == Verdict("allow", "workspace", "/Users/me/work")
    assert RULES.check("/Users/me/WORK/a", WRITE) == Verdict("ask", "baseline", "/")


def test_a_grant_keeps_the_folding():
    granted = RULES.granting([("/Users/me", WRITE)])
    assert granted.check("/Users/me/a", WRITE).allowed
    assert not granted.check("/Users/me/.SSH/a", WRITE).allowed


def test_a_folder_above_a_closed_path_is_immovable_in_every_spelling():
    other = "/Users/me/work/.GIT"
    assert not EXACT.why_immovable(other, is_link=False)
    assert "hooks" in RULES.why_immovable(other, is_link=False)
    assert other in RULES.write_carved
    assert f"{other}/HOOKS" in RULES.points
    assert RULES.is_foundation("/users/me/WORK")


def test_folding_keeps_each_name_a_name():
    assert fold("/a/\u200c/B") == "/a/\u200c/b"
