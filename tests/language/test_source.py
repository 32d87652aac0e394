import pytest

from mrfdsl.language import Source
from mrfdsl.language.syntax import Span


def rendered(text, part, **where):
    source = Source(text, **where)
    start = source.text.index(part)
    return str(source.error(Span(start, start + len(part)), "Wrong.")).split("\n")


def test_an_embedded_model_reports_the_lines_of_its_file():
    lines = rendered("var a: bit\r\nclique (bb)\r\n", "bb", name="study.py", first_line=40)
    assert lines == ["study.py:41:9", "  41 | clique (bb)", "     |         ^^", "Wrong."]


@pytest.mark.parametrize(
    ("text", "part", "line", "carets"),
    [
        ("\tvar a", "a", " var a", "  ^"),
        ("var 天気: x", "x", "var 天気: x", "          ^"),
        ("clique (a,\n b)", "(a,\n b)", "clique (a,", "       ^^^"),
        ("\x1b[2J x", "x", "\ufffd[2J x", "     ^"),
    ],
)
def test_carets_stand_under_the_place(text, part, line, carets):
    assert rendered(text, part)[1:3] == [f"  1 | {line}", f"    | {carets}"]


def test_a_long_line_is_cut_around_the_place():
    _, line, carets, _ = rendered("a + " * 1000 + "b" + " + a" * 1000, "b")
    assert len(line) < 140
    assert line.index("b") == carets.index("^")


def test_an_excerpt_is_the_text_of_a_span():
    assert Source("\ufeffvar a: bit").excerpt(Span(7, 10)) == "bit"
