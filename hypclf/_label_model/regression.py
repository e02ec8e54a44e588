"""The linear correction: logistic regression on top of given logits (Eq. 7)."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

_MAX_ITERATIONS, _TOLERANCE = 50, 1e-4


def cross_entropy(
    logits: np.ndarray, targets: np.ndarray, *, multilabel: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's loss, and the probabilities. A target of NaN was not judged."""
    if multilabel:
        losses = np.nansum(np.logaddexp(0, logits) - targets * logits, axis=1)
        return losses, expit(logits)
    logits = logits - logits.max(axis=1, keepdims=True)
    proba = np.exp(logits)
    sums = proba.sum(axis=1)
    proba /= sums[:, None]
    return np.log(sums) - np.einsum("nk,nk->n", targets, logits), proba


def fit_correction(
    features: np.ndarray,
    logits: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    *,
    penalties: np.ndarray,
    multilabel: bool,
) -> np.ndarray:
    """Minimise the weighted loss, plus each label's ``penalty |correction|² / 2``.

    The targets are probabilities. Only the first logits, which have penalties, change.

    Returns
    -------
    ndarray of shape (n_penalties, n_features)
    """
    shape, changing = (len(penalties), features.shape[1]), np.s_[:, : len(penalties)]
    penalty = penalties[:, None]
    weights = weights.astype(np.float32)
    first_losses, proba = cross_entropy(logits, targets, multilabel=multilabel)

    # L-BFGS converges faster where the curvature is about 1 along every variable.
    errors = np.abs(np.nan_to_num(proba - targets))
    doubts = np.maximum(proba * (1 - proba), errors / 4)[changing]
    scales = ((doubts.T * weights) @ np.square(features) + penalty) ** -0.5

    def objective(variables: np.ndarray) -> tuple[float, np.ndarray]:
        correction = variables.reshape(shape) * scales
        corrected = logits.copy()
        corrected[changing] += features @ correction.T.astype(np.float32)
        losses, proba = cross_entropy(corrected, targets, multilabel=multilabel)
        slopes = (proba - targets)[changing]
        if multilabel:
            slopes = np.nan_to_num(slopes, copy=False)
        value = (losses - first_losses).astype(np.float64) @ weights
        value += np.vdot(penalty * correction, correction) / 2
        gradient = slopes.T @ (weights[:, None] * features) + penalty * correction
        return value, (gradient * scales).ravel()

    best = minimize(
        objective,
        np.zeros(scales.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_ITERATIONS, "ftol": _TOLERANCE, "maxcor": 5},
    )
    return (best.x.reshape(shape) * scales).astype(np.float32)
