"""Read what a display shows from an estimator and its labels."""

from typing import Any

import numpy as np
import pandas as pd

from hypclf._inputs.cells import read_cells
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.names import as_name

MAX_LABELS = 500


def require(model: Any, attribute: str, expected: str) -> Any:
    """Give an attribute of a fitted model, or say which models have it."""
    if not hasattr(model, attribute):
        raise TypeError(
            f"Got a {type(model).__name__}, which has no {attribute}. Pass {expected}, "
            "alone or at the end of a Pipeline or a refitted search."
        )
    return getattr(model, attribute)


def find_hierarchy(model: Any, hierarchy: Any) -> LabelHierarchy:
    """Give the hierarchy that was passed, or else the model's own."""
    if hierarchy is not None:
        return LabelHierarchy(hierarchy)
    if not hasattr(model, "hierarchy_"):
        raise ValueError(
            f"hierarchy is None, and {type(model).__name__} has no hierarchy_ to use "
            "in its place. Pass hierarchy=."
        )
    return model.hierarchy_


def name_labels(labels: Any, model: Any = None) -> np.ndarray:
    """Spell each label as a node's name, through the model's `label_names_`."""
    names = getattr(model, "label_names_", None)
    name_of = {} if names is None else dict(zip(model.classes_, names, strict=True))
    codes, values = pd.factorize(np.asarray(labels))
    return np.array([as_name(name_of.get(v, v)) for v in values], dtype=object)[codes]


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
            "part of them at a time."
        )
