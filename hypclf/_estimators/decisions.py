"""From logits to probabilities and labels."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score, f1_score

from hypclf._inputs.targets import LabelSpace

from .thresholds import tune_thresholds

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
            if np.count_nonzero(weights) < _MIN_ROWS_TO_CALIBRATE:
                return self
            return replace(self, temperature=fit_temperature(X, targets, weights))
        thresholds = self.thresholds
        if np.isnan(thresholds).any():
            best = tune_thresholds(X, targets, weights)
            thresholds = np.where(np.isnan(thresholds), best, thresholds)
        return replace(self, thresholds=thresholds)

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


def fit_temperature(
    logits: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> float:
    """Return the divisor of the logits under which the targets are likeliest."""
    rows = np.arange(len(targets))

    def loss(log_temperature: float) -> float:
        scaled = log_softmax(logits / np.exp(log_temperature), axis=1)
        return -np.average(scaled[rows, targets], weights=weights)

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURE_RANGE)).x))
