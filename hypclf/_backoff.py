"""A classifier that answers with a more general label when it is unsure."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import (
    Tags,
    check_random_state,
    get_tags,
)
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from hypclf._any_classifier import proba_chunks, read_labels, take, takes_partial_labels
from hypclf._inputs.iterators import KeepsIterators
from hypclf._inputs.tables import show, show_some
from hypclf._labels.ancestor_paths import AncestorPaths
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import lineage_matrix, locate
from hypclf._labels.scoring import ABSTAINED, mark_nodes, overlap_scores
from hypclf._labels.wrappers import find_hierarchy, unwrap
from hypclf._saving.format import Fields
from hypclf._saving.state import FittedFields
from hypclf._sklearn import (
    HasMethods,
    Interval,
    RealNotInt,
    check_method_params,
    fit_context,
)

ROUNDING_SLACK = 1e-9  # keeps a product such as 100 * 0.55 from being rounded up
UNKNOWN = ABSTAINED - 1  # stands for a node's index, as ABSTAINED does


@dataclass(eq=False, repr=False)
class BackoffClassifier(
    KeepsIterators, FittedFields, ClassifierMixin, MetaEstimatorMixin, BaseEstimator
):
    """Answer with the most specific node of a hierarchy that is likely to be right.

    An answer starts at the estimator's likeliest class, and climbs until the
    probability of the classes below it passes `threshold_`. Split conformal
    prediction sets that threshold as low as `coverage` allows.

    Parameters
    ----------
    estimator : classifier
        A single-label classifier with ``predict_proba``. It is cloned and fitted,
        unless it is a :class:`~sklearn.frozen.FrozenEstimator`: then all the rows
        given to `fit` calibrate, and must be rows that it did not train on.
    hierarchy : LabelHierarchy or anything that it takes, default=None
        By default, the fitted estimator's ``hierarchy_``, which may be inside a
        Pipeline or a search.
    coverage : float, default=0.9
        The least share of answers, on average over calibration sets, that are the
        true label, one of its ancestors or an abstention. New rows must be drawn as
        the calibration rows were.
    calibration_fraction : float, default=0.2
        The share of rows held out of training. Every class keeps a training row.
    abstain_label : object, default="abstain"
        The answer where no node will do. A single root says nothing, so this is
        given in its place.
    reject_fraction : float, default=0.0
        The share of ordinary texts to answer with `unknown_label`: those least like
        the training texts, by the estimator's ``score_samples`` or else its highest
        probability. Texts that belong to no class mostly score lower still.
    unknown_label : object, default="unknown"
        The answer for those texts. It counts as an abstention.
    random_state : int, RandomState instance or None, default=None
        Decides which rows are held out.

    Attributes
    ----------
    estimator_ : classifier
        The fitted estimator.
    hierarchy_ : LabelHierarchy
        The hierarchy whose nodes are the answers.
    classes_ : ndarray of shape (n_classes,)
        The estimator's classes.
    threshold_ : float
        The probability that a node must exceed. It is 0 where the estimator is
        already as accurate as `coverage`, so that no answer backs off.
    reject_threshold_ : float or None
        The `score_samples` below which a text is unknown, if any text is.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from hypclf import BackoffClassifier
    >>> y = np.repeat(["afraid", "terrified", "proud"], 200)
    >>> X = np.random.default_rng(0).normal(np.repeat([0, 1, 9], 200))[:, None]
    >>> hierarchy = {"fear": ["afraid", "terrified"], "joy": ["proud"]}
    >>> clf = BackoffClassifier(
    ...     LogisticRegression(), hierarchy=hierarchy, random_state=0
    ... )
    >>> clf.fit(X, y).predict([[-2], [0.5], [9]])
    array(['afraid', 'fear', 'proud'], dtype=object)
    """

    _fitted_attributes = (
        "estimator_",
        "hierarchy_",
        "classes_",
        "threshold_",
        "reject_threshold_",
    )
    _parameter_constraints = {
        "estimator": [HasMethods(["fit", "predict_proba"])],
        "hierarchy": "no_validation",
        "coverage": [Interval(RealNotInt, 0, 1, closed="neither")],
        "calibration_fraction": [Interval(RealNotInt, 0, 1, closed="neither")],
        "abstain_label": "no_validation",
        "reject_fraction": [Interval(Real, 0, 1, closed="left")],
        "unknown_label": "no_validation",
        "random_state": ["random_state"],
    }

    estimator: Any
    _: KW_ONLY
    hierarchy: Any = None
    coverage: float = 0.9
    calibration_fraction: float = 0.2
    abstain_label: Any = "abstain"
    reject_fraction: float = 0.0
    unknown_label: Any = "unknown"
    random_state: int | np.random.RandomState | None = None

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the estimator on some rows, and set the threshold on the others.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,)
            One class a row.
        **fit_params : dict
            Passed to the estimator's ``fit``. They play no part in calibration.

        Returns
        -------
        BackoffClassifier
            This estimator, fitted.
        """
        is_partial = takes_partial_labels(self.estimator)
        y, gaps = _read_labels(X, y, is_partial)
        hierarchy = None if self.hierarchy is None else LabelHierarchy(self.hierarchy)
        if get_config()["enable_metadata_routing"]:
            fit_params = process_routing(self, "fit", **fit_params).estimator.fit
        train, held = self._split(y, gaps, is_partial)
        _conformal_rank(len(held), self.coverage)

        estimator = clone(self.estimator)
        if len(train):
            if hierarchy is not None and y.dtype == object:
                locate(
                    hierarchy, pd.unique(y[~gaps])
                )  # refuse unknown labels before training
            whole = {k: v for k, v in fit_params.items() if k.endswith("X_unlabeled")}
            fit_params = check_method_params(X, fit_params, train) | whole
            estimator.fit(take(X, train), y[train], **fit_params)
        if is_partial:  # A branch does not say whether an answer below it is right.
            held = held[pd.Index(y[held]).isin(estimator.classes_)]
        rank = _conformal_rank(len(held), self.coverage)
        if len(held) < len(y):
            X, y = take(X, held), y[held]
        hierarchy = find_hierarchy(unwrap(estimator)[1], hierarchy)
        self._check_special_labels(hierarchy)

        # New rows will have classes that training never saw. A calibration row that is
        # its class's only training row stands for them, so its class is hidden.
        hidden = pd.Index(estimator.classes_).get_indexer(y)
        hidden[~np.isin(held, train)] = -1
        paths, masses = _paths_up(estimator, hierarchy, X, hidden)
        truth = lineage_matrix(hierarchy)[_nodes_of(y, estimator, hierarchy)]
        wrong = ~truth[np.arange(len(y))[:, None], paths].toarray()
        # A row's answer is right if the threshold is at least the probability of every
        # wrong node on its path, since the answer then climbs past them all.
        needed = np.where(wrong & (paths != ABSTAINED), masses, 0).max(axis=1)

        reject_threshold = None
        if self.reject_fraction:
            scores = _familiarity(estimator, X)
            reject_threshold = _reject_threshold(scores, self.reject_fraction)
            needed[scores < reject_threshold] = 0  # An unknown is never wrong.

        self.reject_threshold_ = reject_threshold
        self.threshold_ = float(np.sort(needed)[rank - 1])
        self.estimator_, self.hierarchy_ = estimator, hierarchy
        self.classes_ = estimator.classes_
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Give each row the name of a node, `abstain_label` or `unknown_label`.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.

        Returns
        -------
        ndarray of shape (n_samples,)
            Names, even where y held integer codes.
        """
        nodes = self._predict_nodes(X)
        answers = [*self.hierarchy_.nodes, self.unknown_label, self.abstain_label]
        return np.array(answers, dtype=object)[nodes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the estimator's probabilities, which backing off leaves as they are.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Give the score by which texts are found to be unknown.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.

        Returns
        -------
        ndarray of shape (n_samples,)
            The estimator's ``score_samples``, or else its highest probability.
        """
        check_is_fitted(self)
        return _familiarity(self.estimator_, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the hierarchical F1 of the answers.

        An abstention predicts no node, so it costs recall but not precision.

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
            See :func:`hypclf.metrics.hierarchical_f1_score`.
        """
        predicted = self._predict_nodes(X)
        y, gaps = _read_labels(X, y, takes_partial_labels(self.estimator))
        true, predicted = (
            np.full(len(y), ABSTAINED),
            np.where(gaps | (predicted == UNKNOWN), ABSTAINED, predicted),
        )
        true[~gaps] = _nodes_of(y[~gaps], self.estimator_, self.hierarchy_)
        marks = [mark_nodes(self.hierarchy_, nodes) for nodes in (true, predicted)]
        return overlap_scores(self.hierarchy_, marks[0], marks[1], sample_weight).f1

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

    def _split(
        self, y: np.ndarray, gaps: np.ndarray, is_partial: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that train, and a random sample that calibrates.

        Where the sample has all of a class's rows, one of them trains as well,
        unless the estimator knows its classes without rows.
        """
        if isinstance(self.estimator, FrozenEstimator):
            return np.arange(0), np.flatnonzero(~gaps)
        order = check_random_state(self.random_state).permutation(np.flatnonzero(~gaps))
        n_wanted = max(1, math.floor(self.calibration_fraction * len(order) + 0.5))
        spare = np.flatnonzero(
            pd.Series(y[order]).duplicated(keep="last") | is_partial
        )[:n_wanted]
        held = order[: spare[-1] + 1] if len(spare) else order[:0]
        return np.delete(np.arange(len(y)), order[spare]), np.sort(held)

    def _check_special_labels(self, hierarchy: LabelHierarchy) -> None:
        if self.abstain_label in hierarchy and hierarchy.roots != (self.abstain_label,):
            raise ValueError(
                f"abstain_label={show(self.abstain_label)} is a node of the hierarchy, "
                "so an abstention would pass for an answer. Choose another."
            )
        if self.reject_fraction and self.unknown_label in hierarchy:
            raise ValueError(
                f"unknown_label={show(self.unknown_label)} is a node of the hierarchy, "
                "so an unknown text would pass for one of that class. Choose another."
            )

    def _predict_nodes(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        paths, masses = _paths_up(self.estimator_, self.hierarchy_, X)
        first = np.argmax(masses > self.threshold_, axis=1)
        nodes = paths[np.arange(len(paths)), first]
        # A back-off that was pickled before it could reject has no such attribute.
        if (lowest := getattr(self, "reject_threshold_", None)) is not None:
            nodes[self.score_samples(X) < lowest] = UNKNOWN
        return nodes

    def _fitted_fields(self) -> Fields:
        fields = super()._fitted_fields()
        if self.estimator_ is self.estimator:  # A frozen one is saved once.
            fields["estimator"] = None
        return fields

    def _restore_fitted(self, fields: Fields) -> None:
        self.estimator_, self.reject_threshold_ = self.estimator, None
        super()._restore_fitted(fields)


def _read_labels(X: Any, y: Any, is_partial: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return a label for each row, and which rows have none."""
    labels, gaps = read_labels(X, y, is_partial)
    if labels.ndim != 1:
        raise ValueError(
            f"Backing off needs one class a row, but y has shape {labels.shape}. Pass "
            "a single-label y."
        )
    return labels, gaps


def _conformal_rank(n_rows: int, coverage: float) -> int:
    """Say which calibration score, counted from the lowest, is the threshold."""
    rank = max(1, math.ceil((n_rows + 1) * coverage - ROUNDING_SLACK))
    if rank > n_rows:
        n_needed = math.ceil(coverage / (1 - coverage) - ROUNDING_SLACK)
        raise ValueError(
            f"coverage={coverage} needs at least {n_needed:,} calibration rows; got "
            f"{n_rows:,}. Pass more rows, raise calibration_fraction or lower coverage."
        )
    return rank


def _reject_threshold(scores: np.ndarray, fraction: float) -> float:
    """Return the score that a new ordinary row falls below with this probability."""
    rank = round(fraction * (len(scores) + 1))
    if rank < 1:
        raise ValueError(
            f"reject_fraction={fraction} needs at least {math.ceil(0.5 / fraction):,} "
            f"calibration rows; got {len(scores):,}. Pass more rows, or raise it."
        )
    return float(np.sort(scores)[min(rank, len(scores)) - 1])


def _familiarity(estimator: Any, X: Any) -> np.ndarray:
    if hasattr(estimator, "score_samples"):
        return np.asarray(estimator.score_samples(X))
    return np.concatenate(
        [proba.max(axis=1) for _, proba in proba_chunks(estimator, X)]
    )


def _paths_up(
    estimator: Any, hierarchy: LabelHierarchy, X: Any, hidden: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return `AncestorPaths.climb` for every row.

    ``hidden`` gives each row a class to be treated as unknown, or -1 for none.
    """
    ancestors = AncestorPaths(
        hierarchy, _nodes_of(estimator.classes_, estimator, hierarchy)
    )
    chunks = []
    for part, proba in proba_chunks(estimator, X):
        if hidden is not None and len(rows := np.flatnonzero(hidden[part] >= 0)):
            rest = proba[rows] + np.finfo(np.float32).tiny
            rest[np.arange(len(rows)), hidden[part][rows]] = 0
            proba[rows] = rest / rest.sum(axis=1, keepdims=True)
        chunks.append(ancestors.climb(proba))
    paths, masses = map(np.concatenate, zip(*chunks, strict=True))
    return paths, masses


def _nodes_of(labels: Any, estimator: Any, hierarchy: LabelHierarchy) -> np.ndarray:
    """Give the node index of each label, which may be one of the estimator's codes."""
    codes, values = pd.factorize(np.asarray(labels))
    names = getattr(unwrap(estimator)[1], "label_names_", None)
    name_of = {} if names is None else dict(zip(estimator.classes_, names, strict=True))
    # Once codes have names, a code that looks like a node's name is a coincidence.
    if unnamed := [
        value
        for value in values
        if not isinstance(value, str) and value not in (name_of or hierarchy)
    ]:
        raise ValueError(
            f"The codes {show_some(unnamed)} have no node in the hierarchy. Use names "
            "as labels, or an estimator that takes label_names and was fitted on "
            "every code."
        )
    return locate(hierarchy, [name_of.get(value, value) for value in values])[codes]
