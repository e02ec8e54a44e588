import json
import math

import numpy as np
import onnx
import pytest
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from tiny_models import make_texts, save_tiny_encoder

import hypclf
from hypclf import HypEmoClassifier, SelectiveClassifier, serving
from hypclf._export import mixed_precision
from hypclf._export import onnx as exporter
from hypclf.serving import OnnxClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*(truncated|unknown tokens)")

X, y = make_texts(96)
NEW, Y_NEW = make_texts(600, seed=1)
QUICK = {"max_epochs": 2, "learning_rate": 3e-3, "device": "cpu", "random_state": 0}


def fitted(encoder, **settings):
    clf = HypEmoClassifier(encoder=encoder, loss="cross_entropy", precision="float32")
    return clf.set_params(**QUICK | settings).fit(X, y)


class Fitted(ClassifierMixin, BaseEstimator):
    """An exported folder, as a scikit-learn classifier."""

    def __init__(self, served):
        self.served, self.classes_ = served, served.classes_

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return self.served.predict_proba(X)


def operators(folder):
    return [node.op_type for node in onnx.load(folder / serving.GRAPH).graph.node]


@pytest.fixture(scope="module")
def clf(tiny_encoder):
    return fitted(tiny_encoder)


@pytest.mark.parametrize("model_type", ["bert", "modernbert", "albert"])
def test_a_text_gets_the_same_answer_in_any_batch(tmp_path, model_type, monkeypatch):
    monkeypatch.setattr(mixed_precision, "_STEADY_MARGIN", math.inf)
    clf = fitted(save_tiny_encoder(tmp_path / "encoder", model_type))
    hypclf.export_onnx(clf, tmp_path / "out", precision="int8")
    assert operators(tmp_path / "out").count("MatMulIntegerToFloat") >= 8
    served = OnnxClassifier(tmp_path / "out")
    texts = [*NEW[:80], "so " * 90]
    together = served.predict_proba(texts)
    alone = np.concatenate([served.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(alone, together, atol=1e-6)
    assert 1e-4 < np.abs(together - clf.predict_proba(texts)).max() < 0.2


def test_the_head_stays_in_float32_and_made_up_texts_give_no_figure(clf, tmp_path):
    report = hypclf.export_onnx(clf, tmp_path, precision="int8")
    assert np.isnan([report["agreement"], report["max_difference"]]).all()
    tensors = onnx.load(tmp_path / serving.GRAPH).graph.initializer
    arrays = [onnx.numpy_helper.to_array(tensor) for tensor in tensors]
    head = clf.module_.head.linear.weight.detach().numpy()
    assert any(np.array_equal(x, head) or np.array_equal(x, head.T) for x in arrays)
    assert max(np.abs(x).max() for x in arrays if x.shape == (16, 32)) == 63


def test_matmuls_that_int8_would_ruin_take_another_form(
    tiny_encoder, tmp_path, monkeypatch
):
    clf = fitted(tiny_encoder)
    with torch.no_grad():  # The same function, through one huge value.
        layer = clf.module_.encoder.model.encoder.layer[0]
        layer.intermediate.dense.weight[0] = 0
        layer.intermediate.dense.bias[0] = 2000
        layer.output.dense.weight[:, 0] = 0
    report = hypclf.export_onnx(clf, tmp_path, precision="int8", X_check=NEW)
    assert report["agreement"] > 0.98
    # A standardised input loses the huge value, so no matmul need stay in float32.
    assert operators(tmp_path).count("MatMulIntegerToFloat") == 12

    monkeypatch.setattr(mixed_precision, "_STEADY_MARGIN", math.inf)
    monkeypatch.setattr(exporter, "_LEAST_AGREEMENT", 0.98)
    before = (tmp_path / serving.GRAPH).read_bytes()
    with pytest.raises(ValueError, match=r"only \d+% of the answers.*float32"):
        hypclf.export_onnx(clf, tmp_path, precision="int8", X_check=NEW)
    assert (tmp_path / serving.GRAPH).read_bytes() == before


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_selective_classifier_keeps_its_promise(clf, tmp_path, precision):
    def calibrated(model):
        return SelectiveClassifier(FrozenEstimator(model)).fit(NEW, labels)

    # The less sure the model is, the likelier it is to be wrong.
    ranks = clf.predict_proba(NEW).max(axis=1).argsort().argsort() / len(NEW)
    is_wrong = np.random.default_rng(0).random(len(NEW)) < (1 - ranks) ** 3
    labels = np.where(is_wrong, "other", clf.predict(NEW))
    coder = calibrated(clf).set_params(max_error=0.5)  # Too late to count.
    assert 0.3 < coder.answer_rate_ < 0.9
    if precision == "int8":
        with pytest.raises(ValueError, match="X_check and y_check"):
            hypclf.export_onnx(coder, tmp_path, precision="int8", X_check=NEW)

    checks = {"X_check": NEW, "y_check": labels}
    report = hypclf.export_onnx(coder, tmp_path, precision=precision, **checks)
    served = OnnxClassifier(tmp_path)
    assert report["agreement"] == np.mean(served.predict(NEW) == coder.predict(NEW))
    if precision == "float32":
        assert report["agreement"] == 1
        return
    settings = json.loads((tmp_path / serving.SETTINGS).read_text())["settings"]
    again = calibrated(Fitted(served))
    assert settings["selective"]["threshold"] == again.threshold_ != coder.threshold_
    assert report["answer_rate"] == again.answer_rate_
    assert served.predict(NEW).tolist() == again.predict(NEW).tolist()


def test_int8_does_not_lose_the_groups_of_a_selective_classifier(clf, tmp_path):
    ranks = clf.predict_proba(NEW).max(axis=1).argsort().argsort() / len(NEW)
    is_wrong = np.random.default_rng(0).random(len(NEW)) < (1 - ranks) ** 3
    labels = np.where(is_wrong, "other", clf.predict(NEW))
    # One customer sent many of the texts, and gets only right answers.
    groups = np.where(~is_wrong & (ranks < 0.6), -1, np.arange(len(NEW)))

    def calibrated(model, groups):
        coder = SelectiveClassifier(FrozenEstimator(model), max_error=0.15)
        return coder.fit(NEW, labels, groups=groups)

    hypclf.save(calibrated(clf, groups), tmp_path / "coder")
    coder, folder = hypclf.load(tmp_path / "coder"), tmp_path / "out"
    checks = {"precision": "int8", "X_check": NEW, "y_check": labels}
    with pytest.raises(ValueError, match="groups_check"):
        hypclf.export_onnx(coder, folder, **checks)
    assert not folder.exists()

    hypclf.export_onnx(coder, folder, **checks, groups_check=groups)
    settings = json.loads((folder / serving.SETTINGS).read_text())["settings"]
    served = Fitted(OnnxClassifier(folder))
    assert settings["selective"]["threshold"] == calibrated(served, groups).threshold_
    assert settings["selective"]["threshold"] > calibrated(served, None).threshold_


def test_int8_counts_a_corrected_row_as_it_was_answered_before(tiny_encoder, tmp_path):
    clf = fitted(tiny_encoder, warm_start=True, n_trainable_layers=0)
    held = np.array(list(dict.fromkeys(text for text in NEW if text not in X)), object)
    ranks = clf.predict_proba(held).max(axis=1).argsort().argsort() / len(held)
    labels = clf.predict(held)
    wrong = np.flatnonzero(
        np.random.default_rng(0).random(len(held)) < (1 - ranks) ** 3
    )
    labels[wrong] = np.where(labels[wrong] == "sad", "glad", "sad")
    # With so little weight the head stays, and only these texts' answers change.
    clf.fit(held[wrong], labels[wrong], np.full(len(wrong), 1e-3))

    coder = SelectiveClassifier(FrozenEstimator(clf), max_error=0.15).fit(held, labels)
    checks = {"X_check": held, "y_check": labels}
    report = hypclf.export_onnx(coder, tmp_path, precision="int8", **checks)
    assert 0.3 < coder.answer_rate_ < 0.9
    assert report["answer_rate"] == pytest.approx(coder.answer_rate_, abs=0.05)
    # The folder alone does not know which rows were corrected, and gets them right.
    naive = SelectiveClassifier(FrozenEstimator(Fitted(OnnxClassifier(tmp_path))))
    naive.set_params(max_error=0.15).fit(held, labels)
    assert naive.answer_rate_ > report["answer_rate"] + 0.1
