"""Find a model, its hierarchy and its labels' names inside pipelines and searches."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.node_names import as_name


def unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """Look inside pipelines and searches: give the transformers, and the last step."""
    transformers: list[Any] = []
    while True:
        check_is_fitted(estimator)
        if isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif isinstance(estimator, Pipeline):
            *before, estimator = (step for _, step in estimator.steps)
            transformers += [s for s in before if s not in (None, "passthrough")]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            return transformers, estimator


def find_hierarchy(model: Any, hierarchy: Any) -> LabelHierarchy:
    """Give the hierarchy that was passed, or else the model's own."""
    if hierarchy is not None:
        return LabelHierarchy(hierarchy)
    if not hasattr(model, "hierarchy_"):
        raise ValueError(
            f"hierarchy is None, and {type(model).__name__} has no hierarchy_ to use "
            "in its place. Pass hierarchy=."
        )
    return LabelHierarchy(model.hierarchy_)


def name_labels(labels: Any, model: Any = None) -> np.ndarray:
    """Spell each label as a node's name, through the model's `label_names_`."""
    names = getattr(model, "label_names_", None)
    name_of = {} if names is None else dict(zip(model.classes_, names, strict=True))
    codes, values = pd.factorize(np.asarray(labels))
    return np.array([as_name(name_of.get(v, v)) for v in values], dtype=object)[codes]
