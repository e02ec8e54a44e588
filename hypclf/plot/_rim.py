"""The leaves' names, round the rim of the disk."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.text import Text

from hypclf._labels.hierarchy import LabelHierarchy

from ._canvas import FAINT, LITERAL, for_text, settle
from ._disk_layout import as_xy, node_angles, rim_nodes
from ._lettering import LINE_HEIGHT, fitting_size, measure, shorten

MIN_FONT_SIZE = 3.0
NAME_RADIUS, LEVEL_NAME_RADIUS = 1.03, 1.07
# This many leaves have room for level names. More are written along the radius.
FEW_LEAVES = 8


def name_rim(
    ax: Axes, hierarchy: LabelHierarchy, points: np.ndarray, colors: np.ndarray
) -> tuple[float, dict[str, Text]]:
    """Set the limits, name the leaves outside the rim, and give the font size."""
    leaves, half_width = rim_nodes(hierarchy), settle(ax)[0] / 2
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
