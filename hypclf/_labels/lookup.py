"""A hierarchy as arrays, indexed in the order of its nodes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.node_names import as_name, describe_unknown

NO_PARENT = -1
# Stands for a node's index where no node was predicted.
ABSTAINED = -1


def locate(hierarchy: LabelHierarchy, labels: Iterable[Any]) -> np.ndarray:
    """Give each label's index in ``hierarchy.nodes``, refusing unknown labels."""
    row_of = hierarchy._graph.row_of
    names = [as_name(label) for label in labels]
    if unknown := sorted(set(names).difference(row_of)):
        raise ValueError(describe_unknown(unknown, hierarchy.nodes))
    return np.array([row_of[name] for name in names], dtype=np.intp)


def ancestor_matrix(hierarchy: LabelHierarchy) -> csr_array:
    """Give the boolean matrix that is true at [i, j] if j is a strict ancestor of i."""
    return hierarchy._graph.ancestors.copy()


def lineage_matrix(hierarchy: LabelHierarchy) -> csr_array:
    """Give the boolean matrix that is true at [i, j] if j is i or is above it."""
    return ancestor_matrix(hierarchy) + eye_array(len(hierarchy), dtype=bool)


def classes_below(hierarchy: LabelHierarchy, class_nodes: np.ndarray) -> csr_array:
    """Give (n_classes, n_nodes): true where the class is at or below the node."""
    return lineage_matrix(hierarchy)[class_nodes]


def nodes_at_depth(hierarchy: LabelHierarchy, depth: int) -> csr_array:
    """Give (n_nodes, n_nodes): true at each node's ancestors of this depth, or itself.

    A node above that depth stands for itself.
    """
    if not 0 <= depth <= hierarchy.depth():
        raise ValueError(
            f"Got the depth {depth}, but the hierarchy's nodes have the depths 0 to "
            f"{hierarchy.depth()}. Its roots are at 0."
        )
    depths = np.array(hierarchy._graph.depths)
    lineage = lineage_matrix(hierarchy).tocoo()
    lineage.data = depths[lineage.col] == np.minimum(depths[lineage.row], depth)
    lineage.eliminate_zeros()
    return lineage.tocsr()


def related_labels(hierarchy: LabelHierarchy, labels: Iterable[Any]) -> np.ndarray:
    """Give (2, n_pairs): the position of each label that is below another, and its."""
    rows = locate(hierarchy, labels)
    return np.array(ancestor_matrix(hierarchy)[rows][:, rows].nonzero(), dtype=np.int64)


def node_proba(proba: np.ndarray, below: csr_array, *, multilabel: bool) -> np.ndarray:
    """Give the probability of any class below each node, which ``below`` marks.

    Several labels a row are combined as if they were independent.
    """
    if not multilabel:
        return (proba @ below).clip(max=1)
    with np.errstate(divide="ignore"):
        return -np.expm1(np.log1p(-proba) @ below)


def classes_meant(
    hierarchy: LabelHierarchy, nodes: np.ndarray, class_nodes: np.ndarray
) -> csr_array:
    """Give (n_nodes, n_classes): the classes below each node, or else those above."""
    below = classes_below(hierarchy, class_nodes)[:, nodes].T.tocsr()
    above = lineage_matrix(hierarchy)[nodes][:, class_nodes]
    has_none_below = np.diff(below.indptr)[:, None] == 0
    meant = csr_array(below + above.multiply(has_none_below), dtype=bool)
    meant.eliminate_zeros()
    return meant


def top_branches(hierarchy: LabelHierarchy) -> np.ndarray:
    """Give the index of each node's top-level branch, following first parents.

    The branches are the roots if there are several, or else the children of the
    single root, which is its own branch.
    """
    graph = hierarchy._graph
    branch_depth = 0 if len(hierarchy.roots) > 1 else 1
    branches = np.arange(len(hierarchy))
    for row, depth in enumerate(graph.depths):
        if depth > branch_depth:
            branches[row] = branches[graph.parents[row][0]]
    return branches


def first_parents(hierarchy: LabelHierarchy) -> np.ndarray:
    """Give the index of the parent that each node is listed and drawn under."""
    above = hierarchy._graph.parents
    return np.array([rows[0] if rows else NO_PARENT for rows in above])


def reading_order(hierarchy: LabelHierarchy) -> np.ndarray:
    """List the nodes depth first. Under a node, its leaves come before the others."""
    parents = first_parents(hierarchy)
    is_inner = np.isin(np.arange(len(parents)), parents)
    below: dict[int, list[int]] = {}
    for node in is_inner.argsort(stable=True):
        below.setdefault(parents[node], []).append(node)
    order, stack = [], below[NO_PARENT][::-1]
    while stack:
        order.append(stack.pop())
        stack += below.get(order[-1], [])[::-1]
    return np.array(order)
