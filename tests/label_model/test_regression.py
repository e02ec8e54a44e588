"""The optimisers with gradients of their own, against plain ones."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logsumexp

from hypclf._label_model import multilabel
from hypclf._label_model.multilabel import Normalisation
from hypclf._label_model.regression import fit_correction


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_a_correction_minimises_the_loss_over_all_labels(is_multilabel):
    rng = np.random.default_rng(0)
    features, logits = rng.normal(size=(60, 3)), rng.normal(size=(60, 4))
    targets, weights = np.eye(4)[features.argmax(axis=1)], rng.uniform(0.5, 2, 60)
    penalties = np.array([1.0, 5.0])
    if is_multilabel:
        targets[:10, 0] = np.nan

    def loss(change):  # Only the first two labels change.
        moved = logits + np.c_[features @ change.reshape(2, 3).T, np.zeros((60, 2))]
        cells = -targets * log_softmax(moved, axis=1)
        if is_multilabel:
            cells = np.logaddexp(0, moved) - targets * moved
        return weights @ np.nansum(cells, axis=1) + penalties.repeat(3) @ change**2 / 2

    found = fit_correction(
        features,
        logits,
        targets,
        weights,
        penalties=penalties,
        multilabel=is_multilabel,
    )
    np.testing.assert_allclose(found.ravel(), minimize(loss, np.zeros(6)).x, atol=0.03)


def test_the_normalisation_that_made_the_labels_is_found_again():
    rng = np.random.default_rng(0)
    terms = np.float32(rng.normal(size=(4000, 12, 3)) * [0.2, 0.1, 1])
    scores = terms @ [12, 8, 1.0]
    logits = Normalisation(0.5, -1).logits(scores, logsumexp(scores, axis=1))
    flags = np.float32(rng.random(scores.shape) < expit(logits))
    flags[rng.random(flags.shape) < 0.3] = np.nan
    found, _ = multilabel._fit_coefficients(
        terms, flags, np.ones(4000), multilabel.USUAL
    )
    np.testing.assert_allclose(found, [12, 8, 1, 0.5, -1], rtol=0.12)
