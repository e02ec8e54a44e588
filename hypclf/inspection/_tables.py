"""What the tables share: their index, and distances between labels."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._sklearn import num_samples


def index_of(X: Any) -> pd.Index:
    """Give the index of a pandas object, or else the rows' positions."""
    if isinstance(X, pd.Series | pd.DataFrame):
        return X.index
    return pd.RangeIndex(num_samples(X))


def distances(
    hierarchy: LabelHierarchy | None, pairs: Iterable[tuple[list[Any], list[Any]]]
) -> np.ndarray:
    """Give the most edges from a label on one side to the nearest on the other.

    That is NaN with no hierarchy, or where a side has no label.
    """
    if hierarchy is None:
        return np.array([np.nan for _ in pairs])
    distance = cache(hierarchy.distance)

    def reach(starts: list[Any], ends: list[Any]) -> int:
        return max(min(distance(start, end) for end in ends) for start in starts)

    return np.array(
        [max(reach(a, b), reach(b, a)) if a and b else np.nan for a, b in pairs], float
    )
