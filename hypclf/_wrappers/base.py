"""Fit a classifier on some rows, and keep the others to calibrate it on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from hypclf._inputs.tables import is_collection
from hypclf._saving.format import Fields
from hypclf._saving.state import FittedFields
from hypclf._sklearn import BaseSearchCV, check_sample_weight, num_samples
from hypclf._targets.cells import read_y
from hypclf._targets.split import find_units, hold_out, read_groups
from hypclf._targets.targets import ClassTargets, Targets
from hypclf._view.roles import Wrapper
from hypclf._view.rows import parts_of, read_training_labels, take
from hypclf._view.view import View, likeliest, view_of

from . import risk

# These are rows of their own, even where there are as many of them as X has.
_NEVER_SPLIT = ("X_unlabeled", "X_val", "y_val")


@dataclass(frozen=True, eq=False)
class Calibration:
    """A fitted classifier, and rows by which to judge it."""

    view: View
    X: Any
    labels: np.ndarray  # each row's class, as y writes it
    units: np.ndarray  # the same for identical rows, and for the rows of a group
    # New rows will have classes that training never saw. A row that is its class's only
    # training row stands for those, so it is to be judged as if its class were unknown.
    is_trained_on: np.ndarray

    @cached_property
    def codes(self) -> np.ndarray:
        """The column of each row's class, or -1 for a class that the model lacks."""
        return self.view.class_space.encode(self.labels, len(self.labels)).y

    def proba_chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Do as the view does, but hide the class of a row that was trained on."""
        for part, proba in self.view.proba_chunks(self.X):
            if len(rows := np.flatnonzero(self.is_trained_on[part])):
                rest = proba[rows] + np.finfo(np.float32).tiny
                rest[np.arange(len(rows)), self.codes[part][rows]] = 0
                proba[rows] = rest / rest.sum(axis=1, keepdims=True)
            yield part, proba

    def error_curve(self) -> risk.Curve:
        """Count the rows and the errors above each value of the highest probability."""
        if not len(self.units):
            raise ValueError(
                "No held-out row has a class. Pass more rows, with exact labels."
            )
        codes, probabilities = likeliest(self.proba_chunks())
        return risk.error_curve(probabilities, codes != self.codes, self.units)


class CalibratedWrapper(
    Wrapper, FittedFields, ClassifierMixin, MetaEstimatorMixin, BaseEstimator
):
    """A wrapper whose promise rests on rows that its classifier did not train on."""

    estimator: Any
    calibration_fraction: float
    random_state: int | np.random.RandomState | None

    classes_: np.ndarray
    # The classifier's stamp when it was calibrated. A frozen one is shared with the
    # user, who may fit it again.
    fit_stamp_: int

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the estimator's probabilities, unchanged.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._view.estimator.predict_proba(X)

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that `fit` passes metadata on to the estimator.

        Returns
        -------
        MetadataRouter
            The routing.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _check_before_training(self, y: Any, n_distinct: int) -> None:
        """Refuse what would fail later, given how many distinct rows will calibrate."""

    @property
    def _view(self) -> View:
        self._check_calibration()
        return view_of(self.estimator_)

    def _check_calibration(self) -> None:
        """Refuse to go on unless the classifier is the one that was calibrated."""
        check_is_fitted(self)
        view = view_of(self.estimator_)
        if view.fit_stamp != self.fit_stamp_:
            raise ValueError(
                f"The {type(view.core).__name__} inside this {type(self).__name__} has "
                "been fitted or changed since it was calibrated, so the promise no "
                f"longer holds. Calibrate it again: call this {type(self).__name__}'s "
                "fit with rows that the model has not been trained on."
            )

    def _share_right(
        self, codes: np.ndarray, y: Any, sample_weight: Any, is_answered: Any = True
    ) -> float:
        """Return the share of labelled rows that are given a class that y allows."""
        truth = self._view.class_space.encode(y, len(codes))
        weights = check_sample_weight(sample_weight, np.empty(len(codes)))
        return truth.mean(truth.allows(codes) & is_answered, weights)

    def _keep(self, view: View) -> None:
        """Set the fitted attributes that all wrappers have."""
        self.estimator_ = view.estimator
        self.classes_ = view.estimator.classes_
        self.fit_stamp_ = view.fit_stamp

    def _fit_estimator(
        self, X: Any, y: Any, groups: Any, fit_params: dict[str, Any]
    ) -> Calibration:
        """Fit a clone on most rows, or take a frozen estimator as it is."""
        n_rows = num_samples(X)
        units = find_units(X, read_groups(_groups_among(groups, fit_params), n_rows))
        fit_params = self._route(groups, fit_params)
        if isinstance(self.estimator, FrozenEstimator):
            return held_out_rows(view_of(self.estimator), X, y, units)

        refuse_a_lost_warm_start(self.estimator, type(self).__name__)
        targets, knows_classes = read_training_labels(self.estimator, y, n_rows)
        if not isinstance(targets, ClassTargets):
            raise _several_labels_error()
        train, held, kept_back = hold_out(
            targets.exact_only(),
            units,
            self.calibration_fraction,
            check_random_state(self.random_state),
            keep_every_label=not knows_classes,
        )
        lone = kept_back[_is_only_unit_of_class(kept_back, train, targets, units)]
        self._check_before_training(
            None if knows_classes else y, len(np.unique(units[np.append(held, lone)]))
        )

        own_params = {
            name: take(value, train) if _has_one_a_row(name, value, n_rows) else value
            for name, value in fit_params.items()
        }
        # Every estimator takes a NumPy array, but only ours take one with blanks.
        labels = y if knows_classes else read_y(y, n_rows).to_array()
        estimator = clone(self.estimator)
        estimator.fit(take(X, train), take(labels, train), **own_params)
        return _calibration(view_of(estimator), X, y, units, held, lone)

    def _route(self, groups: Any, fit_params: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments for the estimator's ``fit``."""
        with_groups = fit_params if groups is None else {**fit_params, "groups": groups}
        if get_config()["enable_metadata_routing"]:
            return process_routing(self, "fit", **with_groups).estimator.fit
        is_search = isinstance(self.estimator, BaseSearchCV)
        if is_search or has_fit_parameter(self.estimator, "groups"):
            return with_groups
        return fit_params

    def _fitted_fields(self) -> Fields:
        fields = super()._fitted_fields()
        if self.estimator_ is self.estimator:  # A frozen one is saved once.
            fields["estimator"] = None
        return fields

    def _restore_fitted(self, fields: Fields) -> None:
        for name in self._fitted_attributes:
            setattr(self, name, fields[name.removesuffix("_")])
        if self.estimator_ is None:
            self.estimator_ = self.estimator
        if self.fit_stamp_ is None:  # Format 2 had none.
            self.fit_stamp_ = view_of(self.estimator_).fit_stamp


