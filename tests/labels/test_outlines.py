"""Staircases and merged cells: tables that write each parent once."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypclf import LabelHierarchy

pytestmark = pytest.mark.filterwarnings("error")

TREE = LabelHierarchy(
    {
        "mining": {"coal": ["hard coal", "lignite"], "quarries": []},
        "fishing": {"trawling": [], "farming": ["trout"]},
    }
)
STAIRCASE = [
    ["mining", "", ""],
    ["", "coal", ""],
    ["", "", "hard coal"],
    ["", "", ""],
    ["", "", "lignite"],
    ["", "quarries", ""],
    ["fishing", "", ""],
    ["", "trawling", ""],
    ["", "farming", ""],
    ["", "", "trout"],
]
MERGED = [
    ["mining", "coal", "hard coal"],
    ["", "", "lignite"],
    ["", "quarries", ""],
    ["fishing", "trawling", ""],
    ["", "farming", "trout"],
]
CONTAINERS = {
    "lists": list,
    "empty strings": pd.DataFrame,
    "missing values": lambda rows: pd.DataFrame(rows).mask(lambda cells: cells == ""),
    "a margin": lambda rows: pd.DataFrame([["", *row] for row in rows]),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("rows", [STAIRCASE, MERGED], ids=["staircase", "merged"])
def test_leading_empty_cells_stand_for_the_row_above(rows, container):
    table = CONTAINERS[container](rows)
    assert LabelHierarchy.from_paths(table) == TREE
    assert "fishing/farming/trout" in LabelHierarchy.from_paths(table, sep="/")


@pytest.mark.filterwarnings("ignore:The hierarchy")
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=4), min_size=1))
def test_any_tree_reads_the_same_as_paths_staircase_and_merged_cells(codes):
    nodes = {tuple(code[:n]) for code in codes for n in range(1, len(code) + 1)}
    paths = [[str(node[: n + 1]) for n in range(len(node))] for node in sorted(nodes)]
    staircase = [[None] * (len(path) - 1) + path[-1:] for path in paths]
    leaves = [path for path in paths if not any(p[:-1] == path for p in paths)]
    merged = [
        [None if name in above else name for name in path]
        for above, path in zip([[], *leaves], leaves, strict=False)
    ]
    expected = LabelHierarchy.from_paths(paths)
    assert LabelHierarchy.from_paths(staircase) == expected
    assert LabelHierarchy.from_paths(merged) == expected


def test_a_step_that_skips_a_level_stays_in_its_own_branch():
    rows = [*STAIRCASE[:7], ["", "", "cod"], ["", "", "crab"]]
    assert LabelHierarchy.from_paths(rows).children("fishing") == ("cod", "crab")


@pytest.mark.parametrize(
    ("rows", "shown"),
    [
        ([["", "coal"], ["fishing", "cod"]], r"Row 0.*\[None, 'coal'\]"),
        ([["a", "b", "c"], ["a", "", "d"]], r"Row 1.*\['a', None, 'd'\]"),
        ([["A", "", "Mining"], ["", "05", "Coal"]], r"Row 0.*\['A', None, 'Mining'\]"),
    ],
)
def test_a_gap_that_could_mean_two_things_is_shown(rows, shown):
    with pytest.raises(ValueError, match=shown):
        LabelHierarchy.from_paths(pd.DataFrame(rows))


def test_a_sample_is_labelled_by_its_own_row_or_not_at_all():
    labels = LabelHierarchy.labels_from_paths(pd.DataFrame(MERGED))
    assert labels.tolist() == ["hard coal", "lignite", "quarries", "trawling", "trout"]
    with pytest.raises(ValueError, match=r"Row 1.*\[None, None, 'lignite'\]"):
        LabelHierarchy.labels_from_paths(MERGED, sep="/")
    with pytest.raises(ValueError, match="rows are empty: 3"):
        LabelHierarchy.labels_from_paths(STAIRCASE)
