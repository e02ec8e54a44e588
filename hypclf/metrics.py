"""Scores for hierarchical and multi-label predictions, and for label embeddings."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from hypclf._inputs.tables import show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import lineage_matrix, locate, reading_order
from hypclf._labels.reconstruction import Reconstruction, reconstruction_ranks
from hypclf._targets.cells import read_y
from hypclf._targets.marks import overlap_scores, read_marks, read_predictions

__all__ = [
    "hierarchical_f1_score",
    "hierarchical_precision_score",
    "hierarchical_recall_score",
    "hierarchical_report",
    "label_cardinality",
    "label_density",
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
        counts its true rows. A node comes before those below it, and a score with
        nothing to count is 0.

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
    return report.iloc[reading_order(hierarchy)]


def mistake_severity(
    y_true: Any, y_pred: Any, *, hierarchy: Any, label_names: Any = None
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
    hierarchy, true, predicted = read_marks(y_true, y_pred, hierarchy, label_names)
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
