"""An exported folder takes the steps after the head just as the estimator does."""

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from tiny_models import make_texts

import hypclf
from hypclf.serving import OnnxClassifier

TEXTS = pd.Series(dict(zip(*make_texts(400), strict=True)))  # labels, by distinct text
X, y = TEXTS.index.tolist(), TEXTS.to_numpy(object)
X_NEW = make_texts(300, seed=1)[0]
CORRECTED = slice(150, 170)
PHRASES = {"glad": ["glad", "so glad today"], "sad": ["sad", "i feel a bit sad"]}

pytestmark = pytest.mark.filterwarnings("ignore:.*(unknown tokens|truncated)")


def corrected(encoder, y=y, **params):
    """Fit a model, and then give it labels that no head could learn."""
    clf = hypclf.HypEmoClassifier(
        None, encoder=encoder, warm_start=True, random_state=0
    )
    clf.set_params(learning_rate=1e-2, max_epochs=3, **params).fit(X[:150], y[:150])
    return clf.fit(X[CORRECTED], y[151:171])


def exported(estimator, folder, **arguments):
    hypclf.export_onnx(estimator, folder, **arguments)
    return OnnxClassifier(folder)


def first_output(folder):
    return onnx.load(folder / "model.onnx").graph.output[0].name


@pytest.mark.parametrize(
    ("keep_rows", "phrases", "multilabel"),
    [
        ("auto", None, False),
        ("auto", None, True),
        ("vectors", None, False),
        ("texts", PHRASES, True),
        (None, PHRASES, False),
    ],
)
def test_a_folder_answers_as_its_model_and_holds_only_what_was_asked(
    tiny_encoder, tmp_path, keep_rows, phrases, multilabel
):
    targets = pd.get_dummies(y) if multilabel else y
    clf = corrected(
        tiny_encoder, targets, keep_rows=keep_rows, label_descriptions=phrases
    )
    clf.fit([], [], crosswalk={"cross": "proud"})
    served, texts = exported(clf, tmp_path), X[:170] + X_NEW
    np.testing.assert_allclose(
        served.predict_proba(texts), clf.predict_proba(texts), atol=1e-4
    )
    np.testing.assert_array_equal(served.predict(texts), clf.predict(texts))
    assert first_output(tmp_path) == "logits"

    arrays = np.load(tmp_path / "examples.npz")
    n_phrases = (clf.examples_["kind"] == "phrase").sum()
    rows_vote = keep_rows in ("vectors", "texts")
    assert len(arrays["vectors"]) == n_phrases + 170 * rows_vote
    assert (X[160].encode() in arrays["texts"].tobytes()) == (keep_rows == "texts")
    if keep_rows == "auto":  # Only the texts that the head misses have a digest.
        assert 10 < len(arrays["known_digests"]) < 100


def test_a_graph_that_nothing_follows_gives_probabilities(tiny_encoder, tmp_path):
    clf = corrected(tiny_encoder, keep_rows=None)
    served = exported(clf, tmp_path)
    np.testing.assert_allclose(served.predict_proba(X), clf.predict_proba(X), atol=1e-4)
    assert first_output(tmp_path) == "probabilities"


@pytest.mark.parametrize("has_cascade", [False, True])
def test_every_kept_text_has_its_label_in_int8(tiny_encoder, tmp_path, has_cascade):
    estimator = corrected(tiny_encoder)
    if has_cascade:
        estimator = hypclf.CascadeClassifier(FrozenEstimator(estimator), agreement=0.6)
        estimator.set_params(random_state=0).fit(X[170:])
    served = exported(estimator, tmp_path, precision="int8")
    np.testing.assert_array_equal(served.predict(X[:170]), np.r_[y[:150], y[151:171]])
