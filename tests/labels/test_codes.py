import io
import re

import numpy as np
import pandas as pd
import pytest

from hypclf import LabelHierarchy

pytestmark = pytest.mark.filterwarnings("error")

from_codes = LabelHierarchy.from_codes
# Each list is model-written, in the manner of a published one: sep, then code > parent.
LISTS = {
    "prefixes": (None, "11 111>11 1111>111 1112>111 21 2111>21"),
    "ranges": (None, "11 111>11 31-33 311>31-33 3111>311 339>31-33 42 421>42"),
    "a range's own codes": (None, "31-33 31>31-33 311>31 312-316>31 313>312-316"),
    "nested ranges": (
        None,
        "A00-B99 A00-A09>A00-B99 A00>A00-A09 A00.1>A00 A09>A00-A09 B20>A00-B99",
    ),
    "an outline": (".", "1 1.1>1 1.10>1 1.10.2>1.10 10 10.1>10"),
    "closing stops": (None, "1. 1.1.>1. 1.10.>1. 10. 10.1.>10."),
    "a stop within": ("", "01 01.1>01 01.11>01.1 01.12>01.1 02 02.1>02"),
    "dashes": ("-", "10 10-20>10 10-30>10 20 20-30>20 20-40>20"),
    "one reading": (None, "A A.1>A A.2>A B B.1>B"),
}


def parse(listed):
    parents = dict(entry.partition(">")[::2] for entry in listed.split())
    return [*parents], LabelHierarchy([(up, c) for c, up in parents.items() if up])


@pytest.mark.parametrize("name", LISTS)
def test_a_list_in_any_order_gives_its_tree(name):
    sep, listed = LISTS[name]
    codes, expected = parse(listed)
    for seed in range(3):
        shuffled = np.random.default_rng(seed).permutation(codes)
        assert from_codes(shuffled, sep) == expected


@pytest.mark.parametrize("name", [name for name in LISTS if LISTS[name][0] is not None])
def test_two_readings_are_refused_and_the_right_one_is_offered(name):
    sep, listed = LISTS[name]
    with pytest.raises(ValueError, match=re.escape(f"pass sep={sep!r}")):
        from_codes(parse(listed)[0])


def test_every_container_and_untidy_cells_give_the_same(as_column):
    codes, expected = parse(LISTS["ranges"][1])
    assert from_codes(as_column([f" {codes[0]} ", None, "", *codes])) == expected


@pytest.mark.parametrize(
    "hold",
    [set, iter, dict.fromkeys, pd.DataFrame, lambda c: dict(zip(c, c, strict=True))],
)
def test_a_mapping_gives_its_keys_and_a_table_its_one_column(hold):
    codes, expected = parse(LISTS["ranges"][1])
    assert from_codes(hold(codes)) == expected


@pytest.mark.parametrize("dash", ["\N{EN DASH}", " - "])
def test_a_range_may_be_typeset(dash):
    assert from_codes([f"31{dash}33", "321", "331"]).roots == (f"31{dash}33",)


def test_numbers_are_taken_where_they_can_have_lost_nothing():
    expected = from_codes(["11", "111", "31-33", "311"])
    assert from_codes([11, 111.0, "31-33", 311]) == expected


@pytest.mark.parametrize(
    "listed", ["01 0101 10 1001", "0 01 011 1 11 111", "1 1.1 1.2 1.10"]
)
def test_numbers_that_lost_zeros_are_refused_until_they_are_read_as_text(listed):
    def read(**options):
        sheet = io.StringIO("\n".join(["code", *listed.split()]))
        return from_codes(pd.read_csv(sheet, **options), "." if "." in listed else None)

    with pytest.raises(ValueError, match="dtype=str"):
        read()
    assert set(read(dtype=str).nodes) == set(listed.split())


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (["11-0000", "11-1000", "11-1011"], "flat"),
        (["1000", "1100", "1110"], "padded"),
        ([], "missing"),
        (["1-3", "2-4", "21"], "overlap"),
        ("11", "one column"),
        (pd.DataFrame({"code": ["1", "11"], "title": ["a", "b"]}), "one column"),
    ],
)
def test_a_list_that_gives_no_tree_is_refused(codes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        from_codes(codes)


def test_a_lone_code_is_doubted_only_if_it_is_unlike_the_others():
    codes = ["11", "111", "112", "21", "211", "212"]
    assert "99" in from_codes([*codes, "99"]).leaves
    with pytest.warns(UserWarning, match="unlike the rest.*'A', 'Source: a list'"):
        from_codes(["A", *codes, "Source: a list"])


def test_naics_has_its_sectors_and_only_six_digit_leaves(data_dir):
    codes = pd.read_csv(data_dir / "naics" / "titles.csv", dtype=str)["code"]
    hierarchy = from_codes(codes)
    assert len(hierarchy.roots) == 20
    assert set(hierarchy.leaves) == set(codes[codes.str.len() == 6])
    assert hierarchy.ancestors("332111") == ("31-33", "332", "3321", "33211")
