"""The ever more general answers that a hierarchy offers for a prediction."""

import numpy as np

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import ABSTAINED, classes_below


class AncestorPaths:
    """The nodes that can be answers: the classes, given by index, and their ancestors.

    A single root says nothing, so it is no answer unless it is a class.
    """

    def __init__(self, hierarchy: LabelHierarchy, class_nodes: np.ndarray) -> None:
        lineage = classes_below(hierarchy, class_nodes)
        nodes = np.unique(lineage.indices)
        if len(hierarchy.roots) == 1 and 0 not in class_nodes:
            nodes = nodes[1:]
        self.nodes = nodes
        self.below = lineage[:, nodes].astype(float)  # (n_classes, n_nodes)
        self.parents = _parent_table(hierarchy, nodes)
        self._starts = np.searchsorted(nodes, class_nodes)
        self._depth = hierarchy.depth(hierarchy.nodes[nodes[-1]])

    def climb(self, proba: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Go up from each row's likeliest class, always to the likeliest parent.

        Returns
        -------
        paths : ndarray of shape (n_rows, n_steps)
            Indices in the hierarchy, ending in `ABSTAINED`.
        node_proba : ndarray of shape (n_rows, n_steps)
            The probability at or below each of those nodes; inf for an abstention.
        """
        # One more column stands for "no parent", and loses to any real one.
        mass = np.c_[proba @ self.below, np.full(len(proba), -np.inf)]
        rows, steps = np.arange(len(proba)), [self._starts[proba.argmax(axis=1)]]
        for _ in range(self._depth + 1):
            options = self.parents[steps[-1]]  # (n_rows, most parents of a node)
            steps.append(options[rows, mass[rows[:, None], options].argmax(axis=1)])
        paths = np.stack(steps, axis=1)
        mass[:, -1] = np.inf
        return np.append(self.nodes, ABSTAINED)[paths], mass[rows[:, None], paths]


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
