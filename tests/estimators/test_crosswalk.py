"""A fitted model follows its labels into a new edition of the taxonomy."""

import numpy as np
import pandas as pd
import pytest
from drawn import NAMES, classes, tags
from sklearn.base import clone

from hypclf import HypEmoClassifier

X_TEST, Y_TEST = classes(200, seed=99)
TREE = {"first": list(NAMES[:6]), "second": list(NAMES[6:])}


def proba_by_name(clf, X=X_TEST):
    return pd.DataFrame(clf.predict_proba(X), columns=clf.label_names_)


@pytest.fixture(params=["auto", "vectors", None])
def keep_rows(request):
    return request.param


@pytest.fixture
def on_vectors(on_vectors, keep_rows):
    return on_vectors.set_params(keep_rows=keep_rows)


@pytest.fixture
def fitted(on_vectors):
    return on_vectors.fit(*classes(30, seed=1))


@pytest.mark.parametrize(
    "form", [dict, pd.Series, lambda pairs: pd.DataFrame(pairs.items())]
)
def test_a_rename_changes_no_probability(fitted, form):
    renames = {"a": "z", "b": "c", "c": "b"}
    expected = proba_by_name(fitted).rename(columns=renames)
    found = proba_by_name(fitted.fit([], [], crosswalk=form(renames)))
    pd.testing.assert_frame_equal(found, expected, check_like=True, atol=1e-5)


def test_a_merged_class_has_the_answers_of_its_parts(fitted):
    was_part = np.isin(fitted.predict(X_TEST), list("abc"))
    expected = proba_by_name(fitted)[list("abc")].sum(axis=1)
    fitted.fit([], [], crosswalk=dict.fromkeys("abc", "abc"))
    np.testing.assert_allclose(proba_by_name(fitted)["abc"], expected, atol=1e-5)
    assert np.mean(fitted.predict(X_TEST[was_part]) == "abc") >= 0.97
    assert np.mean(fitted.predict(X_TEST[~was_part]) == "abc") < 0.02


def test_a_class_is_dropped_by_mapping_it_to_none(fitted):
    before = fitted.predict(X_TEST)
    after = fitted.fit([], [], crosswalk={"a": None}).predict(X_TEST)
    assert fitted.classes_.tolist() == list(NAMES[1:])
    np.testing.assert_array_equal(after[before != "a"], before[before != "a"])


def test_a_split_shares_out_the_probability_and_learns_its_parts(on_vectors):
    X, y = classes(30, seed=1)
    on_vectors.fit(X, np.where(np.isin(y, ["a", "b"]), "ab", y))
    whole = proba_by_name(on_vectors)["ab"]
    parts = proba_by_name(on_vectors.fit([], [], crosswalk={"ab": ["a", "b"]}))
    # A model that has its rows is refitted. Any other keeps its head.
    tolerance = 1e-3 if on_vectors.keep_rows is None else 0.05
    assert np.abs(parts["a"] + parts["b"] - whole).mean() < tolerance

    new, others = classes(10, seed=2, names="ab"), ~np.isin(y, ["a", "b"])
    refit = clone(on_vectors).fit(np.r_[X[others], new[0]], np.r_[y[others], new[1]])
    score = on_vectors.fit(*new).score(X_TEST, Y_TEST)
    assert score > refit.score(X_TEST, Y_TEST) - 0.02


def test_a_leaf_that_gains_children_is_split():
    clf = HypEmoClassifier(TREE, encoder="precomputed", warm_start=True, random_state=0)
    clf.fit(*classes(10, seed=1)).set_params(hierarchy={**TREE, "a": ["a1", "a2"]})
    assert clf.fit([], []).classes_.tolist() == ["a1", "a2", *NAMES[1:]]


