"""Thresholds on a score, above which a rate of errors is under control.

Both methods try the same thresholds, from the highest down. Identical rows form a
group, as do those that the user put together.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom, nbinom

_ROUNDING_SLACK = 1e-6  # keeps ten weights of 0.1 from adding up to less than 1
# Where a sequence of tests may start, as a share of the rows, and its share of the
# allowed chance of failure. Early starts serve a weak model. Late ones serve a model
# whose few errors are spread evenly, which only many rows can show.
_STARTS = {1 / 16: 0.1, 1 / 4: 0.5, 1 / 2: 0.3, 3 / 4: 0.05, 1.0: 0.05}
# The sizes of calibration set that are tried, to say how many rows would be enough.
_GROWTH, _MOST_ROWS = 1.2, 10**6


class Curve(NamedTuple):
    """What lies above each threshold, from the highest down to 0."""

    thresholds: np.ndarray
    # The rows of a group share the weight of one row.
    n_rows: np.ndarray
    n_errors: np.ndarray
    # Every row counts in full: the share that is wrong, and its effective sample size.
    error_by_row: np.ndarray
    n_effective: np.ndarray


def error_curve(scores: np.ndarray, is_wrong: np.ndarray, groups: np.ndarray) -> Curve:
    """Count what passes each threshold. The scores are probabilities above 0.

    A threshold lies midway between two scores, so that it parts no ties, and a rounding
    error carries no row across it.

    Examples
    --------
    >>> scores, is_wrong = np.array([0.5, 0.9, 0.5]), np.array([True, False, True])
    >>> curve = error_curve(scores, is_wrong, groups=np.array([0, 1, 0]))
    >>> print(curve.thresholds, curve.n_errors / curve.n_rows, curve.error_by_row)
    [0.7 0. ] [0.  0.5] [0.         0.66666667]
    """
    order = np.argsort(-scores, stable=True)
    scores, errors, groups = scores[order], is_wrong[order].astype(int), groups[order]
    ends = np.flatnonzero(np.diff(scores, append=-1))  # the last row of each tie
    weights = 1 / np.bincount(groups)[groups]
    return Curve(
        thresholds=np.append((scores[ends[:-1]] + scores[ends[1:]]) / 2, 0.0),
        n_rows=weights.cumsum()[ends],
        n_errors=(weights * errors).cumsum()[ends],
        error_by_row=errors.cumsum()[ends] / (ends + 1),
        n_effective=_effective_sizes(errors, groups)[ends],
    )


def _effective_sizes(errors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return how many independent rows would fix the error as well as the first n do.

    The rows of a group tend to be wrong together. So n is divided by the design effect
    (Korn and Graubard 1998), which for groups of m rows with e errors, and an overall
    error p, is ``sum((e - p m)^2) / (n p (1 - p))``. It is 1 where no row has company.
    """
    n = np.arange(1, len(errors) + 1)
    p = errors.cumsum() / n
    # The rows and the errors of each row's group, up to and including that row.
    by_group = pd.Series(errors).groupby(groups)
    m, e = by_group.cumcount().to_numpy() + 1, by_group.cumsum().to_numpy()
    # A row adds to each sum the change in its own group's term.
    sum_ee = np.cumsum(e * e - (e - errors) ** 2)
    sum_em = np.cumsum(e * m - (e - errors) * (m - 1))
    sum_mm = np.cumsum(m * m - (m - 1) ** 2)
    with np.errstate(invalid="ignore"):  # 0 / 0, where all rows are right or all wrong
        design_effect = (sum_ee - 2 * p * sum_em + p * p * sum_mm) / (n * p * (1 - p))
    return n / np.fmax(design_effect, 1)


def certified_threshold(curve: Curve, max_error: float, confidence: float) -> float:
    """Return the lowest threshold whose error is shown to be at most ``max_error``.

    This is Learn then Test (Angelopoulos et al. 2021), with Wiens's (2003) fallback
    procedure. A threshold that passes its test hands its significance level on to the
    next, and one that fails loses it. Infinity means that none passed.

    A threshold must pass both by group and by row. That costs no significance, since
    the larger of two p-values is a p-value for either being too high.
    """
    p_values = np.maximum(
        _p_values(curve.n_errors, curve.n_rows, max_error),
        _p_values(curve.error_by_row * curve.n_effective, curve.n_effective, max_error),
    )
    n_rows = np.floor(curve.n_rows + _ROUNDING_SLACK)
    own_levels = _starting_levels(n_rows, max_error, 1 - confidence)

    lowest, level = math.inf, 0.0
    for step in range(own_levels.nonzero()[0][0], len(p_values)):
        level += own_levels[step]
        if level > 0 and p_values[step] <= level:
            lowest = float(curve.thresholds[step])
        else:
            level = 0.0
    return lowest


def _p_values(n_errors: np.ndarray, n_rows: np.ndarray, rate: float) -> np.ndarray:
    """Return the chance of so few errors at this rate, rounding to the safe side."""
    whole_errors = np.ceil(n_errors - _ROUNDING_SLACK)
    return binom.cdf(whole_errors, np.floor(n_rows + _ROUNDING_SLACK), rate)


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
        larger = curve._replace(
            n_rows=growth * curve.n_rows,
            n_errors=growth * curve.n_errors,
            n_effective=growth * curve.n_effective,
        )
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
