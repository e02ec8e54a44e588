"""A square matrix of labels, with blocks along its diagonal."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.text import Text

from ._canvas import LITERAL, POINTS_PER_INCH, apply_layout, for_text, open_axes
from ._lettering import fitting_size, measure, name_inches, shorten

# With more labels, a cell has no room for its number.
MAX_NUMBERED = 12
MAX_NAME_SHARE = 0.55  # of the matrix's side


def draw_matrix(
    ax: Axes | None,
    values: np.ndarray,
    names: Sequence[str],
    colors: np.ndarray,
    **image_style: Any,
) -> tuple[Axes, AxesImage]:
    """Show the values, with each row and column named in its colour."""
    inches = np.clip(1.15 * np.sqrt(len(names)), 3.2, 12) + name_inches(names)
    ax = open_axes(ax, inches + 0.9, inches)
    image = ax.imshow(values, interpolation="nearest", **image_style)
    lines = [shorten(name) for name in names]
    ax.set_xticks(range(len(names)), lines, rotation=90, **LITERAL)
    ax.set_yticks(range(len(names)), lines, **LITERAL)
    for ticks in ax.get_xticklabels(), ax.get_yticklabels():
        for tick, color in zip(ticks, for_text(colors), strict=True):
            tick.set_color(color)
    # Small at first, or long names could leave the cells no room at all.
    side = min(ax.bbox.size) * POINTS_PER_INCH / ax.figure.dpi
    ax.tick_params(length=0, labelsize=fitting_size(side / max(2 * len(names), 50)))
    ax.spines[:].set_color("0.7")
    return ax, image


def add_colorbar(ax: Axes, image: AxesImage, label: str) -> Colorbar:
    """Put the scale beside the matrix."""
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0.15, 0.025, 0.7)))
    bar.set_label(label)
    bar.outline.set_visible(False)
    return bar


def fit_names(ax: Axes) -> float:
    """Size the names to the cells, and give a cell's width in points."""
    names = [text.get_text() for text in ax.get_xticklabels()]
    widest = measure(names).max()
    # Larger names leave less room for the cells, so the size is found in two steps.
    for _ in range(2):
        side = apply_layout(ax)[1]
        pitch = side / len(names)
        size = min(fitting_size(pitch), MAX_NAME_SHARE * side / widest)
        ax.tick_params(labelsize=size)
    ax.tick_params("x", labelrotation=0 if size * widest < pitch else 90)
    return pitch


def outline(ax: Axes, start: int, stop: int, color: Any, width: float) -> Rectangle:
    """Draw a square round the rows and columns from `start` to before `stop`."""
    corner, side = (start - 0.5, start - 0.5), stop - start
    block = Rectangle(corner, side, side, fill=False, ec=color, lw=width, zorder=3)
    ax.add_patch(block).set_clip_on(False)
    return block


def write_values(ax: Axes, image: AxesImage, form: str, pitch: float) -> list[Text]:
    """Write each cell's number in it, if the labels are few."""
    values: np.ma.MaskedArray = np.ma.asarray(image.get_array())
    if len(values) > MAX_NUMBERED:
        return []
    is_dark = image.to_rgba(values)[..., :3].mean(axis=2) < 0.5
    return [
        ax.text(
            column,
            row,
            format(value, form),
            ha="center",
            va="center",
            size=fitting_size(0.36 * pitch),
            color="white" if is_dark[row, column] else "black",
        )
        for (row, column), value in np.ma.ndenumerate(values)
    ]
