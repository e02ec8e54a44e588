"""The optimisers with gradients of their own, against plain ones."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logsumexp

from hypclf._label_model import several
from hypclf._label_model.regression import Problem, solve
from hypclf._label_model.several import Competition


@pytest.mark.parametrize("competition", [None, Competition(0.7, 0.3)])
def test_a_correction_minimises_the_loss_over_all_labels(competition):
    rng = np.random.default_rng(0)
    features, scores = rng.normal(size=(60, 3)), rng.normal(size=(60, 4))
    targets = np.eye(4)[features.argmax(axis=1)]
    if competition:
        targets[:10, 0] = np.nan
    weights, precisions = rng.uniform(0.5, 2, 60), np.array([1.0, 5.0])

    def loss(change):  # Only the first two labels change.
        change = change.reshape(2, 3)
        moved = scores + np.c_[features @ change.T, np.zeros((60, 2))]
        if competition:
            logits = competition.logits(moved)[:, :2]
            cells = np.logaddexp(0, logits) - targets[:, :2] * logits
        else:
            cells = -targets * log_softmax(moved, axis=1)
        return weights @ np.nansum(cells, axis=1) + precisions @ (change**2).sum(1) / 2

    others = logsumexp(scores[:, 2:], axis=1)
    problem = Problem(features, scores[:, :2], others, targets[:, :2], competition)
    found = solve(problem, weights, precisions)
    np.testing.assert_allclose(found.ravel(), minimize(loss, np.zeros(6)).x, atol=0.03)


def test_the_competition_that_made_the_labels_is_found_again():
    rng = np.random.default_rng(0)
    terms = np.float32(rng.normal(size=(4000, 12, 3)) * [0.2, 0.1, 1])
    scores = terms @ [12, 8, 1.0]
    flags = np.float32(
        rng.random(scores.shape) < expit(Competition(0.5, -1).logits(scores))
    )
    flags[rng.random(flags.shape) < 0.3] = np.nan
    found, _ = several._fit_coefficients(terms, flags, several.USUAL)
    np.testing.assert_allclose(found, [12, 8, 1, 0.5, -1], rtol=0.12)
