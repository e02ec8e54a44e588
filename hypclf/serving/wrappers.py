"""The rules by which a wrapper answers, abstains or backs off."""

from __future__ import annotations

from typing import Any

import numpy as np


def is_above(proba: np.ndarray, threshold: float) -> np.ndarray:
    """Mark the rows whose highest probability is above a threshold in float64."""
    return proba.max(axis=1).astype(float) > threshold


def with_abstention(classes: np.ndarray, abstain_label: Any) -> np.ndarray:
    """Return the classes and then that label: as integers if all are, or as objects."""
    answers = [*classes.tolist(), abstain_label]
    if classes.dtype.kind in "iu" and isinstance(abstain_label, int | np.integer):
        return np.array(answers)
    return np.fromiter(answers, dtype=object)


def climb(backoff: dict[str, Any], start: str, proba: np.ndarray) -> Any:
    """Go up from a class, by the likeliest parents, to a node that is sure."""
    nodes, options = backoff["nodes"], [start]
    while options:
        totals = [proba[nodes[name]["classes"]].sum(dtype=float) for name in options]
        best = options[totals.index(max(totals))]
        if max(totals) > backoff["threshold"]:
            return best
        options = nodes[best]["parents"]
    return backoff["abstain_label"]
