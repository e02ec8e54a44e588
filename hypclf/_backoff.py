"""A classifier that answers with a more general label when it is unsure."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from hypclf._inputs.iterators import KeepsIterators
from hypclf._inputs.tables import show
from hypclf._labels.ancestor_paths import AncestorPaths
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import ABSTAINED, lineage_matrix, locate
from hypclf._sklearn import HasMethods, Interval, RealNotInt, fit_context
from hypclf._targets.cells import BLANK, Column, read_y
from hypclf._targets.marks import mark_nodes, overlap_scores
from hypclf._view.view import View, likeliest, view_of
from hypclf._warnings import one_call
from hypclf._wrappers import conformal
from hypclf._wrappers.base import CalibratedWrapper
from hypclf._wrappers.calibration import NO_CLASS, Calibration, are_outside

UNKNOWN = ABSTAINED - 1  # stands for a node's index, as ABSTAINED does


@dataclass(eq=False, repr=False)
class BackoffClassifier(KeepsIterators, CalibratedWrapper):
    """Answer with the most specific node of a hierarchy that is likely to be right.

    An answer starts at the estimator's likeliest class, and climbs until the
    probability of the classes below it passes `threshold_`. Split conformal
    prediction sets that threshold as low as `coverage` allows. Choose it where a
    general answer, such as the right team or chapter, is of use.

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
        true label, one of its ancestors or an abstention. It holds whether a repeated
        row counts once or every time, for new rows that are drawn as the calibration
        rows were.
    calibration_fraction : float, default=0.2
        The share of rows held out of training. Every class keeps a training row, and
        identical rows stay on one side.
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
    abstain_label_, unknown_label_ : object
        The two parameters, as they were in `fit`.

    See Also
    --------
    SelectiveClassifier : Give only classes, with a bound on the error among them.
    hypclf.metrics.hierarchical_f1_score : Score answers that are inner nodes.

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
        "abstain_label_",
        "unknown_label_",
        "fit_stamp_",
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

    @one_call()
    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any, *, groups: Any = None, **fit_params: Any) -> Self:
        """Fit the estimator on some rows, and set the threshold on the others.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,)
            One class a row. Only an abstention covers a label that is no node.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value stay on one side, and `coverage` also holds with
            each group counted once. An estimator that takes groups is given them too.
        **fit_params : dict
            Passed to the estimator's ``fit``. They play no part in calibration.

        Returns
        -------
        BackoffClassifier
            This estimator, fitted.
        """
        rows = self._fit_estimator(X, y, groups, fit_params)
        conformal.check_enough_rows(len(np.unique(rows.groups)), self.coverage)
        hierarchy = rows.view.hierarchy(self.hierarchy)
        self._check_special_labels(hierarchy)
        counted, needed = _thresholds_needed(rows, hierarchy)
        groups = rows.groups[counted]

        reject_threshold = None
        if self.reject_fraction:
            scores = _familiarity(rows.view, rows.X)[counted]
            is_new = ~rows.is_trained_on[counted]
            reject_threshold = conformal.lower_quantile(
                scores[is_new], len(np.unique(groups[is_new])), self.reject_fraction
            )
            needed[scores < reject_threshold] = 0  # An unknown is never wrong.

        self.threshold_ = conformal.upper_quantile(needed, groups, self.coverage)
        self.reject_threshold_ = reject_threshold
        self.hierarchy_ = hierarchy
        self.abstain_label_ = self.abstain_label
        self.unknown_label_ = self.unknown_label
        self._keep(rows.view, rows.X)
        return self

    @one_call()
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
        answers = [*self.hierarchy_.nodes, self.unknown_label_, self.abstain_label_]
        return np.array(answers, dtype=object)[nodes]

    @one_call()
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
        return _familiarity(self._view, X)

    @one_call()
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
        view, hierarchy = self._view, self.hierarchy_
        column = view.class_space.read(y, len(predicted))
        nodes = _nodes_or_none(view, column.values, hierarchy)
        # A blank has the code -1, and so takes the last entry.
        true = np.append(nodes, ABSTAINED)[column.codes]
        predicted[(column.codes == BLANK) | (predicted == UNKNOWN)] = ABSTAINED
        marks = mark_nodes(hierarchy, true), mark_nodes(hierarchy, predicted)
        return overlap_scores(hierarchy, *marks, sample_weight).f1

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "estimator_" in state and "fit_stamp_" not in state:
            # Pickles of formats 1 and 2 lack these.
            self.reject_threshold_ = state.get("reject_threshold_")
            self.abstain_label_ = self.abstain_label
            self.unknown_label_ = self.unknown_label
            self.fit_stamp_ = view_of(self.estimator_).fit_fingerprint

    @property
    def _other_answers(self) -> list[Any]:
        if self.reject_threshold_ is None:
            return [self.abstain_label_]
        return [self.abstain_label_, self.unknown_label_]

    def _check_before_training(self, y: Any, n_distinct: int) -> None:
        if self.hierarchy is not None:
            hierarchy = LabelHierarchy(self.hierarchy)
            self._check_special_labels(hierarchy)
            parsed = None if y is None else read_y(y, None)
            if isinstance(parsed, Column) and parsed.holds_strings:
                locate(hierarchy, parsed.values)
        conformal.check_enough_rows(n_distinct, self.coverage)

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
        view = self._view
        ancestors = _ancestor_paths(view, self.hierarchy_)
        climbed = [ancestors.climb(proba) for _, proba in view.proba_chunks(X)]
        paths, node_proba = map(np.concatenate, zip(*climbed, strict=True))
        first = np.argmax(node_proba > self.threshold_, axis=1)
        nodes = paths[np.arange(len(paths)), first]
        if self.reject_threshold_ is not None:
            nodes[_familiarity(view, X) < self.reject_threshold_] = UNKNOWN
        return nodes


