"""Command lines here are classified, never run."""

import random
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sandbox_kernel.policy.model import CAPABILITIES
from sandbox_kernel.policy.shell import Install, Part, classify


def read_cases():
    for line in (Path(__file__).parents[1] / "cases" / "commands.tsv").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            expected, text = line.split("\t", 1)
            yield expected, re.sub(r"\\([nt\\])", lambda m: {"n": "\n", "t": "\t", "\\": "\\"}[m[1]], text)


CASES = list(read_cases())
READABLE = [text for _, text in CASES if classify(text).complete]
CHAINS = ["{a}\n{b}", "{{ {a}\n}} && {{ {b}\n}}", "( {a}\n) | ( {b}\n)", "if {a}\nthen {b}\nfi"]
WRAPPINGS = [
    "sh -c {quoted}",
    "eval {quoted}",
    "env A=1 timeout 5 nice -n 1 bash -ec {quoted}",
    "sudo -u a sh -c {quoted}",
    "find . -exec sh -c {quoted} ';'",
    "ls | xargs sh -c {quoted}",
    "sh <<< {quoted}",
    'echo "$( {text}\n)"',
    "cat <( {text}\n)",
    "while true; do {text}\ndone",
    "case a in a) {text}\n;; esac",
    "job() {{ {text}\n}}",
]


def rank(command):
    return CAPABILITIES.index(classify(command).capability)


@pytest.mark.parametrize(("expected", "text"), CASES)
def test_capability(expected, text):
    assert classify(text).capability in expected.split("|")


def test_chaining_never_lowers_the_capability():
    rng = random.Random(1)
    for _ in range(2000):
        a, b = rng.choices(READABLE, k=2)
        text = rng.choice(CHAINS).format(a=a, b=b)
        assert rank(text) >= max(rank(a), rank(b)), text


def test_wrapping_never_lowers_the_capability():
    rng = random.Random(2)
    for text in READABLE * 4:
        for wrapping in rng.choices(WRAPPINGS, k=3):
            inner, text = text, wrapping.format(text=text, quoted=shlex.quote(text))
            assert rank(text) >= rank(inner), text


def test_damaged_text_is_answered_without_an_internal_error():
    rng = random.Random(3)
    noise = [*"'\"`$(){}[]<>|&;\\\n\0#=~*- ", "\ud800", "\udcff", "é", "<<", "$(", "${", "((", "$@", "''"]
    for _ in range(5000):
        pieces = list(rng.choice(CASES)[1])
        for _ in range(rng.randint(1, 5)):
            at = rng.randrange(len(pieces) + 1)
            pieces[at : at + rng.randint(0, 3)] = [rng.choice(noise)]
        text = "".join(pieces)
        result = classify(rng.choice([text, text, text.split(" ")]))
        assert not any(part.reason.startswith("could not be read") for part in result.parts), ascii(text)
        assert result.complete or any(part.capability == "unknown" for part in result.parts)


@pytest.mark.parametrize(
    "command",
    [
        *([], None, 3, b"ls", ["ls", 3], "ls\0", ["ls", "a\0"], "ls " * 50_000, ["ls"] * 200_000),
        *("echo " + "$(echo " * 200 + ")" * 200, "env " * 100 + "ls", "eval " * 100 + "ls"),
        *("ls|" * 20_000, ")" * 90_000, "${" * 40_000, "((" * 40_000, "a=(" * 30_000),
    ],
    ids=lambda command: ascii(command)[:20],
)
def test_what_cannot_be_read_is_unknown(command):
    result = classify(command)
    assert (result.capability, result.complete) == ("unknown", False)


def test_a_wrapper_its_command_and_a_redirection_are_separate_parts():
    words = ("apt-get", "-y", "install", "a b")
    assert classify("\nsudo apt-get -y install 'a b' > \"$log\"").parts == (
        Part("modify", "sudo", "writes a file", (">", '"$log"'), 2, ()),
        Part(
            "privilege", "sudo", "runs as another user", ("sudo", *words), 2,
            ("sudo", "apt-get", "install", "a b"), "privilege",
        ),
        Part(
            "package-install", "apt-get", "changes system packages", words, 2,
            ("apt-get", "install", "a b"), "system-package", elevated=True,
        ),
    )  # fmt: skip


