"""Rows that the model has learned do not make its guarantee look better than it is."""

from unittest import mock

import numpy as np
import pytest
from drawn import NAMES, classes
from sklearn.frozen import FrozenEstimator

from hypclf import BackoffClassifier, HypEmoClassifier, SelectiveClassifier
from hypclf._view.view import View

TREE = {"first": list(NAMES[:6]), "second": list(NAMES[6:])}
TEST = classes(500, seed=99, noise=2.5)


def model(seed, **params):
    clf = HypEmoClassifier(TREE, encoder="precomputed", warm_start=True, random_state=0)
    return clf.set_params(**params).fit(*classes(10, seed, noise=2.5))


def error_of(selective):
    answers = selective.predict(TEST[0])
    return np.mean((answers != TEST[1])[answers != "abstain"])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("keep_rows", ["auto", "vectors"])
def test_a_corrected_row_counts_as_it_was_answered_before(seed, keep_rows):
    clf, (X, y) = model(seed, keep_rows=keep_rows), classes(80, seed + 10, noise=2.5)
    wrong = clf.predict(X) != y
    clf.fit(X[wrong], y[wrong])
    selective = SelectiveClassifier(FrozenEstimator(clf), max_error=0.25)
    assert error_of(selective.fit(X, y)) <= 0.25
    backoff = BackoffClassifier(FrozenEstimator(clf), coverage=0.9).fit(X, y)
    parent = np.where(np.isin(TEST[1], TREE["first"]), "first", "second")
    answers = backoff.predict(TEST[0])
    assert (
        np.mean((answers == TEST[1]) | (answers == parent) | (answers == "abstain"))
        > 0.88
    )

    with mock.patch.object(View, "earlier_answers", return_value=None):  # The control.
        assert error_of(selective.fit(X, y)) > 0.3


def test_rows_of_the_first_fit_are_left_out_unless_wrong():
    clf, first, held = model(0), classes(10, 0, noise=2.5), classes(80, 10, noise=2.5)
    selective = SelectiveClassifier(FrozenEstimator(clf), max_error=0.2)
    expected = selective.fit(*held).threshold_
    X, y = map(np.concatenate, zip(first, held, strict=True))
    assert selective.fit(X, y).threshold_ == expected
    y[: len(first[1])] = np.roll(first[1], 1)
    assert selective.fit(X, y).threshold_ > expected
    with pytest.raises(ValueError, match="fitted on all of these rows"):
        selective.fit(*first)
