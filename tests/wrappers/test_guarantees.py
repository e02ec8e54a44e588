"""Each promise, on simulated traffic. Each control shows that a case can break it."""

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier

from hypclf import BackoffClassifier, SelectiveClassifier
from hypclf._wrappers import risk

pytestmark = pytest.mark.filterwarnings("ignore:No threshold can be certified")

N_SETS = 60
MOST_FAILURES = binom.ppf(0.99, N_SETS, 0.1)  # what confidence=0.9 allows
TREE = {"left": ["a"], "right": ["b"]}


class Unsure(ClassifierMixin, BaseEstimator):
    """It says "a", with the doubt that its input gives."""

    def fit(self, X=None, y=None):
        self.classes_ = np.array(["a", "b"])
        return self

    def predict_proba(self, X):
        return np.c_[1 - X[:, 0] / 2, X[:, 0] / 2]


MODEL = FrozenEstimator(Unsure().fit())


def rows(doubts, chances, rng):
    """Return X, and a y for which the model is wrong with these chances."""
    return doubts[:, None], np.where(rng.random(len(doubts)) < chances, "b", "a")


def repeated_texts(n_rows, seed):
    """Of the traffic, 15% is three texts. The model is wrong about the commonest."""
    rng = np.random.default_rng(seed)
    doubts = rng.random(n_rows)
    chances = doubts**3 / 2
    text = rng.choice(4, n_rows, p=[0.09, 0.03, 0.03, 0.85])
    for number, (doubt, chance) in enumerate([(0.5, 1), (0.1, 0), (0.2, 0)]):
        doubts[text == number], chances[text == number] = doubt, chance
    return *rows(doubts, chances, rng), None


def unequal_groups(of_large, of_small):
    """Return a way to draw groups, whose rows are harder by these factors."""

    def draw(n_groups, seed):
        rng = np.random.default_rng(seed)
        sizes = rng.choice([2, 40], n_groups, p=[0.8, 0.2])
        factors = np.where(sizes > 2, of_large, of_small) * rng.gamma(
            4, 1 / 4, n_groups
        )
        groups = np.repeat(np.arange(n_groups), sizes)
        doubts = rng.random(len(groups))
        return *rows(doubts, factors[groups] * doubts**3 / 2, rng), groups

    return draw


TRAFFIC = {
    "repeated texts": (repeated_texts, 1000),
    "large groups are harder": (unequal_groups(4, 1), 400),
    "small groups are harder": (unequal_groups(1, 4), 400),
}


def weights_of(X, groups):
    """Return the weights that count each row once, and each text or group once."""
    if groups is None:
        groups = np.unique(X, return_inverse=True)[1].ravel()
    return np.array([np.ones(len(groups)), 1 / np.bincount(groups)[groups]])


def one_of_each(X, y, groups):
    """A control: only a row of each text or group calibrates."""
    _, firsts = np.unique(X if groups is None else groups, return_index=True)
    return X[firsts], y[firsts], None


def all_apart(X, y, groups):
    """A control: every row calibrates as if it stood alone."""
    return np.c_[X, np.arange(len(X))], y, None


def simulate(wrapper, draw, size, change=None):
    """Return the shares answered, and wrongly so, by row and by group, for each set."""
    X_new, y_new, new_groups = draw(20 * size + 5000, N_SETS)
    weights = weights_of(X_new, new_groups)
    weights /= weights.sum(axis=1, keepdims=True)
    answered, wrong = [], []
    for seed in range(N_SETS):
        X, y, groups = change(*draw(size, seed)) if change else draw(size, seed)
        is_given = 1 - X_new[:, 0] / 2 > wrapper.fit(X, y, groups=groups).threshold_
        answered.append(weights @ is_given)
        wrong.append(weights @ (is_given & (y_new == "b")))
    assert (is_given[:200] == (wrapper.predict(X_new[:200]) == "a")).all()
    return np.array(answered), np.array(wrong)


@pytest.mark.parametrize("name", TRAFFIC)
def test_max_error_holds_by_row_and_by_group(name):
    answered, wrong = simulate(SelectiveClassifier(MODEL), *TRAFFIC[name])
    assert (wrong > 0.05 * answered).any(axis=1).sum() <= MOST_FAILURES
    assert answered.mean() > 0.2


