"""The label model against a dense solve, and against data that is drawn from it."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.preprocessing import normalize

from hypclf._label_model import posterior
from hypclf._label_model.discriminant import Discriminant, cross_validate
from hypclf._label_model.posterior import Parameters, Prior
from hypclf._label_model.statistics import Statistics
from hypclf._label_model.vectors import Vectors

N_CLASSES, WIDTH = 200, 64
TRUTH = Parameters(np.array([0.6, 0.3]), 0.4, 0.2, 0.8)
SPREAD = np.sqrt(TRUTH.noise / WIDTH)


@pytest.fixture(scope="module")
def world():
    """A tree of two levels with names, and class means that follow Eq. 1."""
    rng, classes = np.random.default_rng(0), np.arange(N_CLASSES)
    families = np.hstack([np.eye(40)[classes // 5], np.eye(10)[classes // 20]])
    names = normalize(rng.normal(size=(N_CLASSES + 50, WIDTH)))
    prior = Prior.build(csr_array(families), WIDTH, *np.split(names, [N_CLASSES]))
    offsets = np.sqrt(TRUTH.family_variance) * families @ rng.normal(size=(50, WIDTH))
    offsets += np.sqrt(TRUTH.class_variance) * rng.normal(size=(N_CLASSES, WIDTH))
    return prior, np.tensordot(TRUTH.name_weights, prior.names, 1) + SPREAD * offsets


def draw(means, counts, seed=1):
    codes = np.repeat(np.arange(N_CLASSES), counts)
    noise = np.random.default_rng(seed).normal(size=(len(codes), WIDTH))
    shares = csr_array(np.eye(N_CLASSES, dtype=np.float32)[codes])
    return Vectors.of(np.float32(means[codes] + SPREAD * noise)), shares


def test_the_posterior_means_are_those_of_a_dense_solve(world):
    prior, means = world
    counts = np.arange(N_CLASSES) % 4
    found, seen = Statistics.of(*draw(means, counts)), counts > 0
    families = prior.families.toarray()[:, :-1]
    kernel = TRUTH.family_variance * families @ families.T + posterior._ROOT_VARIANCE
    kernel += TRUTH.class_variance * np.eye(N_CLASSES)
    predicted = np.tensordot(TRUTH.name_weights, prior.names, 1)
    expected = predicted + kernel[:, seen] @ np.linalg.solve(
        kernel[seen][:, seen] + np.diag(1 / counts[seen]),
        (found.means - predicted)[seen],
    )
    np.testing.assert_allclose(
        posterior.posterior_means(found, prior, TRUTH), expected, atol=1e-5
    )


def test_the_parameters_that_made_the_data_are_found_again(world):
    prior, means = world
    found = posterior.fit_parameters(Statistics.of(*draw(means, 4)), prior)
    assert found.noise == pytest.approx(TRUTH.noise, rel=0.05)
    assert found.class_variance == pytest.approx(TRUTH.class_variance, rel=0.15)
    assert found.family_variance == pytest.approx(TRUTH.family_variance, rel=0.15)
    np.testing.assert_allclose(found.name_weights, TRUTH.name_weights, atol=0.1)


def test_names_and_a_tree_that_mislead_are_not_trusted(world):
    prior, means = world
    shuffled = np.random.default_rng(2).permutation(means)
    found = posterior.fit_parameters(Statistics.of(*draw(shuffled, 4)), prior)
    assert abs(found.name_weights[0]) < 0.05
    assert found.family_variance < found.class_variance / 20


def test_names_and_relatives_each_bring_the_means_nearer(world):
    prior, means = world
    found = Statistics.of(*draw(means, 2))
    flat = Prior.flat(N_CLASSES, WIDTH)
    priors = [flat, Prior(prior.families, flat.names), prior]
    errors = [
        np.square(
            posterior.posterior_means(found, p, posterior.fit_parameters(found, p))
            - means
        ).mean()
        for p in priors
    ]
    assert errors[1] < 0.9 * errors[0]
    assert errors[2] < 0.7 * errors[1]


@pytest.mark.parametrize("scale", [0.25, 0.45])
def test_the_start_is_as_sure_as_new_rows_bear_out(world, scale):
    prior, means = world
    rows, (unseen, truth) = draw(scale * means, 5), draw(scale * means, 20, seed=3)
    found = Statistics.of(*rows)
    parameters, logit_scale, _ = cross_validate(
        *rows,
        prior,
        posterior.fit_parameters(found, prior),
        np.zeros(N_CLASSES),
        may_hold_out=np.ones(len(rows[0]), dtype=bool),
    )
    scores = Discriminant.of(found, prior, parameters).scores(unseen)
    proba = softmax(logit_scale * scores, axis=1)
    accuracy = np.mean(proba.argmax(axis=1) == truth.argmax(axis=1))
    assert proba.max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


def test_drawn_vectors_have_the_statistics_that_they_came_from(world):
    _, means = world
    found = Statistics.of(*draw(means, 30))
    drawn = found.draw(np.full(4000, 7), np.random.default_rng(0))
    np.testing.assert_allclose(drawn.mean(axis=0), found.means[7], atol=0.01)
    assert drawn.var(axis=0).sum() == pytest.approx(TRUTH.noise, rel=0.03)
