"""Index arithmetic for items that repeat, or that lie end to end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np


def distinct(items: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """Return the distinct items, and the place of each item among them."""
    place_of: dict[Any, int] = defaultdict(count().__next__)
    places = np.fromiter(map(place_of.__getitem__, items), np.int64, len(items))
    return list(place_of), places


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Join the ranges that have these starts and lengths.

    >>> runs(np.array([7, 2]), np.array([2, 3]))
    array([7, 8, 2, 3, 4])
    """
    shifts = starts - (lengths.cumsum() - lengths)
    return np.repeat(shifts, lengths) + np.arange(lengths.sum())
