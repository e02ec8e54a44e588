"""Where nodes, names and texts go on the Poincaré disk. Points are complex numbers."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.text import Text

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import first_parents, reading_order, top_branches
from hypclf._labels.poincare import distance_table

from ._canvas import FAINT, LITERAL, apply_layout, for_text
from ._lettering import LINE_HEIGHT, MIN_FONT_SIZE, fitting_size, measure, shorten
from ._tree import spans

OUTERMOST = 0.93
# The room left between leaves of different parents, and again between branches.
GAP = 0.5  # in leaves
N_EDGE_POINTS = 40
NAME_RADIUS, LEVEL_NAME_RADIUS = 1.03, 1.07
# This many leaves have room for level names. More are written along the radius.
FEW_LEAVES = 8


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
        origin = np.zeros_like(embedding[:1])
        distances = distance_table(origin, embedding)[0]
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


def name_rim(
    ax: Axes, hierarchy: LabelHierarchy, points: np.ndarray, colors: np.ndarray
) -> tuple[float, dict[str, Text]]:
    """Set the limits, name the leaves outside the rim, and give the font size."""
    leaves, half_width = rim_nodes(hierarchy), apply_layout(ax)[0] / 2
    angles, step = node_angles(hierarchy)
    is_level = len(leaves) <= FEW_LEAVES
    # The largest font, in disk radii, at which neighbours stay clear of each other.
    largest = min(0.09, 0.9 * step / LINE_HEIGHT)
    if largest * half_width < MIN_FONT_SIZE:
        ax.set(xlim=(-1.01, 1.01), ylim=(-1.01, 1.01))
        return MIN_FONT_SIZE, {}

    names = [hierarchy.nodes[leaf] for leaf in leaves]
    directions = np.exp(1j * angles[leaves])
    runs = np.where(directions.real >= 0, 1, -1) if is_level else directions
    runs = as_xy(runs * measure(names))  # from each name's start to its end
    starts = (LEVEL_NAME_RADIUS if is_level else NAME_RADIUS) * as_xy(directions)
    # The disk's radius, in points, is the largest that keeps every name in view.
    reach = max(np.abs(starts + largest * runs).max(), NAME_RADIUS) + largest
    size = fitting_size(LINE_HEIGHT * largest * half_width / reach)
    room = half_width - size * (np.abs(runs) + 1)
    radius = (room / np.abs(starts).clip(min=1e-9)).min()
    limit = max(half_width / radius, NAME_RADIUS)
    ax.set(xlim=(-limit, limit), ylim=(-limit, limit))

    leaders = np.stack([points[leaves], as_xy(directions)], axis=1)
    ax.add_collection(
        LineCollection(list(leaders), colors=FAINT, linewidths=0.5, zorder=0.5)
    )
    return size, {
        name: ax.text(
            x,
            y,
            shorten(name),
            ha="left" if x >= 0 else "right",
            va="center",
            rotation=0 if is_level else (np.degrees(angle) + 90) % 180 - 90,
            rotation_mode="anchor",
            size=size,
            color=for_text(colors[leaf]),
            in_layout=False,
            **LITERAL,
        )
        for name, leaf, (x, y), angle in zip(
            names, leaves, starts, angles[leaves], strict=True
        )
    }
