"""The parts of the Windows support that only read text, and so run anywhere."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox_kernel.backends.base import LaunchError
from sandbox_kernel.backends.windows.command_line import command_line, shell_argv
from sandbox_kernel.policy import windows_paths
from sandbox_kernel.policy.output_text import MixedDecoder
from sandbox_kernel.policy.paths import lineage
from sandbox_kernel.policy.shell.windows import classify_on_windows

PLACES = {"home": "C:\\Users\\me", "base": "D:/work"}


@pytest.mark.parametrize(
    ("spelled", "meant"),
    [
        ("a\\b/c", "D:/work/a/b/c"),
        (".", "D:/work"),
        ("..\\..\\..\\a", "D:/a"),
        ("\\a", "D:/a"),
        ("~\\.ssh", "C:/Users/me/.ssh"),
        ("c:\\", "C:"),
        ("c:/a//b/", "C:/a/b"),
        ("a. \\b.", "D:/work/a/b"),
        ("\\\\?\\C:\\a", "C:/a"),
        ("\\??\\C:\\a", "C:/a"),
        ("\\\\?\\UNC\\host\\share\\a", "//host/share/a"),
        ("\\\\host\\share\\..\\..\\a", "//host/share/a"),
    ],
)
def test_spellings_come_to_one(spelled, meant):
    assert windows_paths.absolute(spelled, **PLACES) == meant
    assert windows_paths.absolute(windows_paths.native(meant)) == meant


@pytest.mark.parametrize(
    "spelled",
    [
        *("nul", "a/Con.txt", "aux .c", "LPT¹", "a:b", "C:a", "x/a::$DATA", "a.", "a /b", "a?", "a\n"),
        *(
            "\\\\.\\PhysicalDrive0",
            "\\\\?\\GLOBALROOT\\Device\\a",
            "\\??\\pipe\\a",
            "//host/pipe/a",
            "//host",
        ),
    ],
)
def test_what_may_be_no_plain_file_is_objected_to(spelled):
    assert windows_paths.objection(spelled, **PLACES)


@pytest.mark.parametrize(
    "spelled", ["null", "console.txt", "com10", "a.nul", ".env", "../a b", "//h/s/a", "E:"]
)
def test_ordinary_names_are_not(spelled):
    assert windows_paths.objection(spelled, **PLACES) == ""


def test_the_top_is_above_each_drive():
    assert list(lineage("C:/a/b")) == ["C:/a/b", "C:/a", "C:", "/"]


def test_junctions_and_symlinks_are_followed_one_name_at_a_time():
    links = {
        "D:/work/junction": "\\\\?\\C:\\Users\\me",
        "C:/Users/me/relative": "..\\you",
        "D:/work/volume": "\\\\?\\Volume{0}\\",
        "D:/work/loop": "loop\\a",
    }

    def follow(path, **options):
        return windows_paths.follow_links(path, links.get, **options)

    assert follow("D:/work/junction/relative/a") == (
        "C:/Users/you/a",
        ("D:/work/junction", "C:/Users/me/relative"),
    )
    assert follow("D:/work/junction/relative", last=False) == ("C:/Users/me/relative", ("D:/work/junction",))
    assert follow("D:/work/volume/a") == ("D:/work/volume/a", ())
    assert len(follow("D:/work/loop")[1]) > windows_paths.MAX_LINKS


@pytest.mark.parametrize(
    ("page", "text"), [("cp437", "Größe"), ("cp866", "Привет"), ("cp932", "ファイル表示")]
)
@given(cuts=st.lists(st.integers(0, 60), max_size=6))
def test_mixed_output_reads_the_same_however_it_is_cut(page, text, cuts):
    data = f"{text}\r\n".encode(page) + "é€😀\n".encode() + text.encode(page)
    decoder, edges = MixedDecoder(fallback=page), [0, *sorted(cuts), len(data)]
    pieces = [decoder.decode(data[start:end]) for start, end in pairwise(edges)]
    assert "".join(pieces) + decoder.decode(b"", True) == f"{text}\r\né€😀\n{text}"


@pytest.mark.parametrize(
    "command",
    [
        *("echo 'a & del b'", "echo a # & del b", "echo %NEXT%", "echo a\ndel b", "ec^ho a", "echo $(del b)"),
        *(
            "cmd /c del b",
            "START del b",
            "if a equ a del b",
            ["C:\\Windows\\System32\\CMD.EXE", "/c", "dir"],
            "",
        ),
    ],
)
def test_what_a_windows_shell_reads_its_own_way_is_unread(command):
    found = classify_on_windows(command)
    assert (found.capability, found.complete) == ("unknown", False)


@pytest.mark.parametrize(
    ("command", "capability", "words"),
    [
        ("sort a /o b", "unknown", ("sort", "a", "/o", "b")),
        ("Git.exe status", "unknown", ("git", "status")),
        (["C:\\Python\\Scripts\\PIP.exe", "install", "a"], "package-install", ("pip", "install", "a")),
    ],
)
def test_plain_words_are_read_but_never_vouched_for(command, capability, words):
    found = classify_on_windows(command)
    assert (found.capability, found.complete, found.parts[0].words) == (capability, True, words)


def test_cmd_is_not_started_on_a_share_which_it_would_leave():
    with pytest.raises(LaunchError, match="PowerShell"):
        command_line(shell_argv("cmd", "dir"), {}, "\\\\host\\share\\project")
