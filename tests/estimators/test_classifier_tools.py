"""Both classifiers inside scikit-learn's tools, on text."""

import os
from inspect import signature
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from skorch.callbacks import Callback, EarlyStopping, EpochScoring
from tiny_models import LABELS

from hypclf import HypEmoClassifier


def nested_grid(classifier):
    if isinstance(classifier, HypEmoClassifier):
        return {"embedder__n_components": [2, 5]}
    return {"grouper__group_size": [2, 4]}


def fold_scores(search):
    return [search.cv_results_[f"split{i}_test_score"] for i in range(search.n_splits_)]


@pytest.mark.slow
def test_a_parallel_search_equals_manual_fits(classifier, texts, labels, capfd):
    X, y, cv = np.array(texts), np.array(labels), KFold(2)
    grid = nested_grid(classifier)
    search = GridSearchCV(classifier, grid, cv=cv, n_jobs=2, scoring="neg_log_loss")
    search.fit(X, y)

    train, test = next(cv.split(X))
    manual = clone(classifier).set_params(**search.cv_results_["params"][1])
    score = search.scorer_(manual.fit(X[train], y[train]), X[test], y[test])
    assert fold_scores(search)[0][1] == pytest.approx(score, abs=1e-4)

    halves = joblib.Parallel(2)(joblib.delayed(search.predict)(X[i::2]) for i in (0, 1))
    assert halves[1].tolist() == search.predict(X[1::2]).tolist()
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_a_search_on_a_dask_cluster_equals_a_serial_one(tiny_encoder, texts, labels):
    distributed = pytest.importorskip("dask.distributed")
    clf = HypEmoClassifier(
        encoder=tiny_encoder,
        max_epochs=2,
        device="cpu",
        precision="float32",
        random_state=0,
    )
    search = GridSearchCV(
        clf, {"learning_rate": [1e-3, 1e-2]}, cv=2, scoring="neg_log_loss", refit=False
    )
    serial = fold_scores(search.fit(texts, labels))
    with (
        mock.patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS, and leaves it set.
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config("dask"),
    ):
        parallel = fold_scores(search.set_params(n_jobs=-1).fit(texts, labels))
    np.testing.assert_allclose(parallel, serial, atol=1e-4)


def test_a_nested_parameter_leaves_the_original_alone(classifier):
    ((name, (value, _)),) = nested_grid(classifier).items()
    changed = clone(classifier).set_params(**{name: value})
    assert clone(changed).get_params()[name] == value
    assert classifier.get_params()[name.split("__")[0]] is None


def test_follows_a_vectorizer(classifier, texts, labels):
    classifier.set_params(encoder="precomputed")
    pipeline = make_pipeline(TfidfVectorizer(), classifier).fit(texts, labels)
    assert pipeline.score(texts, labels) > 0.95


def test_leads_a_pipeline_with_pandas_output(classifier, texts, labels):
    pipeline = make_pipeline(classifier, LogisticRegression()).set_output(
        transform="pandas"
    )
    X = pd.DataFrame({"text": texts}, index=range(100, 196))
    assert pipeline.fit(X, labels).score(X, labels) > 0.9
    assert pipeline[0].transform(X).index.equals(X.index)


def test_cross_val_predict(classifier, texts, labels, indicator):
    classifier.set_params(max_epochs=8)
    proba = cross_val_predict(classifier, texts, labels, cv=2, method="predict_proba")
    assert (np.array(LABELS)[proba.argmax(axis=1)] == labels).mean() > 0.8
    classifier.set_params(max_epochs=1)
    proba = cross_val_predict(
        classifier, texts, indicator, cv=2, method="predict_proba"
    )
    assert proba.shape == indicator.shape


def test_calibration(classifier, texts, labels):
    calibrated = CalibratedClassifierCV(classifier, cv=2).fit(texts, labels)
    assert calibrated.score(texts, labels) > 0.8


def test_metadata_routing(classifier, texts, labels):
    X, y = np.array(texts), np.array(labels)
    weights, groups = (y != "sad").astype(float), np.arange(len(y)) // 8
    with sklearn.config_context(enable_metadata_routing=True):
        classifier.set_params(early_stopping=True, validation_fraction=0.3)
        classifier.set_fit_request(
            sample_weight=True, groups=True, X_val=True, y_val=True
        )
        classifier.set_score_request(sample_weight=False)
        routed = cross_validate(
            classifier,
            X,
            y,
            cv=GroupKFold(2),
            params={"sample_weight": weights, "groups": groups},
            return_estimator=True,
            return_indices=True,
        )
        shouting = make_pipeline(
            FunctionTransformer(np.char.upper), classifier, transform_input=["X_val"]
        ).fit(X[:64], y[:64], X_val=X[64:], y_val=y[64:])

    rows = routed["indices"]["train"][0]
    direct = clone(classifier).fit(X[rows], y[rows], weights[rows], groups=groups[rows])
    np.testing.assert_array_equal(
        routed["estimator"][0].predict_proba(X), direct.predict_proba(X)
    )
    assert "sad" not in direct.predict(X)
    best = shouting[-1].history_[shouting[-1].best_epoch_ - 1]
    assert best["valid_score"] == shouting.score(X[64:], y[64:])


def test_scikit_learn_callbacks_see_each_epoch(classifier, texts, labels):
    ScoringMonitor = pytest.importorskip("sklearn.callback").ScoringMonitor
    if "scoring_train" in signature(ScoringMonitor).parameters:  # Since 1.10.
        monitor, log = ScoringMonitor(scoring_train="accuracy"), "train_scores"
    else:
        monitor, log = ScoringMonitor(scoring="accuracy"), "data"
    watched = clone(classifier).set_callbacks(monitor).fit(texts, labels)
    rows = getattr(monitor.get_logs(), log)
    scores = [row["accuracy"] for row in rows if row["task_name"] == "epoch"]
    assert len(scores) == 4
    assert scores[-1] == watched.score(texts, labels)
    np.testing.assert_array_equal(
        watched.predict_proba(texts), classifier.fit(texts, labels).predict_proba(texts)
    )


def test_skorch_callbacks_are_copied_and_run(classifier, texts, labels):
    scoring = EpochScoring("accuracy", name="skorch_accuracy", lower_is_better=False)
    stopping = EarlyStopping(patience=2, threshold=1e9, threshold_mode="abs", sink=len)
    classifier.set_params(skorch_callbacks=[scoring, stopping], max_epochs=9)
    classifier.fit(texts, labels, X_val=texts, y_val=labels)

    assert len(classifier.history_) == 3
    for row in classifier.history_:
        assert row["skorch_accuracy"] == row["valid_score"]
    assert stopping.misses_ == 0


class CtrlC(Callback):
    def on_batch_end(self, net, **kwargs):
        raise KeyboardInterrupt


def test_ctrl_c_stops_a_search(classifier, texts, labels):
    scored = []
    search = GridSearchCV(
        classifier.set_params(skorch_callbacks=[CtrlC()]),
        {"dropout": [0.1, 0.2]},
        scoring=lambda *_: scored.append(1),
    )
    with pytest.raises(KeyboardInterrupt):
        search.fit(texts, labels)
    assert not scored