@pytest.mark.parametrize(
    "edition", [{"first": TREE["first"]}, {**TREE, "first": ["z", *NAMES[1:6]]}]
)
def test_a_hierarchy_that_lacks_a_trained_class_needs_a_crosswalk(edition):
    clf = HypEmoClassifier(TREE, encoder="precomputed", warm_start=True, random_state=0)
    expected = clf.fit(*classes(10, seed=1)).predict_proba(X_TEST)
    with pytest.raises(ValueError, match="crosswalk"):
        clf.set_params(hierarchy=edition).fit(*classes(1, seed=2, names="b"))
    np.testing.assert_array_equal(clf.predict_proba(X_TEST), expected)


@pytest.mark.parametrize(
    ("crosswalk", "message"),
    [
        ({"y": "z"}, "has none of them"),
        ({"a": "z", "B": "y"}, "'B'"),
        ([("a", "b", "c")], "select two columns"),
    ],
)
def test_a_crosswalk_that_does_not_fit_is_refused(fitted, crosswalk, message):
    with pytest.raises(ValueError, match=message):
        fitted.fit([], [], crosswalk=crosswalk)


def test_a_crosswalk_needs_a_fitted_model(on_vectors):
    with pytest.raises(ValueError, match="crosswalk"):
        on_vectors.fit(*classes(2, seed=1), crosswalk={"a": "z"})


def test_tags_are_renamed_and_merged(on_vectors):
    X, _ = tags(1000, seed=9)
    on_vectors.fit(*tags(400, seed=1))
    expected = proba_by_name(on_vectors, X).rename(columns={"a": "z"})
    found = proba_by_name(on_vectors.fit([], [], crosswalk={"a": "z"}), X)
    pd.testing.assert_frame_equal(found, expected, check_like=True, atol=1e-5)

    had_part = on_vectors.predict(X)[:, np.isin(on_vectors.label_names_, ["b", "c"])]
    on_vectors.fit([], [], crosswalk={"b": "bc", "c": "bc"})
    has = on_vectors.predict(X)[:, on_vectors.label_names_ == "bc"].ravel()
    np.testing.assert_array_equal(has, had_part.any(axis=1))


def test_dropping_a_tag_changes_no_other(on_vectors):
    X = 0.5 * tags(1000, seed=9)[0]  # Many get only their likeliest label.
    on_vectors.fit(*tags(400, seed=1))
    labels, proba = on_vectors.predict(X), on_vectors.predict_proba(X)
    on_vectors.fit([], [], crosswalk={"a": None})
    np.testing.assert_array_equal(on_vectors.predict(X), labels[:, 1:])
    np.testing.assert_allclose(on_vectors.predict_proba(X), proba[:, 1:], atol=1e-6)


def test_the_parts_of_a_split_tag_are_given_where_the_whole_was(on_vectors):
    X, rows = tags(500, seed=9)[0], tags(400, seed=1)
    # No row says which part it has, so the head must be sure without their vote.
    head = clone(on_vectors).set_params(keep_rows=None).fit(*rows)
    whole = head.predict_proba(X)[:, 0] > 0.9
    on_vectors.fit(*rows).fit([], [], crosswalk={"a": ["a1", "a2"]})
    parts = on_vectors.predict(X)[:, np.isin(on_vectors.label_names_, ["a1", "a2"])]
    assert whole.sum() > 20
    assert parts[whole].any(axis=1).all()
    assert parts.any(axis=1).mean() < 0.2


@pytest.mark.parametrize("keep_rows", ["auto", None])
def test_a_merged_class_keeps_its_parts_through_later_rows(keep_rows):
    clf = HypEmoClassifier(encoder="precomputed", keep_rows=keep_rows, warm_start=True)
    clf.set_params(random_state=0).fit(*classes(30, seed=1))
    truth = np.where(np.isin(Y_TEST, list("abc")), "abc", Y_TEST)
    before = clf.fit([], [], crosswalk=dict.fromkeys("abc", "abc")).score(X_TEST, truth)
    clf.fit(*classes(1, seed=2, names=NAMES[3:]))
    assert clf.score(X_TEST, truth) > before - (0.005 if keep_rows is None else 0.03)
