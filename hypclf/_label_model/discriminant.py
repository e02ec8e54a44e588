"""The linear classifier that the model implies (Eq. 5), and its calibration."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax

from .posterior import Parameters, Prior, posterior_means
from .statistics import Statistics
from .vectors import Vectors

# The length of a class's weights where no rows can say how sure to be. For vectors of
# length 1, cross-validation finds from 16 to 31.
USUAL_SHARPNESS = 20.0
_SHARPNESS_BOUNDS = (0.1, 100.0)
# What a row may count as. Real noise is far from round, in ways that few rows cannot
# show, and rows then deserve less trust beside names than the model gives them.
_ROW_SHARES = np.array([1, 1 / 2, 1 / 4])
# Folds are held out until this many rows are, or fewer if they have too many logits.
N_FOLDS, ROWS_TO_HOLD_OUT, _LOGITS_TO_HOLD_OUT = 4, 1000, 2**22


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
) -> tuple[Parameters, float]:
    """Return the parameters, and the factor of the scores, that suit held-out rows.

    ``shares``, (n_rows, n_classes), marks each row's class.
    """
    row_shares = _ROW_SHARES if len(prior.names) else _ROW_SHARES[:1]
    scores: list[list[np.ndarray]] = [[] for _ in row_shares]
    classes = []
    for held in _folds(shares):
        others = np.setdiff1d(np.arange(len(vectors)), held)
        statistics = Statistics.of(vectors[others], shares[others])
        for found, share in zip(scores, row_shares, strict=True):
            candidate = parameters.with_rows_counting(share)
            found.append(
                Discriminant.of(statistics, prior, candidate).scores(vectors[held])
            )
        classes.append(shares[held].argmax(axis=1))
    if not classes:
        return parameters, USUAL_SHARPNESS

    truth = np.concatenate(classes)
    fits = [_fit_sharpness(np.vstack(found), log_priors, truth) for found in scores]
    log_sharpnesses, losses = np.array(fits).T
    # An average by likelihood is steadier than the best, where rows are few.
    likelihoods = softmax(-losses)
    share = np.exp(likelihoods @ np.log(row_shares))
    sharpness = np.exp(likelihoods @ log_sharpnesses)
    return parameters.with_rows_counting(share), float(sharpness)


def _folds(shares: sparse.csr_array) -> list[np.ndarray]:
    """Deal out the rows of each class in turn. A class's only row is never held out."""
    classes = shares.argmax(axis=1)
    rows = np.flatnonzero(np.bincount(classes)[classes] > 1)
    rows = rows[np.argsort(classes[rows], kind="stable")]
    n_wanted = min(ROWS_TO_HOLD_OUT, 1 + _LOGITS_TO_HOLD_OUT // shares.shape[1])
    n_folds = max(N_FOLDS, len(rows) // n_wanted)
    folds = [rows[start::n_folds] for start in range(min(n_folds, len(rows)))]
    sizes = np.cumsum([len(fold) for fold in folds])
    return folds[: np.searchsorted(sizes, n_wanted) + 1]


def _fit_sharpness(
    scores: np.ndarray, log_priors: np.ndarray, truth: np.ndarray
) -> tuple[float, float]:
    """Return the log of the factor with the least log loss, and that loss."""
    log_priors = log_priors.astype(np.float32)

    def loss(log_sharpness: float) -> float:
        logits = np.float32(np.exp(log_sharpness)) * scores + log_priors
        own = logits[np.arange(len(truth)), truth]
        # Where every row is right, only this weak prior keeps the factor finite.
        penalty = (log_sharpness - np.log(USUAL_SHARPNESS)) ** 2 / 2
        return float((logsumexp(logits, axis=1) - own).sum() + penalty)

    bounds = np.log(_SHARPNESS_BOUNDS)
    best = minimize_scalar(loss, bounds=bounds, options={"xatol": 0.02})
    return best.x, best.fun
