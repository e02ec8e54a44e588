"""Compare true and predicted labels as sets of a hierarchy's nodes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from hypclf._inputs.label_arrays import read_cells
from hypclf._inputs.label_names import name_classes, name_columns
from hypclf._inputs.tables import is_collection, read_table, show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import lineage_matrix, locate
from hypclf._sklearn import check_sample_weight

Columns = tuple[str, ...] | None

ABSTAINED = -1
"""Stands for a node's index where no node was predicted."""


class Overlap(NamedTuple):
    """The hierarchical scores of some predictions."""

    precision: float
    recall: float
    f1: float


def mark_nodes(hierarchy: LabelHierarchy, nodes: np.ndarray) -> csr_array:
    """Turn one node index a row into a boolean (n_rows, n_nodes) matrix."""
    rows = np.flatnonzero(nodes != ABSTAINED)
    return csr_array(
        (np.ones(len(rows), dtype=bool), (rows, nodes[rows])),
        shape=(len(nodes), len(hierarchy)),
    )


def overlap_scores(
    hierarchy: LabelHierarchy, true: csr_array, predicted: csr_array, sample_weight: Any
) -> Overlap:
    """Give hierarchical precision, recall and F1, from (n_rows, n_nodes) marks."""
    lineage = lineage_matrix(hierarchy)
    if len(hierarchy.roots) == 1:
        lineage = lineage[:, 1:]  # every answer has the root, so it earns nothing
    true, predicted = true @ lineage, predicted @ lineage
    weights = check_sample_weight(sample_weight, true, ensure_non_negative=True)
    n_true, n_predicted, n_shared = (
        float(weights @ marks.sum(axis=1))
        for marks in (true, predicted, true.multiply(predicted))
    )
    if n_shared == 0:
        return Overlap(0.0, 0.0, 0.0)
    f1 = 2 * n_shared / (n_true + n_predicted)
    return Overlap(n_shared / n_predicted, n_shared / n_true, f1)


def read_y(y: Any, name: str) -> tuple[np.ndarray, Columns]:
    """Give labels of shape (n,), or a 0/1 matrix and its column names."""
    cells = y if issparse(y) else read_table(y, name)[0]
    return read_cells(y, cells.shape[0], name)


def read_predictions(
    y_true: Any, y_pred: Any
) -> tuple[np.ndarray, np.ndarray, Columns]:
    """Read two targets of one shape, and the column names that either has."""
    true, columns = read_y(y_true, "y_true")
    predicted, predicted_columns = read_y(y_pred, "y_pred")
    if true.shape != predicted.shape:
        raise ValueError(
            f"y_true has shape {true.shape} and y_pred {predicted.shape}. Pass the "
            "same rows in the same form: one label a row, or one column a label."
        )
    if columns and predicted_columns and columns != predicted_columns:
        raise ValueError(
            f"y_true has the columns {show_some(columns)} and y_pred "
            f"{show_some(predicted_columns)}. Pass the same ones, in the same order."
        )
    return true, predicted, columns or predicted_columns


def read_marks(
    y_true: Any,
    y_pred: Any,
    hierarchy: Any,
    label_names: Any,
    abstain_label: Any = None,
) -> tuple[LabelHierarchy, csr_array, csr_array]:
    """Give the hierarchy, and both targets as boolean (n_rows, n_nodes) matrices."""
    hierarchy = LabelHierarchy(hierarchy)
    true, predicted, columns = read_predictions(y_true, y_pred)
    if true.ndim == 1:
        true_nodes = _nodes_of(true, hierarchy, label_names, None)
        nodes = _nodes_of(predicted, hierarchy, label_names, abstain_label)
        return (
            hierarchy,
            mark_nodes(hierarchy, true_nodes),
            mark_nodes(hierarchy, nodes),
        )
    names = name_columns(true.shape[1], columns, label_names)
    if names is None:
        raise ValueError(
            "The columns of y_true and y_pred have no names to find in the hierarchy. "
            "Pass a DataFrame, or label_names with one name a column."
        )
    to_nodes = mark_nodes(hierarchy, locate(hierarchy, names))
    return (
        hierarchy,
        csr_array(true, dtype=bool) @ to_nodes,
        csr_array(predicted, dtype=bool) @ to_nodes,
    )


def _nodes_of(
    labels: np.ndarray,
    hierarchy: LabelHierarchy,
    label_names: Any,
    abstain_label: Any,
) -> np.ndarray:
    codes, values = pd.factorize(labels)
    names = values.tolist()
    if values.dtype != object:
        names = list(name_classes(values, label_names) or names)
        if label_names is None and not all(code in hierarchy for code in names):
            raise ValueError(
                f"The labels are the codes {show_some(names)}, and the hierarchy has "
                f"the nodes {show_some(hierarchy.nodes)}. Pass label_names, to say "
                "which code is which node."
            )
    blanks = abstain_label if is_collection(abstain_label) else [abstain_label]
    answered = [index for index, name in enumerate(names) if name not in blanks]
    nodes = np.full(len(names), ABSTAINED)
    nodes[answered] = locate(hierarchy, [names[index] for index in answered])
    return nodes[codes]
