"""From logits to probabilities and labels: calibration and thresholds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score, f1_score

from hypclf._inputs.targets import LabelSpace

# Keeps the logit of a threshold of 0 or 1 finite, and far beyond any that a head gives.
_MAX_LOGIT = 1e4
_TEMPERATURE_RANGE = (0.25, 8.0)
# Fitting a temperature to fewer rows adds more noise than it removes.
_MIN_ROWS_TO_CALIBRATE = 50


@dataclass(eq=False, repr=False)
class Decider(ClassifierMixin, BaseEstimator):
    """The last stage of a classifier, itself a classifier whose X is logits.

    Scorers so rate an epoch from its validation logits, with no second forward pass.
    """

    labels: LabelSpace
    thresholds: np.ndarray | None = None  # for multi-label y; NaN is yet to be tuned
    temperature: float = 1.0

    @property
    def classes_(self) -> np.ndarray:
        """The classes, as scorers expect them."""
        return self.labels.classes

    def tuned(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Self:
        """Return a copy with its temperature or open thresholds fitted to the rows."""
        if self.thresholds is None:
            return type(self)(self.labels, None, fit_temperature(X, targets, weights))
        thresholds = self.thresholds
        if np.isnan(thresholds).any():
            best = tune_thresholds(X, targets, weights)
            thresholds = np.where(np.isnan(thresholds), best, thresholds)
        return type(self)(self.labels, thresholds)

    def rate(
        self, scorer: Any, targets: np.ndarray, weights: np.ndarray, X: np.ndarray
    ) -> float:
        """Return the scorer's verdict on these logits, after tuning to them."""
        y = targets if self.labels.multilabel else self.classes_[targets]
        weighted = {"sample_weight": weights} if np.ptp(weights) else {}
        return scorer(self.tuned(X, targets, weights), X, y, **weighted)

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """Return the logits: less the thresholds', or of one class over the other."""
        if self.thresholds is not None:
            cutoffs = logit(self.thresholds).clip(-_MAX_LOGIT, _MAX_LOGIT)
            return X - cutoffs.astype(X.dtype)
        scores = X / self.temperature
        return scores[:, 1] - scores[:, 0] if X.shape[1] == 2 else scores

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return each label's probability."""
        scores = X / self.temperature
        return expit(scores) if self.labels.multilabel else softmax(scores, axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the likeliest class, or the labels above their thresholds."""
        if self.labels.multilabel:
            return (self.decision_function(X) > 0).astype(np.int64)
        return self.classes_[X.argmax(axis=1)]

    def score(self, X: np.ndarray, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, or for multi-label y the macro F1."""
        if not self.labels.multilabel:
            return accuracy_score(y, self.predict(X), sample_weight=sample_weight)
        return f1_score(
            y,
            self.predict(X),
            average="macro",
            sample_weight=sample_weight,
            zero_division=0,
        )


def read_thresholds(threshold: Any, labels: LabelSpace) -> np.ndarray | None:
    """Return one threshold a label, NaN for ``"auto"``; None for single-label y."""
    n_labels = len(labels.classes)
    if not labels.multilabel:
        if not isinstance(threshold, str) and not np.array_equal(threshold, 0.5):
            raise ValueError(
                f"threshold={threshold!r} is for multi-label y, but y has one class a "
                "row. Leave it at 'auto'; for two classes, see scikit-learn's "
                "FixedThresholdClassifier."
            )
        return None
    if isinstance(threshold, str):
        return np.full(n_labels, np.nan)
    if isinstance(threshold, Mapping | pd.Series):
        places = labels.locate(threshold.keys(), "threshold")
        given = dict(
            zip(places, (value for _, value in threshold.items()), strict=True)
        )
        threshold = [given.get(index, np.nan) for index in range(n_labels)]
    values = np.asarray(threshold, dtype=np.float64)
    if (
        values.shape not in ((), (n_labels,))
        or not ((values >= 0) & (values <= 1)).all()
    ):
        raise ValueError(
            f"threshold should be 'auto', a number from 0 to 1, or one such number for "
            f"each of the {n_labels} labels; got {threshold!r}."
        )
    return np.full(n_labels, values)


def fit_temperature(
    logits: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> float:
    """Return the divisor of the logits under which the targets are likeliest."""
    if np.count_nonzero(weights) < _MIN_ROWS_TO_CALIBRATE:
        return 1.0
    rows = np.arange(len(targets))

    def loss(log_temperature: float) -> float:
        scaled = log_softmax(logits / np.exp(log_temperature), axis=1)
        return -np.average(scaled[rows, targets], weights=weights)

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURE_RANGE)).x))


def tune_thresholds(
    logits: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return a threshold for each label that serves macro F1."""
    grid = np.linspace(-5, 3, 81)
    positives = weights @ targets
    f1 = np.array(
        [
            2
            * (weights @ (targets & (logits > cutoff)))
            / np.maximum(positives + weights @ (logits > cutoff), 1e-12)
            for cutoff in grid
        ]
    )
    return np.full(logits.shape[1], expit(grid[f1.mean(axis=1).argmax()]))
