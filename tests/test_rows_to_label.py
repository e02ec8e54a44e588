import re

import drawn
import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from hypclf._nn.encoder import Encoder
from hypclf.inspection import _rows_to_label, rows_to_label


@pytest.mark.parametrize("n_candidates", [50, 1000])
def test_the_rows_are_doubtful_and_unlike_each_other(n_candidates, monkeypatch):
    monkeypatch.setattr(_rows_to_label, "_CANDIDATES_PER_ROW", n_candidates)
    clf = LogisticRegression().fit(*drawn.classes(20, 0, 0.3, names="abcdefgh"))
    X, y = drawn.classes(100, 1, 0.3)
    rows = rows_to_label(clf, X, 4, random_state=0)["row"]
    assert sorted(y[rows]) == list("ijkl")


def test_chosen_rows_teach_more_than_random_ones(on_vectors):
    X, y = drawn.classes(100, 1, noise=1.4)
    gains = []
    for seed in range(3):
        first = drawn.classes(1, 10 + seed, noise=1.4)
        chosen = rows_to_label(on_vectors.fit(*first), X, 24, random_state=seed)["row"]
        scores = []
        for rows in chosen, np.random.default_rng(seed).choice(len(y), 24):
            on_vectors.set_params(warm_start=False)
            on_vectors.fit(np.r_[first[0], X[rows]], np.r_[first[1], y[rows]])
            scores.append(on_vectors.score(*drawn.classes(100, 2, noise=1.4)))
        gains.append(scores[0] - scores[1])
    assert np.mean(gains) > 0.01


def test_the_table_describes_distinct_texts_under_their_index(
    classifier, texts, labels, monkeypatch
):
    classifier.fit(texts, labels)
    X = pd.Series([*texts, *map(str.upper, texts)]).rename(lambda row: f"r{row}")
    encoded, forward = [], Encoder.forward
    monkeypatch.setattr(
        Encoder,
        "forward",
        lambda self, batch, *a: (
            encoded.append(batch.n_texts) or forward(self, batch, *a)
        ),
    )
    table = rows_to_label(classifier, X, 10, random_state=0)
    assert sum(encoded) == len(set(texts)) + 10

    assert list(table) == ["row", "suggested", "margin"]
    assert table.index.equals(X.index[table["row"]])
    assert X[table.index].str.lower().nunique() == 10
    assert table["suggested"].tolist() == classifier.predict(X[table.index]).tolist()
    *_, second, first = np.sort(classifier.predict_proba(X[table.index])).T
    np.testing.assert_allclose(table["margin"], first - second, atol=1e-5)
    assert table["margin"].is_monotonic_increasing
    assert table.equals(rows_to_label(classifier, X, 10, random_state=0))
    assert len(rows_to_label(classifier, X, 10**6)) == len(set(texts))


@pytest.mark.parametrize("is_ours", [True, False])
def test_several_labels_a_row(on_vectors, is_ours):
    clf = on_vectors if is_ours else OneVsRestClassifier(LogisticRegression())
    clf.fit(*drawn.tags(100, 0))
    X, _ = drawn.tags(600, 1)
    table = rows_to_label(clf, X, 20, random_state=0)
    names = drawn.NAMES if is_ours else np.arange(12)
    flags = clf.predict(X[table["row"]]) == 1
    assert table["suggested"].tolist() == [names[row].tolist() for row in flags]
    usual = np.abs(2 * clf.predict_proba(X) - 1).min(axis=1).mean()
    assert table["margin"].mean() < 0.75 * usual


def test_texts_with_one_sparse_vector_still_fill_the_table():
    clf = make_pipeline(TfidfVectorizer(), KNeighborsClassifier(1))
    clf.fit(["so glad", "so sad"], ["glad", "sad"])
    table = rows_to_label(clf, [f"unknown{number}" for number in range(9)], 5)
    assert table["row"].nunique() == 5


def test_a_classifier_with_no_vectors_is_refused():
    clf = DummyClassifier().fit(["a", "b"], [0, 1])
    with pytest.raises(TypeError, match="DummyClassifier has no transform"):
        rows_to_label(clf, ["a", "b", "c"], 2)


def test_the_manuals_loop_drops_only_the_rows_that_were_labelled(on_vectors, request):
    page = (request.config.rootpath / "docs" / "few_labels.md").read_text()
    [step] = re.findall(r"\n(asked = rows_to_label.*?)```", page, re.DOTALL)
    X, y = drawn.classes(10, 1)
    pool = pd.concat([pd.DataFrame(X[:60]), pd.DataFrame(X[60:])])  # Its index repeats.
    clf = on_vectors.fit(*drawn.classes(3, 0))
    scope = {"np": np, "rows_to_label": rows_to_label, "clf": clf}
    scope |= {"pool": pool, "truth": y}
    exec(step, scope)
    np.testing.assert_array_equal(scope["pool"], np.delete(X, scope["asked"].row, 0))
    np.testing.assert_array_equal(scope["answers"], y[np.sort(scope["asked"].row)])
