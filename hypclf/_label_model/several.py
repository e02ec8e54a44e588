"""Several labels a row, from the same discriminant (Eq. 8).

A text is about only so many things, so its labels compete for it, though less than
classes do. That lets a label share with its relatives without firing whenever they do.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from hypclf._targets.targets import MultiLabelTargets

from .discriminant import N_FOLDS, ROWS_TO_HOLD_OUT, USUAL_SHARPNESS, Discriminant
from .posterior import Parameters, Prior
from .statistics import Statistics
from .vectors import Vectors

_LOGITS_TO_HOLD_OUT = 2**19
# The threshold where there are no rows to expect an F1 on.
_USUAL_THRESHOLD = 0.2
# A label's own threshold counts as much as the common one, at this many positive rows.
_HALF_TRUST = 2


class Competition(NamedTuple):
    """How scores become logits: ``scores - strength * logsumexp(scores) + offset``."""

    strength: float
    offset: float

    def logits(
        self, scores: np.ndarray, totals: np.ndarray | None = None
    ) -> np.ndarray:
        """Apply it. ``totals`` is the log-sum-exp, if some scores are left out."""
        if totals is None:
            totals = logsumexp(scores, axis=1)
        return scores + (self.offset - self.strength * totals)[:, None]


class Coefficients(NamedTuple):
    """What a label's score takes of its discriminant and its prior, and the rest."""

    of_weights: float
    of_biases: float
    of_log_priors: float
    strength: float
    offset: float


# About what is fitted on sets of subjects, emotions and values.
USUAL = Coefficients(USUAL_SHARPNESS, USUAL_SHARPNESS, 0.7, 0.9, 0.5)
# The standard deviations of a weak prior around those.
_LEEWAY = np.array([10, 10, 0.5, 0.5, 2])


def cross_validate_several(
    vectors: Vectors, targets: MultiLabelTargets, prior: Prior, parameters: Parameters
) -> tuple[Coefficients, np.ndarray]:
    """Return the coefficients that suit held-out rows, and their probabilities."""
    n_wanted = min(ROWS_TO_HOLD_OUT, 1 + _LOGITS_TO_HOLD_OUT // len(prior))
    n_folds = max(N_FOLDS, len(targets) // n_wanted)
    # Labels compete for a text only if it must have some.
    share_with_label = 1 - targets.has_no_label.sum() / max(len(targets), 1)
    usual = USUAL._replace(strength=USUAL.strength * float(share_with_label))
    if len(targets) < n_folds:
        return usual, np.empty((0, len(prior)))

    terms, wanted = [], []
    fold_of_row = np.arange(len(targets)) % n_folds
    for fold in range(min(n_folds, -(-n_wanted * n_folds // len(targets)))):
        held, others = (
            np.flatnonzero((fold_of_row == fold) == x) for x in (True, False)
        )
        statistics = Statistics.of(vectors[others], targets[others].memberships)
        found = Discriminant.of(statistics, prior, parameters)
        log_priors = targets[others].prior_logits(np.ones(len(others)))
        parts = (
            vectors[held].dot(found.weights),
            found.biases,
            log_priors - log_priors.mean(),
        )
        terms.append(np.stack(np.broadcast_arrays(*parts), axis=-1, dtype=np.float32))
        wanted.append(targets[held].loss_input())

    return _fit_coefficients(np.vstack(terms), np.vstack(wanted), usual)


def _fit_coefficients(
    terms: np.ndarray, wanted: np.ndarray, usual: Coefficients
) -> tuple[Coefficients, np.ndarray]:
    """Return the likeliest coefficients and their probabilities. NaN is not judged."""
    is_judged, flags = ~np.isnan(wanted), np.nan_to_num(wanted)

    def predict(
        steps: np.ndarray,
    ) -> tuple[Coefficients, np.ndarray, np.ndarray, np.ndarray]:
        found = Coefficients(*(usual + _LEEWAY * steps).tolist())
        scores = terms @ np.array(found[:3], dtype=np.float32)
        totals = logsumexp(scores, axis=1)
        return found, scores, totals, Competition(*found[3:]).logits(scores, totals)

    def objective(steps: np.ndarray) -> tuple[float, np.ndarray]:
        found, scores, totals, logits = predict(steps)
        loss = np.sum(
            np.logaddexp(0, logits) - flags * logits, where=is_judged, dtype=float
        )
        errors = (expit(logits) - flags) * is_judged
        of_rows = errors.sum(axis=1)
        errors -= found.strength * of_rows[:, None] * np.exp(scores - totals[:, None])
        gradient = np.r_[
            np.tensordot(errors, terms, 2), -of_rows @ totals, of_rows.sum()
        ]
        return loss + steps @ steps / 2, gradient * _LEEWAY + steps

    # Above a strength of 1, a higher score could lower its own label's logit.
    lowest, highest = np.array(
        [[0, -np.inf, 0, 0, -np.inf], [np.inf] * 3 + [1, np.inf]]
    )
    bounds = np.c_[(lowest - usual) / _LEEWAY, (highest - usual) / _LEEWAY]
    best = minimize(
        objective, np.zeros(len(usual)), jac=True, bounds=bounds, options={"ftol": 1e-5}
    )
    found, _, _, logits = predict(best.x)
    return found, expit(logits)


def expected_thresholds(proba: np.ndarray, *, micro: bool) -> np.ndarray:
    """Return the thresholds with the best F1, if some rows' probabilities are true.

    That needs no labels. The best threshold is half of the best F1.

    Examples
    --------
    >>> expected_thresholds(np.array([[0.9, 0.1], [0.6, 0.0]]), micro=True).round(3)
    array([0.417, 0.417])
    """
    if not len(proba):
        return np.full(proba.shape[1], _USUAL_THRESHOLD)
    common = np.full(proba.shape[1], _best_expected_f1(proba.reshape(-1, 1)) / 2)
    if micro:
        return common
    n_positives = proba.sum(axis=0)
    trust = n_positives / (n_positives + _HALF_TRUST)
    return trust * _best_expected_f1(proba) / 2 + (1 - trust) * common


def _best_expected_f1(proba: np.ndarray) -> np.ndarray:
    """Return, for each column, the best F1 of predicting its highest cells."""
    hits = np.sort(proba, axis=0)[::-1].cumsum(axis=0, dtype=np.float64)
    n_predicted = np.arange(1, len(hits) + 1)[:, None]
    return (2 * hits / (n_predicted + hits[-1])).max(axis=0)
