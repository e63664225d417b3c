"""What `sandbox.files` does with the files that it may touch."""

import codecs
import os
import threading

import pytest

from sandbox_kernel import PolicyError, Sandbox

pytestmark = pytest.mark.usefixtures("one_supervisor")


@pytest.fixture
def files(open_any):
    return open_any().files


def test_files_are_written_read_and_described(world, files):
    files.write_text("a/b/notes.txt", "één\ntwo\r\nthree")
    path = world.workspace / "a/b/notes.txt"
    assert path.read_bytes() == files.read_bytes(path) == "één\ntwo\r\nthree".encode()
    assert files.read_bytes(path, offset=6, size=3) == b"two"
    assert files.read_bytes(path, offset=10**15) == files.read_bytes(path, size=0) == b""
    assert files.read_text("a/b/notes.txt", start=2, count=1) == "two\r\n"
    assert (files.read_text(path, start=3), files.read_text(path, start=10**12)) == ("three", "")
    (world.workspace / "link").symlink_to("a/b")
    assert files.realpath("link/../b/notes.txt") == path
    entry = files.stat("link/notes.txt")
    assert (entry.path, entry.kind, entry.size) == ("a/b/notes.txt", "file", 16)
    assert (entry.mode, entry.modified) == (path.stat().st_mode & 0o777, path.stat().st_mtime)
    assert [files.exists(name) for name in ("link", "nothing", "a/b/notes.txt/x")] == [True, False, False]
    files.write_bytes(odd := os.fsdecode(b"caf\xe9\n"), b"\0")
    assert [(entry.path, entry.kind) for entry in files.list()] == [
        ("a", "folder"),
        (odd, "file"),
        ("link", "link"),
    ]
    assert files.tree() == "a/\n  b/\n    notes.txt\ncaf\\udce9\\n\nlink@"
    assert files.tree(1, path="a") == "b/"


def test_writes_keep_the_mode_and_are_never_seen_in_part(world, files):
    (path := world.workspace / "run.sh").write_bytes(b"a" * 300_000)
    path.chmod(0o750)
    (world.workspace / "alias").symlink_to("run.sh")
    seen, done = set(), threading.Event()

    def watch():
        while not done.wait(0.0005):
            seen.add(path.read_bytes())

    (watcher := threading.Thread(target=watch)).start()
    try:
        for letter in b"ba" * 10:
            files.write_bytes("alias", bytes([letter]) * 300_000)
    finally:
        done.set()
        watcher.join()
    assert seen and seen <= {b"a" * 300_000, b"b" * 300_000}
    assert path.stat().st_mode & 0o777 == 0o750
    assert sorted(os.listdir(world.workspace)) == ["alias", "run.sh"]
    assert (world.workspace / "alias").is_symlink()


def test_files_and_folders_are_copied_moved_and_deleted(world, files):
    world.sh("mkdir -p a/b a/.git && echo 1 > a/b/f && echo 2 > a/.git/g && chmod 700 a/b/f && ln -s b/f a/l")
    files.copy("a", "x/copy")
    world.sh("diff -r --no-dereference a x/copy && test -x x/copy/b/f")
    files.move("x/copy", "y/moved")
    files.move("y/moved/l", "y/moved/link")
    files.copy("y/moved/link", "single")
    files.mkdir("m/n")
    files.mkdir("m/n")
    assert (files.read_text("single"), files.exists("x/copy")) == ("1\n", False)
    for problem, attempt in [
        ("recursive=True", lambda: files.delete("y")),
        ("destination exists", lambda: files.copy("a", "y")),
        ("into itself", lambda: files.copy("a", "a/b/c")),
        ("into itself", lambda: files.move("single", "./single")),
        ("No such file.*missing", lambda: files.move("missing", "new/place")),
        ("Is a directory", lambda: files.write_text("a", "")),
    ]:
        with pytest.raises((OSError, ValueError), match=problem):
            attempt()
    files.delete("y/moved/link")
    assert files.exists("y/moved/b/f")
    files.delete("y", recursive=True)
    files.delete("x")
    assert sorted(os.listdir(world.workspace)) == ["a", "m", "single"]


def test_an_edit_keeps_encoding_mark_and_line_endings(world, files):
    path = world.workspace / "f"
    for mark, codec, named in [
        (b"", "utf-8", None),
        (codecs.BOM_UTF8, "utf-8", None),
        (codecs.BOM_UTF16_LE, "utf-16-le", None),
        (codecs.BOM_UTF16_BE, "utf-16-be", "utf-16"),
        (codecs.BOM_UTF32_LE, "utf-32-le", None),
        (b"", "cp1252", "cp1252"),
    ]:
        for ending in ("\n", "\r\n", "\r"):
            path.write_bytes(mark + "à\nb\nç\nd".replace("\n", ending).encode(codec))
            assert files.edit("f", "\nb\nç", "\né\n\nc", encoding=named) == 1
            expected = "à\né\n\nc\nd".replace("\n", ending)
            assert path.read_bytes() == mark + expected.encode(codec)
            assert files.read_text("f", encoding=named) == expected
    path.write_bytes(b"caf\xe9 x\r\nx\nx\r\nx")
    assert files.edit("f", "x", "y\nz", replace_all=True) == 4
    assert path.read_bytes() == b"caf\xe9 y\r\nz\r\ny\nz\ny\r\nz\r\ny\r\nz"


