"""With stand-in keys: a test run has no console to type at."""

import pytest

from sandbox_kernel.ipython.windows_console import ask_console


@pytest.fixture
def keys(monkeypatch):
    waiting = []
    monkeypatch.setattr("msvcrt.kbhit", lambda: bool(waiting))
    monkeypatch.setattr("msvcrt.getwch", lambda: waiting.pop(0))
    return waiting


@pytest.mark.parametrize(("password", "shown"), [(False, "? onx\b \bce\n"), (True, "? \n")])
def test_a_line_is_edited_and_an_arrow_key_is_passed_over(keys, capsys, password, shown):
    keys += "onx\b\xe0Kce\r"
    assert ask_console("? ", password, lambda: False) == "once"
    assert capsys.readouterr().out == shown


def test_half_a_line_is_no_answer_when_the_question_goes(keys):
    keys += "once"
    assert ask_console("? ", False, lambda: not keys) is None
