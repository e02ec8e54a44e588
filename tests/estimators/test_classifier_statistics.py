"""Weights and probabilities mean what they do in logistic regression."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

from hypclf import GroupedBertClassifier, HypEmoClassifier


def rare_class(n_rows, seed):
    rng = np.random.default_rng(seed)
    y = (np.arange(n_rows) % 200 == 0).astype(int)
    X = rng.normal(size=(n_rows, 16))
    X[:, 0] += 2 * y
    return X, y


@pytest.mark.parametrize("cls", [HypEmoClassifier, GroupedBertClassifier])
@pytest.mark.parametrize("by", ["class", "row"])
def test_balanced_weights_find_a_rare_class(cls, by):
    (X, y), (X_new, y_new) = rare_class(10_000, 0), rare_class(100_000, 1)
    reference = LogisticRegression(class_weight="balanced").fit(X, y)
    clf = cls(encoder="precomputed", random_state=0)
    if by == "class":
        clf.set_params(class_weight="balanced").fit(X, y)
    else:
        clf.fit(X, y, sample_weight=np.where(y, 199, 1))
    found, expected = (recall_score(y_new, c.predict(X_new)) for c in (clf, reference))
    assert found == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("multilabel", [False, True])
def test_weights_move_the_odds_while_fine_tuning(classifier, multilabel):
    # One text in 25 is positive where it says "glad", and one in 100 where "sad".
    X = ["so glad"] * 400 + ["so sad"] * 400
    y = np.r_[np.arange(400) % 25 == 0, np.arange(400) % 100 == 0].astype(int)
    # After six epochs, HypEmo's two probabilities are still too near their mean.
    n_epochs = 12 if isinstance(classifier, HypEmoClassifier) else 6
    classifier.set_params(class_weight={1: 50}, learning_rate=1e-3, max_epochs=n_epochs)
    if multilabel:
        classifier.set_params(threshold=0.5)
        y = np.c_[np.arange(800) % 2, y]
    # Where the four heavy rows fall in the last epoch moves one fit's result by 0.1.
    fits = (classifier.set_params(random_state=seed).fit(X, y) for seed in range(3))
    proba = np.mean([fit.predict_proba(["so glad", "so sad"])[:, 1] for fit in fits], 0)
    np.testing.assert_allclose(proba, [800 / 1184, 200 / 596], atol=0.1)


def test_class_weights_count_in_the_validation_rows():
    X, y = rare_class(2_000, 0)
    clf = HypEmoClassifier(encoder="precomputed", class_weight="balanced", max_epochs=1)
    clf.fit(X, y, X_val=X, y_val=y)
    balanced = recall_score(y, clf.predict(X), average="macro")
    assert clf.history_[0]["valid_score"] == pytest.approx(balanced, abs=1e-6)


@pytest.mark.parametrize("n_rows", [4_000, 12_000])
def test_the_default_loss_learns_the_true_rates(n_rows):
    rates = np.array([0.02, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.98])
    inputs, turn = np.divmod(np.arange(n_rows), n_rows // 8)
    y = turn < rates[inputs] * n_rows / 8
    clf = HypEmoClassifier(encoder="precomputed", random_state=0)
    clf.fit(np.eye(8)[inputs], y)
    np.testing.assert_allclose(clf.predict_proba(np.eye(8))[:, 1], rates, atol=0.05)


def test_the_true_rates_are_learned_under_a_tree(tree):
    rates = np.array([[0.7, 0.1, 0.1, 0.1], [0.05, 0.4, 0.25, 0.3], [0.3, 0.3, 0.4, 0]])
    counts = np.rint(2_000 * rates).astype(int).ravel()
    inputs, codes = np.divmod(np.repeat(np.arange(12), counts), 4)
    y = np.array(["cross", "glad", "proud", "sad"])[codes]
    clf = HypEmoClassifier(tree, encoder="precomputed", random_state=0)
    clf.fit(np.eye(3)[inputs], y)
    np.testing.assert_allclose(clf.predict_proba(np.eye(3)), rates, atol=0.05)