def test_an_edit_that_is_unclear_changes_nothing(world, files):
    for contents, old, new, problem in [
        (b"a = 1\n", "b", "c", "f: The old text is not in it. Read"),
        (b"\ta = 1\n", "    a = 1", "c", "other spaces or indentation"),
        (b"x\ny\nx\nx\n", "x", "c", "3 times, first at lines 1 and 3"),
        (b"aaa", "aa", "c", "2 times"),
        (b"a", "", "c", "empty"),
        (b"a\0b", "a", "c", "binary"),
        (b"caf\xe9", "caf", "thé", "not valid utf-8.*encoding="),
    ]:
        (world.workspace / "f").write_bytes(contents)
        with pytest.raises(ValueError, match=problem):
            files.edit("f", old, new)
        assert (world.workspace / "f").read_bytes() == contents
    for problem, attempt in [
        ("not valid utf-8", lambda: files.read_text("f")),
        ("has no '→'", lambda: files.edit("f", "caf", "→", encoding="cp1252")),
        ("no text encoding", lambda: files.read_text("f", encoding="hex")),
        ("`offset`", lambda: files.read_bytes("f", offset=-1)),
        ("old must be a str", lambda: files.edit("f", b"caf", "x")),
        ("Use write_text", lambda: files.write_bytes("f", 5)),
        ("Give a path", lambda: files.exists("a\0b")),
    ]:
        with pytest.raises(ValueError, match=problem):
            attempt()
    with pytest.raises(FileNotFoundError, match="missing"):
        files.edit("missing", "a", "b")


def test_searches_find_names_and_lines(world, files):
    world.sh(
        "mkdir -p src/deep .git; printf 'a\\r\\nNeedle 1\\r\\n' > src/deep/x.py; "
        "echo needle | tee t.txt .git/y"
    )
    (world.workspace / "wide.txt").write_text("\nneedle é", "utf-16")
    (world.workspace / "binary").write_bytes(b"\0needle")
    found = files.grep("needle( .)?$", ignore_case=True)
    assert [(match.file, match.line, match.text) for match in found] == [
        ("src/deep/x.py", 2, "Needle 1"),
        ("t.txt", 1, "needle"),
        ("wide.txt", 2, "needle é"),
    ]
    assert not found.truncated
    assert [match.file for match in files.grep("eedle", glob="*.py")] == ["src/deep/x.py"]
    assert files.find("*.py") == files.find("src/**/?.py") == files.find("deep/*", "src") == ["src/deep/x.py"]
    assert (files.find("src/*.py"), files.find("./*.txt")) == ([], ["t.txt", "wide.txt"])
    with pytest.raises(ValueError, match="no regular expression"):
        files.grep("(")
    with pytest.raises(ValueError, match="glob cannot be"):
        files.find("../*")


def test_searches_and_reads_are_bounded(world, files):
    world.sh(
        "echo ab > 1; printf 'a%.0s' {1..60} > 2; truncate -s 1T huge; mkdir -p $(printf 'd/%.0s' {1..120})"
    )
    found = files.grep("(a+)+b", timeout=1.5)
    assert found.truncated and {match.file for match in found} <= {"1"}
    assert len(found := files.grep("a", limit=1)) == 1 and found.truncated
    assert len(found := files.find("*", limit=2)) == 2 and found.truncated
    assert files.find("nothing").truncated
    with pytest.raises(OSError, match="offset and size"):
        files.read_bytes("huge")
    assert files.read_bytes("huge", offset=2**39, size=2) == b"\0\0"


def test_a_stopped_sandbox_starts_again_and_a_closed_one_refuses(world):
    with Sandbox.temporary() as sandbox:
        files = sandbox.files
        files.write_text("f", "x")
        sandbox.stop()
        assert files.read_text("f") == sandbox.run("cat f").stdout == "x"
        with pytest.raises(PolicyError):
            files.lock("")
    with pytest.raises(RuntimeError, match="closed"):
        files.read_text("f")


def test_an_edit_cannot_multiply_a_file_past_the_limit(world, files):
    (path := world.workspace / "file").write_text("a" * 100_000)
    with pytest.raises(ValueError, match="the limit is 256 MiB"):
        files.edit(path, "a", "b" * 3000, replace_all=True)
    assert path.read_text() == "a" * 100_000


def test_a_copied_folder_keeps_its_mode(world, files):
    world.sh(
        "mkdir -p private/fixed; echo x > private/fixed/file; chmod 555 private/fixed; chmod 700 private"
    )
    files.copy("private", "twin")
    assert world.sh("stat -c %a twin twin/fixed; cat twin/fixed/file").split() == ["700", "555", "x"]
