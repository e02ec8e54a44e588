"""The linear classifier that the model implies (Eq. 5), and its calibration."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax

from .folds import Fold, held_out
from .posterior import Parameters, Prior, posterior_means
from .statistics import Statistics
from .vectors import Vectors

# The length of a class's weights where no rows can say how sure to be. For vectors of
# length 1, cross-validation finds from 16 to 31.
USUAL_LOGIT_SCALE = 20.0
_LOGIT_SCALE_BOUNDS = (0.1, 100.0)
# What a row may count as. Real noise is far from round, in ways that few rows cannot
# show, and rows then deserve less trust beside names than the model gives them.
_ROW_SHARES = np.array([1, 1 / 2, 1 / 4])
_LOGITS_TO_HOLD_OUT = 2**22


@dataclass(frozen=True, eq=False)
class Discriminant:
    """Each class's log likelihood, but for a common factor and a common term.

    The weights have a root mean square length of 1.
    """

    means: np.ndarray  # (n_classes, width)
    weights: np.ndarray  # (n_classes, width)
    biases: np.ndarray  # (n_classes,)

    @classmethod
    def of(cls, statistics: Statistics, prior: Prior, parameters: Parameters) -> Self:
        """Compare classes by the Mahalanobis distance to their expected means."""
        means = posterior_means(statistics, prior, parameters)
        if parameters.whitens:
            weights = statistics.scatter.covariance().power(-1, means)
        else:
            weights = means.copy()
        biases = -np.einsum("kd,kd->k", weights, means) / 2
        biases += _benefit_of_doubt(statistics.counts, means, parameters)
        length = np.sqrt(np.vdot(weights, weights) / len(weights)) or 1
        weights /= length
        return cls(means, weights, biases / length)

    def scores(self, vectors: Vectors) -> np.ndarray:
        """Return (n_rows, n_classes)."""
        return vectors.dot(self.weights) + self.biases


def _benefit_of_doubt(
    counts: np.ndarray, means: np.ndarray, parameters: Parameters
) -> np.ndarray:
    """Return what each class gains because its mean is unsure (Eq. 5).

    New rows lie farther from such a mean, so a far row counts less against it.
    """
    variance, noise = parameters.class_variance, parameters.noise
    doubts = variance / (1 + counts * variance)
    distance = noise + min(np.vdot(means, means) / len(means), noise)
    return (distance * doubts / (1 + doubts) - noise * np.log1p(doubts)) / 2


def cross_validate(
    vectors: Vectors,
    shares: sparse.csr_array,
    prior: Prior,
    parameters: Parameters,
    log_priors: np.ndarray,
    may_hold_out: np.ndarray,
) -> tuple[Parameters, float, list[Fold]]:
    """Return the parameters and logit scale that suit held-out rows, and those rows.

    ``shares``, (n_rows, n_classes), has how much each row counts in its class.
    """
    classes, weights = shares.argmax(axis=1), shares.sum(axis=1)
    # A class's only row is never held out, and each fold has some of every class.
    rows = np.flatnonzero(may_hold_out & (np.bincount(classes)[classes] > 1))
    rows = rows[np.argsort(classes[rows], kind="stable")]
    row_shares = _ROW_SHARES if len(prior.names) else _ROW_SHARES[:1]
    candidates = [parameters.with_rows_counting(share) for share in row_shares]
    folds, scores = [], []
    for held, others in held_out(vectors, shares, rows, _LOGITS_TO_HOLD_OUT):
        found = (Discriminant.of(others, prior, one) for one in candidates)
        folds.append(held)
        scores.append(np.stack([one.scores(vectors[held]) for one in found]))
    if not folds:
        return parameters, USUAL_LOGIT_SCALE, []

    rows = np.concatenate(folds)
    log_scales, losses = np.transpose(
        [
            _fit_logit_scale(own, log_priors, classes[rows], weights[rows])
            for own in np.concatenate(scores, axis=1)
        ]
    )
    # An average by likelihood is steadier than the best, where rows are few.
    likelihoods = softmax(-losses)
    share = np.exp(likelihoods @ np.log(row_shares))
    scale, best = float(np.exp(likelihoods @ log_scales)), losses.argmin()
    best_scale, log_priors = np.exp(log_scales[best]), log_priors.astype(np.float32)
    logits = [np.float32(best_scale) * own[best] + log_priors for own in scores]
    return parameters.with_rows_counting(share), scale, list(map(Fold, folds, logits))


def _fit_logit_scale(
    scores: np.ndarray, log_priors: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Return the log of the factor with the least log loss, and that loss."""
    log_priors = log_priors.astype(np.float32)

    def loss(log_scale: float) -> float:
        logits = np.float32(np.exp(log_scale)) * scores + log_priors
        own = logits[np.arange(len(truth)), truth]
        # Where every row is right, only this weak prior keeps the factor finite.
        penalty = (log_scale - np.log(USUAL_LOGIT_SCALE)) ** 2 / 2
        return float((logsumexp(logits, axis=1) - own) @ weights + penalty)

    bounds = np.log(_LOGIT_SCALE_BOUNDS)
    best = minimize_scalar(loss, bounds=bounds, options={"xatol": 0.02})
    return best.x, best.fun
