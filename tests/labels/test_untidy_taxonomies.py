"""A taxonomy is never changed in silence."""

import io
import pickle

import pandas as pd
import pytest
from sklearn.base import clone

import hypclf
from hypclf import HypEmoClassifier, LabelHierarchy

pytestmark = pytest.mark.filterwarnings("error")

ROWS = [("bank", "pin"), ("bank", "loan"), ("trip", "visa"), ("trip", "hotel")]
TABLE = pd.DataFrame(ROWS, columns=["domain", "intent"])
CLEAN = LabelHierarchy(ROWS)
CSV = TABLE.to_csv(index=False, lineterminator="\n")


def read_csv(text, **options):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False, **options)


@pytest.mark.parametrize(
    "paths",
    [
        ["1.1.2", "1.2.2"],
        ["A.A.B", "A.B.B"],
        ["II.II.IV", "II.IV.IV"],
        ["01.01.02", "01.02.02"],
    ],
)
def test_the_codes_of_an_outline_stay_distinct(paths):
    columns = pd.DataFrame([path.split(".") for path in paths])
    for form in paths, columns:
        assert LabelHierarchy.labels_from_paths(form, sep=".").tolist() == paths
        assert list(LabelHierarchy.from_paths(form, sep=".").leaves) == paths


def test_integer_columns_stay_distinct_or_are_refused():
    table = pd.DataFrame([[1, 1, 2], [1, 2, 2]])
    assert LabelHierarchy.labels_from_paths(table, ".").tolist() == ["1.1.2", "1.2.2"]
    with pytest.raises(ValueError, match=r"would be one path.*sep='\.'"):
        LabelHierarchy.labels_from_paths(table)
    padded = [[11, 111, 111], [11, 111, None], [11, 112, 1121]]
    assert LabelHierarchy.from_paths(padded).leaves == ("111", "1121")


FORMS = {
    "dicts": lambda: TABLE.to_dict("records"),
    "dicts, one at a time": lambda: iter(TABLE.to_dict("records")),
    "named tuples": lambda: TABLE.itertuples(index=False),
    "named tuples with an index": TABLE.itertuples,
    "arrow": lambda: pytest.importorskip("pyarrow").table(TABLE),
    "datasets": lambda: pytest.importorskip("datasets").Dataset.from_pandas(TABLE),
    "a series of rows": lambda: pd.Series(ROWS),
    "trailing commas": lambda: read_csv(CSV.replace("\n", ",\n")),
    "trailing empty cells": lambda: [[*row, ""] for row in ROWS],
}


@pytest.mark.parametrize("read", [LabelHierarchy, LabelHierarchy.from_paths])
@pytest.mark.parametrize("form", FORMS)
def test_every_container_gives_the_clean_tree(read, form):
    assert read(FORMS[form]()) == CLEAN


@pytest.mark.parametrize(
    "series",
    [
        TABLE.groupby("domain")["intent"].apply(list),
        TABLE.groupby("domain")["intent"].unique(),
        pd.Series({"bank": ["pin", "loan"], "trip": ["visa", "hotel"]}),
    ],
)
def test_a_series_of_lists_gives_the_children_of_its_index(series):
    assert LabelHierarchy(series) == CLEAN


def test_paths_may_be_indexed_by_their_ids():
    assert LabelHierarchy.from_paths(pd.Series(ROWS, index=list("abcd"))) == CLEAN
    assert LabelHierarchy.from_paths(TABLE.set_axis(list("abcd"))) == CLEAN


def test_columns_in_a_dict_or_a_deep_groupby_give_the_clean_tree():
    columns = {"child": TABLE.intent.tolist(), "parent": TABLE.domain.tolist()}
    assert LabelHierarchy(columns) == CLEAN
    deep = TABLE.assign(top="all")[["top", "domain", "intent"]]
    grouped = deep.groupby(["top", "domain"])["intent"].apply(list)
    assert LabelHierarchy(grouped) == LabelHierarchy.from_paths(deep)


