"""The least linear change to some logits that fits some targets (Eq. 7)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

_MAX_ITERATIONS, _TOLERANCE = 100, 1e-4


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows for a logistic regression whose logits start from given values.

    Where labels compete, ``others`` has each row's log-sum-exp over the classes that do
    not change, and whatever is missing from a row of ``targets`` belongs to them.
    Otherwise it is None, and a target of NaN is a cell that nobody judged.
    """

    features: np.ndarray  # (n_rows, n_features)
    logits: np.ndarray  # (n_rows, n_labels)
    others: np.ndarray | None  # (n_rows,)
    targets: np.ndarray  # (n_rows, n_labels): probabilities

    def changed(self, change: np.ndarray) -> np.ndarray:
        """Return the logits after a change of shape (n_labels, n_features)."""
        return self.logits + self.features @ change.T

    def losses(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's cross-entropy, and the probabilities."""
        if self.others is None:
            cells = np.logaddexp(0, logits) - self.targets * logits
            return np.nansum(cells, axis=1), expit(logits)
        top = np.maximum(logits.max(axis=1), self.others)
        proba = np.exp(logits - top[:, None])
        totals = proba.sum(axis=1) + np.exp(self.others - top)
        proba /= totals[:, None]
        # The rest of a target's mass is on logits that do not change.
        gains = np.einsum("nk,nk->n", self.targets, logits - self.logits)
        return top + np.log(totals) - gains, proba


def solve(
    problem: Problem,
    weights: np.ndarray,
    precisions: np.ndarray,
) -> np.ndarray:
    """Minimise the rows' weighted loss, plus half of each label's precision · |change|².

    Returns
    -------
    ndarray of shape (n_labels, n_features)
    """
    shape = len(precisions), problem.features.shape[1]
    weights = weights.astype(np.float32)
    first_losses, proba = problem.losses(problem.logits)

    # L-BFGS converges faster where the curvature is about 1 along every variable.
    doubts = np.maximum(proba * (1 - proba), np.abs(_errors(problem, proba)) / 4)
    curvatures = (doubts.T * weights) @ np.square(problem.features)
    scales = (curvatures + precisions[:, None]) ** -0.5

    def objective(variables: np.ndarray) -> tuple[float, np.ndarray]:
        change = variables.reshape(shape) * scales
        losses, proba = problem.losses(problem.changed(change.astype(np.float32)))
        pulls = precisions[:, None] * change
        value = (losses - first_losses).astype(np.float64) @ weights
        gradient = (_errors(problem, proba).T * weights) @ problem.features + pulls
        return value + np.vdot(pulls, change) / 2, (gradient * scales).ravel()

    best = minimize(
        objective,
        np.zeros(scales.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_ITERATIONS, "ftol": _TOLERANCE, "maxcor": 5},
    )
    return (best.x.reshape(shape) * scales).astype(np.float32)


def _errors(problem: Problem, proba: np.ndarray) -> np.ndarray:
    """Return the derivative of the loss by each logit."""
    errors = proba - problem.targets
    return errors if problem.others is not None else np.nan_to_num(errors, copy=False)
