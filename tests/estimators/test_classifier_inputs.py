"""What both classifiers make of the texts and labels that users bring."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from skorch.callbacks import Callback
from tiny_models import LABELS, make_texts, save_tiny_encoder

from hypclf._model import prediction
from hypclf._nn.encoder import Encoder


@pytest.fixture
def quick(classifier):
    return classifier.set_params(max_epochs=1)


@pytest.fixture
def unloadable(classifier, monkeypatch):
    """A classifier whose test fails if it gets as far as loading its encoder."""
    monkeypatch.setattr(
        Encoder, "from_pretrained", lambda *_, **__: pytest.fail("loaded")
    )
    return classifier


def test_learns_single_labels(classifier, texts, labels):
    new_texts, new_labels = make_texts(40, seed=1)
    classifier.fit(texts, labels)
    proba = classifier.predict_proba(new_texts)

    assert classifier.score(new_texts, new_labels) > 0.9
    assert classifier.classes_.tolist() == LABELS
    np.testing.assert_allclose(proba.sum(axis=1), 1, atol=1e-6)
    assert (classifier.classes_[proba.argmax(1)] == classifier.predict(new_texts)).all()
    assert classifier.transform(new_texts).shape == (40, 16)


def test_learns_several_labels(classifier, texts, indicator):
    classifier.set_params(max_epochs=10, validation_fraction=0.25).fit(texts, indicator)
    predicted = classifier.predict(texts)

    assert classifier.score(texts, indicator) > 0.85
    assert classifier.classes_.tolist() == [0, 1, 2, 3, 4]
    assert classifier.label_names_.tolist() == list(indicator)
    assert (predicted == (classifier.decision_function(texts) > 0)).all()
    assert (
        predicted == (classifier.predict_proba(texts) > classifier.threshold_)
    ).all()


@pytest.mark.parametrize("model_type", ["roberta", "modernbert", "mpnet"])
def test_learns_with_other_encoders(classifier, tmp_path, texts, labels, model_type):
    classifier.set_params(encoder=save_tiny_encoder(tmp_path, model_type))
    assert classifier.fit(texts, labels).score(texts, labels) > 0.9


def test_every_container_of_texts_gives_the_same_model(quick, texts, labels):
    polars = pytest.importorskip("polars")
    index = np.random.default_rng(0).permutation(len(texts))
    expected = clone(quick).fit(texts, labels).predict_proba(texts)
    for X in (
        tuple(texts),
        np.array(texts),
        pd.Series(texts, index, dtype="string[pyarrow]"),
        pd.DataFrame({"text": texts}, index),
        polars.Series(texts),
    ):
        quick.fit(X, pd.Series(labels, index[::-1]))
        np.testing.assert_array_equal(quick.predict_proba(X), expected)
        np.testing.assert_array_equal(quick.predict_proba(texts), expected)


def test_later_columns_are_the_second_segment(quick, texts, labels):
    table = pd.DataFrame({"premise": texts, "stance": "so", "conclusion": "very sad"})
    quick.fit(table, labels)
    pair = clone(quick).fit(np.c_[texts, ["so very sad"] * len(texts)], labels)

    np.testing.assert_array_equal(
        quick.transform(table[:1]), pair.transform([[texts[0], "so very sad"]])
    )
    moved = pair.transform([["i am", "so sad"], ["i am so", "sad"]])
    assert not np.allclose(*moved, atol=1e-3)
    with pytest.raises(ValueError, match="stance"):
        quick.predict(table[["stance", "premise", "conclusion"]])


@pytest.mark.filterwarnings("ignore:.*unknown tokens")
def test_odd_texts_are_accepted(quick, texts, labels):
    odd = ["", "   ", "😀🎉", "déjà vu", "שלום", "你好", "\ud83d", "[PAD] [SEP]"]
    quick.fit(texts + odd, labels + LABELS * 2)
    assert np.isfinite(quick.predict_proba(odd)).all()


def test_long_texts_give_one_warning_that_counts_them(
    quick, texts, labels, monkeypatch
):
    monkeypatch.setattr(prediction, "TEXTS_PER_CHUNK", 50)
    X = ["so sad " * 1_500_000, *texts[2:], "very " * 200]
    for call in (lambda: quick.fit(X, labels), lambda: quick.predict(X)):
        with pytest.warns(UserWarning, match="2 of 96 texts .* 130 tokens") as caught:
            call()
        assert len(caught) == 1


def test_a_texts_probabilities_do_not_depend_on_its_batch(
    quick, texts, labels, monkeypatch
):
    quick.fit(texts, labels)
    alone = np.vstack([quick.predict_proba([text]) for text in texts[:8]])
    monkeypatch.setattr(prediction, "TEXTS_PER_CHUNK", 7)
    mixed = quick.predict_proba([*texts[:8], "so sad " * 60, *texts[:8]])
    np.testing.assert_allclose(mixed[:8], alone, atol=1e-5)
    np.testing.assert_allclose(mixed[9:], alone, atol=1e-5)


@pytest.mark.parametrize("values", [[3, 7, 40, 41], [True, False, True, False], LABELS])
def test_predict_returns_the_values_of_y(quick, texts, values):
    y = pd.Categorical(values * 24)
    predicted = quick.fit(texts, y).predict(texts)
    assert quick.classes_.tolist() == sorted(set(values))
    assert {type(label) for label in predicted.tolist()} == {type(values[0])}


def test_an_unused_category_is_no_class(quick, texts, labels):
    quick.fit(texts, pd.Categorical(labels, [*LABELS, "unused"]))
    assert quick.classes_.tolist() == LABELS


class NoteTargets(Callback):
    seen = []

    def on_train_begin(self, net, y, **kwargs):
        self.seen[:] = y


def test_a_class_with_one_row_is_trained_on(quick, texts, labels):
    quick.set_params(
        early_stopping=True, validation_fraction=0.8, skorch_callbacks=[NoteTargets()]
    )
    quick.fit([*texts, "unused"], [*labels, "rare"])
    assert "rare" in quick.classes_[NoteTargets.seen]
    assert len(NoteTargets.seen) < 30


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array, pd.DataFrame])
def test_tiny_multilabel_keeps_its_shape(quick, texts, container):
    Y = container([[1, 0, 0], [0, 1, 1], [0, 0, 0], [1, 1, 0], [0, 0, 1]])
    quick.fit(texts[:5], Y)
    for method in (quick.predict, quick.predict_proba, quick.decision_function):
        assert method(texts[:5]).shape == (5, 3)
        assert method(texts[:1]).shape == (1, 3)


@pytest.mark.parametrize("threshold", ["auto", 0.0])
def test_a_label_with_no_row_and_no_name_is_never_predicted(
    quick, texts, indicator, threshold
):
    quick.set_params(threshold=threshold).fit(texts, indicator.assign(never=0).values)
    assert not quick.predict(texts)[:, -1].any()
    assert np.isfinite(quick.decision_function(texts)).all()


X, Y = make_texts(8)
MULTI = np.eye(4, dtype=int)[[0, 1, 2, 3] * 2]


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {"X": "one text"}, "list"),
        ({}, {"X": [None, *X[1:]]}, "row"),
        ({}, {"X": np.ones((8, 3))}, "precomputed"),
        ({}, {"y": ["glad"] * 8}, "one class"),
        ({}, {"y": np.linspace(0, 1, 8)}, "continuous"),
        ({}, {"y": [None, *Y[1:]]}, "row 0"),
        ({}, {"y": Y[1:]}, "7"),
        ({}, {"y": [{0}, {1, 2}] * 4}, "MultiLabelBinarizer"),
        (
            {},
            {"y": pd.DataFrame(MULTI[:, :2], columns=["a", "b"]).assign(ID=range(8))},
            "ID",
        ),
        ({}, {"sample_weight": [-1] * 8}, "Negative"),
        ({}, {"X_val": X}, "y_val"),
        ({}, {"X_val": X[:1], "y_val": ["new"]}, "new"),
        ({"max_epochs": 0}, {}, "max_epochs"),
        ({"scoring": "acuracy"}, {}, "acuracy"),
        ({"threshold": 0.3}, {}, "multi-label"),
        ({"threshold": [0.3, 0.4]}, {"y": MULTI}, "each of the 4 labels"),
        ({"class_weight": {"Glad": 2}}, {}, "Glad"),
        ({"label_descriptions": {"Glad": "happy"}}, {}, "Glad"),
        ({"label_names": LABELS[::-1]}, {}, "sorted"),
        ({"device": "gpu"}, {}, "not a torch device"),
        ({"device": "cuda:99"}, {}, "not available"),
        ({"inference_precision": "float16"}, {}, "needs a GPU"),
    ],
)
def test_bad_input_is_refused_before_loading(unloadable, params, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        unloadable.set_params(**params).fit(**{"X": X, "y": Y, **arguments})
    with pytest.raises(NotFittedError):
        unloadable.predict(X)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_an_encoder_that_overflows_in_bfloat16_fits(quick, tmp_path, texts, labels):
    quick.set_params(
        encoder=save_tiny_encoder(tmp_path, "deberta"), precision="bfloat16"
    )
    assert quick.set_params(max_epochs=3).fit(texts, labels).score(texts, labels) > 0.8


@pytest.mark.filterwarnings("error")
def test_a_comma_in_a_name_gives_no_warning(quick):
    y = ["Fruit, fresh", "Fruit, dried", "Nuts", "Fish, fresh or frozen"] * 2
    assert len(quick.fit(X, y).classes_) == 4


def test_level_columns_point_to_labels_from_paths(unloadable):
    y = pd.DataFrame({"team": ["warm", "cold"] * 4, "topic": Y})
    with pytest.raises(ValueError, match="labels_from_paths"):
        unloadable.fit(X, y)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr", "top_k_accuracy"])
def test_a_class_that_validation_lacks_does_not_stop_a_scorer(
    quick, texts, labels, scoring
):
    quick.set_params(early_stopping=True, validation_fraction=0.3, scoring=scoring)
    quick.fit([*texts, "unused"], [*labels, "rare"])
    assert np.isfinite(quick.history_[0]["valid_score"])


@pytest.mark.parametrize("kept", [["glad"], ["glad", "sad"], ["glad", "sad", "so"]])
def test_a_label_that_validation_lacks_is_left_out_of_the_score(
    quick, texts, indicator, kept
):
    Y_val = indicator.assign(**dict.fromkeys(indicator.columns.difference(kept), 0))
    # With a fixed threshold, decision_function ranks the rows as the probabilities do.
    quick.set_params(scoring="roc_auc", threshold=0.5)
    quick.fit(texts, indicator, X_val=texts, y_val=Y_val)
    proba = pd.DataFrame(quick.predict_proba(texts), columns=indicator.columns)
    expected = roc_auc_score(indicator[kept], proba[kept])
    assert quick.history_[0]["valid_score"] == pytest.approx(expected, abs=1e-3)


def test_texts_with_no_telling_word_score_lowest(classifier, texts, labels):
    classifier.set_params(max_epochs=10).fit(texts, labels)
    known, _ = make_texts(100, seed=1)
    strange = [" ".join(w for w in text.split() if w not in LABELS) for text in known]
    scores = classifier.score_samples([*known, *strange])
    assert roc_auc_score([1] * 100 + [0] * 100, scores) > 0.9


def test_a_column_with_no_text_gives_a_warning(quick):
    with pytest.warns(UserWarning, match="Every text in X is empty"):
        quick.fit([" "] * len(Y), Y)
