"""The order statistics of split conformal prediction.

A new row stands beside the n calibration rows as one more of them. Where those are
repeats of fewer distinct rows, it stands beside them as one more distinct row.
"""

import math

import numpy as np

_ROUNDING_SLACK = 1e-9  # keeps a product such as 100 * 0.55 from being rounded up


def check_enough_rows(n_distinct: int, coverage: float) -> None:
    """Refuse a coverage that so few calibration rows cannot promise."""
    n_needed = max(1, math.ceil(coverage / (1 - coverage) - _ROUNDING_SLACK))
    if n_distinct < n_needed:
        raise ValueError(
            f"coverage={coverage} needs at least {n_needed:,} calibration rows; got "
            f"{n_distinct:,}, where identical rows, or those of a group, count as one. "
            "Pass more rows, raise calibration_fraction or lower coverage."
        )


def upper_quantile(scores: np.ndarray, n_distinct: int, coverage: float) -> float:
    """Return the score that a new row stays at or below with this probability.

    Examples
    --------
    >>> upper_quantile(np.arange(1.0, 10), n_distinct=9, coverage=0.8)
    8.0
    """
    check_enough_rows(n_distinct, coverage)
    n_with_new_row = len(scores) * (n_distinct + 1) / n_distinct
    rank = math.ceil(n_with_new_row * coverage - _ROUNDING_SLACK)
    return _ranked(scores, rank)


def lower_quantile(scores: np.ndarray, n_distinct: int, fraction: float) -> float:
    """Return the score that a new row falls below with about this probability."""
    if round(fraction * (n_distinct + 1)) < 1:
        raise ValueError(
            f"reject_fraction={fraction} needs at least {math.ceil(0.5 / fraction):,} "
            f"calibration rows; got {n_distinct:,}. Pass more rows, or raise it."
        )
    n_with_new_row = len(scores) * (n_distinct + 1) / n_distinct
    return _ranked(scores, round(n_with_new_row * fraction))


def _ranked(scores: np.ndarray, rank: int) -> float:
    """Return the score of this rank, counted from 1 for the lowest."""
    return float(np.sort(scores)[np.clip(rank, 1, len(scores)) - 1])
