"""A hierarchy as it is drawn: each node stands under its first parent."""

import numpy as np

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import (
    NO_PARENT,
    first_parents,
    locate,
    reading_order,
    top_branches,
)

from ._canvas import INK, distinct_colors


def sort_labels(hierarchy: LabelHierarchy, names: np.ndarray) -> np.ndarray:
    """Give the distinct names in reading order."""
    order = reading_order(hierarchy)
    present = np.isin(order, locate(hierarchy, set(names)))
    return np.array(hierarchy.nodes, dtype=object)[order[present]]


def spans(hierarchy: LabelHierarchy, nodes: np.ndarray) -> np.ndarray:
    """Give the (start, stop) of the `nodes`, in reading order, that each node covers.

    The stop is 0 for a node that covers none.
    """
    parents = first_parents(hierarchy)
    starts, stops = np.full(len(parents), len(nodes)), np.zeros(len(parents), int)
    starts[nodes], stops[nodes] = np.arange(len(nodes)), np.arange(len(nodes)) + 1
    for child in np.flatnonzero(parents != NO_PARENT)[::-1]:
        parent = parents[child]
        starts[parent] = min(starts[parent], starts[child])
        stops[parent] = max(stops[parent], stops[child])
    return np.column_stack([starts, stops])


def branch_colors(hierarchy: LabelHierarchy) -> np.ndarray:
    """Give each node the colour of its top branch. A single root has none."""
    branches = np.unique(top_branches(hierarchy), return_inverse=True)[1]
    if len(hierarchy.roots) > 1:
        return distinct_colors(branches.max() + 1)[branches]
    return np.vstack([INK, distinct_colors(branches.max())])[branches]
