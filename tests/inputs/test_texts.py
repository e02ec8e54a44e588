import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from hypclf._inputs.texts import Columns, read_texts

pytestmark = pytest.mark.filterwarnings("error")

TEXTS = ["so glad", "", "déjà vu 😀", "שלום", "悲しい", "nan", "42"]


def test_every_container_gives_the_same_texts(as_column):
    texts, columns = read_texts(as_column(TEXTS))
    assert (texts, columns.count) == (TEXTS, 1)
    assert {type(text) for text in texts} == {str}


def test_a_row_keeps_each_of_its_columns(as_table):
    table = as_table({"P": ["a ", "d"], "S": [" b", " "], "C": ["c\n", "f"]})
    texts, columns = read_texts(table)
    assert texts == [("a", "b", "c"), ("d", "", "f")]
    assert (columns.count, columns.names.tolist()) == (3, ["P", "S", "C"])


@pytest.mark.parametrize("container", [list, np.array, pd.DataFrame])
def test_pairs_need_no_column_names(container):
    pairs = container([("a", "b"), ("c", "")])
    assert read_texts(pairs) == ([("a", "b"), ("c", "")], Columns(2))


def test_half_an_emoji_is_replaced_and_two_halves_are_joined():
    texts, _ = read_texts(["cut \ud83d", "\ud83d\ude00"])
    assert texts == ["cut \ufffd", "😀"]


@given(st.lists(st.text(st.characters(categories=["Cs", "L", "Z", "Cc"])), min_size=1))
def test_any_string_comes_out_as_stripped_utf8(strings):
    for text in read_texts(strings)[0]:
        assert text.encode().decode() == text.strip()


@pytest.mark.parametrize("cell", [None, np.nan, pd.NA, 3, 2.5, b"bytes", ["a", "b"]])
def test_anything_but_a_string_is_refused_by_row(cell):
    with pytest.raises(ValueError, match=r"X_val should hold only strings.* in row 1 "):
        read_texts(["fine", cell, "fine"], name="X_val")


def test_a_missing_text_is_refused_in_every_container(as_column):
    with pytest.raises(ValueError, match="in row 1"):
        read_texts(as_column(["fine", None, "fine"]))


def test_a_bad_cell_is_refused_by_column(as_table):
    with pytest.raises(ValueError, match=r"Column 'id' of X .* 7 in row 0"):
        read_texts(as_table({"text": ["a", "b"], "id": [7, 8]}))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([7, 8], ["7", "8"]),
        ([True, False], ["True", "False"]),
        (["gold", 2], ["gold", "2"]),
        ([1.5, np.nan], ["1.5", ""]),
        (pd.to_datetime(["2020-01-02", None]), ["2020-01-02", ""]),
    ],
)
def test_the_advice_for_a_column_of_numbers_keeps_every_row(cells, expected):
    table = pd.DataFrame({"text": ["a", "b"], "tier": cells})
    with pytest.raises(ValueError, match=r"'tier'.*astype\(str\)") as caught:
        read_texts(table)
    assert "Drop" not in str(caught.value)
    advice = str(caught.value).rpartition(" use ")[2].removesuffix(".")
    table["tier"] = eval(advice, {"column": table["tier"]})
    assert read_texts(table)[0] == list(zip("ab", expected, strict=True))


def test_only_the_first_bad_rows_are_listed():
    with pytest.raises(ValueError, match=r"None in row 4 and 995 more"):
        read_texts([None] * 1000)


@pytest.mark.parametrize(
    "matrix",
    [
        np.eye(3),
        np.eye(3, dtype=int),
        [[1, 2.5]],
        pd.DataFrame(np.eye(2)),
        sparse.eye(3),
    ],
)
def test_a_numeric_matrix_points_to_precomputed(matrix):
    with pytest.raises(ValueError, match='encoder="precomputed"'):
        read_texts(matrix)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ("one text", TypeError, "single string.*Pass a list"),
        (None, TypeError, "got NoneType"),
        ({"a", "b"}, TypeError, "got set"),
        ({"text": ["a"]}, TypeError, "got dict"),
        (iter(["a"]), TypeError, "got list_iterator"),
        ([], ValueError, "at least one row"),
        ([[["a"]]], ValueError, "one or two dimensions"),
    ],
)
def test_what_is_not_a_column_or_a_table_is_refused(X, error, message):
    with pytest.raises(error, match=message):
        read_texts(X)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["S", "P"], "same order as they were in fit: expected 'P', 'S'; got 'S', 'P'"),
        (["P", "s"], "Unseen at fit time: 's'.*now missing: 'S'"),
        (["P"], "now missing: 'S'"),
        ([0], r"1 column\(s\), but fit was given 2: \['P', 'S'\]"),
    ],
)
def test_other_columns_are_refused_by_name(columns, message):
    _, found = read_texts(pd.DataFrame("a", index=[0], columns=columns))
    with pytest.raises(ValueError, match=message):
        Columns(2, np.array(["P", "S"])).check(found, "X")


def test_a_list_and_a_one_column_table_stand_in_for_each_other(recwarn):
    _, named = read_texts(pd.DataFrame({"text": ["a"]}))
    named.check(Columns(1), "X")
    Columns(1).check(named, "X")
    assert not recwarn


def test_pairs_that_lost_their_names_give_a_warning():
    with pytest.warns(UserWarning, match=r"taken to be \['P', 'S'\]"):
        Columns(2, np.array(["P", "S"])).check(read_texts([("a", "b")])[1], "X")


@pytest.mark.parametrize(
    "sheet",
    [
        'text\n"two\nlines"\nplain\n',
        'text\r\n"two\r\nlines"\r\nplain\r\n',
        'text\n" two\nlines "\n\nplain\u00a0\n',
    ],
)
def test_a_spreadsheet_gives_the_clean_texts(sheet):
    table = pd.read_csv(io.StringIO(sheet, newline=""))
    assert read_texts(table)[0] == ["two\nlines", "plain"]