def test_an_argv_list_is_not_shell_text():
    assert classify(["echo", "$(reboot)", ">", "a"]).capability == "observe"
    assert classify(["sh", "-c", "reboot"]).capability == "critical"


def test_lines_are_those_of_the_outermost_text():
    parts = classify("cat <<EOF\né\n$(rm a)\nEOF\nsh -c 'ls\nid'\npwd").parts
    assert {part.program: part.line for part in parts} == {
        "cat": 1,
        "rm": 3,
        "sh": 5,
        "ls": 5,
        "id": 5,
        "pwd": 7,
    }


@pytest.mark.parametrize(
    ("text", "leading"),
    [
        ("git -C x -c a=b push origin", "git push origin"),
        ("python3 -m pip --cache-dir c install -q a", "pip install a"),
        ("terraform -chdir=x destroy", "terraform destroy"),
        ("/usr/bin/kubectl -n x delete pod", "kubectl delete pod"),
    ],
)
def test_leading_words_leave_out_options(text, leading):
    assert classify(text).parts[-1].leading == tuple(leading.split())


@pytest.mark.parametrize(
    ("text", "route", "needs_root"),
    [
        ("apt-get install a", "system-package", True),
        ("brew install a", "system-package", False),
        ("systemctl --user stop a", "service", False),
        ("docker run --env-file .env a", "container", False),
        ("pkill a", "signal", False),
    ],
)
def test_route(text, route, needs_root):
    assert [(part.route, part.needs_root) for part in classify(text).parts] == [(route, needs_root)]


@pytest.mark.parametrize(
    ("text", "install"),
    [
        ("v/bin/python -m pip install a", Install("pip", "v/bin/python")),
        ("pip3 install --user --pre a", Install("pip", "pip3", scope="user")),
        ("pip install --no-index -t lib a", Install("pip", "pip", "lib", "folder", network=False)),
        ("pip uninstall a", Install("pip", "pip", network=False)),
        ("uv pip install --python=v/bin/python a", Install("uv", "uv", "v/bin/python", "python")),
        ("uv sync", Install("uv", "uv", scope="project")),
        ("mamba install -n work a", Install("conda", "mamba", "work", "name")),
        ("npm i -g a", Install("npm", "npm", scope="global")),
    ],
)
def test_what_an_installer_changes(text, install):
    assert classify(text).parts[-1].install == install


@pytest.mark.parametrize(
    ("text", "secrets"),
    [
        ('cat "${HOME}/.aws/config" /home/x/.netrc', ["~/.aws/config", "~/.netrc"]),
        ("cd app && cat .env", ["app/.env"]),
        ("cat .docker/a ~/.ssh/*", [".docker/a", "~/.ssh/*"]),
        ("kaggle datasets list", ["~/.kaggle", "~/.config/kaggle"]),
        ("scp -i a.pem b example.com:", ["~/.ssh", "a.pem"]),
    ],
)
def test_secrets_are_named(text, secrets):
    parts = classify(text, home="/home/x", cwd="/home/x").parts
    assert [secret for part in parts for secret in part.secrets] == secrets


@pytest.mark.parametrize(
    ("text", "cwd", "expected"),
    [
        ("rm -rf *", "/data/x", "critical"),
        ("rm -rf *", "/data/x/project", "modify"),
        ("rm -rf ..", "/data/x/project", "critical"),
        ("rm -rf /data", "", "critical"),
        ("rm -rf *.log", "/data/x", "modify"),
        ('cd "$d" && rm -rf *', "/data/x", "modify"),
    ],
)
def test_home_and_folder_are_understood(text, cwd, expected):
    assert classify(text, home="/data/x", cwd=cwd).capability == expected


def test_threads_get_the_same_answers():
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(classify, READABLE * 4)) == [classify(text) for text in READABLE] * 4
