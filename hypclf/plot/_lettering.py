"""Write labels' names so that none covers another."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from ._canvas import LITERAL, POINTS_PER_INCH, apply_layout, for_text

MAX_CHARACTERS = 40
MAX_PLACED = 500
MIN_FONT_SIZE = 3.0
LINE_HEIGHT = 1.25  # in font sizes
# Hinting can make a drawn name a little wider than its outline.
WIDTH_SLACK = 1.08

# Where a name may stand, nearest first: -1 and 1 put its edge beside the point.
_SIDES = np.array(
    [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)]
)
_GAPS = (0.35, 0.7)  # in font sizes
_NO_POINTS = np.empty((0, 2))
_BACKING = {"boxstyle": "round,pad=0.12", "fc": "white", "ec": "none", "alpha": 0.8}


def shorten(name: str) -> str:
    """Fit a name on one short line, keeping both its ends."""
    name, half = " ".join(name.split()), MAX_CHARACTERS // 2
    return name if len(name) <= MAX_CHARACTERS else f"{name[: half - 1]}…{name[-half:]}"


def name_inches(names: Sequence[str]) -> float:
    """Give the length of the longest name, at the style's font size."""
    longest = max(names, key=len)
    return measure([longest])[0] * mpl.rcParams["font.size"] / POINTS_PER_INCH


def fitting_size(pitch: float) -> float:
    """Give the font size for lines this many points apart, at most the style's own."""
    return min(pitch / LINE_HEIGHT, mpl.rcParams["font.size"])


def measure(names: Sequence[str], weight: str = "normal") -> np.ndarray:
    """Give the width of each name, in font sizes."""
    font = FontProperties(size=text_to_path.FONT_SCALE, weight=weight)
    widths = [
        text_to_path.get_text_width_height_descent(shorten(name), font, False)[0]
        for name in names
    ]
    return WIDTH_SLACK * np.array(widths) / text_to_path.FONT_SCALE


def name_points(
    ax: Axes,
    points: np.ndarray,
    names: Sequence[str],
    colors: np.ndarray,
    *,
    size: float,
    obstacles: np.ndarray = _NO_POINTS,
    avoid: np.ndarray = _NO_POINTS,
    radius: float = np.inf,
) -> dict[str, Text]:
    """Write each name, in turn, at a free place beside its point.

    A name covers no other name and none of the `obstacles`, and stays inside the axes
    and within `radius` of the origin. One that finds no such place is left out. Of the
    free places, it prefers those far from other obstacles, and then those that cover
    the fewest points to `avoid`.
    """
    scale = POINTS_PER_INCH / ax.figure.dpi
    to_points = ax.transData + Affine2D().scale(scale)
    low, high = scale * ax.bbox.get_points()
    clutter = to_points.transform(avoid)
    rivals = to_points.transform(obstacles)
    centers = rivals  # of the boxes that are taken, (n, 2)
    halves = np.full_like(centers, size / 4)
    texts: dict[str, Text] = {}
    for point, name, color in zip(points[:MAX_PLACED], names, colors, strict=False):
        half = size * np.array([measure([name], "bold")[0] + 0.3, LINE_HEIGHT]) / 2
        offsets = np.concatenate([_SIDES * (half + gap * size) for gap in _GAPS])
        spots = to_points.transform(point) + offsets  # (n_spots, 2)
        clashes = (np.abs(spots[:, None] - centers) < half + halves).all(axis=2)
        corners = (spots[:, None] + _SIDES[4:] * half).reshape(-1, 2)
        inside = ((low < corners) & (corners < high)).all(axis=1)
        inside &= np.hypot(*to_points.inverted().transform(corners).T) < radius
        free = inside.reshape(-1, 4).all(axis=1) & ~clashes.any(axis=1)
        if not free.any():
            continue
        spots, offsets = spots[free], offsets[free]
        # A name that is nearly as close to another point could be read as that one's.
        n_rivals = _count_near(rivals, spots, half + size)
        best = np.lexsort([_count_near(clutter, spots, half), n_rivals])[0]
        centers, halves = np.vstack([centers, spots[best]]), np.vstack([halves, half])
        texts[name] = ax.annotate(
            shorten(name),
            point,
            offsets[best],
            textcoords="offset points",
            ha="center",
            va="center",
            size=size,
            weight="bold",
            color=for_text(color),
            bbox=_BACKING,
            in_layout=False,
            **LITERAL,
        )
    return texts


def lay_out_rows(ax: Axes, n_rows: int) -> float:
    """Run a chart's rows from the top down, and give the font size that fits them."""
    ax.set_ylim(n_rows - 0.4, -0.6)
    ax.set_axisbelow(True)
    ax.spines[["top", "left", "right"]].set_visible(False)
    return fitting_size(0.9 * apply_layout(ax)[1] / n_rows)


def name_rows(
    ax: Axes, names: Sequence[str], counts: Sequence[str], size: float, title: str = ""
) -> None:
    """Write the names on the left, and the counts with their title on the right."""
    rows = np.arange(len(names))
    ax.set_yticks(rows, names, size=size, **LITERAL)
    right = ax.secondary_yaxis("right", ylabel=title)
    right.set_ticks(rows, counts, size=size)
    right.spines[:].set_visible(False)
    for axes in ax, right:
        axes.tick_params(axis="y", length=0)


def open_caption(ax: Axes) -> Text:
    """Keep two lines free under the axes, before names are fitted to what is left."""
    return ax.annotate(
        "X\nX",
        (0.5, 0),
        (0, -3),
        xycoords=("axes fraction", ax.xaxis.label if ax.get_xlabel() else ax),
        textcoords="offset points",
        ha="center",
        va="top",
        size="x-small",
        color="0.35",
        annotation_clip=False,
        **LITERAL,
    )


def say_left_out(caption: Text, part: str, n_named: int, n_names: int) -> None:
    """Write which part of the hierarchy is drawn, and how many names are missing."""
    lines = [part] if part else []
    if n_named < n_names:
        lines.append(
            f"No room for {n_names - n_named:,} of {n_names:,} names. "
            "depth= and under= draw fewer."
        )
    caption.set(text="\n".join(lines), visible=bool(lines))


def _count_near(points: np.ndarray, spots: np.ndarray, half: np.ndarray) -> np.ndarray:
    """Count the points in a box round each spot."""
    low, high = spots.min(axis=0) - half, spots.max(axis=0) + half
    points = points[((low < points) & (points < high)).all(axis=1)]
    return (np.abs(spots[:, None] - points) < half).all(axis=2).sum(axis=1)
