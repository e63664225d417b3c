import json
import re

import pytest

from sandbox_kernel.policy.advice import remedy
from sandbox_kernel.policy.grants import Need
from support.cells import shared_kernel
from support.world import SECRET


@pytest.fixture(scope="module")
def shared():
    with shared_kernel() as kernel:
        yield kernel


@pytest.fixture
def kernel(shared):
    """The module's kernel, with a new sandbox."""
    reload = f"%cd -q {shared.world.workspace}\n%reload_ext sandbox_kernel\nimport sandbox_kernel"
    assert not shared.run(reload).error
    return shared


@pytest.fixture
def config(shared):
    path = shared.world.home / ".jupyter" / "sandbox_kernel_config.json"
    path.parent.mkdir(exist_ok=True)
    yield lambda **settings: path.write_text(json.dumps({"Sandbox": settings}))
    path.unlink()


def ok(kernel, code):
    cell = kernel.run(code)
    assert not cell.error, cell.text
    return cell.text


def refused(kernel, code):
    cell = kernel.run(code)
    assert cell.error, cell.text
    (message,) = cell.error["traceback"]
    return message


def start_job(kernel, command):
    code = f"print(sandbox_kernel.current().spawn({command!r}).id)"
    return ok(kernel, code).strip()


def completions(kernel, line):
    content = kernel.client.complete(line, reply=True, timeout=60)["content"]
    return {line[: content["cursor_start"]] + match for match in content["matches"]}


def test_status_shows_what_is_in_force(kernel):
    ok(kernel, "%sandbox set network=deny memory=1G\n%sandbox allow write '../<b>x'")
    info = "i = sandbox_kernel.current().info(); print(i.backend, i.accounting, *i.gaps, sep='\\n')"
    (card,) = kernel.run("%sandbox").displays
    expected = ["~/project", "workspace-write", "deny: no connections", "memory=1 GiB", "write to ~/<b>x"]
    for fact in [*expected, "Python cells are not confined", *kernel.run(info).stdout.splitlines()]:
        assert fact in card["text/plain"]
    assert "~/&lt;b&gt;x" in card["text/html"]


def test_status_shows_the_ceiling(kernel):
    cap = """
import msgspec, sandbox_kernel
from sandbox_kernel.policy.model import Ceiling, Limits
handle = sandbox_kernel.current()._handle
ceiling = Ceiling(network="loopback", hidden=["/srv/keys"], limits=Limits(memory="8G"), contact="Ask IT.")
handle.configure(msgspec.structs.replace(handle.setup, ceiling=ceiling))
"""
    assert "Ceiling" not in ok(kernel, "%sandbox")
    ok(kernel, cap)
    shown = ok(kernel, "%sandbox")
    for fact in ("Ceiling", "network: loopback", "hidden: /srv/keys", "memory=8 GiB", "Ask IT."):
        assert fact in shown


def test_status_says_why_nothing_can_run(kernel, config):
    config(mdoe="read-only")
    shown = ok(kernel, "%sandbox")
    assert "no shell command can run" in shown
    assert "mdoe" in shown


def test_set_reaches_later_commands(kernel):
    ok(kernel, "%sandbox set mode=read-only\n!touch too-early")
    ok(kernel, "%sandbox set mode=workspace-write\n!touch in-time")
    assert not (kernel.world.workspace / "too-early").exists()
    assert (kernel.world.workspace / "in-time").exists()


def test_none_clears_a_limit(kernel):
    assert "memory=1.5 GiB" in ok(kernel, "%sandbox set memory='1.5 GiB' processes=50")
    assert "memory=none, processes=2048 (the default)" in ok(
        kernel, "%sandbox set memory=none processes=None"
    )
    assert "memory=" not in ok(kernel, "%sandbox")


def test_a_refused_setting_changes_none_of_the_others(kernel):
    refused(kernel, "%sandbox set mode=read-only memory=lots")
    assert "workspace-write" in ok(kernel, "%sandbox")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("alow write x", "Did you mean 'allow'?"),
        ("mode=read-only", "%sandbox set mode=read-only"),
        ("set", "Usage: %sandbox set KEY=VALUE"),
        ("set read-only", "Did you mean mode=read-only?"),
        ("set mode = read-only", "no spaces"),
        ("set mode=readonly", "Did you mean 'read-only'?"),
        ("set memroy=1G", "Did you mean 'memory'?"),
        ("set memory=1G memory=2G", "given twice"),
        ("set backend=bubblewarp", "Did you mean 'bubblewrap'?"),
        ("allow wirte x", "Did you mean 'write'?"),
        ("allow write", "takes one PATH"),
        ("allow write ''", "Give a path"),
        ("allow write my data", "put it in quotes"),
        ("allow write x --safe", "only one is --save"),
        ("allow write 'x", "No closing quotation"),
        ("allow host https://example.com/a", "Leave out the scheme"),
        ("revoke 99", "%sandbox grants"),
        ("logs 999", "%sandbox ps"),
        ("kill 1 SIGNOPE", "not a signal"),
        ("ps aux", "'aux' is one word too many"),
        ("audit many", "a whole number"),
        ("answer 99 once", "%sandbox requests"),
    ],
)
def test_a_mistake_gets_a_short_error_with_advice(kernel, line, advice):
    assert advice in refused(kernel, f"%sandbox {line}")