def held_out_rows(view: View, X: Any, y: Any, units: np.ndarray) -> Calibration:
    """Gather rows of which the classifier has trained on none."""
    rows = np.arange(len(units))
    return _calibration(view, X, y, units, rows, rows[:0])


def _calibration(
    view: View, X: Any, y: Any, units: np.ndarray, held: np.ndarray, lone: np.ndarray
) -> Calibration:
    """Gather those of the held-out and lone rows whose class is known."""
    if view.own_space is not None and view.own_space.multilabel:
        raise _several_labels_error()
    space = view.class_space
    column = read_y(y, len(units), blanks=space.blanks)
    if len(column.shape) > 1:
        raise _several_labels_error()
    rows, labels = np.union1d(held, lone), column.to_array()
    if space.partial is not None:
        # A branch does not say whether an answer below it is right.
        targets = space.encode(y, len(units))
        is_exact = targets.is_exact
        labels = labels.astype(object)
        labels[is_exact] = space.classes[targets.codes[is_exact]]
        rows = rows[(is_exact | ~targets.is_possible)[rows]]
    own_X = X if len(rows) == len(units) else take(X, rows)
    return Calibration(view, own_X, labels[rows], units[rows], np.isin(rows, lone))


def _several_labels_error() -> ValueError:
    return ValueError(
        "Calibrating needs one class a row, but there are several labels a row. Pass a "
        "single-label y."
    )


def _groups_among(groups: Any, fit_params: dict[str, Any]) -> Any:
    """Return the rows' groups, even if they were addressed to a step of a Pipeline."""
    for_steps = (value for name, value in fit_params.items() if "__groups" in name)
    return next(for_steps, None) if groups is None else groups


def _has_one_a_row(name: str, value: Any, n_rows: int) -> bool:
    if name.endswith(_NEVER_SPLIT) or isinstance(value, dict):
        return False
    return is_collection(value) and num_samples(value) == n_rows


def _is_only_unit_of_class(
    rows: np.ndarray, train: np.ndarray, targets: Targets, units: np.ndarray
) -> np.ndarray:
    """Mark the rows whose class has no training row outside their own unit."""
    classes = targets.y
    trained, _ = np.unique([classes[train], units[train]], axis=1)
    n_units = np.bincount(trained[trained >= 0])
    return n_units[classes[rows]] == 1


def refuse_a_lost_warm_start(estimator: Any, wrapper: str) -> None:
    """Refuse a fitted model that is set to go on, as its clone would start afresh."""
    for part in parts_of(estimator):
        if not (isinstance(part, BaseEstimator) and getattr(part, "warm_start", False)):
            continue
        try:
            check_is_fitted(part)
        except NotFittedError:
            continue
        raise ValueError(
            f"{wrapper} fits a clone of its estimator, and the clone of this fitted "
            f"{type(part).__name__} would forget all that it has learned. Update the "
            f"model itself, and then calibrate it: {wrapper}(FrozenEstimator(model))"
            ".fit(X_held_out, y_held_out). To start afresh, pass clone(model)."
        )
