import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from tiny_models import LABELS, make_texts, save_tiny_encoder
from transformers import AutoModel

import hypclf
from hypclf import (
    BackoffClassifier,
    CascadeClassifier,
    HypEmoClassifier,
    SelectiveClassifier,
)
from hypclf._fit import distil
from hypclf._nn.encoder import Encoder
from hypclf.serving import OnnxClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*(truncated|unknown tokens)")

QUICK = {"max_epochs": 4, "learning_rate": 1e-2, "device": "cpu", "random_state": 0}


def mixed(n_rows, seed):
    """Return texts of which a third hold two labels, so that their order decides."""
    texts, labels = make_texts(n_rows, seed)
    others = np.random.default_rng(seed).choice(LABELS, n_rows)
    for row in range(0, n_rows, 3):
        texts[row] += f" {others[row]}"
    return texts, labels


X, y = mixed(1200, 0)
NEW, Y_NEW = mixed(3000, 1)


@pytest.fixture(scope="module")
def full(tiny_encoder, tree):
    clf = HypEmoClassifier(tree, encoder=tiny_encoder, precision="float32", **QUICK)
    return clf.set_params(embedder__max_iter=2).fit(X[:400], y[:400])


@pytest.fixture(scope="module")
def cascade(full):
    return CascadeClassifier(FrozenEstimator(full), agreement=0.98, random_state=0).fit(
        X
    )


ARCHITECTURES = ["bert", "distilbert", "electra", "modernbert", "mpnet", "t5"]


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_n_layers_keeps_the_lowest_layers(tmp_path, model_type):
    def frozen(folder, **settings):
        clf = HypEmoClassifier(encoder=folder, n_trainable_layers=0, max_epochs=1)
        return pickle.loads(pickle.dumps(clf.set_params(**settings).fit(X[:8], y[:8])))

    whole = save_tiny_encoder(tmp_path / "whole", model_type, num_hidden_layers=3)
    shutil.copytree(whole, tmp_path / "cut")
    AutoModel.from_pretrained(whole, **two_layers(model_type)).save_pretrained(
        tmp_path / "cut"
    )
    found = frozen(whole, n_layers=2).transform(X[:20])
    np.testing.assert_allclose(found, frozen(tmp_path / "cut").transform(X[:20]))
    assert not np.allclose(found, frozen(whole).transform(X[:20]), atol=1e-2)


def two_layers(model_type):
    settings = {"num_hidden_layers": 2}
    if model_type == "modernbert":
        settings["layer_types"] = ["full_attention", "sliding_attention"]
    return settings


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_with_no_layers_it_learns_a_table_of_tokens(tmp_path, model_type):
    folder = save_tiny_encoder(tmp_path, model_type)
    clf = HypEmoClassifier(encoder=folder, n_layers=0, pooling="cls", random_state=0)
    clf = pickle.loads(pickle.dumps(clf.fit(*make_texts(96))))
    assert clf.score(*make_texts(96, seed=1)) > 0.9
    one_way, other_way = clf.transform(["so glad today", "today glad so"])
    np.testing.assert_allclose(one_way, other_way, atol=1e-5)


def test_more_layers_than_there_are_is_refused(classifier, texts, labels):
    with pytest.raises(ValueError, match="n_layers=3, but the encoder has only 2"):
        classifier.set_params(n_layers=3).fit(texts, labels)


def test_it_agrees_as_promised_and_skips_the_encoder(cascade, full, monkeypatch):
    expected = full.predict_proba(NEW)
    shallow = cascade.shallow_.predict_proba(NEW)
    is_sure = shallow.max(axis=1) > cascade.threshold_
    assert np.mean(shallow.argmax(axis=1) == expected.argmax(axis=1)) < 0.96
    assert is_sure.mean() == pytest.approx(cascade.answer_rate_, abs=0.1)
    assert is_sure.mean() > 0.5

    encoded, forward = [], Encoder.forward

    def counted(encoder, batch, *arguments):
        encoded.append(batch.n_texts * bool(encoder.depth))
        return forward(encoder, batch, *arguments)

    monkeypatch.setattr(Encoder, "forward", counted)
    found = cascade.predict_proba(NEW)
    assert sum(encoded) == len(set(np.array(NEW)[~is_sure]))
    np.testing.assert_allclose(
        found, np.where(is_sure[:, None], shallow, expected), atol=1e-5
    )
    assert np.mean(cascade.predict(NEW) == full.predict(NEW)) > 0.97
    assert cascade.score(NEW, Y_NEW) == np.mean(cascade.predict(NEW) == Y_NEW)
    assert (cascade.score_samples(NEW) == full.score_samples(NEW)).all()


