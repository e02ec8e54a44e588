"""Doing what a message says gives the right tree."""

import io
import re

import networkx as nx
import pandas as pd
import pytest

from hypclf import LabelHierarchy
from hypclf._labels import graph

pytestmark = pytest.mark.filterwarnings("error")

ROWS = [("bank", "pin"), ("bank", "loan"), ("trip", "visa"), ("trip", "hotel")]
TABLE = pd.DataFrame(ROWS, columns=["domain", "intent"])
BODY = "bank,pin\nbank,loan\ntrip,visa\ntrip,hotel\n"
CSV = "domain,intent\n" + BODY
GROUPED = TABLE.groupby("domain")["intent"].apply(tuple)
STEPS = "a,b\nbank,\n,pin\n,loan\ntrip,\n,visa\n,hotel\n"
MERGED = "a,b\nbank,pin\n,loan\ntrip,visa\n,hotel\n"
pairs, paths = LabelHierarchy, LabelHierarchy.from_paths


def read_csv(text, **options):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False, **options)


def complains(advice):
    """Expect the advice in an error, or in a warning, which here is an error too."""
    return pytest.raises((ValueError, TypeError, UserWarning), match=re.escape(advice))


@pytest.mark.parametrize("read", [pairs, paths])
@pytest.mark.parametrize(
    ("text", "advice", "options"),
    [
        (CSV.replace(",", ";"), "sep", {"sep": ";"}),
        ("Our intents\n" + CSV, "skiprows", {"skiprows": 1}),
        ("Our intents,\n" + CSV, "skiprows", {"skiprows": 1}),
        (BODY, "header=None", {"header": None}),
    ],
)
def test_the_option_of_read_csv_gives_the_tree(read, text, advice, options):
    with complains(advice):
        read(read_csv(text))
    assert read(read_csv(text, **options)) == LabelHierarchy(ROWS)


# For each: the call that goes wrong, its advice, and the call that follows the advice.
REMEDIES = {
    "a file's name": (
        lambda: pairs("intents.csv"),
        "read it with pandas",
        lambda: pairs(read_csv(CSV)),
    ),
    "a header that lacks the last comma": (
        lambda: paths(read_csv("a,b\n" + BODY.replace("\n", ",\n"))),
        "give it as many cells as the rows have",
        lambda: paths(read_csv("a,b,\n" + BODY.replace("\n", ",\n"))),
    ),
    "a repeated header": (
        lambda: pairs(read_csv(CSV + CSV)),
        "repeats the header, drop it",
        lambda: pairs(read_csv(CSV + CSV).drop(4)),
    ),
    "a title among pairs": (
        lambda: pairs([["Our intents"], *ROWS]),
        "If it is a title, drop it",
        lambda: pairs(ROWS),
    ),
    "more columns": (
        lambda: pairs(TABLE.assign(note="new")),
        "select the two columns",
        lambda: pairs(
            TABLE.assign(note="new").set_axis(["parent", "child", "note"], axis=1)
        ),
    ),
    "a staircase as pairs": (
        lambda: pairs(read_csv(STEPS)),
        "use LabelHierarchy.from_paths",
        lambda: paths(read_csv(STEPS)),
    ),
    "merged levels as pairs": (
        lambda: pairs(read_csv(MERGED)),
        "use LabelHierarchy.from_paths",
        lambda: paths(read_csv(MERGED)),
    ),
    "a missing parent": (
        lambda: pairs([*ROWS[:3], (None, "hotel")]),
        "write their parents in",
        lambda: pairs(ROWS),
    ),
    "a missing name in a table of samples": (
        lambda: paths([*ROWS, (None, "loan")], sep="/"),
        "Write the missing names in",
        lambda: paths([*ROWS, ("bank", "loan")]),
    ),
    "a series of pairs": (
        lambda: pairs(pd.Series(ROWS, index=list("abcd"))),
        "For rows, pass series.tolist()",
        lambda: pairs(pd.Series(ROWS, index=list("abcd")).tolist()),
    ),
    "a series of two children each": (
        lambda: pairs(GROUPED),
        "For children, pass series.to_dict()",
        lambda: pairs(GROUPED.to_dict()),
    ),
    "a series of children as paths": (
        lambda: paths(GROUPED.map(list)),
        "For children, pass series.to_dict()",
        lambda: paths(GROUPED.map(list).to_dict()),
    ),
    "an undirected graph": (
        lambda: pairs(nx.Graph(ROWS)),
        "DiGraph whose edges point from parent to child",
        lambda: pairs(nx.DiGraph(ROWS)),
    ),
    "a cycle": (
        lambda: pairs([*ROWS, ("pin", "bank")]),
        "Remove the edge that is wrong",
        lambda: pairs(ROWS),
    ),
    "twins": (
        lambda: pairs([*ROWS, ("Bank", "pin")]),
        "spell them alike",
        lambda: pairs([*ROWS, ("bank", "pin")]),
    ),
    "twins along paths": (
        lambda: paths([*ROWS, ("Bank", "pin")]),
        "spell them alike",
        lambda: paths([*ROWS, ("bank", "pin")]),
    ),
    "child first": (
        lambda: pairs([(child, parent) for parent, child in ROWS]),
        "Pairs are (parent, child)",
        lambda: pairs(ROWS),
    ),
}


