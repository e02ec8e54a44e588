"""Each remedy that a message about y gives leads to the labels that were meant."""

import ast
import json
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hypclf import GroupedBertClassifier, HypEmoClassifier
from hypclf._inputs.label_names import find_joined
from hypclf._targets.fit_labels import fit_labels

FLAGS = np.array([[0, 1, 0], [1, 1, 0], [0, 0, 1]] * 2)
MARKS = [";", " | ", "#", "+", " & ", "::", "^", "\\", "/", "\n", "\t", "、"]
X = np.random.default_rng(0).normal(size=(6, 3))


def follow(message, y):
    """Evaluate the expression of y with which a message ends."""
    recipe = re.search(r": (y\..*)\.$", str(message), re.DOTALL)[1]
    return eval(recipe, {"y": y, "ast": ast})


def labels_of(y):
    space, targets, _ = fit_labels(y, len(y))
    return [{space.names[label] for label in row.nonzero()[0]} for row in targets.y]


@pytest.mark.parametrize(
    "write",
    [
        lambda row: str(row.tolist()),
        str,
        lambda row: str(row.astype(float)),
        lambda row: str(row.astype(bool)),
        lambda row: str(tuple(row.tolist())),
        lambda row: ";".join(map(str, row)),
    ],
)
def test_printed_rows_of_a_matrix_are_parsed(write):
    y = pd.Series(map(write, FLAGS))
    with pytest.raises(ValueError, match="Parse them") as caught:
        fit_labels(y, len(y))
    parsed = follow(caught.value, y)
    np.testing.assert_array_equal(fit_labels(parsed, len(y))[1].y, FLAGS)


@pytest.mark.parametrize("hierarchy", ["auto", {"all": ["late", "rude", "it's, so"]}])
@pytest.mark.parametrize("write", [str, json.dumps, *(mark.join for mark in MARKS)])
def test_several_labels_in_one_cell_are_split(write, hierarchy):
    lists = [["late", "rude"], ["late"], ["rude", "it's, so"]] * 2
    y = pd.Series(map(write, lists))
    clf = HypEmoClassifier(hierarchy, encoder="precomputed", max_epochs=1)
    if hierarchy == "auto":
        with pytest.warns(UserWarning, match="several labels in one cell") as caught:
            clf.fit(X, y)
        message = caught[0].message
    else:
        with pytest.raises(ValueError, match="not in the hierarchy") as caught:
            clf.fit(X, y)
        message = caught.value
    assert labels_of(follow(message, y)) == list(map(set, lists))


@pytest.mark.parametrize("marks", ["#", " ", "_", "-", ",;"])
def test_any_marks_join_classes(marks):
    lists = [*combinations(["fruit", "tools", "toys", "wine"], 1)]
    lists += combinations(["fruit", "tools", "toys", "wine"], 2)
    y = pd.Series(marks[i % len(marks)].join(row) for i, row in enumerate(lists))
    joined, advice = find_joined(y.tolist())
    assert joined == sorted(y[4:])
    assert labels_of(follow(advice, y)) == list(map(set, lists))


@pytest.mark.parametrize(
    "classes",
    [
        ["billing", "billing/other", "login", "login/other", "login/refund"],
        ["1.1", "1.2", "2.1", "2.3"],
        ["card", "card_arrival", "arrival_time", "Power: dominance", "C++", "C#"],
        ["[other]", "(none)"],
    ],
)
def test_a_name_with_a_mark_in_it_is_not_taken_for_several(classes):
    assert find_joined(classes)[0] == []


@pytest.mark.parametrize(
    ("file", "column"),
    [("naics/titles.csv", "title"), ("occupations/taxonomy.csv.xz", "name")],
)
def test_a_published_taxonomys_names_are_not_taken_for_several(data_dir, file, column):
    assert find_joined(pd.read_csv(data_dir / file)[column].unique())[0] == []


@pytest.mark.parametrize("known", [[], ["fruit", "tools", "nuts, dried"]])
def test_no_recipe_is_given_that_would_cut_a_name(known):
    cells = ["fruit", "tools", "fruit, tools", "nuts, dried", "fruit, nuts, dried"]
    joined, advice = find_joined(cells, known)
    assert "fruit, tools" in joined
    assert advice.endswith("pass lists of names.")


@pytest.mark.parametrize("classes", ["seen", ["fruit", "tools"]])
def test_a_text_with_no_tag_is_told_to_be_an_empty_list(classes):
    y = pd.Series(["fruit|tools", None, "tools"]).str.split("|")
    with pytest.raises(ValueError, match=r"in row 1\. .* no label is \[\]") as caught:
        fit_labels(y, 3, classes=classes)
    assert "drop" not in str(caught.value).lower()
    y[1] = []
    assert labels_of(y) == [{"fruit", "tools"}, set(), {"tools"}]


