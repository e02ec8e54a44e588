"""The ever more general answers that a hierarchy offers for one prediction."""

import numpy as np
from scipy.sparse import csr_array

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import lineage_matrix
from hypclf._labels.overlap import ABSTAINED


def climb(
    hierarchy: LabelHierarchy, class_nodes: np.ndarray, proba: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Climb from each row's likeliest class, always to the likeliest parent.

    A node's mass is the probability of the classes at or below it.

    Returns
    -------
    ladders : ndarray of shape (n_rows, n_rungs)
        Node indices, ending in `ABSTAINED`. That also replaces a single root, which
        says nothing, unless the root is a class.
    masses : ndarray of shape (n_rows, n_rungs)
        The mass of each rung, which never falls along a row. An abstention's is inf.
    """
    lineage: csr_array = lineage_matrix(hierarchy)[class_nodes]
    nodes = np.unique(lineage.indices)  # only the classes and their ancestors matter
    if len(hierarchy.roots) == 1 and 0 not in class_nodes:
        nodes = nodes[1:]
    parents = _parent_table(hierarchy, nodes)
    # One more column stands for "no parent", and loses to any real one.
    mass = np.c_[proba @ lineage[:, nodes].astype(float), np.full(len(proba), -np.inf)]

    rows = np.arange(len(proba))
    rungs = [np.searchsorted(nodes, class_nodes)[proba.argmax(axis=1)]]
    while (rungs[-1] < len(nodes)).any():
        options = parents[rungs[-1]]  # (n_rows, most parents of a node)
        rungs.append(options[rows, mass[rows[:, None], options].argmax(axis=1)])
    ladders = np.stack(rungs, axis=1)
    mass[:, -1] = np.inf
    return np.append(nodes, ABSTAINED)[ladders], mass[rows[:, None], ladders]


def _parent_table(hierarchy: LabelHierarchy, nodes: np.ndarray) -> np.ndarray:
    """List each node's parents by position in `nodes`, padded with ``len(nodes)``."""
    position = {hierarchy.nodes[node]: index for index, node in enumerate(nodes)}
    parents = [
        [position[parent] for parent in hierarchy.parents(name) if parent in position]
        for name in position
    ]
    table = np.full((len(nodes) + 1, max(1, *map(len, parents))), len(nodes))
    for row, found in zip(table, parents, strict=False):
        row[: len(found)] = found
    return table
