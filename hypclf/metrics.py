"""Scores for hierarchical and multi-label predictions, and for label embeddings."""

from collections.abc import Sequence
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import binomtest

from hypclf._inputs.tables import show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import lineage_matrix, locate, nodes_at_depth, reading_order
from hypclf._labels.reconstruction import Reconstruction, reconstruction_ranks
from hypclf._sklearn import Interval, RealNotInt, validate_params
from hypclf._targets.cells import Column, read_y
from hypclf._targets.marks import (
    ABSTENTIONS,
    list_abstentions,
    overlap_scores,
    read_marks,
    read_predictions,
)

__all__ = [
    "hierarchical_f1_score",
    "hierarchical_precision_score",
    "hierarchical_recall_score",
    "hierarchical_report",
    "label_cardinality",
    "label_density",
    "level_report",
    "mistake_severity",
    "reconstruction_scores",
    "valueeval_f1_score",
]


def hierarchical_precision_score(
    y_true: Any,
    y_pred: Any,
    *,
    hierarchy: Any,
    label_names: Any = None,
    abstain_label: str | Sequence[str] | None = None,
    sample_weight: Any = None,
) -> float:
    """Give the share of predicted nodes and their ancestors that are right.

    Nodes are counted as in :func:`hierarchical_f1_score`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        One label a row, which may be an inner node, or 0/1 columns named by label.
    hierarchy : LabelHierarchy or anything that it takes
        How the labels are related.
    label_names : sequence or mapping, default=None
        The name of each integer code or unnamed column.
    abstain_label : str or sequence of str, default=None
        The values in `y_pred` that predict no node.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    float
        From 0 to 1; higher is better.

    Examples
    --------
    >>> tree = {"fear": ["afraid", "terrified"], "joy": ["proud"]}
    >>> hierarchical_precision_score(["afraid"], ["fear"], hierarchy=tree)
    1.0
    """
    marks = read_marks(y_true, y_pred, hierarchy, label_names, abstain_label)
    return overlap_scores(*marks, sample_weight).precision


def hierarchical_recall_score(
    y_true: Any,
    y_pred: Any,
    *,
    hierarchy: Any,
    label_names: Any = None,
    abstain_label: str | Sequence[str] | None = None,
    sample_weight: Any = None,
) -> float:
    """Give the share of true nodes and their ancestors that were predicted.

    Nodes are counted as in :func:`hierarchical_f1_score`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        One label a row, which may be an inner node, or 0/1 columns named by label.
    hierarchy : LabelHierarchy or anything that it takes
        How the labels are related.
    label_names : sequence or mapping, default=None
        The name of each integer code or unnamed column.
    abstain_label : str or sequence of str, default=None
        The values in `y_pred` that predict no node.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    float
        From 0 to 1; higher is better.

    Examples
    --------
    >>> tree = {"fear": ["afraid", "terrified"], "joy": ["proud"]}
    >>> hierarchical_recall_score(["afraid"], ["fear"], hierarchy=tree)
    0.5
    """
    marks = read_marks(y_true, y_pred, hierarchy, label_names, abstain_label)
    return overlap_scores(*marks, sample_weight).recall


def hierarchical_f1_score(
    y_true: Any,
    y_pred: Any,
    *,
    hierarchy: Any,
    label_names: Any = None,
    abstain_label: str | Sequence[str] | None = None,
    sample_weight: Any = None,
) -> float:
    """Give the harmonic mean of hierarchical precision and recall.

    Each row's true and predicted labels are extended with their ancestors, and the
    counts are summed over rows. A single root is left out, since every label has it.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        One label a row, which may be an inner node, or 0/1 columns named by label.
    hierarchy : LabelHierarchy or anything that it takes
        How the labels are related.
    label_names : sequence or mapping, default=None
        The name of each integer code or unnamed column.
    abstain_label : str or sequence of str, default=None
        The values in `y_pred` that predict no node.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    float
        From 0 to 1; higher is better.

    Examples
    --------
    >>> tree = {"fear": ["afraid", "terrified"], "joy": ["proud"]}
    >>> hierarchical_f1_score(["afraid"], ["fear"], hierarchy=tree)
    0.666...
    """
    marks = read_marks(y_true, y_pred, hierarchy, label_names, abstain_label)
    return overlap_scores(*marks, sample_weight).f1


