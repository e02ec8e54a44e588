"""How well points in the Poincaré ball give back a hierarchy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import ancestor_matrix
from hypclf._labels.poincare import check_points, separations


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
    n_roots = len(hierarchy.roots)  # They come first, and have no ancestor to rank.
    rank_sum, precisions = 0, []
    for node, apart in enumerate(separations(points[n_roots:], points), start=n_roots):
        above = ancestors.indices[ancestors.indptr[node] : ancestors.indptr[node + 1]]
        to_ancestors = np.sort(apart[above])
        apart[above] = apart[node] = np.inf
        rivals = np.sort(apart[apart <= to_ancestors[-1]])
        n_nearer = np.searchsorted(rivals, to_ancestors, side="right")
        n_found = np.arange(1, len(above) + 1)
        rank_sum += (1 + n_nearer).sum()
        precisions.append(np.mean(n_found / (n_found + n_nearer)))
    return Reconstruction(float(rank_sum / ancestors.nnz), float(np.mean(precisions)))