def test_it_fits_a_classifier_on_a_table_and_unlabelled_rows(classifier, recwarn):
    table = pd.DataFrame({"title": X, "body": "so"})
    classifier.set_params(classes=LABELS, max_epochs=1)
    clf = CascadeClassifier(classifier, agreement=0.9, n_layers=1, random_state=0)
    clf.fit(table[:8], y[:8], X_unlabeled=table[8:300])
    assert clf.shallow_.module_.encoder.depth == 1
    assert np.mean(clf.predict(table) == clf.estimator_.predict(table)) > 0.85
    assert clf.answer_rate_ > 0
    assert not [warning for warning in recwarn if "column" in str(warning.message)]


def test_altered_texts_are_well_formed(full):
    tokenizer = full.module_.encoder.tokenizer
    given = tokenizer([*X[:200], "", *["so sad " * 200] * 20])
    table = distil.with_altered_texts(
        given, tokenizer.max_length, np.random.default_rng(0)
    )
    batch = table.pack()
    texts = [tuple(ids.tolist()) for ids in batch.ids.split(batch.lengths)]
    assert len(texts) == 3 * len(given)
    assert len(set(texts)) > 2 * len(set(texts[: len(given)]))
    assert {(text[0], text[-1]) for text in texts} == {(0, 2)}  # [CLS] and [SEP]
    assert max(batch.lengths) == tokenizer.max_length


def test_altered_texts_show_the_copy_what_lies_between_two_classes(full, monkeypatch):
    def agreement(seed):
        plain = make_texts(600, seed)[0]  # None of these holds two labels.
        clf = CascadeClassifier(FrozenEstimator(full), agreement=0.9, random_state=seed)
        return np.mean(clf.fit(plain).shallow_.predict(between) == wanted)

    between = NEW[::3]
    wanted = full.predict(between)
    altered = [agreement(seed) for seed in range(3)]
    # The same texts three times give the copy as many steps.
    monkeypatch.setattr(
        distil, "with_altered_texts", lambda x, *_: x.concatenate(x).concatenate(x)
    )
    repeated = [agreement(seed) for seed in range(3)]
    assert np.mean(altered) > np.mean(repeated) + 0.01


def test_with_too_few_texts_the_full_model_answers_all(full):
    with pytest.warns(UserWarning, match="at least 398 distinct"):
        clf = CascadeClassifier(FrozenEstimator(full)).fit(X[:40])
    assert (clf.predict_proba(NEW) == full.predict_proba(NEW)).all()


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (LogisticRegression(), y),
        (HypEmoClassifier(encoder="precomputed"), y),
        (HypEmoClassifier(encoder="never loaded"), [{label} for label in y]),
    ],
)
def test_what_it_cannot_copy_is_refused_before_any_training(estimator, target):
    with pytest.raises(ValueError, match="A cascade needs"):
        CascadeClassifier(estimator).fit(X, target)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: inner.estimator,
        lambda inner: SelectiveClassifier(inner, max_error=0.03).fit(NEW, Y_NEW),
        lambda inner: BackoffClassifier(inner, coverage=0.99, reject_fraction=0.1).fit(
            NEW, Y_NEW
        ),
    ],
    ids=["alone", "selective", "backoff"],
)
def test_it_is_saved_and_exported_alone_or_wrapped(cascade, wrap, tmp_path):
    clf = wrap(FrozenEstimator(cascade))
    hypclf.save(clf, tmp_path / "file")
    loaded = hypclf.load(tmp_path / "file")
    hypclf.export_onnx(loaded, tmp_path / "out")
    texts = mixed(300, 2)[0]
    for copy in (
        loaded,
        pickle.loads(pickle.dumps(clf)),
        OnnxClassifier(tmp_path / "out"),
    ):
        assert copy.predict(texts).tolist() == clf.predict(texts).tolist()
        for method in "predict_proba", "score_samples":
            found, expected = (getattr(model, method)(texts) for model in (copy, clf))
            np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_wrapper_notices_that_its_cascade_was_fitted_again(cascade):
    inner = pickle.loads(pickle.dumps(cascade))
    outer = SelectiveClassifier(FrozenEstimator(inner), max_error=0.2).fit(NEW, Y_NEW)
    inner.set_params(agreement=0.8).fit(X[:60])
    with pytest.raises(ValueError, match="Calibrate it again"):
        outer.predict(NEW)
