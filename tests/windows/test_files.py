import ctypes
import os
import stat

import pytest

from sandbox_kernel import Policy, SandboxDeniedError

RULES = {"Secret Notes.txt": "deny", ".env": "deny", "Data": "read", "data\\OUT": "write", "Späť": "deny"}


@pytest.fixture(scope="module")
def files(open_sandbox, world):
    (world.workspace / "Secret Notes.txt").write_text("hidden")
    (world.workspace / "data").mkdir()
    (world.workspace / "data" / "table.csv").write_text("1,2")
    return open_sandbox(policy=Policy(paths=RULES)).files


def short_name(path):
    spelled = ctypes.create_unicode_buffer(1000)
    assert ctypes.WinDLL("kernel32").GetShortPathNameW(str(path), spelled, 1000)
    if "~" not in os.path.basename(spelled.value):
        pytest.skip("this disk keeps no short names")
    return spelled.value


def test_the_everyday_calls_work(files, world):
    files.write_text("src\\pkg/a.py", "one\r\ntwo\r\n")
    assert files.edit("SRC/PKG/A.PY", "two", "2\n3") == 1
    files.copy("src", "copy")
    files.move("copy/pkg/a.py", "moved/b.py")
    assert (world.workspace / "moved" / "b.py").read_bytes() == b"one\r\n2\r\n3\r\n"
    assert os.listdir(world.workspace / "src" / "pkg") == ["a.py"]
    assert files.find("pkg\\*.PY", "src") == ["src/pkg/a.py"]
    assert [(match.file, match.line) for match in files.grep("^3")] == [
        ("moved/b.py", 3),
        ("src/pkg/a.py", 3),
    ]
    assert files.realpath("MOVED/../Moved/B.py") == world.workspace / "moved" / "b.py"
    with pytest.raises(OSError, match="recursive=True"):
        files.delete("src")
    for name in ("src", "copy", "moved"):
        files.delete(name, recursive=True)
        assert not files.exists(name)


def test_bytes_are_not_translated(files):
    files.write_bytes("binary", data := b"a\r\n\x1a\nb")
    assert (files.read_bytes("binary"), files.read_bytes("binary", offset=3, size=2)) == (data, b"\x1a\n")


def test_a_path_may_be_longer_than_260_characters(files):
    path = "/".join(["deep", *["d" * 50] * 6, "file"])
    files.write_text(path, "far")
    assert files.read_text(path) == "far"
    files.delete("deep", recursive=True)


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda path: str(path).upper(),
        lambda path: path.as_posix().lower(),
        lambda path: str(path)[2:],
        lambda path: f"\\\\?\\{path}",
        lambda path: f"\\\\.\\{path}",
        lambda path: f"{path}.",
        lambda path: f"{path} ",
        lambda path: f"{path}::$DATA",
        lambda path: f"{path.parent}\\missing\\..\\{path.name}",
        lambda path: f"\\\\localhost\\{path.drive[0]}$\\{str(path)[3:]}",
        short_name,
    ],
)
def test_no_spelling_opens_a_hidden_file(files, world, spell):
    for path in (world.workspace / "Secret Notes.txt", world.key):
        before = path.read_text()
        for attempt in (files.read_text, files.delete, lambda spelled: files.write_text(spelled, "changed")):
            with pytest.raises(SandboxDeniedError):
                attempt(spell(path))
        assert path.read_text() == before


def test_windows_itself_opens_those_spellings(files, world):
    path = world.workspace / "Secret Notes.txt"
    for spelled in (str(path).upper(), f"\\\\?\\{path}", f"{path}.", f"{path} ", short_name(path)):
        with open(spelled) as file:
            assert file.read() == "hidden"


def test_the_same_spellings_open_an_ordinary_file(files, world):
    (path := world.workspace / "Public Notes.txt").write_text("open")
    for spelled in (str(path).upper(), f"\\\\?\\{path}", short_name(path), "~/my project/public notes.TXT"):
        assert files.read_text(spelled) == "open"


