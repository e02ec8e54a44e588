"""The Poincaré distance in NumPy, for code that may not import torch.

`hypclf._nn.ball` has it for tensors, where it needs a gradient.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils import check_array


def distance_table(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Give the distances between all pairs: (n, d), (m, d) -> (n, m)."""
    table = np.empty((len(starts), len(ends)))
    for row, apart in enumerate(separations(starts, ends)):
        table[row] = 2 * np.arcsinh(np.sqrt(apart))
    return table


def separations(starts: np.ndarray, ends: np.ndarray) -> Iterator[np.ndarray]:
    """Yield ``|x - y|² / ((1 - |x|²) (1 - |y|²))`` from each start x to every end y.

    That is ``sinh²(d / 2)`` for the distance d of HypEmo's Eq. 6, so it ranks points as
    the distance does, at less cost.
    """
    end_gaps = _gaps(ends)
    for start, gap in zip(starts, _gaps(starts), strict=True):
        # From differences, since a matrix product cancels badly near the rim.
        squares = cdist([start], ends, "sqeuclidean")[0]
        yield squares / (gap * end_gaps)


def check_points(points: Any) -> np.ndarray:
    """Return a matrix of points in float64, if all are strictly inside the ball."""
    points = check_array(points, dtype=np.float64, ensure_all_finite=False)
    if n_outside := np.count_nonzero(~(_gaps(points) > 0)):
        raise ValueError(
            f"Points must be finite and strictly inside the unit ball; {n_outside:,} "
            f"of {len(points):,} have a norm of 1 or more, or hold NaN."
        )
    return points


def _gaps(points: np.ndarray) -> np.ndarray:
    return 1 - np.square(points).sum(axis=1)
