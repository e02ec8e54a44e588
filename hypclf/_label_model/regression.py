"""The least linear change to some logits that fits some targets (Eq. 7)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from .several import Competition

_MAX_ITERATIONS, _TOLERANCE = 100, 1e-4


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows for a logistic regression whose scores start from given values.

    ``others`` has each row's log-sum-exp over the labels that do not change. With one
    class a row, whatever is missing from a row of ``targets`` belongs to those. With
    several labels there is a ``competition``, and a target of NaN was not judged.
    """

    features: np.ndarray  # (n_rows, n_features)
    scores: np.ndarray  # (n_rows, n_labels)
    others: np.ndarray  # (n_rows,)
    targets: np.ndarray  # (n_rows, n_labels): probabilities
    competition: Competition | None

    def evaluate(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's loss less a constant, its slopes and probabilities."""
        top = np.maximum(scores.max(axis=1), self.others)
        shares = np.exp(scores - top[:, None])
        sums = shares.sum(axis=1) + np.exp(self.others - top)
        shares /= sums[:, None]
        totals = top + np.log(sums)
        if self.competition is None:
            gains = np.einsum("nk,nk->n", self.targets, scores - self.scores)
            return totals - gains, shares - self.targets, shares

        logits = self.competition.logits(scores, totals)
        losses = np.nansum(np.logaddexp(0, logits) - self.targets * logits, axis=1)
        proba = expit(logits)
        slopes = np.nan_to_num(proba - self.targets, copy=False)
        slopes -= self.competition.strength * slopes.sum(axis=1, keepdims=True) * shares
        return losses, slopes, proba


def solve(
    problem: Problem,
    weights: np.ndarray,
    precisions: np.ndarray,
) -> np.ndarray:
    """Minimise the rows' weighted loss, plus each label's precision · |change|² / 2.

    Returns
    -------
    ndarray of shape (n_labels, n_features)
    """
    shape = len(precisions), problem.features.shape[1]
    weights = weights.astype(np.float32)
    first_losses, slopes, proba = problem.evaluate(problem.scores)

    # L-BFGS converges faster where the curvature is about 1 along every variable.
    doubts = np.maximum(proba * (1 - proba), np.abs(slopes) / 4)
    curvatures = (doubts.T * weights) @ np.square(problem.features)
    scales = (curvatures + precisions[:, None]) ** -0.5

    def objective(variables: np.ndarray) -> tuple[float, np.ndarray]:
        change = variables.reshape(shape) * scales
        scores = problem.scores + problem.features @ change.T.astype(np.float32)
        losses, slopes, _ = problem.evaluate(scores)
        pulls = precisions[:, None] * change
        value = (losses - first_losses).astype(np.float64) @ weights
        gradient = (slopes.T * weights) @ problem.features + pulls
        return value + np.vdot(pulls, change) / 2, (gradient * scales).ravel()

    best = minimize(
        objective,
        np.zeros(scales.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_ITERATIONS, "ftol": _TOLERANCE, "maxcor": 5},
    )
    return (best.x.reshape(shape) * scales).astype(np.float32)
