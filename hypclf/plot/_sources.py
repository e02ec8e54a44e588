"""Read what a display shows from an estimator and its labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hypclf._labels.node_names import as_name
from hypclf._targets.cells import Column, read_y
from hypclf._view.view import View

MAX_LABELS = 500


def as_names(labels: Iterable[Any]) -> np.ndarray:
    """Spell each label as a node's name."""
    return np.array([as_name(label) for label in labels], dtype=object)


def read_classes(
    y: Any, n_rows: int, name: str, view: View | None = None
) -> np.ndarray:
    """Give the name of each row's one class, through the classifier's names."""
    column = read_y(y, n_rows, name)
    if not isinstance(column, Column):
        raise ValueError(
            f"This display needs one class a row, but {name} has shape {column.shape}. "
            "For multi-label data, use LabelScoreDisplay or LabelGroupDisplay."
        )
    names = column.values if view is None else view.rename(column.values)
    return as_names(names)[column.codes]


def check_count(count: int, limit: int = MAX_LABELS, what: str = "labels") -> None:
    """Refuse a picture that nobody could read, before any work is spent on it."""
    if count > limit:
        raise ValueError(
            f"This display draws at most {limit:,} {what}; got {count:,}. Draw one "
            "part of them at a time: the disk, the confusion matrix and t-SNE take "
            "depth= and under=. metrics.hierarchical_report scores any number."
        )
