"""Whole workflows with real tools. Their servers are stand-ins on a network of the test's own."""

import json
import os
import shutil
import sys

from sandbox_kernel import Sandbox
from support.hosts import Approver
from support.island import Island
from support.packages import make_environment, make_index
from support.tools import eventually, need
from support.world import SECRET

# Looked up before a test's world replaces PATH.
NODE_FOLDER = os.path.dirname(shutil.which("npm") or "/missing/npm")


def test_a_parallel_build(world, open_sandbox):
    for number in range(12):
        (world.workspace / f"f{number}.c").write_text(f"int f{number}(void) {{ return {number}; }}\n")
    (world.workspace / "main.c").write_text("int f0(void); int main(void) { return f0(); }\n")
    rules = "app: $(patsubst %.c,%.o,$(wildcard *.c))\n\tar rcs all.a $^ && $(CC) -o $@ all.a && ./$@\n"
    (world.workspace / "Makefile").write_text(rules)
    need("cc")
    result = open_sandbox().run([need("make"), "-j8"])
    assert (result.outcome, result.violations) == ("success", []), result.stderr


def test_npm_installs_from_a_local_folder(world, monkeypatch, open_any):
    package = {
        "name": "made-up",
        "version": "1.0.0",
        "bin": "cli.js",
        "scripts": {"postinstall": "touch built"},
    }
    (source := world.workspace / "source").mkdir()
    (source / "package.json").write_text(json.dumps(package))
    (source / "cli.js").write_text("#!/usr/bin/env node\nconsole.log(42)\n")
    monkeypatch.setenv("PATH", f"{NODE_FOLDER}:{world.env['PATH']}")
    need("npm")
    sandbox = Island(world, monkeypatch, open_any, "landlock", names={}).open()
    result = sandbox.run("npm install --silent --install-links ./source && node_modules/.bin/made-up")
    assert (result.stdout, result.violations) == ("42\n", []), result.stderr
    assert (world.workspace / "node_modules/made-up/built").exists()


HF = """#!/bin/sh
set -e
case $1 in
auth) mkdir -p ~/.cache/huggingface && echo "$4" > ~/.cache/huggingface/token && cat ~/.cache/huggingface/token ;;
download) mkdir -p ~/.cache/huggingface/hub/m && curl -sfo ~/.cache/huggingface/hub/m/weights "http://huggingface.co:$2/file" ;;
esac
"""  # noqa: E501
TRAIN = """
import madeup, os, pathlib, sys, urllib.request
token = pathlib.Path(os.environ.get("HF_TOKEN_PATH", "~/.cache/huggingface/token")).expanduser()
assert not token.exists(), "training needs no login, and must not trip over it"
weights = pathlib.Path("~/.cache/huggingface/hub/m/weights").expanduser().read_text()
backbone = pathlib.Path("~/.cache/torch/hub/checkpoints/backbone").expanduser()
backbone.parent.mkdir(parents=True, exist_ok=True)
backbone.write_bytes(urllib.request.urlopen(f"http://pytorch.test:{sys.argv[1]}/file").read())
urllib.request.urlopen(f"http://wandb.ai:{sys.argv[1]}/file")
os.makedirs("runs", exist_ok=True)
pathlib.Path("runs/log").write_text(weights + backbone.read_text())
"""


def test_a_training_tutorial_takes_few_prompts_and_then_none(world, monkeypatch, open_any):
    make_index(world.outside)
    (source := world.outside / "source").mkdir()
    (source / "train.py").write_text(TRAIN)
    world.sh("git init -q . && git add . && git -c user.name=t -c user.email=t@t commit -qm a", source)
    world.sh("git update-server-info", source)
    make_environment(world, environment := world.root / "env")
    (environment / "bin/hf").write_text(HF)
    (environment / "bin/hf").chmod(0o755)
    need("curl")
    hosts = ("github.com", "huggingface.co", "pytorch.test", "wandb.ai", "mirror.test")
    island = Island(world, monkeypatch, open_any, "landlock", names=dict.fromkeys(hosts, "127.0.0.1"))
    port = island.serve(world.outside)
    env = {
        "PATH": f"{environment}/bin:{world.env['PATH']}",
        "PIP_INDEX_URL": f"http://mirror.test:{port}/simple",
        "PIP_TRUSTED_HOST": "mirror.test",
    }

    def play(sandbox: Sandbox):
        for step in (
            f"rm -rf tutorial && git clone -q http://github.com:{port}/source/.git tutorial",
            "pip install -q --force-reinstall madeup",
            f"hf download {port}",
            f"hf auth login --token {SECRET}",
            f"python tutorial/train.py {port}",
        ):
            result = sandbox.run(step)
            assert (result.outcome, result.violations) == ("success", []), (step, result.stderr)
        dashboard = sandbox.spawn([sys.executable, "-m", "http.server", "0", "-d", "runs"])
        (dashboard_port,) = eventually(lambda: dashboard.info().ports)
        assert sandbox.run(f"curl -sf localhost:{dashboard_port}/log").stdout == "original\n" * 2
        sandbox.close()

    play(island.open(env=env, saved_grants=True, approver=(approver := Approver("always"))))
    assert len(approver.requests) <= 8, approver.needs
    assert ("host", "huggingface") in approver.needs[2]
    play(island.open(env=env, saved_grants=True, approver=(approver := Approver("deny"))))
    assert approver.requests == []
