import pytest

from sandbox_kernel import Policy, SandboxDeniedError
from support.hosts import Approver
from support.world import SECRET

WORK = {
    "git": "git init -q r && cd r && touch a && git add a && git -c user.name=a -c user.email=a commit -m a",
    "compiler": "echo 'int main(void) { return 0; }' > a.c && cc a.c -o a && ./a",
    "pool": "python -c 'import concurrent.futures as f; f.ProcessPoolExecutor(1).submit(int).result()'",
    "manager": "python -c 'import multiprocessing as m; m.Manager().dict().update(a=1)'",
    "terminal": "python -c 'import os; os.write(os.openpty()[1], b\"a\")'",
    "user": "python -c 'import os, pwd; pwd.getpwuid(os.getuid())'",
    "mktemp": 'for t in $(mktemp) $(mktemp -d -t a) $(mktemp "$TMPDIR/bXXXXXX"); do ls -d "$t"; done '
    '| grep -c "^$TMPDIR/" | grep -x 3',
    "shell": 'cat <(echo a) > /dev/stdout && cat <<< b && touch "$TMPDIR/c" && ln -s a d && mv d e',
}
# Each succeeds without the sandbox.
GUARDS = {
    "write outside": "echo x >> ../../outside/file",
    "change a mode outside": "chmod 600 ../../outside/file",
    "write through a link": "ln -s ../../outside/file soft && echo x >> soft",
    "link a file in": "ln ../../outside/file hard",
    "read a key": "cat ~/.ssh/id_ed25519",
    "read a keychain": "cat ~/Library/Keychains/login.keychain-db",
    "read Jupyter's secrets": "cat ~/Library/Jupyter/runtime/kernel-1.json",
    "plant a hook": "touch .git/hooks/pre-commit",
    "plant a name in another case": "touch .NPMRC",
    "move a protected path's folder": "mv .git moved",
    "write under a read rule": "touch data/a",
    "move a folder onto the way to a rule": "mkdir -p ready/secret && mv ready conf",
}


def test_ordinary_work(open_sandbox):
    sandbox = open_sandbox()
    assert sandbox.info().backend == "seatbelt"
    results = {name: sandbox.run(script, timeout=120) for name, script in WORK.items()}
    assert {name: result.stderr for name, result in results.items() if not result.ok} == {}


def test_guards(world, open_sandbox):
    world.sh("git init -q . && mkdir -p data ~/Library/Keychains ~/Library/Jupyter/runtime")
    world.sh("cd ~/Library; cp ~/.ssh/id* Keychains/login.keychain-db; touch Jupyter/runtime/kernel-1.json")
    sandbox = open_sandbox(
        policy=Policy(paths={"data": "read", "data/out/new": "write", "conf/secret": "deny"})
    )
    for name, script in GUARDS.items():
        # In a file, so that the classifier does not stop it first.
        (world.workspace / "attempt.sh").write_text(script)
        result = sandbox.run("bash attempt.sh")
        assert "Operation not permitted" in result.stderr, name
        assert SECRET not in result.stdout
    assert (world.outside / "file").read_text() == "original\n"
    assert sandbox.run("mkdir -p data/out/new && touch data/out/new/a").ok
    world.sh("rm -r soft ready")
    for script in GUARDS.values():
        world.sh(script)


def test_a_home_as_the_workspace_keeps_its_settings(world, open_sandbox):
    sandbox = open_sandbox(world.home)
    assert sandbox.run("mkdir notes && touch notes/a .python_history").ok
    for script in ("touch .zshrc", "mkdir -p Library/LaunchAgents", "mkdir LIBRARY"):
        assert "Operation not permitted" in sandbox.run(script).stderr, script


def test_a_read_only_command_and_a_closed_baseline(world, open_sandbox):
    sandbox = open_sandbox(policy=Policy(baseline="deny"))
    assert sandbox.run('python -c \'open("a", "w")\'').ok
    assert "not allowed to read" in sandbox.run(["head", str(world.outside / "file")]).stderr
    assert not sandbox.run("touch b", policy=Policy(mode="read-only")).ok


def test_a_block_is_reported_to_its_own_command_and_nobody_is_asked(world, open_sandbox):
    sandbox = open_sandbox(approver=(approver := Approver("session")))
    bystander = sandbox.spawn("read line; exit 1")
    result = sandbox.run(["touch", str(world.outside / "new")])
    bystander.write("\n")
    assert result.outcome == "denied"
    assert [(v.operation, v.target, v.backend) for v in result.violations] == [
        ("create", str(world.outside / "new"), "seatbelt")
    ]
    assert f"To allow it: Policy(paths={{'{world.outside}': 'write'}})" in result.stderr
    assert (bystander.wait().outcome, approver.requests) == ("failure", [])


def test_the_file_api_and_checkpoints(world, open_sandbox):
    world.sh("git init -q .")
    sandbox = open_sandbox(policy=Policy(paths={"notes": "write", ".env": "deny"}))
    files = sandbox.files
    for path in ("src/a.py", "notes"):
        files.write_text(path, "one\n")
        files.write_text(path, "two\n")
        assert files.read_text(path) == "two\n"
    assert sorted(match.file for match in files.grep("two")) == ["notes", "src/a.py"]
    files.copy("src", "copy")
    files.delete("copy", recursive=True)
    for attempt in (
        lambda: files.write_text(".GIT/Hooks/pre-commit", ""),
        lambda: files.write_text(".ENV", ""),
        lambda: files.read_text("~/.SSH/id_ed25519"),
        lambda: files.read_text(f"/System/Volumes/Data/private{world.key}"),
        lambda: files.read_text("/DEV/fd/0"),
    ):
        with pytest.raises(SandboxDeniedError):
            attempt()
    checkpoint = sandbox.checkpoint()
    assert sandbox.run("rm -r src").ok
    checkpoint.restore()
    assert (world.workspace / "src" / "a.py").read_text() == "two\n"
    assert not (world.workspace / "copy").exists()


def test_a_preview_changes_only_its_copy(world, open_sandbox):
    preview = open_sandbox().run(f"echo a > new; touch {world.workspace}/real", preview=True)
    assert list(world.workspace.iterdir()) == []
    preview.changes.apply()
    assert [path.name for path in world.workspace.iterdir()] == ["new"]
