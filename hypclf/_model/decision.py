"""From logits to probabilities and labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from hypclf._targets.space import LabelSpace
from hypclf._targets.targets import ClassTargets, MultiLabelTargets, Targets

# Keeps the logit of a threshold of 0 or 1 finite, and far beyond any that a head gives.
_MAX_LOGIT = 1e4


@dataclass(eq=False, repr=False)
class DecisionRule(ClassifierMixin, BaseEstimator):
    """The last stage of a model. It is itself a classifier, whose X is logits.

    So a scikit-learn scorer can rate an epoch without running the encoder again.
    """

    labels: LabelSpace
    temperature: float = 1.0
    thresholds: np.ndarray | None = None  # for multi-label y
    implied: np.ndarray | None = None  # (2, n): labels, and ancestors that they bring
    at_least_one: bool = False  # whether a row with no label gets its likeliest

    @property
    def classes_(self) -> np.ndarray:
        """The classes, as scorers expect them."""
        return self.labels.classes

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """Return the logits: less the thresholds', or of one class over the other."""
        if self.labels.multilabel:
            cutoffs = logit(self.thresholds).clip(-_MAX_LOGIT, _MAX_LOGIT)
            scores = X / self.temperature - cutoffs.astype(X.dtype)
            if self.at_least_one:
                self._lift_likeliest(X, scores)
            if self.implied is not None:
                labels, ancestors = self.implied
                np.maximum.at(scores.T, ancestors, scores.T[labels])
            return scores
        scores = X / self.temperature
        return scores[:, 1] - scores[:, 0] if X.shape[1] == 2 else scores

    def _lift_likeliest(self, X: np.ndarray, scores: np.ndarray) -> None:
        """Give the likeliest label a score just above 0, in each row that has none."""
        rows = np.flatnonzero(scores.max(axis=1) <= 0)
        labels = np.where(self._may_give, X[rows], -np.inf).argmax(axis=1)
        scores[rows, labels] = np.finfo(np.float32).eps

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return each label's probability."""
        scores = X / self.temperature
        return expit(scores) if self.labels.multilabel else softmax(scores, axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the likeliest class, or the labels above their thresholds."""
        if self.labels.multilabel:
            return (self.decision_function(X) > 0).astype(np.int64)
        return self.classes_[X.argmax(axis=1)]

    def predict_from_proba(self, proba: np.ndarray) -> np.ndarray:
        """Return what `predict` does for the logits behind these probabilities."""
        if not self.labels.multilabel:
            return self.predict(proba)
        return self.predict(
            self.temperature * logit(proba).clip(-_MAX_LOGIT, _MAX_LOGIT)
        )

    def misses(self, X: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Mark the 0/1 targets that the logits miss. A target of NaN is never missed.

        With one class a row, only the row's own class can be.
        """
        if self.labels.multilabel:
            return self.predict(X) == 1 - wanted
        return (wanted == 1) & (
            np.arange(X.shape[1]) != X.argmax(axis=1, keepdims=True)
        )

    def retuned(self, thresholds: np.ndarray | float) -> Self:
        """Return the rule with other thresholds, but for labels never given."""
        return replace(self, thresholds=np.where(self._may_give, thresholds, 1.0))

    @property
    def _may_give(self) -> np.ndarray:
        return np.asarray(self.thresholds) < 1

    def with_temperature(self, temperature: Any) -> Self:
        """Return the rule with a temperature that a user gave."""
        if not (isinstance(temperature, Real) and 0 < float(temperature) < np.inf):
            raise ValueError(
                f"temperature_ should be a number above 0; got {temperature!r}."
            )
        return replace(self, temperature=float(temperature))

    def with_thresholds(self, threshold: Any) -> Self:
        """Return the rule with a user's thresholds: one for all, or one a label."""
        if not self.labels.multilabel:
            raise ValueError(
                f"threshold={threshold!r} is for multi-label y, but y has one class a "
                "row. Leave it at 'auto'; for two classes, see scikit-learn's "
                "FixedThresholdClassifier."
            )
        n_labels = len(self.labels)
        if isinstance(threshold, Mapping | pd.Series):
            by_label = dict(threshold.items())
            places = self.labels.locate(threshold.keys(), "threshold")
            given = dict(zip(places, by_label.values(), strict=True))
            threshold = [given.get(index, np.nan) for index in range(n_labels)]
        values = np.asarray(threshold, dtype=np.float64)
        in_range = (values >= 0) & (values <= 1)
        if values.shape not in ((), (n_labels,)) or not in_range.all():
            raise ValueError(
                "threshold should be 'auto', a number from 0 to 1, or one such number "
                f"for each of the {n_labels} labels; got {threshold!r}."
            )
        return replace(self, thresholds=np.full(n_labels, values), at_least_one=False)

    def decide(self, chunks: Iterable[np.ndarray]) -> Targets:
        """Return the predictions for chunks of logits, as targets to be scored."""
        if self.labels.multilabel:
            flags = [sparse.csr_array(self.predict(X), dtype=np.uint8) for X in chunks]
            return MultiLabelTargets.judged(sparse.vstack(flags, format="csr"))
        codes = np.concatenate([X.argmax(axis=1) for X in chunks])
        return ClassTargets(codes, len(self.classes_))