def hierarchical_report(
    y_true: Any,
    y_pred: Any,
    *,
    hierarchy: Any,
    label_names: Any = None,
    abstain_label: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Score every node, as the label of all the rows at or below it.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        One label a row, which may be an inner node, or 0/1 columns named by label.
    hierarchy : LabelHierarchy or anything that it takes
        How the labels are related.
    label_names : sequence or mapping, default=None
        The name of each integer code or unnamed column.
    abstain_label : str or sequence of str, default=None
        The values in `y_pred` that predict no node.

    Returns
    -------
    DataFrame
        Each node's ``depth``, ``precision``, ``recall``, ``f1`` and ``support``, which
        counts its true rows. A node comes before those below it. One that is neither
        true nor predicted for any row has NaN for its scores.

    Examples
    --------
    >>> tree = {"fear": ["afraid", "terrified"], "joy": ["proud"]}
    >>> y_true, y_pred = ["afraid", "proud"], ["terrified", "proud"]
    >>> hierarchical_report(y_true, y_pred, hierarchy=tree).query("depth == 0")
          depth  precision  recall   f1  support
    node
    fear      0        1.0     1.0  1.0        1
    joy       0        1.0     1.0  1.0        1
    """
    hierarchy, *marks = read_marks(
        y_true, y_pred, hierarchy, label_names, abstain_label
    )
    true, predicted = (nodes @ lineage_matrix(hierarchy) for nodes in marks)
    support, n_predicted, n_shared = (
        nodes.sum(axis=0) for nodes in (true, predicted, true.multiply(predicted))
    )
    report = pd.DataFrame(
        {
            "depth": hierarchy._graph.depths,
            "precision": n_shared / n_predicted.clip(min=1),
            "recall": n_shared / support.clip(min=1),
            "f1": 2 * n_shared / (support + n_predicted).clip(min=1),
            "support": support,
        },
        index=pd.Index(hierarchy.nodes, name="node"),
    )
    report.loc[support + n_predicted == 0, ["precision", "recall", "f1"]] = np.nan
    return report.iloc[reading_order(hierarchy)]


@validate_params(
    {
        "by": [Interval(Integral, 0, None, closed="left"), None],
        "confidence": [Interval(RealNotInt, 0, 1, closed="neither")],
    },
    prefer_skip_nested_validation=True,
)
def level_report(
    y_true: Any,
    y_pred: Any,
    *,
    hierarchy: Any,
    by: int | None = None,
    confidence: float = 0.95,
    label_names: Any = None,
    abstain_label: Any = ABSTENTIONS,
) -> pd.DataFrame:
    """Say how many rows were answered down to each depth, and how many rightly.

    An answer counts at its own depth and those above. A leaf, or the true label itself,
    counts at every depth. So it takes the answers of a plain classifier, a
    :class:`~hypclf.SelectiveClassifier` or a :class:`~hypclf.BackoffClassifier`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        One label a row, which may be an inner node.
    hierarchy : LabelHierarchy or anything that it takes
        How the labels are related.
    by : int, default=None
        A depth. Give the figures of the lowest level for each node there, from the rows
        whose true label is at or below it.
    confidence : float, default=0.95
        The level of the intervals.
    label_names : sequence or mapping, default=None
        The name of each integer code.
    abstain_label : object or sequence, default=("abstain", "unknown")
        The values that stand for no node, unless the hierarchy has them. In `y_true`
        they mark a text that belongs nowhere, to which any answer is wrong.

    Returns
    -------
    DataFrame
        A line for each ``depth`` from 0, or with `by` for each ``node``:

        - ``support``, ``answers`` and ``wrong``: the numbers of rows, of those with an
          answer, and of wrong answers.
        - ``answered``: the share of the rows with an answer.
        - ``accuracy``: the share of the answers that are right, or NaN with none.
        - ``low`` and ``high``: its exact (Clopper-Pearson) interval, which takes the
          rows for a random sample.

    See Also
    --------
    hypclf.plot.LevelReportDisplay : Draw it.

    Examples
    --------
    >>> tree = {"fear": ["afraid", "terrified"], "joy": ["proud"]}
    >>> y_true = ["afraid", "afraid", "terrified", "proud"]
    >>> y_pred = ["afraid", "fear", "afraid", "abstain"]
    >>> level_report(y_true, y_pred, hierarchy=tree).round(2)
           support  answers  wrong  answered  accuracy   low  high
    depth
    0            4        3      0      0.75       1.0  0.29  1.00
    1            4        2      1      0.50       0.5  0.01  0.99
    """
    hierarchy = LabelHierarchy(hierarchy)
    abstentions = [
        one for one in list_abstentions(abstain_label) if one not in hierarchy
    ]
    if not isinstance(read_y(y_true, None, "y_true"), Column):
        raise ValueError(
            "level_report needs one label a row. For several, use hierarchical_report."
        )
    _, true, predicted = read_marks(y_true, y_pred, hierarchy, label_names, abstentions)
    if by is None:
        index = pd.RangeIndex(hierarchy.depth() + 1, name="depth")
        counts = [_judge(true, predicted, hierarchy, d).sum(axis=0) for d in index]
        return _accuracy_table(np.array(counts), index, confidence)

    nodes_there = nodes_at_depth(hierarchy, by)
    counts = (true @ nodes_there).T @ _judge(
        true, predicted, hierarchy, hierarchy.depth()
    )
    is_listed = (counts[:, 0] > 0) | (np.array(hierarchy._graph.depths) == by)
    names = pd.Index(hierarchy.nodes, name="node")
    return _accuracy_table(counts[is_listed], names[is_listed], confidence)


def _judge(
    true: csr_array, predicted: csr_array, hierarchy: LabelHierarchy, depth: int
) -> np.ndarray:
    """Return (n_rows, 3): a 1, and flags for an answer and a mistake at this depth."""
    graph = hierarchy._graph
    is_leaf = np.array([not children for children in graph.children])
    reaches_depth = predicted @ (is_leaf | (np.array(graph.depths) >= depth))
    is_answered = reaches_depth | (predicted.multiply(true).sum(axis=1) > 0)
    answers = predicted @ nodes_at_depth(hierarchy, depth)
    is_right = answers.multiply(true @ lineage_matrix(hierarchy)).sum(axis=1) > 0
    return np.c_[np.ones(len(is_right), int), is_answered, is_answered & ~is_right]


def _accuracy_table(counts: np.ndarray, index: pd.Index, level: float) -> pd.DataFrame:
    table = pd.DataFrame(counts, index, ["support", "answers", "wrong"])
    table["answered"] = table["answers"] / table["support"]
    table["accuracy"] = 1 - table["wrong"] / table["answers"]
    table[["low", "high"]] = [
        binomtest(n - n_wrong, n).proportion_ci(level) if n else (np.nan, np.nan)
        for _, n, n_wrong in counts.tolist()
    ]
    return table


def mistake_severity(
    y_true: Any,
    y_pred: Any,
    *,
    hierarchy: Any,
    label_names: Any = None,
    abstain_label: str | Sequence[str] | None = None,
) -> float:
    """Give the mean distance from a wrongly predicted label to the true one.

    Distance is :meth:`hypclf.LabelHierarchy.distance`. With several labels a row, it
    is taken to the nearest true label, and rows with no true label are left out.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
        One label a row, which may be an inner node, or 0/1 columns named by label.
    hierarchy : LabelHierarchy or anything that it takes
        How the labels are related.
    label_names : sequence or mapping, default=None
        The name of each integer code or unnamed column.
    abstain_label : str or sequence of str, default=None
        The values in `y_pred` that predict no node, and so are no mistake.

    Returns
    -------
    float
        0 if there is no mistake. Lower is better, so give ``make_scorer``
        ``greater_is_better=False``.

    Examples
    --------
    >>> tree = {"fear": ["afraid", "terrified"], "joy": ["proud"]}
    >>> mistake_severity(["afraid", "proud"], ["terrified", "proud"], hierarchy=tree)
    2.0
    """
    hierarchy, true, predicted = read_marks(
        y_true, y_pred, hierarchy, label_names, abstain_label
    )
    distance, names = cache(hierarchy.distance), hierarchy.nodes
    true_nodes = true.tolil().rows
    distances = [
        min(distance(names[node], names[target]) for target in true_nodes[row])
        for row, node in zip(*(predicted > true).nonzero(), strict=True)
        if true_nodes[row]
    ]
    return float(np.mean(distances)) if distances else 0.0


def valueeval_f1_score(y_true: Any, y_pred: Any) -> float:
    """Give ValueEval's official F1: the harmonic mean of macro precision and recall.

    This is not scikit-learn's macro F1, which averages each label's F1. Labels with
    no positive in `y_true` are left out, and one never predicted has precision 0.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples, n_labels)
        0/1 matrices.

    Returns
    -------
    float
        From 0 to 1; higher is better.

    Examples
    --------
    >>> valueeval_f1_score([[1, 1], [0, 1]], [[1, 0], [1, 1]])
    0.75
    """
    true, predicted, _ = read_predictions(y_true, y_pred)
    present = _require_indicator(true).any(axis=0)
    true, predicted = true[:, present], predicted[:, present]
    n_right = (true & predicted).sum(axis=0)
    if not n_right.any():
        return 0.0
    precision = np.mean(n_right / np.maximum(predicted.sum(axis=0), 1))
    recall = np.mean(n_right / true.sum(axis=0))
    return float(2 * precision * recall / (precision + recall))


def label_cardinality(Y: Any) -> float:
    """Give the mean number of labels a row.

    Parameters
    ----------
    Y : array-like of shape (n_samples, n_labels)
        A 0/1 matrix.

    Returns
    -------
    float
        From 0 to n_labels.

    Examples
    --------
    >>> label_cardinality([[1, 1, 0, 0], [0, 1, 0, 0]])
    1.5
    """
    return float(_require_indicator(read_y(Y, None, "Y").to_array()).sum(axis=1).mean())


def label_density(Y: Any) -> float:
    """Give the mean share of the labels that a row has.

    Parameters
    ----------
    Y : array-like of shape (n_samples, n_labels)
        A 0/1 matrix.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> label_density([[1, 1, 0, 0], [0, 1, 0, 0]])
    0.375
    """
    return float(_require_indicator(read_y(Y, None, "Y").to_array()).mean())


def reconstruction_scores(hierarchy: Any, points: Any) -> Reconstruction:
    """Score how well points in the Poincaré ball give back a hierarchy.

    Each node ranks all the others by distance. An ancestor's rank is 1 plus the
    number of non-ancestors that are at least as near.

    Parameters
    ----------
    hierarchy : LabelHierarchy or anything that it takes
        The hierarchy that was embedded.
    points : array-like of shape (n_nodes, n_components)
        In the order of ``hierarchy.nodes``, or a DataFrame indexed by node.

    Returns
    -------
    mean_rank : float
        Over all (node, ancestor) pairs; 1 is best.
    mean_average_precision : float
        Over the nodes that have an ancestor; 1 is best.

    Examples
    --------
    >>> reconstruction_scores({"fear": ["afraid", "terrified"]}, [[0], [-0.5], [0.5]])
    Reconstruction(mean_rank=1.0, mean_average_precision=1.0)
    """
    hierarchy = LabelHierarchy(hierarchy)
    if isinstance(points, pd.DataFrame) and not isinstance(points.index, pd.RangeIndex):
        if points.index.has_duplicates:
            repeated = points.index[points.index.duplicated()].tolist()
            raise ValueError(f"points repeats {show_some(repeated)}; give each once.")
        points = points.iloc[np.argsort(locate(hierarchy, points.index))]
    return reconstruction_ranks(hierarchy, points)


def _require_indicator(cells: np.ndarray) -> np.ndarray:
    if cells.ndim != 2:
        raise ValueError(
            "Expected a 0/1 matrix with a column for each of two or more labels; got "
            "one label a row. Use scikit-learn's MultiLabelBinarizer to make one."
        )
    return cells
