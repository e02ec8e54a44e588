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


def upper_quantile(scores: np.ndarray, groups: np.ndarray, coverage: float) -> float:
    """Return the score that a new row stays at or below with this probability.

    That holds for a row of a new group, each group weighing the same (Lee, Barber and
    Willett 2023), and also with each row weighing the same.

    Examples
    --------
    >>> upper_quantile(np.arange(1.0, 10), groups=np.arange(9), coverage=0.8)
    8.0
    """
    n_groups = len(np.unique(groups))
    check_enough_rows(n_groups, coverage)
    share = np.clip(coverage * (n_groups + 1) / n_groups - _ROUNDING_SLACK, 0, 1)
    by_group, by_row = (
        np.quantile(scores, share, weights=weights, method="inverted_cdf")
        for weights in (1 / np.bincount(groups)[groups], None)
    )
    return float(max(by_group, by_row))


def lower_quantile(scores: np.ndarray, n_distinct: int, fraction: float) -> float:
    """Return the score that a new row falls below with about this probability."""
    if round(fraction * (n_distinct + 1)) < 1:
        raise ValueError(
            f"reject_fraction={fraction} needs at least {math.ceil(0.5 / fraction):,} "
            f"calibration rows; got {n_distinct:,}. Pass more rows, or raise it."
        )
    rank = round(fraction * len(scores) * (n_distinct + 1) / n_distinct)
    return float(np.sort(scores)[min(rank, len(scores)) - 1])
