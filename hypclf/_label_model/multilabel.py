"""Several labels a row, from the same discriminant (Eq. 8).

A text is about only so many things, so its labels compete for it, though less than
classes do. That lets a label share with its relatives without firing whenever they do.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from hypclf._targets.targets import MultiLabelTargets

from .discriminant import USUAL_LOGIT_SCALE, Discriminant
from .folds import Fold, held_out
from .posterior import Parameters, Prior
from .vectors import Vectors

_FEWEST_ROWS, _LOGITS_TO_HOLD_OUT = 4, 2**19
# The threshold where there are no rows to expect an F1 on.
_USUAL_THRESHOLD = 0.2
# A label's own threshold counts as much as the common one, at this many positive rows.
_HALF_TRUST = 2


class Normalisation(NamedTuple):
    """How scores become logits: ``scores - strength * logsumexp(scores) + offset``."""

    strength: float
    offset: float

    def logits(self, scores: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Apply it, given each row's log-sum-exp."""
        return scores + (self.offset - self.strength * totals)[:, None]


class Coefficients(NamedTuple):
    """What a label's score takes of its discriminant and its prior, and the rest."""

    of_weights: float
    of_biases: float
    of_log_priors: float
    strength: float
    offset: float


# About what is fitted on sets of subjects, emotions and values.
USUAL = Coefficients(USUAL_LOGIT_SCALE, USUAL_LOGIT_SCALE, 0.7, 0.9, 0.5)
# The standard deviations of a weak prior around those.
_LEEWAY = np.array([10, 10, 0.5, 0.5, 2])


def cross_validate_multilabel(
    vectors: Vectors,
    targets: MultiLabelTargets,
    weights: np.ndarray,
    prior: Prior,
    parameters: Parameters,
    may_hold_out: np.ndarray,
) -> tuple[Coefficients, list[Fold]]:
    """Return the coefficients that suit held-out rows, and those rows."""
    # Labels compete for a text only if it must have some.
    share_with_label = 1 - targets.has_no_label.sum() / max(len(targets), 1)
    usual = USUAL._replace(strength=USUAL.strength * float(share_with_label))
    if may_hold_out.sum() < _FEWEST_ROWS:
        return usual, []

    shares = sparse.csr_array(targets.memberships.multiply(weights[:, None]))
    folds, terms, rows = [], [], np.flatnonzero(may_hold_out)
    for held, others in held_out(vectors, shares, rows, _LOGITS_TO_HOLD_OUT):
        found = Discriminant.of(others, prior, parameters)
        log_priors = targets.prior_logits(
            weights * ~np.isin(np.arange(len(weights)), held)
        )
        parts = (
            vectors[held].dot(found.weights),
            found.biases,
            log_priors - log_priors.mean(),
        )
        folds.append(held)
        terms.append(np.stack(np.broadcast_arrays(*parts), axis=-1, dtype=np.float32))

    rows = np.concatenate(folds)
    coefficients, logits = _fit_coefficients(
        np.vstack(terms), targets[rows].loss_input(), weights[rows], usual
    )
    by_fold = np.split(logits, np.cumsum([len(held) for held in folds[:-1]]))
    return coefficients, list(map(Fold, folds, by_fold))


def _fit_coefficients(
    terms: np.ndarray, wanted: np.ndarray, weights: np.ndarray, usual: Coefficients
) -> tuple[Coefficients, np.ndarray]:
    """Return the likeliest coefficients and their logits. NaN is not judged."""
    cell_weights, flags = weights[:, None] * ~np.isnan(wanted), np.nan_to_num(wanted)

    def predict(
        steps: np.ndarray,
    ) -> tuple[Coefficients, np.ndarray, np.ndarray, np.ndarray]:
        found = Coefficients(*(usual + _LEEWAY * steps).tolist())
        scores = terms @ np.array(found[:3], dtype=np.float32)
        totals = logsumexp(scores, axis=1)
        return found, scores, totals, Normalisation(*found[3:]).logits(scores, totals)

    def objective(steps: np.ndarray) -> tuple[float, np.ndarray]:
        found, scores, totals, logits = predict(steps)
        losses = np.logaddexp(0, logits) - flags * logits
        loss = np.sum(losses * cell_weights, dtype=float)
        errors = (expit(logits) - flags) * cell_weights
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
    return found, logits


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
