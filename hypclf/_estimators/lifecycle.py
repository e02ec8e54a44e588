"""scikit-learn plumbing for a ``fit`` that may fail, and for nested parameters."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from sklearn.base import clone

Estimator = TypeVar("Estimator")
Arguments = ParamSpec("Arguments")


def all_or_nothing(
    fit: Callable[Concatenate[Estimator, Arguments], Estimator],
) -> Callable[Concatenate[Estimator, Arguments], Estimator]:
    """Make ``fit`` start afresh, and leave the estimator as it was if it fails."""

    @functools.wraps(fit)
    def guarded(
        estimator: Estimator, /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Estimator:
        earlier = _pop_fitted(estimator)
        try:
            return fit(estimator, *args, **kwargs)
        except BaseException:
            _pop_fitted(estimator)
            vars(estimator).update(earlier)
            raise

    return guarded


def _pop_fitted(estimator: Any) -> dict[str, Any]:
    state = vars(estimator)
    fitted = [key for key in state if key.endswith("_") and not key.startswith("__")]
    return {key: state.pop(key) for key in fitted}


def with_default_part(
    estimator: Any, params: dict[str, Any], name: str, default: Callable[[], Any]
) -> dict[str, Any]:
    """Add a default ``name`` to ``params`` if they set ``name__x`` while it is None."""
    nested = any(key.startswith(f"{name}__") for key in params)
    if nested and params.get(name, getattr(estimator, name)) is None:
        return {**params, name: default()}
    return params


def seeded_clone(part: Any, rng: np.random.RandomState) -> Any:
    """Clone a nested estimator, and seed it from ``rng`` unless it has a seed."""
    part, seed = clone(part), int(rng.randint(2**31))
    return part.set_params(random_state=seed) if part.random_state is None else part
