"""It works wherever scikit-learn's own estimators do."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from tiny_models import LABELS, make_texts

from hypclf import BackoffClassifier, HypEmoClassifier, metrics
from hypclf.inspection import label_issues, top_labels


@pytest.fixture
def counts(tree):
    clf = HypEmoClassifier(tree, encoder="precomputed", random_state=0)
    return make_pipeline(CountVectorizer(), clf)


@pytest.fixture(scope="module")
def tools_on(tiny_encoder, tree, texts, labels):
    """Return what the tools make of the same rows in a given container."""
    clf = HypEmoClassifier(tree, encoder=tiny_encoder, n_trainable_layers=0)
    clf.set_params(max_epochs=1, embedder__max_iter=1, random_state=0)
    groups = [f"group {row // 2}" for row in range(len(texts))]

    @cache
    def results(as_column):
        X, y = as_column(texts), as_column(labels)
        backoff = BackoffClassifier(clf, coverage=0.7, random_state=0)
        backoff.fit(X, y, groups=as_column(groups))
        issues = label_issues(clf, X, y, cv=2)["score"].tolist()
        return backoff.score(X, y), backoff.estimator_.score(X, y), issues

    return results


def test_the_tools_take_any_container(tools_on, as_column):
    assert tools_on(as_column) == tools_on(list)


@pytest.mark.parametrize("dtype", ["string", "category", np.dtypes.StringDType()])
def test_score_takes_labels_of_any_string_type(counts, texts, labels, dtype):
    y = pd.array(labels, dtype) if isinstance(dtype, str) else np.array(labels, dtype)
    assert counts.fit(texts, y).score(texts, y) == 1


def test_label_issues_judges_labels_below_a_class(counts, texts, labels):
    counts[-1].set_params(classes=["warm", "cold"])
    wrong = ["glad" if labels[0] == "cross" else "cross", *labels[1:]]
    issues = label_issues(counts, texts, wrong, cv=3)
    assert issues["score"].notna().all()
    assert issues.iloc[0][["row", "label", "suggested"]].tolist() == [0, "glad", "cold"]


def test_lists_of_one_name_are_lists_to_a_multi_label_model(counts, texts, indicator):
    counts[-1].set_params(hierarchy=None, warm_start=True)
    counts.fit(texts, indicator)
    some = [text for text in texts if "sad" in text.split() and "so" not in text][:10]
    as_matrix = pd.DataFrame(0, range(10), indicator.columns).assign(sad=1)
    assert counts.score(some, [["sad"]] * 10) == counts.score(some, as_matrix) > 0
    assert counts.score(some, [[]] * 10) == 0
    counts[-1].fit(counts[0].transform(some), [["sad"]] * 10)
    assert sorted(counts[-1].label_names_) == sorted(indicator)


@pytest.mark.filterwarnings("error")
def test_metrics_take_lists_that_mention_different_labels(tree):
    true, predicted = [["glad"], ["sad"]], [["glad", "proud"], []]
    assert metrics.hierarchical_recall_score(true, predicted, hierarchy=tree) == 0.5


def test_top_labels_lists_the_ancestors_that_predict_brings(counts, texts, labels):
    warm = ["glad", "proud"]
    y = [[label, "warm"] if label in warm else [label] for label in labels]
    counts.fit(texts, y)
    counts[-1].threshold_ = dict.fromkeys(LABELS, 0.3) | {"warm": 1}
    listed = top_labels(counts, texts, k=None).filter(like="label").notna().sum(axis=1)
    assert listed.tolist() == counts.predict(texts).sum(axis=1).tolist()
    assert counts.predict(texts)[:, -1].any()


@pytest.mark.parametrize("vectorizer", [TfidfVectorizer, CountVectorizer])
def test_a_text_with_no_known_word_is_the_least_familiar(counts, vectorizer):
    counts.steps[0] = "words", vectorizer()
    counts.fit(*make_texts(200))
    ordinary = counts.score_samples(make_texts(200, seed=1)[0])
    assert counts.score_samples(["zyzzyva", ""]).max() < ordinary.min()


def test_a_row_of_zeros_is_familiar_where_training_had_many():
    X = np.random.default_rng(0).random((300, 3)) < 0.2
    clf = HypEmoClassifier(encoder="precomputed", random_state=0).fit(X, X[:, 0])
    assert clf.score_samples([[0, 0, 0]]) > clf.score_samples([[1, 1, 1]])


@pytest.mark.parametrize("classes", ["seen", LABELS])
@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_log_loss", "loss"])
def test_validation_rows_of_an_unseen_class_count_as_errors(classes, scoring):
    codes = np.resize(np.arange(4), 120)
    X = 4 * np.eye(4)[codes] + np.random.default_rng(0).normal(size=(120, 4))
    y = np.array(LABELS, dtype=object)[codes]
    y_val = np.r_[y[:100], ["rare"] * 10, ["rarer"] * 10]
    clf = HypEmoClassifier(encoder="precomputed", classes=classes, scoring=scoring)
    clf.set_params(max_epochs=1, random_state=0).fit(X, y, X_val=X, y_val=y_val)
    found, temperature = clf.history_[0]["valid_score"], clf.temperature_

    predicted = clf.predict(X)
    if scoring is None:
        assert found == pytest.approx(np.mean(predicted == y_val))
        assert found == pytest.approx(clf.score(X, y_val))
    elif scoring == "f1_macro":
        assert found == pytest.approx(f1_score(y_val, predicted, average="macro"))
    assert np.isfinite(found)
    # No temperature could make such a row likely, so it has no say in that.
    clf.fit(X, y, X_val=X[:100], y_val=y[:100])
    assert temperature == pytest.approx(clf.temperature_, rel=1e-3)
