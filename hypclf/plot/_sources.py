"""Read what a display shows from an estimator and its labels."""

from typing import Any

import numpy as np

from hypclf._inputs.label_arrays import read_cells
from hypclf._labels.wrappers import name_labels

MAX_LABELS = 500


def require(model: Any, attribute: str, expected: str) -> Any:
    """Give an attribute of a fitted model, or say which models have it."""
    if not hasattr(model, attribute):
        raise TypeError(
            f"Got a {type(model).__name__}, which has no {attribute}. Pass {expected}, "
            "alone or at the end of a Pipeline or a refitted search."
        )
    return getattr(model, attribute)


def read_classes(y: Any, n_rows: int, name: str, model: Any = None) -> np.ndarray:
    """Give the name of each row's one class."""
    cells, _ = read_cells(y, n_rows, name)
    if cells.ndim != 1:
        raise ValueError(
            f"This display needs one class a row, but {name} has shape {cells.shape}. "
            "For multi-label data, use LabelScoreDisplay or LabelGroupDisplay."
        )
    return name_labels(cells, model)


def check_count(count: int, limit: int = MAX_LABELS, what: str = "labels") -> None:
    """Refuse a picture that nobody could read, before any work is spent on it."""
    if count > limit:
        raise ValueError(
            f"This display draws at most {limit:,} {what}; got {count:,}. Draw one "
            "part of them at a time: the disk, the confusion matrix and t-SNE take "
            "depth= and under=. metrics.hierarchical_report scores any number."
        )