@pytest.mark.parametrize("case", REMEDIES)
def test_the_remedy_gives_the_tree(case):
    wrong, advice, followed = REMEDIES[case]
    with complains(advice):
        wrong()
    assert followed() == LabelHierarchy(ROWS)


@pytest.mark.parametrize("container", [list, pd.DataFrame])
def test_levels_given_as_pairs_are_read_by_from_paths(container):
    levels = container([("all", *row) for row in ROWS])
    with complains("use LabelHierarchy.from_paths"):
        LabelHierarchy(levels)
    assert paths(levels) == LabelHierarchy([*ROWS, ("all", "bank"), ("all", "trip")])


def test_a_name_in_two_places_becomes_two_nodes_or_gets_two_parents():
    nested = {"all": {"bank": ["other", "pin"], "trip": ["other", "visa"]}}
    for read in pairs, paths:
        with complains("from_paths(..., sep='/')"):
            read(nested)
    assert paths(nested, sep="/").parents("all/trip/other") == ("all/trip",)
    rows = [*ROWS, ("bank", "visa")]
    with complains("give LabelHierarchy (parent, child) pairs"):
        paths(rows)
    assert pairs(rows).parents("visa") == ("bank", "trip")


def test_a_cycle_ends_when_each_node_has_its_own_name():
    with complains("give each a name of its own"):
        pairs([("joy", "cheer"), ("cheer", "joy")])
    assert pairs([("joy", "cheer"), ("cheer", "joy 2")]).leaves == ("joy 2",)
    nested = {"joy": {"cheer": ["joy"]}}
    with complains("from_paths(mapping, sep='/')"):
        pairs(nested)
    assert paths(nested, sep="/").leaves == ("joy/cheer/joy",)


@pytest.mark.parametrize(
    ("rows", "wrong", "advice", "sep", "leaves"),
    [
        (["a/b", "a/c"], None, "pass sep='/'", "/", ("a/b", "a/c")),
        (["a>b", "a>c"], "/", "Check sep", ">", ("a>b", "a>c")),
        (pd.DataFrame(["a/b", "a/c"]), None, "Check sep", "/", ("a/b", "a/c")),
        ([["disk", "I/O"]], "/", "a sep that no name holds", ">", ("disk>I/O",)),
        ([[1, 1, 2], [1, 2, 2]], None, "pass sep='.'", ".", ("1.1.2", "1.2.2")),
    ],
)
def test_the_right_sep_gives_the_leaves_and_labels(rows, wrong, advice, sep, leaves):
    with complains(advice):
        paths(rows, sep=wrong)
    assert paths(rows, sep=sep).leaves == leaves
    assert tuple(LabelHierarchy.labels_from_paths(rows, sep)) == leaves


def test_a_mapping_for_each_level_gives_the_tree():
    with complains("Use a mapping for each further level"):
        pairs({"all": [["bank", "pin"]]})
    assert pairs({"all": [{"bank": "pin"}]}).ancestors("pin") == ("all", "bank")


def test_samples_without_the_empty_rows_keep_their_labels():
    table = pd.DataFrame([ROWS[0], (None, None), ROWS[2]])
    with complains("empty: 1. Drop them"):
        LabelHierarchy.labels_from_paths(table)
    assert LabelHierarchy.labels_from_paths(table.drop(1)).tolist() == ["pin", "visa"]


def test_the_labels_and_their_ancestors_fit_within_a_limit(monkeypatch):
    monkeypatch.setattr(graph, "MAX_NODES", 4)
    with complains("Keep only your labels and their ancestors"):
        pairs(ROWS)
    assert pairs(ROWS[:2]).leaves == ("loan", "pin")