def _thresholds_needed(
    rows: Calibration, hierarchy: LabelHierarchy
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that count, and the lowest threshold at which each is right.

    That is the probability of the likeliest wrong node on its path, since the answer
    then climbs past them all.
    """
    ancestors = _ancestor_paths(rows.view, hierarchy)
    climbed = [(own, *ancestors.climb(proba)) for own, proba in rows.proba_chunks()]
    counted, paths, node_proba = map(np.concatenate, zip(*climbed, strict=True))

    view, true_nodes = rows.view, _nodes_or_none(rows.view, rows.labels, hierarchy)
    has_class = rows.codes != NO_CLASS
    true_nodes[has_class] = view.locate(view.classes, hierarchy)[rows.codes[has_class]]
    truth = mark_nodes(hierarchy, true_nodes[counted]) @ lineage_matrix(hierarchy)
    is_right = truth[np.arange(len(paths))[:, None], paths].toarray()
    return counted, np.where(is_right | (paths == ABSTAINED), 0, node_proba).max(axis=1)


def _nodes_or_none(
    view: View, labels: np.ndarray, hierarchy: LabelHierarchy
) -> np.ndarray:
    """Give each label's node, or ABSTAINED for a text that belongs to none."""
    codes, values = pd.factorize(labels)
    is_node = ~are_outside(view.rename(values), hierarchy.nodes)
    nodes = np.full(len(values), ABSTAINED)
    nodes[is_node] = view.locate(values[is_node], hierarchy)
    return nodes[codes]


def _familiarity(view: View, X: Any) -> np.ndarray:
    if hasattr(view.estimator, "score_samples"):
        return np.asarray(view.estimator.score_samples(X))
    return likeliest(view.proba_chunks(X))[1]


def _ancestor_paths(view: View, hierarchy: LabelHierarchy) -> AncestorPaths:
    return AncestorPaths(hierarchy, view.locate(view.classes, hierarchy))
