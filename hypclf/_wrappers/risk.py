"""Thresholds on a score, above which a rate of errors is under control.

Both methods try the same thresholds, from the highest down. Rows that are identical, or
that belong to one group, share the weight of one row.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import binom, nbinom

_ROUNDING_SLACK = 1e-6  # keeps ten weights of 0.1 from adding up to less than 1
# Where a sequence of tests may start, as a share of the rows, and its share of the
# allowed chance of failure. Early starts serve a weak model. Late ones serve a model
# whose few errors are spread evenly, which only many rows can show.
_STARTS = {1 / 16: 0.1, 1 / 4: 0.5, 1 / 2: 0.3, 3 / 4: 0.05, 1.0: 0.05}
# The sizes of calibration set that are tried, to say how many rows would be enough.
_GROWTH, _MOST_ROWS = 1.2, 10**6


class Curve(NamedTuple):
    """The rows and the errors above each threshold, from the highest down to 0."""

    thresholds: np.ndarray
    n_rows: np.ndarray
    n_errors: np.ndarray


def error_curve(scores: np.ndarray, is_wrong: np.ndarray, units: np.ndarray) -> Curve:
    """Count what passes each threshold. The scores are probabilities above 0.

    A threshold lies midway between two scores, so that it parts no ties, and a rounding
    error carries no row across it.

    Examples
    --------
    >>> scores, is_wrong = np.array([0.5, 0.9, 0.5]), np.array([True, False, False])
    >>> print(*error_curve(scores, is_wrong, units=np.arange(3)))
    [0.7 0. ] [1. 3.] [0. 1.]
    """
    weights = 1 / np.bincount(units)[units]
    negated, level_of_row = np.unique(-scores, return_inverse=True)
    midpoints = -(negated[:-1] + negated[1:]) / 2
    return Curve(
        thresholds=np.append(midpoints, 0.0),
        n_rows=np.bincount(level_of_row, weights).cumsum(),
        n_errors=np.bincount(level_of_row, weights * is_wrong).cumsum(),
    )


def certified_threshold(curve: Curve, max_error: float, confidence: float) -> float:
    """Return the lowest threshold whose error is shown to be at most ``max_error``.

    This is Learn then Test (Angelopoulos et al. 2021), with Wiens's (2003) fallback
    procedure. A threshold that passes its test hands its significance level on to the
    next, and one that fails loses it. Infinity means that none passed.
    """
    n_rows = np.floor(curve.n_rows + _ROUNDING_SLACK)
    n_errors = np.ceil(curve.n_errors - _ROUNDING_SLACK)
    p_values = binom.cdf(n_errors, n_rows, max_error)
    own_levels = _starting_levels(n_rows, max_error, 1 - confidence)

    lowest, level = math.inf, 0.0
    for step in range(own_levels.nonzero()[0][0], len(p_values)):
        level += own_levels[step]
        if level > 0 and p_values[step] <= level:
            lowest = float(curve.thresholds[step])
        else:
            level = 0.0
    return lowest


def _starting_levels(n_rows: np.ndarray, max_error: float, level: float) -> np.ndarray:
    """Share the significance level among the thresholds, without seeing any label."""
    levels = np.zeros(len(n_rows))
    for share_of_rows, share_of_level in _STARTS.items():
        # With fewer rows than this, one error would fail the test.
        n_enough = rows_needed(max_error, 1 - share_of_level * level, n_errors=1)
        start = np.searchsorted(n_rows, max(share_of_rows * n_rows[-1], n_enough))
        levels[min(start, len(n_rows) - 1)] += share_of_level * level
    return levels


def rows_needed(max_error: float, confidence: float, n_errors: int = 0) -> int:
    """Return the fewest answers that pass the test with this many errors among them.

    Examples
    --------
    >>> rows_needed(0.05, confidence=0.9), rows_needed(0.05, 0.9, n_errors=1)
    (45, 77)
    """
    # The right answers that come before one error more follow this distribution.
    n_right = nbinom.ppf(confidence, n_errors + 1, max_error)
    return int(n_right) + n_errors + 1


def calibration_rows_needed(
    curve: Curve, max_error: float, confidence: float
) -> int | None:
    """Estimate how many rows like these would certify a threshold, if any would."""
    n_rows = round(curve.n_rows[-1])
    size = max(rows_needed(max_error, confidence), math.ceil(_GROWTH * n_rows))
    while size < _MOST_ROWS:
        growth = size / n_rows
        larger = Curve(curve.thresholds, curve.n_rows * growth, curve.n_errors * growth)
        if certified_threshold(larger, max_error, confidence) < math.inf:
            return size
        size = math.ceil(_GROWTH * size)
    return None


def threshold_for_mean(curve: Curve, max_share: float) -> float:
    """Return the lowest threshold that lets at most this share of all rows be wrong.

    That holds on average over calibration sets, as the new row counts as one more error
    (conformal risk control; Angelopoulos et al. 2024). Infinity means that none does.
    """
    n_allowed = max_share * (curve.n_rows[-1] + 1) - 1
    is_allowed = curve.n_errors <= n_allowed + _ROUNDING_SLACK
    return float(curve.thresholds[is_allowed].min(initial=math.inf))
