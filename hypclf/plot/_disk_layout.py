"""Where nodes, edges and texts go on the Poincaré disk. Points are complex numbers."""

import numpy as np

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import top_branches

from ._tree import first_parents, reading_order, spans

OUTERMOST = 0.93
# The room left between leaves of different parents, and again between branches.
GAP = 0.5  # in leaves
N_EDGE_POINTS = 40


def rim_nodes(hierarchy: LabelHierarchy) -> np.ndarray:
    """List the nodes that have none drawn under them, in their order round the rim."""
    order = reading_order(hierarchy)
    return order[~np.isin(order, first_parents(hierarchy))]


def node_angles(hierarchy: LabelHierarchy) -> tuple[np.ndarray, float]:
    """Give each node the middle of its leaves' sector, and the step between leaves."""
    leaves = rim_nodes(hierarchy)
    widths = np.ones(len(leaves))
    for family in first_parents(hierarchy)[leaves], top_branches(hierarchy)[leaves]:
        widths += GAP * (family != np.roll(family, 1))
    step = 2 * np.pi / widths.sum()
    clockwise_from_top = np.pi / 2 - step * (widths.cumsum() - widths[0] / 2)
    starts, stops = spans(hierarchy, leaves).T
    return (clockwise_from_top[starts] + clockwise_from_top[stops - 1]) / 2, step


def lay_out(hierarchy: LabelHierarchy, embedding: np.ndarray | None) -> np.ndarray:
    """Place the nodes, at radii in proportion to their hyperbolic distances."""
    if embedding is None:
        # The square root leaves the outer levels closer together, as on a true disk.
        depths = np.array(hierarchy._graph.depths) + (len(hierarchy.roots) > 1)
        distances = np.sqrt(depths)
    else:
        distances = np.arctanh(np.linalg.norm(embedding, axis=1))
    radii = OUTERMOST * distances / distances.max()
    return radii * np.exp(1j * node_angles(hierarchy)[0])


def geodesics(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Trace the shortest path between each two points: (n,), (n,) -> (n, n_points).

    A Möbius map takes the start to the origin, where geodesics are straight.
    """
    a, b = starts[:, None], ends[:, None]
    straight = (b - a) / (1 - a.conj() * b) * np.linspace(0, 1, N_EDGE_POINTS)
    return (straight + a) / (1 + a.conj() * straight)


def midpoints(weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Give the hyperbolic mean of the points for each row: (n, m), (m,) -> (n,).

    It is a plain weighted mean in the Klein model. No weight at all gives the origin.
    """
    factors = 2 / (1 - np.abs(points) ** 2)
    totals = weights @ (factors - 1)
    klein = weights @ (factors * points) / np.where(totals > 0, totals, 1)
    return klein / (1 + np.sqrt(1 - np.abs(klein) ** 2))


def as_xy(points: np.ndarray) -> np.ndarray:
    """Turn complex points into real ones: (...,) -> (..., 2)."""
    return np.stack([points.real, points.imag], axis=-1)
