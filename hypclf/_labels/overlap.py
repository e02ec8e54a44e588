"""How far predicted nodes and their ancestors overlap with the true ones."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import lineage_matrix
from hypclf._sklearn import check_sample_weight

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
