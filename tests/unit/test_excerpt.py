import random

from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox_kernel.ipython.excerpt import Excerpt, drop_overdrawn, looks_binary

pieces = st.lists(st.text("ab\r\n", max_size=40), max_size=12)
seeded = settings(derandomize=True, deadline=None, database=None)


def draw(text):
    """The lines as a terminal would leave them."""
    lines = []
    for line in text.split("\n"):
        drawn = ""
        for draft in line.split("\r"):
            drawn = draft + drawn[len(draft) :]
        lines.append(drawn)
    return lines


@seeded
@given(pieces)
def test_dropping_redraws_never_changes_the_picture(chunks):
    assert draw("".join(map(drop_overdrawn, chunks))) == draw("".join(chunks))


@seeded
@given(pieces)
def test_output_within_the_limit_is_shown_whole(chunks):
    excerpt = Excerpt(len("".join(chunks)) + 1)
    head = "".join(map(excerpt.take, chunks))
    rest = excerpt.release()
    assert not rest.cut
    assert draw(head + rest.text) == draw("".join(chunks))


@seeded
@given(st.lists(st.text("ab\n", max_size=40), max_size=12), st.integers(2, 100))
def test_longer_output_keeps_its_ends_and_counts_the_rest(chunks, limit):
    excerpt, whole = Excerpt(limit), "".join(chunks)
    head = "".join(map(excerpt.take, chunks))
    rest = excerpt.release()
    assert whole.startswith(head)
    assert whole.endswith(rest.text)
    assert len(head + rest.text) <= limit
    assert (head + rest.text).count("\n") + rest.lines == whole.count("\n")
    assert rest.cut == (len(whole) > limit)


def test_redraws_are_free_but_endless_lines_are_not():
    excerpt = Excerpt(10_000)
    assert all(excerpt.take(f"\r{n:80}") for n in range(1000))
    for _ in range(100):
        excerpt.take("x" * 100_000)
    assert len(excerpt.held) < 100_000
    assert excerpt.release().cut


def test_binary_data_is_told_from_odd_text():
    assert looks_binary(random.Random(0).randbytes(1000))
    assert looks_binary(bytes(100))
    assert not looks_binary(b"./a\0" * 500)
    assert not looks_binary(b"\x1b[1mb\x08b\x07\t\x0c\r\n" * 500)
    assert not looks_binary("日本語のテキスト".encode("shift_jis") * 500)
