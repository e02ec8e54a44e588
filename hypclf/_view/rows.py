"""Hand rows to a classifier that is yet to be fitted."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.utils import indexable

from hypclf._sklearn import safe_indexing
from hypclf._targets.cells import Column, read_y
from hypclf._targets.targets import ClassTargets, MultiLabelTargets, Targets

from .roles import OwnClassifier


def take(X: Any, rows: np.ndarray) -> Any:
    """Give some rows of a list, an array or a table, in the same container."""
    is_arrow = type(X).__module__.startswith("pyarrow")
    if is_arrow or isinstance(X, pd.api.extensions.ExtensionArray | pd.Index):
        return X.take(rows)  # scikit-learn's indexing fails on these, or did in 1.6.
    return safe_indexing(indexable(X)[0], rows)


def parts_of(estimator: Any) -> list[Any]:
    """List the estimator and its parameters at any depth, but none that is frozen."""
    if isinstance(estimator, FrozenEstimator):
        return []
    return [estimator, *estimator.get_params().values()]


def read_training_labels(estimator: Any, y: Any, n_rows: int) -> tuple[Targets, bool]:
    """Read y as the estimator's ``fit`` will, and say if it knows its classes."""
    for part in parts_of(estimator):
        if isinstance(part, OwnClassifier):
            targets = part._read_partial_labels(y, n_rows)
            if targets is not None:
                return targets, True
    parsed = read_y(y, n_rows)
    if isinstance(parsed, Column):
        return ClassTargets(parsed.codes, len(parsed.values)), False
    return MultiLabelTargets.judged(parsed.flags), False
