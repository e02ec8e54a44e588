"""From logits to probabilities and labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin

from hypclf._targets.space import LabelSpace
from hypclf._targets.targets import ClassTargets, MultiLabelTargets, Targets
from hypclf.serving import Answerer, Answers, Thresholds

NO_PAIRS = np.empty((2, 0), np.int64)


@dataclass(eq=False, repr=False)
class DecisionRule(ClassifierMixin, BaseEstimator):
    """The last stage of a model with one class a text.

    It is itself a classifier, whose X is logits. So a scikit-learn scorer can rate an
    epoch without running the encoder again.
    """

    labels: LabelSpace
    temperature: float = 1.0
    # Whether it was set by hand or tuned on ``X_val``, and so stays through refits.
    keeps_temperature: bool = False

    @property
    def classes_(self) -> np.ndarray:
        """The classes, as scorers expect them."""
        return self.labels.classes

    @property
    def tag_thresholds(self) -> Thresholds | None:
        """Which labels a text is given, if it may have several."""
        return None

    def answers(self, logits: np.ndarray) -> Answers:
        """Return what the rule alone makes of some logits."""
        answerer = Answerer(None, self.temperature, None, self.tag_thresholds, None)
        return answerer(logits, np.empty(0))

    def scores_of(self, answers: Answers) -> np.ndarray:
        """Return the logits, or of two classes the second's less the first's."""
        logits = answers.logits
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def labels_of(self, answers: Answers) -> np.ndarray:
        """Return the likeliest class."""
        return self.classes_[answers.logits.argmax(axis=1)]

    def targets_of(self, chunks: Iterable[Answers]) -> Targets:
        """Return the labels of chunks of answers, as targets to be scored."""
        codes = np.concatenate([answers.logits.argmax(axis=1) for answers in chunks])
        return ClassTargets(codes, len(self.classes_))

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """Do as `scores_of`, for logits."""
        return self.scores_of(self.answers(X))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return each label's probability."""
        return self.answers(X).proba()

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Do as `labels_of`, for logits."""
        return self.labels_of(self.answers(X))

    def decide(self, chunks: Iterable[np.ndarray]) -> Targets:
        """Do as `targets_of`, for chunks of logits."""
        return self.targets_of(map(self.answers, chunks))

    def with_temperature(self, temperature: Any) -> Self:
        """Return the rule with a temperature that a user gave."""
        if not (isinstance(temperature, Real) and 0 < float(temperature) < np.inf):
            raise ValueError(
                f"temperature_ should be a number above 0; got {temperature!r}."
            )
        return replace(self, temperature=float(temperature), keeps_temperature=True)

    def with_thresholds(self, threshold: Any) -> Self:
        """Refuse thresholds, which only several labels have."""
        raise ValueError(
            f"threshold={threshold!r} is for multi-label y, but y has one class a "
            "row. Leave it at 'auto'; for two classes, see scikit-learn's "
            "FixedThresholdClassifier."
        )


class ThresholdOrigin(NamedTuple):
    """Where thresholds came from, which says whether a refit may replace them."""

    tuned_for: str | None  # "auto" or "micro"; None if the parameter gave numbers
    # As the fit left them. A user may change ``threshold_`` in place.
    fitted: np.ndarray
    is_kept: np.ndarray  # whether each was assigned, or tuned on ``X_val``


@dataclass(eq=False, repr=False, kw_only=True)
class MultiLabelRule(DecisionRule):
    """The last stage of a model with any number of labels a text."""

    thresholds: np.ndarray
    origin: ThresholdOrigin
    implied: np.ndarray  # (2, n): labels, and ancestors that they bring
    at_least_one: bool  # whether a row with no label gets its likeliest

    @property
    def tag_thresholds(self) -> Thresholds:
        return Thresholds(self.thresholds, self.implied, self.at_least_one)

    @property
    def is_kept(self) -> np.ndarray:
        """Which thresholds stay through a refit."""
        return self.origin.is_kept | (self.thresholds != self.origin.fitted)

    def scores_of(self, answers: Answers) -> np.ndarray:
        """Return scores that are above 0 just where a label is given."""
        assert answers.margins is not None
        return answers.margins

    def labels_of(self, answers: Answers) -> np.ndarray:
        """Return a 0/1 matrix."""
        return (self.scores_of(answers) > 0).astype(np.int64)

    def targets_of(self, chunks: Iterable[Answers]) -> Targets:
        flags = [sparse.csr_array(self.labels_of(x), dtype=np.uint8) for x in chunks]
        return MultiLabelTargets.judged(sparse.vstack(flags, format="csr"))

    def retuned(self, thresholds: np.ndarray | float) -> Self:
        """Return the rule with other thresholds, but for those kept or never passed."""
        stays = self.is_kept | (self.thresholds == 1)
        values = np.where(stays, self.thresholds, thresholds)
        fitted = np.where(stays, self.origin.fitted, thresholds)
        return replace(
            self, thresholds=values, origin=self.origin._replace(fitted=fitted)
        )

    def with_thresholds(self, threshold: Any) -> Self:
        """Return the rule with thresholds that a user assigned."""
        origin = self.origin._replace(is_kept=np.ones(len(self.labels), dtype=bool))
        values = read_thresholds(threshold, self.labels)
        return replace(self, thresholds=values, origin=origin, at_least_one=False)


def read_thresholds(threshold: Any, labels: LabelSpace) -> np.ndarray:
    """Return a threshold for each label, from one for all or one a label."""
    n_labels = len(labels)
    if isinstance(threshold, Mapping | pd.Series):
        by_label = dict(threshold.items())
        places = labels.locate(threshold.keys(), "threshold")
        given = dict(zip(places, by_label.values(), strict=True))
        threshold = [given.get(index, np.nan) for index in range(n_labels)]
    values = np.asarray(threshold, dtype=np.float64)
    in_range = (values >= 0) & (values <= 1)
    if values.shape not in ((), (n_labels,)) or not in_range.all():
        raise ValueError(
            "threshold should be 'auto', a number from 0 to 1, or one such number "
            f"for each of the {n_labels} labels; got {threshold!r}."
        )
    return np.full(n_labels, values)
