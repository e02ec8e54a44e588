"""Find the model inside the wrappers that users fit it in."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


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
