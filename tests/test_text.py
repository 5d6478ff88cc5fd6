import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidscli.text import amount, listing, percent, printable, size, span, spreadsheet_text


@given(st.text(st.characters()))
def test_any_text_becomes_printable(text):
    assert printable(text).isprintable()


def test_escapes_are_shown_and_letters_kept():
    assert printable("\x1b[2J\u202eé日\n\udcff") == "\\x1b[2J\\u202eé日\\n\\udcff"


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1", "@SUM(A1)", " =1"])
def test_formulas_are_quoted(formula):
    assert spreadsheet_text(formula) == f"'{formula}"


def test_numbers_in_words():
    assert [amount(1, "port"), amount(1994, "port"), amount(2, "address")] == ["1 port", "1,994 ports", "2 addresses"]
    assert [percent(share) for share in (0, 0.001, 0.999, 1)] == ["0%", "1%", "99%", "100%"]
    assert [size(count) for count in (1, 1500, 2500, 3e9)] == ["1 byte", "1,500 bytes", "2.5 kB", "3 GB"]
    assert [span(ms) for ms in (0, 40, 23_000, 150_000, 3e8)] == ["under 1 ms", "40 ms", "23 s", "2.5 min", "3.5 days"]
    assert [listing([]), listing("a"), listing("abc"), listing("ab", 9)] == ["", "a", "a, b and c", "a, b and 7 more"]
