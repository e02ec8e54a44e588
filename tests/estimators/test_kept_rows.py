"""What a model keeps of its rows, and what each kept text is then given."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from drawn import classes, tags
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from tiny_models import LABELS, make_texts

import hypclf
from hypclf import CascadeClassifier, HypEmoClassifier, SelectiveClassifier
from hypclf._saving.state import to_plain

TEXTS = pd.Series(dict(zip(*make_texts(600), strict=True)))  # labels, by distinct text
X, y = TEXTS.index.to_numpy(object), TEXTS.to_numpy(object)
X_NEW, Y_NEW = make_texts(200, seed=1)


@pytest.fixture
def clf(tiny_encoder, tree):
    clf = HypEmoClassifier(tree, encoder=tiny_encoder, warm_start=True, random_state=0)
    return clf.set_params(learning_rate=1e-2, max_epochs=3, precision="float32")


@pytest.fixture(params=[None, 0], ids=["fine-tuned", "frozen"])
def fitted(request, clf):
    return clf.set_params(n_trainable_layers=request.param).fit(X[:200], y[:200])


def rows_of(clf):
    return clf.examples_.query("kind == 'row'")


def test_examples_lists_the_phrases_and_then_the_rows(clf):
    clf.set_params(classes="leaves", keep_rows="texts", n_trainable_layers=0)
    first = pd.Series(["so glad", "very sad", "a bit"], index=[7, 3, 5])
    clf.fit(first, ["glad", "cold", None], [1, 2, 1])
    clf.fit(pd.Series(["so cross"], index=["a private note"]), ["cross"])
    expected = pd.DataFrame(
        [
            *([label, "phrase", label, 1.0, None, None] for label in LABELS),
            ["cold", "row", "very sad", 2.0, 0, 3],
            [None, "row", "a bit", 1.0, 0, 5],
            ["glad", "row", "so glad", 1.0, 0, 7],
            ["cross", "row", "so cross", 1.0, 1, 0],
        ],
        columns=["label", "kind", "text", "weight", "update", "index"],
    ).astype({"update": "Int64", "index": "Int64"})
    found = pickle.loads(pickle.dumps(clf)).examples_
    assert found.fillna(-1).values.tolist() == expected.fillna(-1).values.tolist()
    assert list(found) == list(expected)


def test_validation_rows_are_never_kept(clf):
    clf.fit(X[:50], y[:50], X_val=X[50:150], y_val=y[50:150])
    assert sorted(rows_of(clf)["index"]) == list(range(50))


@pytest.mark.parametrize("keep_rows", [None, "auto", "vectors", "texts"])
@pytest.mark.parametrize("warm_start", [False, True])
def test_a_file_holds_of_each_row_only_what_was_asked(clf, keep_rows, warm_start):
    clf.set_params(keep_rows=keep_rows, warm_start=warm_start, max_epochs=1)
    states = [to_plain(clone(clf).fit(X[:n], y[:n])) for n in (101, 303)]
    sizes = [
        sum(array.nbytes for array in state["arrays"].values()) for state in states
    ]
    keeps = keep_rows in ("vectors", "texts") or (keep_rows == "auto" and warm_start)
    per_row = (sizes[1] - sizes[0]) / 202
    # The default encoder's 384 dimensions would make it 736 more.
    assert 0 < per_row <= 900 - 2 * (384 - 16) if keeps else per_row == 0
    assert (X[100] in states[0]["document"]) == (keep_rows == "texts")


def test_texts_differ_only_where_the_tokenizer_can_tell(fitted):
    fitted.fit(["So  very GLAD today"], ["sad"]).fit([" so very glad today"], ["cross"])
    assert rows_of(fitted).query("update > 0")["label"].tolist() == ["cross"]
    assert fitted.predict(["so very\tglad TODAY"]).tolist() == ["cross"]


def test_a_correction_holds_for_its_own_text_alone(fitted):
    # The tokenizer knows neither number, so the head cannot tell these apart.
    fitted.fit(["i am glad 4411"], ["sad"]).fit(["i am glad 4412"], ["cross"])
    texts = ["i am glad 4411", "i am glad 4412", "i am so glad", "glad today"]
    assert fitted.predict(texts).tolist() == ["sad", "cross", "glad", "glad"]
    assert fitted.predict_proba(texts[:2]).max() < 0.9
    assert fitted.classes_[fitted.decision_function(texts).argmax(axis=1)][0] == "sad"


@pytest.mark.parametrize(
    ("labels", "weights", "expected"),
    [
        (["sad", "cross"], [1000, 1], "sad"),
        (["sad", "cross"], [1, 1000], "cross"),
        (["sad", "cross", "cross"], [1, 1, 1], "cross"),
    ],
)
def test_the_rows_of_one_text_add_their_weights(fitted, labels, weights, expected):
    fitted.fit(["so very glad now"] * len(labels), labels, weights)
    assert fitted.predict(["so very glad now"]).tolist() == [expected]


def test_a_near_tie_is_left_to_the_head(fitted):
    fitted.fit(["glad glad glad"] * 2, ["sad", "cross"], [0.011, 0.01])
    assert fitted.predict(["glad glad glad"]).tolist() == ["glad"]


def test_a_row_of_zeros_neither_overrides_nor_replaces(on_vectors):
    features, labels = classes(20, seed=1)
    zeros = np.zeros((9, features.shape[1]))
    on_vectors.fit(np.r_[features, zeros], np.r_[labels, ["a"] * 9]).fit(
        zeros[:1], ["b"]
    )
    assert len(rows_of(on_vectors)) == len(labels) + 10
    assert on_vectors.predict(zeros[:1]).tolist() == ["a"]


def test_thousands_of_mistakes_all_stay_right(on_vectors):
    on_vectors.set_params(warm_start=False).fit(*classes(20, seed=1))
    features, labels = classes(210, seed=2)
    labels = np.roll(labels, 1)
    on_vectors.set_params(warm_start=True).fit(features, labels).fit(
        *classes(50, seed=3)
    )
    assert on_vectors.score(features, labels) == 1


def test_a_text_of_a_split_class_gets_one_of_its_parts(fitted, tree):
    fitted.fit(["so proud today"], ["sad"])
    fitted.set_params(hierarchy=[*tree, ("sad", "feel sad"), ("sad", "really")])
    proba = fitted.fit([], []).predict_proba(["so proud today"])[0]
    first, second = fitted.classes_[np.argsort(-proba)[:2]]
    assert first in ("feel sad", "really")
    assert proba[fitted.classes_ == first] > proba[fitted.classes_ == second]


@pytest.mark.parametrize("has_first_rows", [True, False])
def test_judging_one_tag_leaves_a_texts_others(on_vectors, has_first_rows):
    on_vectors.set_params(warm_start=has_first_rows).fit(*tags(200, seed=1))
    features, Y = tags(10, seed=2)
    Y = pd.DataFrame(np.roll(Y, 1, axis=0), columns=Y.columns)
    on_vectors.set_params(warm_start=True).fit(features, Y)
    Y["a"] = 1 - Y["a"]
    on_vectors.fit(features, Y[["a"]])
    np.testing.assert_array_equal(on_vectors.predict(features), Y)
    np.testing.assert_array_equal(on_vectors.decision_function(features) > 0, Y)
    assert len(rows_of(on_vectors).query("update > 0")) == 10


def test_a_cascade_gives_every_kept_text_its_label(fitted):
    wrong = np.roll(y[200:260], 1)
    fitted.fit(X[200:260], wrong)
    cascade = CascadeClassifier(FrozenEstimator(fitted), agreement=0.6, random_state=0)
    assert cascade.fit(X[260:]).answer_rate_ > 0.5
    np.testing.assert_array_equal(cascade.predict(X[200:260]), wrong)


class TestForget:
    def test_it_leaves_no_trace_of_the_text(self, fitted):
        fitted.set_params(keep_rows="texts").fit(["so glad secret"], ["sad"])
        vector = fitted.transform(["so glad secret"]).astype(np.float16).tobytes()
        assert vector in pickle.dumps(fitted)
        pickled = pickle.dumps(fitted.forget(["so glad  secret"]))
        assert vector not in pickled
        assert b"secret" not in pickled
        assert fitted.predict(["so glad secret"]).tolist() != ["sad"]

    def test_a_text_that_is_not_kept_is_refused(self, fitted):
        with pytest.raises(ValueError, match=r"1 text.*not kept, in the rows 1"):
            fitted.forget([X[0], "never given"])
        assert len(rows_of(fitted)) == 200
        with pytest.raises(ValueError, match="kept no rows"):
            fitted.forget().forget([X[0]])

    def test_a_class_goes_with_its_only_rows_and_may_come_back(self, on_vectors):
        features, labels = classes(5, seed=1)
        on_vectors.fit(features, labels).forget(features[labels == "a"])
        assert "a" not in on_vectors.classes_
        assert "a" in on_vectors.fit(features[:1], ["a"]).classes_

    def test_with_no_texts_it_keeps_the_head_and_no_row(self, fitted):
        fitted.fit(X[200:220], y[200:220])
        expected = fitted.predict_proba(X[300:])
        assert not len(rows_of(fitted.forget()))
        np.testing.assert_array_equal(fitted.predict_proba(X[300:]), expected)
        before = fitted.score(X_NEW, Y_NEW)
        assert fitted.fit(X[220:230], y[220:230]).score(X_NEW, Y_NEW) > before - 0.011

    @pytest.mark.parametrize("texts", [None, X[:1]])
    def test_a_wrapper_asks_to_be_calibrated_again(self, fitted, texts):
        selective = SelectiveClassifier(FrozenEstimator(fitted), max_error=0.3)
        selective.fit(X[200:], y[200:])
        fitted.forget(texts)
        with pytest.raises(ValueError, match="Calibrate it again"):
            selective.predict(X_NEW)


class TestTrainingTheEncoderAgain:
    def test_it_waits_until_the_rows_have_doubled(self, clf):
        clf.set_params(keep_rows="texts").fit(X[:100], y[:100]).fit(
            X[100:199], y[100:199]
        )
        assert [epoch["update"] for epoch in clf.history_] == [0] * 3
        assert clf.history_[-1]["corrected_in_update"] == 1
        clf.fit(X[199:200], y[199:200])
        assert [epoch["update"] for epoch in clf.history_] == [2] * 3
        assert "corrected_in_update" not in clf.history_[-1]

    def test_it_warns_once_where_the_texts_are_lacking(self, clf):
        before = clf.fit(X[:60], y[:60]).transform(X_NEW)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for start in range(60, 180, 30):
                clf.fit(X[start : start + 30], y[start : start + 30])
        assert ["keep_rows='texts'" in str(one.message) for one in caught] == [True]
        np.testing.assert_array_equal(clf.transform(X_NEW), before)

    def test_vectors_without_a_text_are_carried_over(self, clf):
        stale = clf.fit(X[:60], y[:60]).transform(X[:60])
        true = clf.fit(X[60:], y[60:]).transform(X[:60])
        rows = clf._model_.rows
        rows = rows[np.flatnonzero(rows.is_carried)]
        carried = rows[rows.indices.argsort()].matrix()
        assert np.linalg.norm(carried - true) < 0.6 * np.linalg.norm(stale - true)
        assert clf.score(X[:60], y[:60]) == 1

    def test_a_class_whose_rows_are_gone_is_still_known(self, clf):
        is_first = (np.arange(len(X)) < 24) | ((y == "sad") & (np.arange(len(X)) < 90))
        clf.set_params(warm_start=False, max_epochs=10).fit(X[is_first], y[is_first])
        is_later = ~is_first & (y != "sad")
        clf.set_params(warm_start=True, max_epochs=1, learning_rate=1e-3)
        clf.fit(X[is_later], y[is_later])
        assert clf.history_[0]["update"] == 1
        assert clf.score(X[y == "sad"], y[y == "sad"]) > 0.7

    def test_verbose_says_what_ran(self, clf, capsys):
        clf.fit(X[:60], y[:60]).set_params(verbose=2).fit(X[60:62], y[60:62])
        assert "Correcting the trained head" in capsys.readouterr().out


def test_a_new_description_counts_in_a_trained_model(fitted):
    before = fitted.predict_proba(["really very glad"])[0, 3]
    fitted.set_params(label_descriptions={"sad": "really glad"}).fit([], [])
    assert fitted.predict_proba(["really very glad"])[0, 3] > 1.2 * before


@pytest.mark.parametrize("has_first_rows", [True, False])
class TestWhatTheUserSet:
    def first_fit(self, clf, has_first_rows, *rows, **arguments):
        clf.set_params(warm_start=has_first_rows).fit(*rows, **arguments)
        return clf.set_params(warm_start=True)

    def test_a_temperature_stays_until_it_is_replaced(self, on_vectors, has_first_rows):
        X_val, y_val = classes(10, seed=5)
        clf = self.first_fit(on_vectors, has_first_rows, *classes(5, seed=1))
        clf.temperature_ = 3
        assert clf.fit(*classes(1, seed=2)).temperature_ == 3
        tuned = clf.fit([], [], X_val=X_val, y_val=y_val).temperature_
        assert tuned < 2
        assert clf.fit(*classes(1, seed=3)).temperature_ == tuned

    def test_thresholds_stay_until_they_are_replaced(self, on_vectors, has_first_rows):
        clf = self.first_fit(on_vectors, has_first_rows, *tags(200, seed=1))
        clf.threshold_[:2] = 1, 0.77
        X_val, Y_val = tags(300, seed=5)
        clf.fit(*tags(20, seed=2), X_val=X_val[:10], y_val=Y_val[:10])
        assert clf.threshold_[:2].tolist() == [1, 0.77]
        tuned = clf.fit([], [], X_val=X_val, y_val=Y_val).threshold_.copy()
        assert tuned[0] == 1
        assert tuned[1] != 0.77
        np.testing.assert_array_equal(clf.fit(*tags(20, seed=3)).threshold_, tuned)
        assert len(set(clf.set_params(threshold="micro").fit([], []).threshold_)) == 1

    def test_ten_rows_are_too_few_to_tune_on(self, on_vectors, has_first_rows):
        clf = self.first_fit(on_vectors, has_first_rows, *tags(200, seed=1))
        expected, (X_val, Y_val) = copy.deepcopy(clf).fit([], []), tags(10, seed=5)
        clf.fit([], [], X_val=X_val, y_val=Y_val)
        np.testing.assert_array_equal(clf.threshold_, expected.threshold_)


def test_texts_cannot_be_kept_of_features():
    with pytest.raises(ValueError, match="keep_rows='vectors'"):
        hypclf.HypEmoClassifier(encoder="precomputed", keep_rows="texts").fit(
            *classes(2, 1)
        )
