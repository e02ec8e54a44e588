"""Combine `sample_weight` and `class_weight` into what the loss needs."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from hypclf._inputs.tables import show, show_some
from hypclf._sklearn import check_sample_weight

from .space import LabelSpace
from .targets import Targets

_LARGEST_WEIGHT = float(np.finfo(np.float32).max)


def check_class_weight(
    class_weight: Any, space: LabelSpace, targets: Targets, weights: np.ndarray
) -> None:
    """Refuse a `class_weight` that leaves these weighted rows nothing to teach."""
    weights = weights.astype(np.float64)
    totals, judged = weights @ targets.memberships, targets.judged_weights(weights)
    by_label = label_weights(space, class_weight, totals, judged)
    if space.multilabel:
        _check_range(by_label)
    else:
        _check_range(class_weighted(targets, weights, by_label))


def class_weighted(
    targets: Targets, weights: np.ndarray, by_class: np.ndarray
) -> np.ndarray:
    """Multiply each row's weight by its class's, if its class is known."""
    return weights * (targets.memberships @ by_class + ~targets.is_exact)


def read_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return the weight that the user gave each row, in float32."""
    if not n_rows:
        return np.ones(0, np.float32)
    weights = check_sample_weight(
        sample_weight, np.empty(n_rows), dtype=np.float64, ensure_non_negative=True
    )
    return _check_range(weights)


def label_weights(
    space: LabelSpace, class_weight: Any, totals: np.ndarray, judged: np.ndarray
) -> np.ndarray:
    """Return what `class_weight` comes to for each label.

    With one class a row it scales the rows, and "balanced" gives every class the same
    total. With several labels it scales each one's positive cases, and "balanced" is
    the odds against the label.

    `totals` is the weight of the rows that have each, and `judged` of all judged on it.
    """
    if class_weight is None:
        return np.ones(len(space))
    if isinstance(class_weight, Mapping):
        return _read_mapping(class_weight, space)
    if isinstance(class_weight, str) and class_weight == "balanced":
        return _balance(space, totals, judged)
    raise ValueError(
        "class_weight should be None, 'balanced' or a dict from label to weight; "
        f"got {show(class_weight)}."
    )


def _balance(space: LabelSpace, totals: np.ndarray, judged: np.ndarray) -> np.ndarray:
    if space.multilabel:
        wanted = judged - totals
        # A label that is never or always 1 has nothing to be balanced against.
        usable = (totals > 0) & ~np.isclose(totals, judged, rtol=1e-9, atol=0)
    else:
        usable = totals > 0
        wanted = totals.sum() / max(usable.sum(), 1)
    return np.divide(wanted, totals, out=np.ones_like(totals), where=usable)


def _read_mapping(class_weight: Mapping[Any, Any], space: LabelSpace) -> np.ndarray:
    weights = np.ones(len(space.classes))
    unknown = []
    positions = space.locate(class_weight, "class_weight")
    for position, (label, weight) in zip(positions, class_weight.items(), strict=True):
        if not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
            raise ValueError(
                f"class_weight gives {show(label)} the weight {show(weight)}. Each "
                "weight must be a finite number that is not negative."
            )
        if position is None:
            unknown.append(label)
        else:
            weights[position] = weight
    # As in scikit-learn, a spare key is taken for a class that this fold lacks only
    # when every class has a weight. Otherwise it may be a misspelling.
    if unknown and len(class_weight) - len(unknown) < len(weights):
        raise ValueError(
            f"class_weight has labels that y lacks: {show_some(unknown)}. Correct "
            "their spelling. If y is a fold without them, give every label a weight."
        )
    return weights


def _check_range(weights: np.ndarray) -> np.ndarray:
    """Return the weights in float32, if they are of use there."""
    if not (weights <= _LARGEST_WEIGHT).all():
        raise ValueError(
            f"sample_weight and class_weight give a weight of {weights.max()}, which "
            "is not finite in float32. Scale the weights to about 1."
        )
    weights = weights.astype(np.float32)
    if len(weights) and not weights.any():
        raise ValueError(
            "sample_weight and class_weight leave every weight at zero, so there is "
            "nothing to learn from. Give some rows and classes a weight of about 1."
        )
    return weights
