"""How well points in the Poincaré ball give back a hierarchy."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.utils import check_array

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import ancestor_matrix


class Reconstruction(NamedTuple):
    """How near the top the nodes rank their ancestors."""

    mean_rank: float
    mean_average_precision: float


def reconstruction_ranks(
    hierarchy: LabelHierarchy, points: ArrayLike
) -> Reconstruction:
    """Give the mean rank and the mean average precision of the nodes' ancestors.

    Each node ranks all the others by distance. An ancestor's rank is 1 plus the number
    of non-ancestors that are at least as near. The rank is averaged over (node,
    ancestor) pairs, and the precision over the nodes that have an ancestor.
    """
    points = check_points(points)
    if len(points) != len(hierarchy):
        raise ValueError(
            f"Expected one point for each of the hierarchy's {len(hierarchy):,} nodes, "
            f"in the order of its nodes; got an array of shape {points.shape}."
        )
    ancestors = ancestor_matrix(hierarchy)
    # d(u, v) = arcosh(1 + 2 |u - v|^2 / ((1 - |u|^2) (1 - |v|^2))), so from one u the
    # order of the distances is that of |u - v|^2 / (1 - |v|^2).
    scale = 1 / (1 - np.square(points).sum(axis=1))
    rank_sum, precisions = 0, []
    for node in range(len(hierarchy.roots), len(points)):
        above = ancestors.indices[ancestors.indptr[node] : ancestors.indptr[node + 1]]
        # Differences, since a matrix product cancels badly near the ball's rim.
        gaps = cdist(points[node, None], points, "sqeuclidean")[0] * scale
        to_ancestors = np.sort(gaps[above])
        gaps[above] = gaps[node] = np.inf
        rivals = np.sort(gaps[gaps <= to_ancestors[-1]])
        n_nearer = np.searchsorted(rivals, to_ancestors, side="right")
        n_found = np.arange(1, len(above) + 1)
        rank_sum += (1 + n_nearer).sum()
        precisions.append(np.mean(n_found / (n_found + n_nearer)))
    return Reconstruction(float(rank_sum / ancestors.nnz), float(np.mean(precisions)))


def check_points(points: Any) -> np.ndarray:
    """Return a matrix of points in float64, if all are strictly inside the ball."""
    points = check_array(points, dtype=np.float64, ensure_all_finite=False)
    if n_outside := np.count_nonzero(~(np.square(points).sum(axis=1) < 1)):
        raise ValueError(
            f"Points must be finite and strictly inside the unit ball; {n_outside:,} "
            f"of {len(points):,} have a norm of 1 or more, or hold NaN."
        )
    return points
