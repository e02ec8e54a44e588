"""Axes, colours and sizes that the displays share."""

from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb

POINTS_PER_INCH = 72
INK = (0.25, 0.25, 0.25)
FAINT = (0.85, 0.85, 0.85)
# Labels are users' text: neither mathtext nor TeX may read them.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

_PALETTE = np.array(mpl.color_sequences["tab10"])[[0, 1, 2, 3, 4, 5, 6, 9, 8, 7]]
# The saturation and value that neighbours on the colour wheel take in turn.
_TONES = np.array([(0.85, 0.85), (0.9, 0.55), (0.5, 0.8)])


def open_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Give the user's axes, or those of a new figure of this many inches."""
    return ax or plt.subplots(figsize=(width, height), layout="constrained")[1]


def apply_layout(ax: Axes) -> np.ndarray:
    """Lay the figure out, and give the width and height of the axes in points."""
    figure = ax.figure.figure  # The root, if the axes are in a subfigure.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    ax.apply_aspect()
    return np.array(ax.bbox.size) * POINTS_PER_INCH / figure.dpi


def distinct_colors(count: int) -> np.ndarray:
    """Give RGB rows. Past ten, rows that are close have close hues but other tones."""
    if count <= len(_PALETTE):
        return _PALETTE[:count]
    hues = (0.6 + np.arange(count) / count) % 1
    return hsv_to_rgb(np.column_stack([hues, np.resize(_TONES, (count, 2))]))


def for_text(colors: np.ndarray) -> np.ndarray:
    """Darken colours enough for small letters on white."""
    return 0.75 * colors
