"""How a fitted classifier is scored."""

from functools import partial

import numpy as np
from sklearn.metrics import accuracy_score, f1_score
from tasks import SEVERAL_LABELS, Split, Task

from hypclf import HypEmoClassifier
from hypclf.metrics import valueeval_f1_score

N_CALIBRATION_BINS = 15
METRICS = {
    "accuracy": accuracy_score,
    "micro_f1": partial(f1_score, average="micro", zero_division=0),
    "macro_f1": partial(f1_score, average="macro", zero_division=0),
    "official_f1": valueeval_f1_score,
}


def score_name(task_name: str) -> str:
    """Return the name of the score that a data set is known by."""
    return SEVERAL_LABELS.get(task_name, "accuracy")


def metric_of(task_name: str):
    return METRICS[score_name(task_name)]


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """Return the expected calibration error, over bins of equal width."""
    bins = np.minimum(confidence * N_CALIBRATION_BINS, N_CALIBRATION_BINS - 1)
    return np.abs(np.bincount(bins.astype(int), confidence - correct)).sum() / len(bins)


def evaluate(clf, task: Task, rows: Split) -> dict[str, float]:
    X, y = rows
    if task.is_multilabel:
        predicted = clf.predict(X)
        return {name: METRICS[name](y, predicted) for name in SEVERAL_LABELS.values()}
    if not isinstance(clf, HypEmoClassifier):
        return {"accuracy": accuracy_score(y, clf.predict(X))}
    proba = clf.predict_proba(X)
    predicted = clf.classes_[proba.argmax(axis=1)]
    return {
        "accuracy": accuracy_score(y, predicted),
        "wrong_branch": np.mean(task.top_branches(predicted) != task.top_branches(y)),
        "calibration_error": calibration_error(proba.max(axis=1), predicted == y),
        "log_loss": -np.log(proba[y[:, None] == clf.classes_]).mean(dtype=float),
    }