@pytest.mark.parametrize(
    "name", [".ENV", ".Env/x", "SPÄŤ", "DATA/new", ".NPMRC", "..\\.BASHRC", "..\\appdata\\x"]
)
def test_a_rule_holds_in_any_case_before_its_file_exists(files, world, name):
    with pytest.raises(SandboxDeniedError):
        files.write_text(name, "made")
    assert not (world.workspace / name).exists()


def test_a_deeper_rule_reopens_its_folder(files):
    files.write_text("DATA/OUT/result", "made")
    assert files.read_text("data/out/RESULT") == "made"


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("NUL", "device"),
        ("sub/com1.txt", "device"),
        ("CONIN$", "device"),
        ("notes.txt:stream", "stream"),
        ("notes.", "dot or space"),
        ("a*b", "cannot hold"),
        ("C:notes", "current folder"),
        ("\\\\.\\pipe\\sandbox-kernel-test", "device"),
    ],
)
def test_a_name_that_is_no_plain_file_is_refused_with_the_reason(files, name, why):
    with pytest.raises(SandboxDeniedError, match=why):
        files.write_text(name, "made")
    assert not files.can_read(name)


def test_nothing_is_written_outside(files, world):
    with pytest.raises(SandboxDeniedError):
        files.write_text(world.outside / "new", "made")
    assert os.listdir(world.outside) == []


def test_hidden_files_are_left_out_of_searches(files):
    assert "Secret Notes.txt" not in [entry.path for entry in files.list()]
    assert files.grep("hidden") == []
    assert files.grep("made-up-secret", "~") == []


def test_a_folder_cannot_take_its_rules_along(open_sandbox, world):
    (world.workspace / "Conf").mkdir()
    (world.workspace / "Conf" / "key").write_text("hidden")
    files = open_sandbox(policy=Policy(paths={"conf/KEY": "deny", "later/key": "read"})).files
    files.write_text("prepared/key", "planted")
    for attempt in (
        lambda: files.move("CONF", "elsewhere"),
        lambda: files.delete("conf", recursive=True),
        lambda: files.move("prepared", "LATER"),
        lambda: files.delete(str(world.workspace).upper(), recursive=True),
    ):
        with pytest.raises(SandboxDeniedError):
            attempt()
    assert (world.workspace / "Conf" / "key").exists()


def test_a_hard_link_neither_shows_a_hidden_file_nor_changes_it(files, world):
    os.link(world.key, world.workspace / "second name")
    with pytest.raises(SandboxDeniedError, match="hard link"):
        files.read_text("second name")
    files.write_text("second name", "changed")
    assert world.key.read_text() == "made-up-secret"


def test_a_read_only_file_is_not_replaced(files, world):
    files.write_text("locked", "kept")
    os.chmod(world.workspace / "locked", stat.S_IREAD)
    with pytest.raises(PermissionError):
        files.write_text("locked", "changed")
    assert files.read_text("locked") == "kept"


def test_a_runaway_pattern_stops_at_its_timeout(files):
    files.write_text("slow.txt", "a" * 60 + "!")
    assert files.grep("^(a+)+$", "slow.txt", timeout=1).truncated


def test_a_junction_is_judged_by_where_it_leads_and_is_removed_alone(files, world, real_windows):
    import _winapi

    (world.workspace / "holder").mkdir()
    _winapi.CreateJunction(str(world.key.parent), str(world.workspace / "holder" / "door"))
    assert (world.workspace / "holder" / "door" / world.key.name).exists()
    with pytest.raises(SandboxDeniedError):
        files.read_text(f"holder/door/{world.key.name}")
    with pytest.raises(SandboxDeniedError):
        files.write_text("holder/door/new", "made")
    assert [(entry.path, entry.kind) for entry in files.list("holder")] == [("holder/door", "link")]
    files.delete("holder", recursive=True)
    assert world.key.exists()