def test_rows_as_dicts_give_their_labels():
    labels = LabelHierarchy.labels_from_paths(TABLE.to_dict("records"))
    assert labels.tolist() == TABLE.intent.tolist()


@pytest.mark.parametrize(
    "rows",
    [
        lambda: zip(TABLE.domain, TABLE.intent, strict=True),
        lambda: TABLE.itertuples(index=False),
        lambda: (row for row in ROWS),
    ],
)
def test_an_iterator_fits_twice_clones_and_saves(rows, tmp_path):
    X, y = [[0], [1], [2], [3]], TABLE.intent
    clf = HypEmoClassifier(rows(), encoder="precomputed", max_epochs=1)
    clf.set_params(embedder__max_iter=1).fit(X, y)
    hypclf.save(clf, tmp_path / "model")
    loaded = hypclf.load(tmp_path / "model")
    for other in clf, clone(clf), loaded, pickle.loads(pickle.dumps(clf)):
        assert other.fit(X, y).hierarchy_ == CLEAN


def test_integer_nodes_ask_for_strings():
    clf = HypEmoClassifier([(1, 11), (1, 12)], encoder="precomputed", max_epochs=1)
    y = pd.Series([11, 12])
    with pytest.raises(ValueError, match=r"y\.astype\(int\)\.astype\(str\)"):
        clf.fit([[0], [1]], y)
    assert clf.fit([[0], [1]], y.astype(str)).classes_.tolist() == ["11", "12"]


LINES = [" > ".join(row) for row in ROWS]
IMPLAUSIBLE = {
    "child first, with a lone node": (
        lambda: LabelHierarchy([*(row[::-1] for row in ROWS), ("weather", None)]),
        r"reversed.*'hotel' > \('trip'\)",
    ),
    "a comment": (
        lambda: LabelHierarchy.from_paths(["# Version: 2031-01-01", *LINES], sep=">"),
        r"comment: '# Version: 2031-01-01'.*'bank' > \('bank>loan'",
    ),
    "a title": (
        lambda: LabelHierarchy.from_paths(["Our intents", *LINES], sep=">"),
        "title.*'Our intents'",
    ),
    "the wrong separator": (
        lambda: LabelHierarchy.from_paths(read_csv(CSV.replace(",", ";"))),
        "flat.*sep.*'bank;loan'",
    ),
    "the wrong sep": (lambda: LabelHierarchy.from_paths(LINES, sep="/"), "flat"),
    "leaf first": (
        lambda: LabelHierarchy.from_paths(TABLE[["intent", "domain"]], sep="/"),
        "reversed.*'hotel' > ",
    ),
    "a title above the header": (
        lambda: LabelHierarchy(read_csv("Our intents,\n" + CSV)),
        r"skiprows.*'domain' > \('intent'\)",
    ),
    "a title and a header as rows": (
        lambda: LabelHierarchy.from_paths(read_csv("Intents,\n" + CSV, header=None)),
        "'Intents', 'domain'.*skiprows",
    ),
}


@pytest.mark.parametrize("case", IMPLAUSIBLE)
def test_an_implausible_shape_gets_one_warning_that_shows_its_top(case):
    build, message = IMPLAUSIBLE[case]
    with pytest.warns(UserWarning, match=message) as caught:
        build()
    assert len(caught) == 1


def test_a_title_that_breaks_the_table_names_skiprows():
    with pytest.raises(ValueError, match="skiprows"):
        LabelHierarchy(read_csv("Our intents\n" + CSV))


@pytest.mark.parametrize(
    "rows", [[("other", None), *ROWS], [*ROWS, ("spam", "ads")], [("a", "b")]]
)
def test_a_small_branch_is_no_cause_for_a_warning(rows):
    assert LabelHierarchy.from_paths(rows) == LabelHierarchy(rows)
