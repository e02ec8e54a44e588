"""A classifier that answers only where its error is guaranteed to be low."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from hypclf._inputs.tables import show
from hypclf._sklearn import (
    HasMethods,
    Interval,
    RealNotInt,
    fit_context,
)
from hypclf._targets.cells import Column, read_y
from hypclf._view.view import likeliest
from hypclf._warnings import one_call, warn
from hypclf._wrappers import risk
from hypclf._wrappers.base import CalibratedWrapper
from hypclf._wrappers.calibration import Calibration
from hypclf.serving import with_abstention

_SHARE = Interval(RealNotInt, 0, 1, closed="neither")


def _has_score_samples(wrapper: Any) -> bool:
    return hasattr(getattr(wrapper, "estimator_", wrapper.estimator), "score_samples")


@dataclass(eq=False, repr=False)
class SelectiveClassifier(CalibratedWrapper):
    """Give the likeliest class, or abstain, so that few of the classes are wrong.

    With probability `confidence`, at most `max_error` of the classes that it gives are
    wrong, whether a repeated row counts once or every time, on new rows that are drawn
    as the calibration rows were. Choose it where a model is to answer alone, and people
    take the rest.

    Parameters
    ----------
    estimator : classifier
        A single-label classifier with ``predict_proba``. It is cloned and fitted,
        unless it is a :class:`~sklearn.frozen.FrozenEstimator`: then all the rows
        given to `fit` calibrate, and must be rows that it did not train on.
    max_error : float, default=0.05
        The highest share of wrong classes among those given.
    confidence : float, default=0.9
        The share of calibration sets for which that is to hold.
    calibration_fraction : float, default=0.2
        The share of rows held out of training. Every class keeps a training row, and
        identical rows stay on one side.
    abstain_label : object, default="abstain"
        The answer where no class is likely enough.
    random_state : int, RandomState instance or None, default=None
        Decides which rows are held out.

    Attributes
    ----------
    estimator_ : classifier
        The fitted estimator.
    classes_ : ndarray of shape (n_classes,)
        The estimator's classes.
    threshold_ : float
        The probability that the likeliest class must exceed. It is 0 where every row
        can be answered, and infinite where none can.
    answer_rate_ : float
        The share of the distinct calibration rows that get a class.
    abstain_label_, max_error_, confidence_
        The parameters, as they were in `fit`.

    See Also
    --------
    BackoffClassifier : Answer with a more general label in place of abstaining.
    hypclf.plot.RiskCoverageDisplay : See what each error would let it answer.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from hypclf import SelectiveClassifier
    >>> y = np.repeat(["afraid", "proud"], 2000)
    >>> X = np.random.default_rng(0).normal(np.repeat([-1, 1], 2000))[:, None]
    >>> clf = SelectiveClassifier(LogisticRegression(), random_state=0).fit(X, y)
    >>> clf.predict([[-3], [0.1], [3]])
    array(['afraid', 'abstain', 'proud'], dtype=object)
    """

    _fitted_attributes = (
        "estimator_",
        "classes_",
        "threshold_",
        "answer_rate_",
        "abstain_label_",
        "max_error_",
        "confidence_",
        "fit_stamp_",
    )
    _parameter_constraints = {
        "estimator": [HasMethods(["fit", "predict_proba"])],
        "max_error": [_SHARE],
        "confidence": [_SHARE],
        "calibration_fraction": [_SHARE],
        "abstain_label": "no_validation",
        "random_state": ["random_state"],
    }

    estimator: Any
    _: KW_ONLY
    max_error: float = 0.05
    confidence: float = 0.9
    calibration_fraction: float = 0.2
    abstain_label: Any = "abstain"
    random_state: int | np.random.RandomState | None = None

    @one_call()
    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any, *, groups: Any = None, **fit_params: Any) -> Self:
        """Fit the estimator on some rows, and set the threshold on the others.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,)
            One class a row. A class that the estimator lacks counts as an error.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value stay on one side, and the bound also holds with
            each group counted once. An estimator that takes groups is given them too.
        **fit_params : dict
            Passed to the estimator's ``fit``. They play no part in calibration.

        Returns
        -------
        SelectiveClassifier
            This estimator, fitted.

        Warns
        -----
        UserWarning
            If no threshold can be certified, so that it always abstains.
        """
        rows = self._fit_estimator(X, y, groups, fit_params)
        self._check_abstain_label(rows.view.classes.tolist())
        self.threshold_, self.answer_rate_ = certify(
            rows, self.max_error, self.confidence
        )
        self.abstain_label_ = self.abstain_label
        self.max_error_, self.confidence_ = self.max_error, self.confidence
        self._keep(rows.view, rows.X)
        return self

    @one_call()
    def predict(self, X: Any) -> np.ndarray:
        """Give each row its likeliest class, or `abstain_label`.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.

        Returns
        -------
        ndarray of shape (n_samples,)
            Integers, if the classes and `abstain_label` all are. Otherwise objects.
        """
        codes, is_answered = self._likeliest(X)
        answers = with_abstention(self.classes_, self.abstain_label_)
        return answers[np.where(is_answered, codes, -1)]

    @available_if(_has_score_samples)
    def score_samples(self, X: Any) -> np.ndarray:
        """Give the estimator's score of how much each row is like its training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.

        Returns
        -------
        ndarray of shape (n_samples,)
            The estimator's ``score_samples``, unchanged.
        """
        return self._view.estimator.score_samples(X)

    @one_call()
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of the rows that get their right class.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,)
            The true classes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            From 0 to 1. An abstention counts as a wrong class does.
        """
        codes, is_answered = self._likeliest(X)
        return self._share_right(codes, y, sample_weight, is_answered)

    @property
    def _other_answers(self) -> list[Any]:
        return [self.abstain_label_]

    def _likeliest(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's likeliest class, and whether it is likely enough."""
        codes, probabilities = likeliest(self._view.proba_chunks(X))
        return codes, probabilities > self.threshold_

    def _check_before_training(self, y: Any, n_distinct: int) -> None:
        if y is not None and isinstance(parsed := read_y(y, None), Column):
            self._check_abstain_label(parsed.values.tolist())

    def _check_abstain_label(self, classes: Iterable[Any]) -> None:
        if self.abstain_label is not pd.NA and self.abstain_label in classes:
            raise ValueError(
                f"abstain_label={show(self.abstain_label)} is one of the classes, so "
                "an abstention would pass for an answer. Choose another."
            )


def certify(
    rows: Calibration, max_error: float, confidence: float
) -> tuple[float, float]:
    """Return the threshold that these rows bear out, and the share that passes it."""
    curve = rows.error_curve()
    threshold = risk.certified_threshold(curve, max_error, confidence)
    if math.isinf(threshold):
        warn(
            f"No threshold can be certified for max_error={max_error} at "
            f"confidence={confidence}, so the classifier will always abstain. "
            + _what_it_would_take(curve, max_error, confidence)
        )
    n_answered = curve.n_rows[curve.thresholds >= threshold].max(initial=0)
    return threshold, float(n_answered / curve.n_rows[-1])


def _what_it_would_take(curve: risk.Curve, max_error: float, confidence: float) -> str:
    n_rows = round(curve.n_rows[-1])
    by_group = curve._replace(
        error_by_row=curve.n_errors / curve.n_rows, n_effective=curve.n_rows
    )
    if risk.certified_threshold(by_group, max_error, confidence) < math.inf:
        return (
            "One could be if each repeated row or group counted once, but the frequent "
            "ones are wrong too often. Improve the model on those, or raise max_error."
        )
    n_needed = risk.calibration_rows_needed(curve, max_error, confidence)
    if n_needed is not None:
        return (
            f"At this rate of errors it needs about {n_needed:,} distinct calibration "
            f"rows, and has {n_rows:,}. Pass more rows, or raise max_error."
        )
    return (
        f"It needs at least {risk.rows_needed(max_error, confidence):,} distinct "
        f"calibration rows, all answered rightly. On these {n_rows:,}, even the surest "
        "answers are wrong too often. Improve the model, or raise max_error."
    )