@pytest.mark.parametrize("hold", [list, np.array, pd.Series, pa.array])
def test_dicts_are_read_as_a_table(hold):
    rows = [{"fruit": 1.0, "tools": 0.0}, {"tools": 1.0, "fruit": 0.0}, {"tools": 1.0}]
    space, targets, _ = fit_labels(hold(rows), 3)
    assert space.names == ("fruit", "tools")
    np.testing.assert_array_equal(targets.loss_input(), [[1, 0], [0, 1], [np.nan, 1]])


def test_dicts_train_and_score_as_their_table_does():
    table = pd.DataFrame(FLAGS, columns=["a", "b", "c"])
    rows, clf = table.to_dict("records"), GroupedBertClassifier(encoder="precomputed")
    expected = clf.set_params(random_state=0).fit(X, table).predict_proba(X)
    np.testing.assert_array_equal(clf.fit(X, rows).predict_proba(X), expected)
    assert clf.score(X, rows) == clf.score(X, table)


@pytest.mark.parametrize(("y", "is_offered"), [([1, "2"], True), ([1, "two"], False)])
def test_a_conversion_is_offered_only_if_every_cell_takes_it(y, is_offered):
    with pytest.raises(ValueError, match="only strings or only whole") as caught:
        fit_labels(y, 2)
    assert ("astype(int)" in str(caught.value)) == is_offered


def test_no_recipe_is_given_that_would_join_the_names_of_a_printed_array():
    y = [str(np.array(row)) for row in [["late", "rude"], ["late"]] * 3]
    with pytest.warns(UserWarning, match=r"and not their printed form\.$"):
        GroupedBertClassifier(encoder="precomputed", max_epochs=1).fit(X, y)


@pytest.mark.parametrize(
    ("classes", "y"),
    [
        ([0, 1, 2], [2, -1, 0]),
        ([0, 1, 2], np.array([2.0, -1.0, 0.0])),
        ([0, 1, 2], pd.array([2, -1, 0], dtype="Int64")),
        (["a", "b", "c"], np.array(["c", -1, "a"], dtype=object)),
        (["a", "b", "c"], np.array(["c", -1, "a"])),
    ],
)
def test_minus_one_is_unlabelled_as_in_scikit_learn(classes, y):
    _, targets, _ = fit_labels(y, 3, classes=classes)
    assert targets.is_labelled.tolist() == [True, False, True]
    assert targets.y.tolist() == [2, -1, 0]


def test_minus_one_is_a_class_where_it_is_listed():
    _, targets, _ = fit_labels([1, -1], 2, classes=[-1, 0, 1])
    assert targets.y.tolist() == [2, 0]


def test_a_code_that_is_no_class_is_not_told_to_become_a_string():
    with pytest.raises(ValueError, match="not in classes: '7'") as caught:
        fit_labels([0, 7], 2, classes=[0, 1, 2])
    assert "str" not in str(caught.value)


def test_numbers_that_name_nodes_are_found_as_the_advice_spells_them():
    clf = HypEmoClassifier({"1": ["11", "12"]}, encoder="precomputed", max_epochs=1)
    y = pd.Series([11.0, 12.0] * 3)
    with pytest.raises(ValueError, match=r"y\.astype\(int\)\.astype\(str\)"):
        clf.fit(X, y)
    assert clf.fit(X, y.astype(int).astype(str)).classes_.tolist() == ["11", "12"]


@pytest.mark.parametrize(
    "pattern",
    ["topic:2000103{}", "LABEL_{}", "http://example.org/topics/10{}", "Class {}"],
)
def test_a_series_of_codes_is_refused_until_it_is_described(pattern, tiny_encoder):
    classes = [pattern.format(number) for number in range(4)]
    clf = HypEmoClassifier(classes=classes, encoder=tiny_encoder)
    with pytest.raises(ValueError, match=r"nor a readable name.*label_descriptions"):
        clf.fit([], [])
    words = ["cross", "glad", "proud", "sad"]
    clf.set_params(label_descriptions=dict(zip(classes, words, strict=True)))
    assert clf.fit([], []).predict(words).tolist() == classes


def test_a_few_numbered_names_among_words_are_readable():
    classes = ["type 1 diabetes", "type 2 diabetes", "asthma", "gout"]
    space, _, _ = fit_labels([], 0, classes=classes)
    assert all(space.phrases(None))
