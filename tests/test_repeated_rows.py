"""A repeated row never vouches for itself, in any of the tools that hold rows out."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from hypclf import BackoffClassifier, HypEmoClassifier
from hypclf._targets.split import find_groups
from hypclf.inspection import label_issues

CLASSES = np.array([f"c{number}" for number in range(20)], dtype=object)
TREE = {f"branch {number}": list(CLASSES[number::4]) for number in range(4)}


def draw(n_rows, seed):
    """Classes that overlap, in so many dimensions that a model can learn each row."""
    codes = np.resize(np.arange(20), n_rows)
    centres = 0.3 * np.random.default_rng(0).normal(size=(20, 100))
    noise = np.random.default_rng([1, seed]).normal(size=(n_rows, 100))
    return centres[codes] + noise, CLASSES[codes]


def coverage(backoff, X, y):
    pairs = zip(backoff.predict(X), y, strict=True)
    return np.mean(
        [
            answer in (label, "abstain", "unknown", *backoff.hierarchy_.parents(label))
            for answer, label in pairs
        ]
    )


def memoriser():
    return KNeighborsClassifier(15, weights="distance")


@pytest.mark.parametrize("how", ["identical", "groups", "routed groups"])
def test_a_back_off_covers_and_rejects_what_was_asked(how):
    covered, rejected = [], []
    for seed in range(12):
        X, y = (part.repeat(4, axis=0) for part in draw(300, seed))
        more = {}
        if how != "identical":
            X = X + np.random.default_rng(seed).normal(0, 1e-3, X.shape)
            more = {"groups": np.arange(300).repeat(4)}
        backoff = BackoffClassifier(
            memoriser(), hierarchy=TREE, reject_fraction=0.05, random_state=seed
        )
        with config_context(enable_metadata_routing=how == "routed groups"):
            (make_pipeline(backoff) if how == "routed groups" else backoff).fit(
                X, y, **more
            )
        X_new, y_new = draw(500, 100 + seed)
        covered.append(coverage(backoff, X_new, y_new))
        rejected.append(np.mean(backoff.predict(X_new) == "unknown"))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)
    assert np.mean(rejected) == pytest.approx(0.05, abs=0.03)


def test_repeats_do_not_count_as_more_calibration_rows():
    frozen = FrozenEstimator(memoriser().fit(*draw(300, 0)))
    backoff = BackoffClassifier(frozen, hierarchy=TREE)
    X, y = draw(30, 1)
    expected = backoff.fit(X, y).threshold_
    assert backoff.fit(X.repeat(5, axis=0), y.repeat(5)).threshold_ == expected
    with pytest.raises(ValueError, match="at least 9 calibration rows; got 8"):
        backoff.fit(X[:8].repeat(5, axis=0), y[:8].repeat(5))


def test_validation_scores_as_new_rows_do():
    X, y = (part.repeat(4, axis=0) for part in draw(100, 0))
    clf = HypEmoClassifier(TREE, encoder="precomputed", early_stopping=True)
    clf.set_params(validation_fraction=0.4, random_state=0).fit(X, y)
    best = max(epoch["valid_score"] for epoch in clf.history_)
    assert best == pytest.approx(clf.score(*draw(2000, 1)), abs=0.2)
    assert best < 0.8


def test_a_wrong_label_is_found_however_often_it_is_repeated():
    X, y = draw(400, 0)
    y[0] = "c1"
    rows = np.r_[np.arange(400), [0] * 5]
    issues = label_issues(memoriser(), X[rows], y[rows]).set_index("row")
    assert issues.loc[[0, *range(400, 405)], "score"].min() > 0.7


@pytest.mark.parametrize(
    "X",
    [
        ["so glad", "sad", " So  glad"],
        pd.array(["so glad", "sad", "so glad"], dtype="string"),
        pd.DataFrame({"a": ["x", "x", "x"], "b": [np.nan, 1, np.nan]}),
        [("a", "b"), ("b", "a"), ("A", "b")],
        [{"a": 1}, {"a": 2}, {"a": 1}],
        np.array([[1.0, 2], [2, 1], [1, 2]]),
        csr_array([[0, 2], [2, 0], [0, 2]]),
    ],
)
def test_identical_rows_are_found_in_any_container(X):
    assert find_groups(X).tolist() == [0, 1, 0]
