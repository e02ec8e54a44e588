"""An update teaches a model whose first rows are gone, and does it no damage.

A model that has all its rows is simply refitted, as test_refit_laws.py shows.
"""

import copy
from dataclasses import replace

import numpy as np
import pytest
from drawn import NAMES, classes
from scipy.sparse import csr_array
from sklearn.base import clone
from tiny_models import make_texts

import hypclf

TEST = classes(300, seed=99)


def first_fit(clf, X, y):
    """Fit without keeping the rows, so that stand-ins take their place."""
    return clf.set_params(warm_start=False).fit(X, y).set_params(warm_start=True)


def refit_score(clf, *parts):
    X, y = map(np.concatenate, zip(*parts, strict=True))
    return clone(clf).fit(X, y).score(*TEST)


@pytest.mark.parametrize(("n_each", "names"), [(1, NAMES), (1, "a"), (200, "ab")])
def test_right_rows_of_any_classes_cost_no_accuracy(on_vectors, n_each, names):
    first, new = classes(40, seed=1), classes(n_each, seed=2, names=names)
    before = first_fit(on_vectors, *first).score(*TEST)
    floor = min(before, refit_score(on_vectors, first, new)) - 0.005
    assert on_vectors.fit(*new).score(*TEST) >= floor


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_rounds_of_one_row_a_class_gain_most_of_what_a_refit_does(
    on_vectors, container
):
    parts = [classes(2, seed=1), *(classes(1, seed) for seed in range(2, 12))]
    scores = [first_fit(on_vectors, container(parts[0][0]), parts[0][1]).score(*TEST)]
    scores += [on_vectors.fit(container(X), y).score(*TEST) for X, y in parts[1:]]
    gain = refit_score(on_vectors, *parts) - scores[0]
    assert gain > 0.1
    assert scores[-1] - scores[0] > 0.75 * gain


def test_new_classes_end_near_a_refit(on_vectors):
    old, new = classes(30, 1, names=NAMES[:9]), classes(30, 2, names=NAMES[9:])
    score = first_fit(on_vectors, *old).fit(*new).score(*TEST)
    assert score > refit_score(on_vectors, old, new) - 0.01


def test_corrected_mistakes_stay_corrected_and_cost_nothing(on_vectors, tmp_path):
    before = first_fit(on_vectors, *classes(40, seed=1)).score(*TEST)
    X, y = classes(100, seed=2)
    wrong = np.flatnonzero(on_vectors.predict(X) != y)[:100]
    assert len(wrong) > 50
    on_vectors.fit(X[wrong], y[wrong])
    assert on_vectors.score(X[wrong], y[wrong]) == 1
    assert on_vectors.score(*TEST) > before - 0.005

    hypclf.save(on_vectors, tmp_path / "model")
    clf = hypclf.load(tmp_path / "model")
    for seed in range(3, 8):
        clf.fit(*classes(1, seed))
    assert clf.score(X[wrong], y[wrong]) == 1


def test_the_latest_label_of_a_row_holds(on_vectors):
    row = classes(1, seed=2, names="a")[0]
    first_fit(on_vectors, *classes(40, seed=1))
    for label in "bca":
        assert on_vectors.fit(row, [label]).predict(row).tolist() == [label]


def test_a_loaded_model_updates_as_the_one_in_memory_does(on_vectors, tmp_path):
    hypclf.save(first_fit(on_vectors, *classes(5, seed=1)), tmp_path / "model")
    expected, found = (
        clf.fit(*classes(2, seed=2)).predict_proba(TEST[0])
        for clf in (on_vectors, hypclf.load(tmp_path / "model"))
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_model_without_statistics_is_updated_without_damage(on_vectors):
    before = first_fit(on_vectors, *classes(40, seed=1)).score(*TEST)
    baseline = replace(on_vectors._model_.baseline, statistics=None)
    on_vectors._model_ = replace(on_vectors._model_, baseline=baseline)
    for seed in range(2, 6):
        on_vectors.fit(*classes(1, seed))
    assert on_vectors.score(*TEST) > before - 0.005


def test_rows_with_no_weight_change_nothing(on_vectors):
    first_fit(on_vectors, *classes(10, seed=1))
    (X, y), other = classes(2, seed=2), copy.deepcopy(on_vectors)
    on_vectors.fit(X[:12], y[:12])
    other.fit(X, np.r_[y[:12], y[:11:-1]], sample_weight=np.repeat([1, 0], 12))
    np.testing.assert_allclose(
        other.predict_proba(TEST[0]), on_vectors.predict_proba(TEST[0]), atol=1e-4
    )


def test_a_small_update_leaves_the_encoder_as_it_is(classifier, texts, labels):
    before = classifier.set_params(warm_start=True).fit(texts, labels).transform(texts)
    classifier.fit(texts[:4], labels[:4])
    np.testing.assert_array_equal(classifier.transform(texts), before)
    classifier.fit(*make_texts(200, seed=1))
    assert not np.allclose(classifier.transform(texts), before, atol=1e-3)


def test_corrections_carry_over_to_rows_like_them(on_vectors):
    # Rows of a new kind, drawn as those of "l" are, turn out to belong to "a".
    first_fit(on_vectors, *classes(40, seed=1, names=NAMES[:-1]))
    (X, _), (unseen, _) = (classes(n, n, names="l") for n in (20, 300))
    before = np.mean(on_vectors.predict(unseen) == "a")
    after = np.mean(on_vectors.fit(X, ["a"] * 20).predict(unseen) == "a")
    assert after > before + 0.18


def test_a_new_class_with_one_row_is_predicted(on_vectors):
    first_fit(on_vectors, *classes(5, seed=1, noise=1, names=NAMES[:-1]))
    on_vectors.fit(*classes(1, seed=2, noise=1, names="l"))
    assert on_vectors.score(*classes(300, seed=3, noise=1, names="l")) > 0.97
