"""Several labels a row: few rows, cells that nobody judged, and updates."""

import numpy as np
import pandas as pd
import pytest
from drawn import NAMES, tags
from sklearn.base import clone
from sklearn.metrics import f1_score, get_scorer
from sklearn.model_selection import GridSearchCV, KFold

from hypclf import GroupedBertClassifier, HypEmoClassifier

X_TEST, Y_TEST = tags(2000, seed=99)


def f1_by_label(clf):
    predicted = pd.DataFrame(clf.predict(X_TEST), columns=clf.label_names_)
    names = [name for name in NAMES if name in predicted]
    return pd.Series(f1_score(Y_TEST[names], predicted[names], average=None), names)


def with_gaps(Y, share=0.5):
    return Y.where(np.random.default_rng(0).random(Y.shape) >= share)


def test_few_rows_give_about_as_many_labels_as_are_right(on_vectors):
    predicted = on_vectors.fit(*tags(60, seed=1)).predict(X_TEST)
    assert predicted.sum() == pytest.approx(Y_TEST.to_numpy().sum(), rel=0.25)
    assert f1_by_label(on_vectors).mean() > 0.7


def test_listed_tags_keep_the_order_by_which_scorers_compare(on_vectors):
    (X, Y), order = tags(200, seed=1), list(NAMES[::-1])
    on_vectors.set_params(classes=list(NAMES)).fit(X, Y[order])
    found = get_scorer("f1_macro")(on_vectors, X_TEST, Y_TEST[order])
    assert found == pytest.approx(on_vectors.score(X_TEST, Y_TEST))
    on_vectors.fit(X[:2], [["a"], ["b"]])
    assert on_vectors.label_names_.tolist() == order


def test_every_text_gets_a_label_only_if_every_row_had_one(on_vectors):
    (X, Y), vague = tags(200, seed=1), np.random.default_rng(0).normal(size=(500, 32))
    predicted = on_vectors.fit(X, Y).predict(vague)
    assert predicted.any(axis=1).all()
    np.testing.assert_array_equal(on_vectors.decision_function(vague) > 0, predicted)

    fixed = clone(on_vectors).set_params(threshold=0.5).fit(X, Y)
    assert not fixed.predict(vague).any(axis=1).all()
    X[:40], Y[:40] = vague[:40], 0
    assert not clone(on_vectors).fit(X, Y).predict(vague).any(axis=1).all()


def test_a_cell_that_was_not_judged_is_not_a_no(on_vectors):
    X, Y = tags(600, seed=1)
    half_the_rows = f1_by_label(clone(on_vectors).fit(X[:300], Y[:300])).mean()
    proba = on_vectors.fit(X, with_gaps(Y)).predict_proba(X_TEST)
    assert proba.sum() == pytest.approx(Y_TEST.to_numpy().sum(), rel=0.15)
    assert f1_by_label(on_vectors).mean() > half_the_rows - 0.02


@pytest.mark.parametrize("dtype", ["Int64", "boolean", object])
def test_every_kind_of_missing_cell_means_the_same(on_vectors, dtype):
    X, Y = tags(100, seed=1)
    expected = clone(on_vectors).fit(X, with_gaps(Y)).predict_proba(X_TEST)
    found = on_vectors.fit(X, with_gaps(Y).astype(dtype)).predict_proba(X_TEST)
    np.testing.assert_array_equal(found, expected)


def test_score_leaves_out_the_cells_that_were_not_judged(on_vectors):
    Y = with_gaps(Y_TEST)
    predicted = on_vectors.fit(*tags(100, seed=1)).predict(X_TEST)
    expected = [
        f1_score(Y[name].dropna(), predicted[Y[name].notna(), column])
        for column, name in enumerate(NAMES)
    ]
    assert on_vectors.score(X_TEST, Y) == pytest.approx(np.mean(expected))


def test_a_search_takes_cells_that_were_not_judged(on_vectors):
    X, Y = tags(300, seed=1)
    search = GridSearchCV(
        on_vectors, {"dropout": [0.1]}, cv=KFold(2), error_score="raise"
    )
    assert search.fit(X, with_gaps(Y, 0.2)).best_score_ > 0.7


def test_a_new_label_with_only_positive_rows_ends_near_a_refit(on_vectors):
    X, Y = tags(600, seed=1)
    new = Y["l"] == 1
    refit = f1_by_label(clone(on_vectors).fit(X, Y))
    before = f1_by_label(on_vectors.fit(X[~new], Y[~new].drop(columns="l")))
    after = f1_by_label(on_vectors.fit(X[new][:30], Y[new][:30][["l"]]))
    assert after["l"] > refit["l"] - 0.1
    assert after[:-1].mean() > before.mean() - 0.01


def test_columns_that_an_update_lacks_are_not_judged(on_vectors):
    before = f1_by_label(on_vectors.fit(*tags(600, seed=1)))
    X, Y = tags(300, seed=2)
    after = f1_by_label(on_vectors.fit(X, Y.iloc[:, 3:]))
    assert after[:3].mean() > before[:3].mean() - 0.01


def test_a_few_more_rows_cost_nothing(on_vectors):
    before = f1_by_label(on_vectors.fit(*tags(600, seed=1))).mean()
    assert f1_by_label(on_vectors.fit(*tags(24, seed=2))).mean() > before - 0.005


def test_corrected_tags_hold(on_vectors):
    before = f1_by_label(on_vectors.fit(*tags(300, seed=1))).mean()
    X, Y = tags(300, seed=2)
    wrong = (on_vectors.predict(X) != Y).any(axis=1)
    assert wrong.sum() > 20
    on_vectors.fit(X[wrong], Y[wrong])
    assert (on_vectors.predict(X[wrong]) == Y[wrong]).all(axis=1).mean() >= 0.9
    assert f1_by_label(on_vectors).mean() > before - 0.01


@pytest.mark.parametrize("n_rows", [0, 4])
def test_a_label_with_no_rows_brings_no_ancestor_unless_others_do(tiny_encoder, n_rows):
    tree = {"so": ["glad", "proud"], "very": ["sad", "cross"]}
    Y = pd.DataFrame(0, range(n_rows), ["glad", "sad", "so", "very"]).assign(glad=1)
    Y.iloc[:2] = [0, 0, 1, 0]
    clf = HypEmoClassifier(tree, encoder=tiny_encoder, threshold=[0.5, 0, 0.5, 0.999])
    clf.fit(["so", "so so", "glad", "glad glad"][:n_rows], Y)
    assert clf.predict(["sad"])[0, [1, 3]].tolist() == [1, 0]


def test_the_groups_start_as_rare_as_their_labels_are():
    X, Y = tags(300, seed=1)
    groups = NAMES.reshape(6, 2).tolist()
    clf = GroupedBertClassifier(groups, encoder="precomputed", learning_rate=1e-9)
    shares = [Y[group].any(axis=1).mean() for group in groups]
    np.testing.assert_allclose(
        clf.fit(X, Y).predict_group_proba(X[:1])[0], shares, atol=0.04
    )
