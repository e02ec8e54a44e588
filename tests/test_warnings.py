"""Warnings point at the user's line, and a search gives each once."""

import gc
import sys
import warnings
import weakref

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import (
    GridSearchCV,
    cross_val_predict,
    cross_validate,
    learning_curve,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from hypclf import BackoffClassifier, HypEmoClassifier, LabelHierarchy
from hypclf._warnings import one_call

REVERSED = {"glad": "warm", "proud": "warm"}
TOOLS = {
    "search": lambda clf, X, y: GridSearchCV(clf, {"coverage": [0.5, 0.6]}).fit(X, y),
    "cross_validate": cross_validate,
    "cross_val_predict": cross_val_predict,
    "learning_curve": lambda clf, X, y: learning_curve(
        clf, X, y, train_sizes=[0.9, 1.0]
    ),
    "calibration": lambda clf, X, y: CalibratedClassifierCV(clf).fit(X, y),
}


def rows():
    return np.random.default_rng(0).normal(size=(100, 2)), ["glad", "proud"] * 50


def test_a_search_warns_once_at_the_users_line(tiny_encoder, tree, texts, labels):
    flipped = [(child, parent) for parent, child in tree]
    clf = HypEmoClassifier(flipped, encoder=tiny_encoder, max_length=6, max_epochs=1)
    clf.set_params(embedder__max_iter=1)
    search = GridSearchCV(make_pipeline(clf), {"hypemoclassifier__dropout": [0, 0.1]})
    for _ in range(2):  # Another search warns again.
        with warnings.catch_warnings(record=True, action="always") as caught:
            search.set_params(cv=2).fit(texts, labels)
        assert [warning.filename for warning in caught] == [__file__] * 2
        assert "reversed" in str(caught[0].message)
        assert "truncated" in str(caught[1].message)


def test_a_direct_call_warns_at_its_own_line():
    with pytest.warns(UserWarning, match="reversed") as caught:
        LabelHierarchy(REVERSED)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("tool", TOOLS)
def test_each_run_over_folds_warns_once(tool):
    clf = BackoffClassifier(GaussianNB(), hierarchy=REVERSED, coverage=0.5)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(3):
            TOOLS[tool](clf, *rows())
    assert [warning.filename for warning in caught] == [__file__] * 3


def test_one_call_warns_once_even_around_another():
    @one_call()
    def read_twice():
        LabelHierarchy(REVERSED)
        with one_call():
            LabelHierarchy(REVERSED)

    with pytest.warns(UserWarning, match="reversed") as caught:
        [read_twice() for _ in range(3)]
    assert len(caught) == 3


def test_a_warning_changes_no_frame():
    strays = []

    def scoring(estimator, X, y):
        frame = sys._getframe()
        while (frame := frame.f_back) is not None:
            strays.extend(name for name in frame.f_locals if "hypclf" in name)
        return 0

    clf = BackoffClassifier(GaussianNB(), hierarchy=REVERSED, coverage=0.5)
    with pytest.warns(UserWarning, match="reversed"):
        cross_validate(clf, *rows(), scoring=scoring)
    assert not strays


def test_a_warning_keeps_no_data_alive():
    X, y = rows()
    data = weakref.ref(X)
    clf = BackoffClassifier(GaussianNB(), hierarchy=REVERSED, coverage=0.5)
    with pytest.warns(UserWarning, match="reversed"):
        cross_validate(clf, X, y)
    del X
    gc.collect()
    assert data() is None