def test_every_command_has_help(kernel):
    names = re.findall(r"^  %sandbox (\w+)", ok(kernel, "%sandbox --help"), re.MULTILINE)
    assert {"set", "allow", "explain", "kill", "answer", "doctor"} < set(names)
    for name in names:
        assert ok(kernel, f"%sandbox {name} --help").startswith(f"usage: %sandbox {name}")
    assert ok(kernel, "%%sandbox --help").startswith("usage: %%sandbox")


def test_tab_completes_commands_settings_ids_and_paths(kernel):
    (kernel.world.workspace / "completed.txt").touch()
    id = start_job(kernel, "sleep 600")
    for line, expected in {
        "%sandbox re": {"%sandbox revoke", "%sandbox requests", "%sandbox restore"},
        "%sandbox set mode=read-only net": {"%sandbox set mode=read-only network="},
        "%sandbox set mode=read-o": {"%sandbox set mode=read-only"},
        "%%sandbox preset=": {"%%sandbox preset=strict", "%%sandbox preset=standard"},
        "%sandbox allow so": {"%sandbox allow socket"},
        "%sandbox allow host hugg": {"%sandbox allow host huggingface"},
        "%sandbox allow write x --s": {"%sandbox allow write x --save"},
        "%sandbox kill ": {f"%sandbox kill {id}"},
        "%sandbox deny completed.": {"%sandbox deny completed.txt"},
    }.items():
        assert completions(kernel, line) == expected


def test_the_printed_hint_works_as_it_stands(kernel):
    folder = kernel.world.outside / "it's {name} $name #1"
    folder.mkdir()
    write = f"%%sandbox\ncd {kernel.world.outside}/it*1 && echo yes > file"
    ok(kernel, "name = 'expanded'")
    (hint,) = re.findall(r"%sandbox allow write .*'", kernel.run(write).stderr)
    assert not (folder / "file").exists()
    ok(kernel, hint)
    ok(kernel, write)
    assert (folder / "file").read_text() == "yes\n"


def test_a_hint_for_several_needs_works_as_one_line(kernel):
    ok(
        kernel,
        remedy([Need("host", "*"), Need("socket", "@made-up"), Need("run", "git push")], notebook=True),
    )
    listed = [line.split(maxsplit=1)[1] for line in kernel.run("%sandbox grants").stdout.splitlines()]
    expected = ("connect to any public host", "connect to the socket @made-up", "run git push")
    assert listed == [f"{grant} (until restart)" for grant in expected]


def test_a_relative_grant_starts_at_the_current_folder_and_can_be_revoked(kernel):
    folder = kernel.world.outside / "a#b"
    folder.mkdir()
    ok(
        kernel,
        f"%cd -q {kernel.world.outside}\n%sandbox allow write a#b  # for the results\n!touch a#b/first",
    )
    id, listed = ok(kernel, "%sandbox grants").strip().split(maxsplit=1)
    assert listed == f"write to {folder} (until restart)"
    ok(kernel, f"%sandbox revoke {id}\n!touch a#b/second")
    assert [path.name for path in folder.iterdir()] == ["first"]


def test_only_a_saved_grant_outlasts_the_sandbox(kernel):
    ok(kernel, "%sandbox allow host kept.example --save\n%sandbox allow host lost.example")
    id, listed = ok(kernel, "%reload_ext sandbox_kernel\n%sandbox grants").strip().split(maxsplit=1)
    assert listed == "connect to kept.example (saved)"
    assert "no grants" in ok(kernel, f"%sandbox revoke {id}\n%sandbox grants")


@pytest.mark.parametrize("grant", ["read ~/.ssh/id_ed25519", "secret ssh"])
def test_a_grant_opens_a_hidden_file(kernel, grant):
    (kernel.world.workspace / "peek.sh").write_text(f"cat {kernel.world.key}")
    assert SECRET not in ok(kernel, "!sh peek.sh")
    assert SECRET in ok(kernel, f"%sandbox allow {grant}\n!sh peek.sh")


