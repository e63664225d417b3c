"""The magics for checkpoints and previews, in a real kernel."""

import re

import pytest

from support.cells import shared_kernel
from support.snapshots import killed_on_creating_in


@pytest.fixture(scope="module")
def shared():
    with shared_kernel() as kernel:
        yield kernel


@pytest.fixture
def kernel(shared, request):
    """The module's kernel, in a new workspace."""
    (workspace := shared.world.home / request.node.name).mkdir()
    shared.sh = lambda script: shared.world.sh(script, workspace)
    shared.workspace = workspace
    ok(shared, f"%cd -q {workspace}\n%reload_ext sandbox_kernel\nimport sandbox_kernel")
    return shared


def ok(kernel, code):
    cell = kernel.run(code)
    assert not cell.error, cell.text
    return re.sub(r"\x1b\[\d+m", "", cell.text)


def refused(kernel, code):
    cell = kernel.run(code)
    assert cell.error, cell.text
    (message,) = cell.error["traceback"]
    return message


def completions(kernel, line):
    content = kernel.client.complete(line, reply=True, timeout=60)["content"]
    return {(line[: content["cursor_start"]] + match).split()[-1] for match in content["matches"]}


def test_a_checkpoint_is_compared_restored_and_the_restore_undone(kernel):
    kernel.sh("echo old | tee file .npmrc")
    assert "Take one with %sandbox checkpoint" in refused(kernel, "%sandbox restore")
    ok(kernel, "%sandbox checkpoint")
    assert "No changes." in ok(kernel, "%sandbox diff")
    ok(kernel, "!echo new > file")
    kernel.sh("echo new > .npmrc")
    assert "changed file\n@@ -1,1 +1,1 @@\n-old\n+new\n" in ok(kernel, "%sandbox diff")
    text = ok(kernel, "%sandbox restore")
    assert text.startswith("Restored 1 path:\n  file\nLeft 1 path alone:\n  .npmrc: it is protected\n")
    assert "Not taken back: writes outside the workspace" in text
    assert ok(kernel, "%sandbox restore").startswith("Restored 0 paths.")
    assert kernel.sh("cat file .npmrc") == "old\nnew\n"
    ok(kernel, re.search("To undo this: (.*)", text)[1])
    assert kernel.sh("cat file") == "new\n"


def test_a_preview_is_shown_then_applied_or_discarded(kernel):
    kernel.sh("mkdir sub; echo old > sub/file")
    ok(kernel, "%%sandbox --preview\ntouch passed-over")
    ok(kernel, "%cd -q sub")
    text = ok(kernel, "%%sandbox --preview network=deny\necho new | tee file")
    assert text.startswith("new\nchanged sub/file\n@@ -1,1 +1,1 @@\n-old\n+new\n")
    assert "%sandbox apply" in text and "network" in text
    assert kernel.sh("cat sub/file") == "old\n"
    assert ok(kernel, "%sandbox apply").startswith("Applied 1 path:\n  sub/file\n")
    assert "name one: %sandbox apply ID" in refused(kernel, "%sandbox apply")

    failed = kernel.run("%%sandbox --preview .\necho newer > file; exit 3")
    assert (failed.error["ename"], "+newer" in failed.stdout) == ("CalledProcessError", True)
    kernel.sh("echo mine > sub/file")
    assert "Nothing was applied, because sub/file changed" in refused(kernel, "%sandbox apply")
    assert ok(kernel, "%sandbox discard").startswith("Discarded")
    assert "changed no file" in ok(kernel, "%%sandbox --preview\ncat file")
    assert kernel.sh("ls; cat sub/file") == "sub\nmine\n"


def test_a_diff_reaches_the_front_end_as_inert_text(kernel):
    ok(kernel, "checkpoint = sandbox_kernel.current().checkpoint()")
    (kernel.workspace / "<img src=x>\x1b[2J").write_text("<script>\x1b[8mhidden\r\n")
    for code in ("%sandbox diff", "checkpoint.diff()", "%sandbox restore"):
        cell = kernel.run(code)
        assert all(list(data) == ["text/plain"] for data in cell.displays)
        assert r"<img src=x>\x1b[2J" in cell.text
        assert not re.search(r"\r|\x1b(?!\[(0|1|3[1236])m)", cell.text)


def test_a_killed_apply_is_finished_by_a_new_sandbox(kernel):
    kernel.sh("mkdir a m z")
    ok(kernel, "%sandbox checkpoint")
    ok(kernel, "%%sandbox --preview\necho new | tee a/file m/file z/file")
    pid = int(ok(kernel, "print(sandbox_kernel.current()._handle.start().pid)"))
    with killed_on_creating_in(kernel.workspace / "m", pid):
        assert "Apply it again" in refused(kernel, "%sandbox apply")
    ok(kernel, "%reload_ext sandbox_kernel")
    assert "preview, interrupted: %sandbox apply" in ok(kernel, "%sandbox checkpoint --list")
    ok(kernel, "%sandbox apply")
    assert kernel.sh("cat */file") == "new\n" * 3
    # A checkpoint from before the restart is kept, but is restored only by name.
    (id,) = re.findall(r"(\w{8})  .*checkpoint", refused(kernel, "%sandbox restore"))
    ok(kernel, f"%sandbox restore {id}")
    assert kernel.sh("find . -type f") == ""


def test_help_completion_and_mistakes(kernel):
    kernel.sh("mkdir src; truncate -s 2G big")
    for name in ("checkpoint", "diff", "restore", "apply", "discard"):
        assert ok(kernel, f"%sandbox {name} --help").startswith(f"usage: %sandbox {name} [")
    assert "--preview" in ok(kernel, "%%sandbox --help")
    assert "%sandbox checkpoint src tests" in refused(kernel, "%sandbox checkpoint")
    assert "%%sandbox --preview src tests" in refused(kernel, "%%sandbox --preview\ntouch ran")
    assert "no option '--previw'" in refused(kernel, "%%sandbox --previw\ntouch ran")
    assert "no checkpoint or preview ../x" in refused(kernel, "%sandbox discard ../x")
    id = re.search(r"checkpoint (\w+)", ok(kernel, "%sandbox checkpoint src"))[1]
    assert "is a checkpoint" in refused(kernel, f"%sandbox apply {id}")
    assert "give its id" in refused(kernel, "%sandbox discard")
    assert completions(kernel, "%sandbox restore ") == {id}
    assert id not in completions(kernel, "%sandbox apply ")
    assert completions(kernel, "%%sandbox --p") == {"--preview"}
    assert completions(kernel, "%sandbox checkpoint --l") == {"--list"}
    assert kernel.sh("ls") == "big\nsrc\n"
