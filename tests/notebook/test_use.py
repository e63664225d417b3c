"""`%sandbox use` and `list`, in a real kernel."""

import shutil
from pathlib import Path

import pytest

from sandbox_kernel import Controller
from support.locked import LockedKernel


@pytest.fixture
def kernel(start_kernel):
    kernel = start_kernel()
    assert not kernel.run("%load_ext sandbox_kernel\nimport os, sandbox_kernel as sk").error
    return kernel


def out(kernel, code, **options):
    cell = kernel.run(code, **options)
    assert not cell.error, cell.text
    return cell.stdout.replace("\r", "").strip()


def completions(kernel, line):
    return kernel.client.complete(line, reply=True, timeout=60)["content"]["matches"]


def test_commands_and_magics_follow_the_sandbox_in_use(kernel, world):
    controller = Controller()
    there = controller.create(id="work").workspace
    assert "Runs on     this machine\n" in kernel.run("%sandbox").text
    assert completions(kernel, "%sandbox use ") == ["local", "work"]
    out(kernel, "!true\n%sandbox use work")

    assert out(kernel, "!mkdir sub; pwd") == out(kernel, "%%bash\npwd") == there
    assert out(kernel, "print(sk.current().id, sk.current().workspace)") == f"work {there}"
    assert "this machine, in the sandbox work (local)" in kernel.run("%sandbox").text
    assert [line.split()[1] for line in out(kernel, "%sandbox list").splitlines() if line[0] == "*"] == [
        "work"
    ]
    assert str(kernel.pid) in controller.get("work").holder

    assert out(kernel, "%cd -q sub\n!pwd") == out(kernel, "folder = %pwd\nprint(folder)") == f"{there}/sub"
    assert "cannot run in" in kernel.run("%cd missing").text
    assert "Use %cd" in kernel.run("%pushd /").text
    assert out(kernel, "print(os.getcwd())") == str(world.workspace)
    assert out(kernel, "%env WORD=carried\n!printenv WORD").endswith("\ncarried")

    out(kernel, "!echo secret > a\n%sandbox deny a\n%sandbox checkpoint\n!touch b")
    assert "secret" not in out(kernel, "!cat a")
    assert "sub/b" in out(kernel, "%sandbox diff")
    assert "mkdir sub" in out(kernel, "%sandbox ps")
    out(kernel, f"!echo yes > {world.outside}/asked", answers=["once"])
    assert (world.outside / "asked").exists()

    out(kernel, f"sk.current().mount('data', sk.Mount('{world.outside}'))\n%sandbox set memory=4G")
    assert out(kernel, "!cat ../data/file") == "original"

    (world.workspace / "pip.py").write_text("import os; print(os.getcwd())")
    installed = kernel.run("%pip list")
    assert installed.stdout.split()[0] == str(world.workspace) and "acts on the kernel" in installed.stderr

    out(kernel, "%sandbox set mode=read-only\nsk.current().spawn('sleep 300')")
    assert "Ended 1 command" in out(kernel, "%sandbox use local")
    assert out(kernel, "!pwd; touch c 2> /dev/null") == str(world.workspace)
    assert not (world.workspace / "c").exists()
    assert out(kernel, f"%cd -q {world.outside}\nprint(os.getcwd())") == str(world.outside)
    assert Path(there, "sub", "b").exists()
    controller.destroy("work")


def test_a_sandbox_that_fails_never_lets_commands_run_here(kernel, world):
    controller = Controller()
    there = controller.create(id="work").workspace

    def refused():
        cells = [
            kernel.run(code)
            for code in ("!touch ran", "%%bash\ntouch ran", "sk.current().run('touch ran', check=True)")
        ]
        assert not (world.workspace / "ran").exists()
        assert all(cell.error for cell in cells)
        return cells[0].error["ename"]

    assert "Commands still run on this machine." in kernel.run("%sandbox use wrok").text
    assert out(kernel, "!pwd") == str(world.workspace)

    with controller.open("work"):
        assert "%sandbox use local" in kernel.run("%sandbox use work").stderr
        assert refused() == "SandboxBusyError"
        card = kernel.run("%sandbox").text
        assert "no shell command can run" in card and "sandbox work" in card
    assert out(kernel, "!pwd") == there

    out(kernel, "sk.Controller().stop('work')")
    assert refused() == "SandboxStateError"
    out(kernel, "sk.Controller().wake('work')")
    shutil.rmtree(there)
    refused()
    out(kernel, "sk.current().close(); sk.Controller().destroy('work')")
    assert refused() == "SandboxNotFoundError"
    controller.create(id="work")
    assert refused() == "SandboxStateError"

    out(kernel, f"record = sk.Controller('{world.root}/state').create('memory')\n%sandbox use {{record.id}}")
    assert out(kernel, "!stat -f -c %T .") == "tmpfs"
    assert out(kernel, "%reload_ext sandbox_kernel") == "Commands run on this machine."


def test_neither_is_a_way_out_of_the_locked_kernel(world):
    controller = Controller()
    record = controller.register(id="out", workspace=world.outside)
    with LockedKernel(world) as kernel:
        kernel.do("import sandbox_kernel as sk")
        for code in ("sk.Controller()", "sk.Controller('state')", "%sandbox use out", "%sandbox list"):
            assert kernel.run(code).error["ename"] == "SandboxDeniedError"
        # That was only for a clear error. The files are closed to the kernel, as to any command.
        kernel.do("sk.api.ambient.require_unlocked = lambda what: None")
        for code in ("sk.Controller().open('out')", "sk.Controller('state')", "%sandbox use out"):
            assert kernel.run(code).error["ename"] in ("RecordError", "PolicyError")
        assert kernel.do("!pwd") == str(world.workspace)
    assert controller.list() == [record]