@pytest.mark.parametrize(
    ("name", "control"),
    [
        ("repeated texts", one_of_each),
        ("large groups are harder", one_of_each),
        ("small groups are harder", all_apart),
    ],
)
def test_max_error_fails_if_rows_are_counted_in_one_way(name, control):
    answered, wrong = simulate(SelectiveClassifier(MODEL), *TRAFFIC[name], control)
    assert (wrong > 0.05 * answered).any(axis=1).sum() > MOST_FAILURES


@pytest.mark.parametrize(
    ("draw", "size", "control"),
    [
        (repeated_texts, 500, one_of_each),
        (unequal_groups(6, 1), 30, one_of_each),
        (unequal_groups(1, 6), 30, all_apart),
    ],
)
def test_coverage_holds_by_row_and_by_group(draw, size, control):
    backoff = BackoffClassifier(MODEL, hierarchy=TREE)
    worst = simulate(backoff, draw, size)[1].mean(axis=0).max()
    assert 0.04 < worst < 0.105
    assert simulate(backoff, draw, size, control)[1].mean(axis=0).max() > 0.12


def test_rows_that_the_model_knows_do_not_calibrate_it():
    def draw(n_rows, seed):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (n_rows, 1))
        return X, X[:, 0] + rng.normal(0, 0.4, n_rows) > 0

    def error(coder):
        X, y = draw(2000, 99)
        answers = coder.predict(X)
        is_given = answers != "abstain"
        return np.mean(answers[is_given] != y[is_given])

    memoriser = KNeighborsClassifier(60, weights=lambda far: 1 / (far**0.3 + 1e-9))
    X, y = (np.repeat(part, 3, axis=0) for part in draw(2000, 0))
    coder = SelectiveClassifier(memoriser, calibration_fraction=0.5, random_state=0)
    assert error(coder.fit(X, y)) < 0.05
    by_row = FrozenEstimator(memoriser.fit(X[::2], y[::2]))  # the control
    assert error(SelectiveClassifier(by_row).fit(X[1::2], y[1::2])) > 0.1


def with_copies(chance):
    """Return 1,500 distinct rows, and 300 copies of one that the model is sure of."""
    rng = np.random.default_rng(0)
    doubts = rng.uniform(0.01, 1, 1500)
    chances = np.r_[doubts**3 / 2, [chance] * 300]
    return rows(np.r_[doubts, [0.001] * 300], chances, rng)


def test_a_frequent_confident_mistake_stops_all_answers_and_is_named_as_the_cause():
    with pytest.warns(UserWarning, match="the frequent ones are wrong too often"):
        assert SelectiveClassifier(MODEL).fit(*with_copies(1)).answer_rate_ == 0


def test_a_frequent_right_answer_costs_little():
    X, y = with_copies(0)
    once = SelectiveClassifier(MODEL).fit(X[:1501], y[:1501]).answer_rate_
    assert once - 0.02 < SelectiveClassifier(MODEL).fit(X, y).answer_rate_ <= once


@pytest.mark.parametrize("seed", range(3))
def test_the_effective_size_is_that_of_the_textbook_formula(seed):
    rng = np.random.default_rng(seed)
    groups = rng.zipf(1.5, 200).clip(max=30)
    is_wrong = rng.random(200) < rng.random(31)[groups]
    curve = risk.error_curve(np.linspace(1, 0.5, 200), is_wrong, groups)
    for n in 30, 100, 200:
        p = is_wrong[:n].mean()
        variance = np.sum(np.bincount(groups[:n], is_wrong[:n] - p) ** 2) / n**2
        assert curve.n_effective[n - 1] == pytest.approx(min(n, p * (1 - p) / variance))


def test_on_distinct_rows_the_two_counts_are_one():
    rng = np.random.default_rng(0)
    curve = risk.error_curve(rng.random(5000), rng.random(5000) < 0.1, np.arange(5000))
    np.testing.assert_allclose(curve.n_effective, curve.n_rows, rtol=1e-12)
    np.testing.assert_allclose(curve.error_by_row, curve.n_errors / curve.n_rows)
