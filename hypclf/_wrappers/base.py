"""Fit a classifier on some rows, and keep the others to calibrate it on."""

from collections.abc import Sequence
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
from hypclf._targets.split import find_groups, hold_out, read_groups
from hypclf._targets.targets import Targets
from hypclf._view.roles import Wrapper
from hypclf._view.rows import parts_of, read_training_labels, take
from hypclf._view.view import View, view_of

from .calibration import (
    Calibration,
    encode_truth,
    held_out_rows,
    read_calibration,
    read_labels,
    refuse_inexact,
)
from .probes import Probe, answers_as_before, make_probes

# These are rows of their own, even where there are as many of them as X has.
_NEVER_SPLIT = ("X_unlabeled", "X_val", "y_val")


class CalibratedWrapper(
    Wrapper, FittedFields, ClassifierMixin, MetaEstimatorMixin, BaseEstimator
):
    """A wrapper whose promise rests on rows that its classifier did not train on."""

    estimator: Any
    calibration_fraction: float
    random_state: int | np.random.RandomState | None

    classes_: np.ndarray
    # A frozen classifier is shared with the user, who may fit it again. These tell: its
    # fingerprint when it was calibrated, and for someone else's, some of its answers.
    fit_stamp_: int
    probes_: Sequence[Probe] = ()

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
        is_unchanged = view.fit_fingerprint == self.fit_stamp_ and all(
            answers_as_before(view, probe) for probe in self.probes_
        )
        if not is_unchanged:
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
        space = self._view.class_space
        truth, has_label = encode_truth(space.read(y, len(codes)), space)
        if not has_label.any():
            raise ValueError("No row has a label, so there is nothing to score.")
        weights = check_sample_weight(sample_weight, np.empty(len(codes))) * has_label
        return float(np.average(truth.allows(codes) & is_answered, weights=weights))

    def _keep(self, view: View, X: Any = None) -> None:
        """Set the fitted attributes that all wrappers have. Probes come from X."""
        self.estimator_ = view.estimator
        self.classes_ = view.estimator.classes_
        self.fit_stamp_ = view.fit_fingerprint
        self.__dict__.pop("probes_", None)
        is_shared = X is not None and isinstance(view.estimator, FrozenEstimator)
        if is_shared and (view.steps or view.own_space is None):
            self.probes_ = make_probes(view, X)

    def _fit_estimator(
        self, X: Any, y: Any, groups: Any, fit_params: dict[str, Any]
    ) -> Calibration:
        """Fit a clone on most rows, or take a frozen estimator as it is."""
        n_rows = num_samples(X)
        given = read_groups(_groups_among(groups, fit_params), n_rows)
        fit_params = self._route(groups, fit_params)
        groups = find_groups(X, given)
        if isinstance(self.estimator, FrozenEstimator):
            return held_out_rows(view_of(self.estimator), X, y, groups)

        refuse_a_lost_warm_start(self.estimator, type(self).__name__)
        column = read_labels(y, n_rows, blanks=[])
        targets, knows_classes = read_training_labels(self.estimator, y, n_rows)
        refuse_inexact(column, ~targets.is_exact)
        train, held, kept_back = hold_out(
            targets,
            groups,
            self.calibration_fraction,
            check_random_state(self.random_state),
            keep_every_label=not knows_classes,
        )
        lone = kept_back[_is_only_group_of_class(kept_back, train, targets, groups)]
        self._check_before_training(
            None if knows_classes else y, len(np.unique(groups[np.append(held, lone)]))
        )

        own_params = {
            name: take(value, train) if _has_one_a_row(name, value, n_rows) else value
            for name, value in fit_params.items()
        }
        estimator = clone(self.estimator)
        estimator.fit(take(X, train), column.to_array()[train], **own_params)
        return read_calibration(view_of(estimator), X, y, groups, held, lone)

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
            self.fit_stamp_ = view_of(self.estimator_).fit_fingerprint


def _groups_among(groups: Any, fit_params: dict[str, Any]) -> Any:
    """Return the rows' groups, even if they were addressed to a step of a Pipeline."""
    for_steps = (value for name, value in fit_params.items() if "__groups" in name)
    return next(for_steps, None) if groups is None else groups


def _has_one_a_row(name: str, value: Any, n_rows: int) -> bool:
    if name.endswith(_NEVER_SPLIT) or isinstance(value, dict):
        return False
    return is_collection(value) and num_samples(value) == n_rows


def _is_only_group_of_class(
    rows: np.ndarray, train: np.ndarray, targets: Targets, groups: np.ndarray
) -> np.ndarray:
    """Mark the rows whose class has no training row outside their own group."""
    classes = targets.y
    trained, _ = np.unique([classes[train], groups[train]], axis=1)
    n_groups = np.bincount(trained[trained >= 0])
    return n_groups[classes[rows]] == 1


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
