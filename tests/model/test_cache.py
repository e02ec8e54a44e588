import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from tiny_models import save_tiny_encoder

from hypclf._model.cache import encode_once
from hypclf._nn.encoder import Encoder


@pytest.fixture
def encoded(monkeypatch):
    """The number of texts in each batch that any encoder has run."""
    counts, forward = [], Encoder.forward

    def counting(self, batch, *args):
        counts.append(batch.n_texts)
        return forward(self, batch, *args)

    monkeypatch.setattr(Encoder, "forward", counting)
    return counts


def test_a_frozen_encoder_sees_each_distinct_text_once(
    classifier, texts, labels, encoded
):
    classifier.set_params(n_trainable_layers=0, early_stopping=True)
    classifier.fit(texts * 2, labels * 2)
    assert sum(encoded) == len(set(texts)) + len(set(labels))


def test_a_search_encodes_each_text_once(classifier, tmp_path, texts, labels, encoded):
    memory = joblib.Memory(tmp_path, verbose=0)
    classifier.set_params(n_trainable_layers=0, max_epochs=1)
    search = GridSearchCV(
        classifier, {"dropout": [0, 0.2]}, cv=2, scoring="neg_log_loss"
    )
    expected = search.fit(texts, labels).cv_results_["mean_test_score"]

    encoded.clear()
    search.set_params(estimator__memory=memory).fit(texts, labels)
    assert sum(encoded) == len({*texts, *labels})
    np.testing.assert_allclose(
        search.cv_results_["mean_test_score"], expected, atol=1e-4
    )

    memory.clear(warn=False)
    search.predict(texts)
    assert not list(tmp_path.rglob("*.sqlite"))


def test_other_encoders_do_not_share_vectors(classifier, tmp_path, texts, labels):
    classifier.set_params(n_trainable_layers=0, max_epochs=1, memory=tmp_path / "cache")
    classifier.fit(texts, labels)
    for change in (
        {"pooling": "cls"},
        {"inference_precision": "bfloat16"},
        {
            "encoder": save_tiny_encoder(
                tmp_path / "other", "bert", initializer_range=0.1
            )
        },
    ):
        cached = clone(classifier).set_params(**change).fit(texts, labels)
        vectors = cached.transform(texts)
        assert not np.allclose(vectors, classifier.transform(texts), atol=1e-4)
        plain = cached.set_params(memory=None).transform(texts)
        np.testing.assert_allclose(vectors, plain, atol=0.03)


def slow_lengths(texts, log):
    with log.open("a") as file:
        file.writelines(f"{text}\n" for text in texts)
    np.sort(np.arange(500_000)[::-1] % 977)  # Long enough for the workers to collide.
    return np.array([[len(text), int(text)] for text in texts], dtype=np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_encode_no_text_twice(tmp_path, backend):
    log = tmp_path / "log"
    folds = [[str(i) for i in range(300) if i % 3 != fold] for fold in range(3)] * 2
    results = joblib.Parallel(2, backend=backend)(
        joblib.delayed(encode_once)(
            fold, lambda some: slow_lengths(some, log), tmp_path
        )
        for fold in folds
    )
    assert sorted(map(int, log.read_text().split())) == list(range(300))
    for fold, vectors in zip(folds, results, strict=True):
        assert vectors[:, 1].tolist() == list(map(int, fold))


def test_a_failed_worker_leaves_the_cache_usable(tmp_path):
    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError):
        pool.submit(encode_once, ["a"], lambda _: 1 / 0, tmp_path).result()
    assert encode_once(["a"], lambda _: np.ones((1, 2)), tmp_path).tolist() == [[1, 1]]


def overwrite(path):
    path.write_bytes(b"not a database" * 99)


def zero_vectors(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE rows SET data = zeroblob(length(data))")


def make_unopenable(path):
    path.unlink()
    path.mkdir()


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("damage", [overwrite, zero_vectors, make_unopenable])
def test_a_bad_cache_warns_and_changes_no_answer(
    classifier, tmp_path, texts, labels, damage, refit
):
    classifier.set_params(n_trainable_layers=0, max_epochs=1, memory=tmp_path)
    expected = classifier.fit(texts, labels).predict_proba(texts)
    for path in list(tmp_path.rglob("*.sqlite")):
        damage(path)
    with pytest.warns(UserWarning, match="encoded afresh"):
        found = (classifier.fit(texts, labels) if refit else classifier).predict_proba(
            texts
        )
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("pragma", ["max_page_count = 3", "query_only = 1"])
def test_a_full_or_read_only_cache_warns(tmp_path, monkeypatch, pragma):
    def connect(*args, **kwargs):
        connection = sqlite3.Connection(*args, **kwargs)
        connection.execute(f"PRAGMA {pragma}")
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect)
    with pytest.warns(UserWarning, match="full|readonly"):
        vectors = encode_once(["a"], lambda _: np.ones((1, 9999)), tmp_path)
    assert vectors.sum() == 9999


def test_a_cache_that_cannot_be_made_warns(classifier, tmp_path, texts, labels):
    (tmp_path / "file").touch()
    classifier.set_params(n_trainable_layers=0, memory=tmp_path / "file")
    with pytest.warns(UserWarning, match="encoded afresh"):
        assert classifier.fit(texts, labels).score(texts, labels) > 0.8
