"""Learning with the real default encoder, on the model-written demo sentences."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from hypclf import GroupedBertClassifier, HypEmoClassifier
from hypclf.datasets import load_demo_emotions

pytestmark = pytest.mark.slow

DEMO = load_demo_emotions()
X, y = np.array(DEMO.data, dtype=object), np.array(DEMO.target, dtype=object)
TURN = pd.Series(y).groupby(y).cumcount().to_numpy()
TEST = X[TURN >= 15], y[TURN >= 15]


def hypemo(**params):
    return HypEmoClassifier(DEMO.hierarchy, classes="leaves", random_state=0, **params)


def test_names_then_unlabelled_rows_then_branches_each_add():
    clf = hypemo(n_trainable_layers=0)
    branches = [DEMO.hierarchy.parents(label)[0] for label in y]
    names, blank, branch = (
        clf.fit(*data).score(X, y) for data in [([], []), (X,), (X, branches)]
    )
    assert 0.4 < names < blank < branch - 0.03


def test_a_fine_tuned_model_takes_corrections_and_predicts_a_class_with_no_rows():
    rows = (TURN < 8) & (y != "lonely")
    clf = hypemo(warm_start=True).fit(X[rows], y[rows])
    before = clf.score(*TEST)
    assert np.mean(clf.predict(X[y == "lonely"]) == "lonely") > 0.3

    wrong = (TURN < 15) & (clf.predict(X) != y)
    clf.fit(X[wrong], y[wrong])
    assert clf.score(X[wrong], y[wrong]) >= 0.9
    assert clf.score(*TEST) > before - 0.005


def test_tags_are_predicted_from_their_names_alone():
    Y = pd.get_dummies(y, dtype=int)
    predicted = GroupedBertClassifier(random_state=0).fit([], Y[:0]).predict(X)
    assert predicted.any(axis=1).all()
    assert f1_score(Y, predicted, average="macro") > 0.4
