"""Lists of names as y, ancestors that follow their labels, and micro F1."""

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score

import hypclf
from hypclf import HypEmoClassifier


@pytest.mark.parametrize(
    "container", [list, pd.Series, lambda rows: [*map(set, rows)], polars.Series]
)
def test_lists_of_names_give_the_model_that_the_matrix_does(
    classifier, texts, indicator, container
):
    lists = container([list(indicator.columns[row == 1]) for row in indicator.values])
    expected = clone(classifier.set_params(max_epochs=1)).fit(texts, indicator)
    classifier.fit(texts, lists)
    assert classifier.label_names_.tolist() == list(indicator)
    np.testing.assert_array_equal(classifier.predict(texts), expected.predict(texts))
    assert classifier.score(texts[:3], lists[:3]) == expected.score(
        texts[:3], indicator[:3]
    )


def noisy(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    chance = X + rng.logistic(size=X.shape) > [0, 1, 3, 4]
    return X, pd.DataFrame(chance, columns=["glad", "proud", "sad", "cross"])


def test_a_label_brings_an_ancestor_that_always_came_with_it(tree, tmp_path):
    X, Y = noisy(600, 0)
    Y = Y.assign(warm=Y.glad | Y.proud, cold=Y.cross)  # "sad" occurs without "cold".
    thresholds = {
        "glad": 0.2,
        "proud": 0.2,
        "sad": 0.01,
        "cross": 1,
        "warm": 0.9,
        "cold": 0.9,
    }
    clf = HypEmoClassifier(tree, encoder="precomputed", threshold=thresholds).fit(X, Y)
    hypclf.save(clf, tmp_path / "model")
    found = pd.DataFrame(hypclf.load(tmp_path / "model").predict(X), columns=Y.columns)

    assert (clf.predict_proba(X)[found.glad == 1, 4] < 0.9).any()
    assert (found.warm >= found[["glad", "proud"]].max(axis=1)).all()
    assert (found.sad > found.cold).any()
    np.testing.assert_array_equal(clf.decision_function(X) > 0, found)


def test_micro_thresholds_come_near_the_best_micro_f1():
    (X, Y), (X_new, Y_new) = noisy(4000, 0), noisy(20_000, 1)
    clf = HypEmoClassifier(None, encoder="precomputed", random_state=0)
    by_macro = f1_score(Y_new, clf.fit(X, Y).predict(X_new), average="micro")
    clf.set_params(threshold="micro").fit(X, Y)
    proba = clf.predict_proba(X_new)
    best = max(f1_score(Y_new, proba > t, average="micro") for t in np.r_[0.1:0.6:0.05])
    found = f1_score(Y_new, clf.predict(X_new), average="micro")
    assert found > max(best - 0.01, by_macro + 0.005)