def test_allow_run_spares_the_prompt(kernel):
    ok(kernel, "%sandbox set preset=strict")
    refused(kernel, "!mkdir -p made")
    ok(kernel, "%sandbox allow run mkdir\n!mkdir -p made")
    assert (kernel.world.workspace / "made").is_dir()


@pytest.mark.parametrize("undo", ["revoke deny-1", "allow read ./private.txt"])
def test_a_denied_path_stays_hidden_until_it_is_taken_back(kernel, undo):
    (kernel.world.workspace / "private.txt").write_text(SECRET)
    ok(kernel, "%sandbox deny private.txt")
    assert "deny-1  deny ~/project/private.txt" in ok(kernel, "%sandbox grants")
    assert SECRET not in kernel.run("!cat private.txt").text
    assert SECRET in ok(kernel, f"%sandbox {undo}\n!cat private.txt")


def test_a_denial_survives_a_new_supervisor_and_keeps_the_configured_rules(kernel, config):
    for name in ("configured", "typed", "open"):
        (kernel.world.workspace / name).write_text(f"text of {name}\n")
    config(paths={"configured": "deny"})
    lose_supervisor = """
import os, sandbox_kernel
client = sandbox_kernel.current()._handle._client
os.kill(client.pid, 9)
client._reader.join()
"""
    ok(kernel, "%sandbox deny typed")
    ok(kernel, lose_supervisor)
    assert re.findall(r"text of (\w+)", ok(kernel, "!cat configured typed open")) == ["open"]
    after = ok(kernel, "%sandbox revoke deny-1\n!cat configured typed open")
    assert re.findall(r"text of (\w+)", after) == ["typed", "open"]


def test_explain_takes_the_line_as_it_is_and_runs_nothing(kernel):
    shown = ok(kernel, "name = 'expanded'\n%sandbox explain touch '{name}  $name' --help")
    assert "touch {name}  $name --help" in shown
    assert "modify" in shown
    assert not list(kernel.world.workspace.glob("*name*"))


def test_a_job_is_listed_read_and_killed(kernel):
    id = start_job(kernel, "echo out; echo err >&2; sleep 600")
    assert "sleep 600" in ok(kernel, "%sandbox ps")
    assert "sleep 600" in ok(kernel, "%sandbox top")
    while not (logs := kernel.run(f"%sandbox logs {id}")).stderr:
        pass
    assert (logs.stdout, logs.stderr) == ("out\n", "err\n")
    assert "Sent SIGTERM" in ok(kernel, f"%sandbox kill {id} term")
    assert "signal SIGTERM" in ok(kernel, f"%sandbox wait {id}")
    assert "already ended" in ok(kernel, f"%sandbox kill {id}")


def test_an_interrupted_wait_leaves_the_job_running(kernel):
    id = start_job(kernel, "sleep 600")
    cell = kernel.submit(f"print('waiting')\n%sandbox wait {id}")
    kernel.until(lambda: cell.stdout)
    kernel.manager.interrupt_kernel()
    assert kernel.finish(cell).error["ename"] == "KeyboardInterrupt"
    assert "signal SIGKILL" in ok(kernel, f"%sandbox kill {id}")


def test_audit_shows_the_last_records(kernel):
    ok(kernel, "!echo for-the-record")
    assert "echo for-the-record" in ok(kernel, "%sandbox audit")
    assert len(kernel.run("%sandbox audit 1").stdout.splitlines()) == 1


def test_doctor_names_the_backends(kernel):
    assert "landlock" in ok(kernel, "%sandbox doctor")


def test_a_cell_narrows_only_itself(kernel):
    cell = kernel.run("%%sandbox mode=read-only\necho '{a} '$((1 + 1))\ntouch narrowed")
    assert (cell.stdout, cell.error["ename"]) == ("{a} 2\n", "CalledProcessError")
    assert not (kernel.world.workspace / "narrowed").exists()
    ok(kernel, "%%sandbox\ntouch narrowed")
    assert (kernel.world.workspace / "narrowed").exists()


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        ("mode=danger-full-access", "wider"),
        ("network=allow-all", "wider"),
        ("processes=99999", "wider"),
        ("processes=none", "can only narrow"),
        ("backend=landlock", "cannot be set here"),
    ],
)
def test_a_cell_cannot_widen(kernel, setting, why):
    assert why in refused(kernel, f"%%sandbox {setting}\ntouch widened")
    assert not (kernel.world.workspace / "widened").exists()


def test_unloading_removes_the_magics(kernel):
    ok(kernel, "%unload_ext sandbox_kernel")
    assert "not found" in kernel.run("%sandbox").text
    assert "%sandbox revoke" not in completions(kernel, "%sandbox re")
