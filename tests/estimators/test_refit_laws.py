"""An update is a refit: a model depends on its table of rows, and on nothing else."""

import copy
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from drawn import NAMES, classes, tags
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.base import clone
from tiny_models import LABELS, make_texts

from hypclf import GroupedBertClassifier, HypEmoClassifier
from hypclf._fit import table

PROBES = classes(5, seed=99)[0]
TEXTS = pd.Series(dict(zip(*make_texts(300), strict=True)))  # labels, by distinct text
TEXT_PROBES = make_texts(40, seed=9)[0]
STEPS = st.lists(
    st.sampled_from(["fit", "forget", "merge", "rename", "save"]), max_size=5
)
FEW = settings(
    max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def quick(cls, **params):
    clf = cls(encoder="precomputed", warm_start=True, max_epochs=2, random_state=0)
    if cls is HypEmoClassifier:
        clf.set_params(embedder__max_iter=2)
    return clf.set_params(**params)


def by_name(clf, X):
    proba = pd.DataFrame(clf.predict_proba(X), columns=clf.label_names_)
    return proba.sort_index(axis="columns")


def assert_same_model(found, expected, X=PROBES):
    pd.testing.assert_frame_equal(by_name(found, X), by_name(expected, X), atol=2e-4)


class Ledger:
    """Rows with their present labels, kept the plain way beside a model."""

    def __init__(self, clf, multilabel, seed):
        self.clf, self.multilabel = clf, multilabel
        self.rng = np.random.default_rng(seed)
        self.X, labels = tags(160, seed) if multilabel else classes(12, seed)
        self.labels = [{label} for label in labels]
        if multilabel:
            self.labels = [set(NAMES[row == 1]) for row in labels.to_numpy()]
        self.weights = self.rng.choice([0.5, 1, 3], len(self.X))
        self.given = np.zeros(len(self.X), dtype=bool)
        self.fit(60)

    def rows(self, rows):
        y = [sorted(self.labels[row]) for row in rows]
        y = y if self.multilabel else [label for (label,) in y]
        return self.X[rows], y, self.weights[rows]

    def fit(self, n_rows=12):
        rows = self.rng.permutation(np.flatnonzero(~self.given))[:n_rows]
        self.given[rows] = True
        self.clf.fit(*self.rows(rows))

    def forget(self):
        rows = self.rng.permutation(np.flatnonzero(self.given))[:7]
        self.given[rows] = False
        self.clf.forget(self.X[rows])

    def remap(self, crosswalk):
        self.labels = [{crosswalk.get(x, x) for x in own} for own in self.labels]
        self.clf.fit([], [], crosswalk=crosswalk)

    def merge(self):
        first, second = self.rng.choice(self.clf.label_names_, 2, replace=False)
        self.remap({first: second})

    def rename(self):  # The labels' order stays, as a head's random start follows it.
        label = self.rng.choice(self.clf.label_names_)
        self.remap({label: f"{label}2"})

    def save(self):
        self.clf = pickle.loads(pickle.dumps(self.clf))


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize(
    ("cls", "params"),
    [
        (HypEmoClassifier, {"class_weight": "balanced"}),
        (GroupedBertClassifier, {"keep_rows": "vectors"}),
    ],
)
@FEW
@given(steps=STEPS, seed=st.integers(0, 99))
def test_any_history_ends_as_one_fit_would(cls, params, multilabel, steps, seed):
    ledger = Ledger(quick(cls, **params), multilabel, seed)
    for step in [*steps, "fit"]:
        getattr(ledger, step)()
    rows = np.flatnonzero(ledger.given)
    assert_same_model(ledger.clf, clone(ledger.clf).fit(*ledger.rows(rows)))


@pytest.mark.parametrize("multilabel", [False, True])
@FEW
@given(steps=STEPS, seed=st.integers(0, 99), has_first_rows=st.booleans())
def test_every_kept_row_has_its_latest_label(multilabel, steps, seed, has_first_rows):
    ledger = Ledger(quick(HypEmoClassifier), multilabel, seed)
    if not has_first_rows:
        ledger.clf.forget()
    # No head could learn these labels. Some of their texts had others.
    ledger.labels = list(ledger.rng.permutation(ledger.labels))
    ledger.given[:] = False
    ledger.fit(80)
    for step in steps:
        getattr(ledger, step)()

    X, y, _ = ledger.rows(np.flatnonzero(ledger.given))
    found = ledger.clf.predict(X).tolist()
    if multilabel:
        found = [sorted(ledger.clf.label_names_[np.flatnonzero(row)]) for row in found]
    assert found == y


@pytest.mark.parametrize("keep_rows", ["auto", "vectors", "texts"])
def test_a_frozen_encoder_takes_texts_in_any_order(classifier, keep_rows):
    classifier.set_params(n_trainable_layers=0, warm_start=True, keep_rows=keep_rows)
    classifier.set_params(classes=LABELS, early_stopping=True, validation_fraction=0.3)
    groups = pd.Series(np.arange(len(TEXTS)) // 3, TEXTS.index)
    expected = clone(classifier).fit(TEXTS.index, TEXTS, groups=groups)
    classifier.fit([], [])
    for _, batch in TEXTS[::-1].groupby(TEXTS):
        classifier.fit(batch.index, batch, groups=groups[batch.index])
    assert_same_model(classifier, expected, TEXT_PROBES)


def test_the_seed_of_the_first_fit_is_stored():
    (X, y), clf = classes(8, seed=1), quick(GroupedBertClassifier, random_state=None)
    expected = copy.deepcopy(clf.fit(X[:60], y[:60]))
    assert_same_model(clf.fit(X[60:], y[60:]).forget(X[60:]), expected)


def test_sparse_and_dense_rows_are_the_same_rows():
    X, y = classes(5, seed=1)
    X[X < 0] = 0
    clf = quick(HypEmoClassifier).fit(csr_array(X), y).fit(X[:3], ["l"] * 3)
    assert len(clf.examples_.query("kind == 'row'")) == len(X)
    assert clf.predict(csr_array(X[:3])).tolist() == ["l"] * 3


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("n_layers", [None, 0])
def test_the_first_rows_after_names_give_a_fresh_fit(classifier, multilabel, n_layers):
    classifier.set_params(classes=LABELS, warm_start=True, n_layers=n_layers)
    y = pd.get_dummies(TEXTS.to_numpy()) if multilabel else TEXTS
    expected = clone(classifier).fit(TEXTS.index, y)
    classifier = pickle.loads(pickle.dumps(classifier.fit([], y[:0])))
    assert_same_model(classifier.fit(TEXTS.index, y), expected, TEXT_PROBES)
    assert {epoch["trained"] for epoch in classifier.history_} == {"encoder"}


@pytest.mark.parametrize("keep_rows", ["auto", "vectors"])
@pytest.mark.parametrize("is_first_fit", [True, False])
def test_rows_of_tiny_weight_change_nothing(on_vectors, keep_rows, is_first_fit):
    (X, y), (other_X, other_y) = classes(10, seed=1), classes(30, seed=2)
    other_X, other_y = np.r_[other_X, X], np.roll(np.r_[other_y, y], 1)
    expected = clone(on_vectors.set_params(keep_rows=keep_rows)).fit(X, y)
    tiny = np.full(len(other_y), 1e-9)
    if is_first_fit:
        on_vectors.fit(
            np.r_[X, other_X], np.r_[y, other_y], np.r_[np.ones(len(y)), tiny]
        )
    else:
        on_vectors.fit(X, y).fit(other_X, other_y, tiny)
    assert_same_model(on_vectors, expected, np.r_[PROBES, X])


def test_light_wrong_rows_do_little_harm(on_vectors):
    (X, y), (other_X, other_y), test = (classes(n, n) for n in (10, 30, 100))
    expected = clone(on_vectors).fit(X, y).score(*test)
    weights = np.repeat([1, 1e-3], [len(X), len(other_X)])
    on_vectors.fit(np.r_[X, other_X], np.r_[y, np.roll(other_y, 1)], weights)
    assert on_vectors.score(*test) > expected - 0.02


@pytest.mark.parametrize("keep_rows", ["auto", "vectors", None])
def test_a_tiny_row_leaves_a_fine_tuned_model_as_it_is(classifier, keep_rows):
    classifier.set_params(warm_start=True, keep_rows=keep_rows).fit(TEXTS.index, TEXTS)
    expected = copy.deepcopy(classifier)
    classifier.fit(["so very glad now"], ["sad"], [1e-9])
    assert_same_model(classifier, expected, [*TEXT_PROBES, "so very glad now"])


def test_unjudged_cells_change_nothing(on_vectors):
    (X, Y), (other_X, other_Y) = tags(200, seed=1), tags(30, seed=2)
    expected = clone(on_vectors).fit(X, Y)
    blank = pd.concat([Y[:30], other_Y]) * np.nan
    on_vectors.fit(X[1:], Y[1:]).fit(
        np.r_[X[:1], X[1:31], other_X], pd.concat([Y[:1], blank])
    )
    assert_same_model(on_vectors, expected, np.r_[PROBES, X])


def test_the_largest_classes_are_thinned_and_no_label_is_lost(monkeypatch):
    monkeypatch.setattr(table, "MAX_VECTORS", 120)
    few, many = classes(5, seed=1), classes(150, seed=2, names="ab")
    X, y = map(np.concatenate, zip(few, many, strict=True))
    clf = quick(HypEmoClassifier, keep_rows="vectors")
    expected = clone(clf).fit(X, y)
    for part in np.array_split(np.arange(len(X)), 3):
        clf.fit(X[part], y[part])
    assert_same_model(clf, expected)
    assert clf._model_.rows.vectors.shape[0] == 120
    assert clf.score(X, y) == 1
    # The thinned classes are as common as ever.
    plain = clone(clf).set_params(keep_rows=None).fit(X, y)
    shares = [x.predict_proba(PROBES)[:, :2].sum(axis=1).mean() for x in (clf, plain)]
    assert shares[0] == pytest.approx(shares[1], abs=0.05)


@pytest.mark.parametrize("method", ["predict", "decision_function"])
def test_a_prediction_that_an_update_overtakes_is_the_earlier_models(method):
    X, y = classes(10, seed=1)
    clf = HypEmoClassifier(encoder="precomputed", warm_start=True, random_state=0)
    expected = getattr(clf.fit(X, y), method)(X)

    class SlowRows:
        def __array__(self, dtype=None, copy=None):
            if "z" not in clf.classes_:
                clf.fit([], [], crosswalk={"a": "z"})
            return X

    np.testing.assert_array_equal(getattr(clf, method)(SlowRows()), expected)
    assert "z" in clf.classes_


def test_threads_that_update_one_model_lose_nothing():
    clf = quick(HypEmoClassifier).fit(*classes(3, seed=0))
    batches = [classes(1, seed) for seed in range(1, 5)]
    threads = [threading.Thread(target=clf.fit, args=batch) for batch in batches]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert clf.examples_["update"].value_counts().to_dict() == {0: 36} | dict.fromkeys(
        range(1, 5), 12
    )
