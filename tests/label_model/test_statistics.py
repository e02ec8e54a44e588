import numpy as np
import pytest
from scipy.sparse import csr_array

from hypclf._label_model import covariance, statistics
from hypclf._label_model.statistics import Statistics
from hypclf._label_model.vectors import Vectors

RNG = np.random.default_rng(0)
CODES = RNG.integers(0, 4, 600)
SCALES = np.r_[6, 4, np.ones(10)]
X = np.float32(RNG.normal(size=(4, 12))[CODES] + SCALES * RNG.normal(size=(600, 12)))
SHARES = csr_array(np.eye(5, dtype=np.float32)[CODES])  # The last group has no row.
MEANS = np.array([X[code == CODES].mean(axis=0) for code in range(4)])
SCATTER = (X - MEANS[CODES]).T @ (X - MEANS[CODES])


def as_matrix(scatter):
    return scatter.as_residuals().T @ scatter.as_residuals()


def assert_describes_all_rows(found):
    np.testing.assert_array_equal(found.counts, np.bincount(CODES, minlength=5))
    np.testing.assert_allclose(found.means, [*MEANS, np.zeros(12)], atol=1e-5)
    np.testing.assert_allclose(as_matrix(found.scatter), SCATTER, atol=0.05)
    assert found.scatter.degrees_of_freedom == 596


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_statistics_are_the_counts_means_and_scatter(container):
    assert_describes_all_rows(Statistics.of(Vectors.of(container(X)), SHARES))


@pytest.mark.parametrize("cut", [0, 1, 3, 300, 599])
def test_the_statistics_of_two_parts_add_up_to_those_of_the_whole(cut):
    first, second = (
        Statistics.of(Vectors.of(X[part]), SHARES[part])
        for part in (slice(cut), slice(cut, None))
    )
    assert_describes_all_rows(first + second)


def test_running_sums_give_the_same_statistics():
    X64 = np.float64(X)
    assert_describes_all_rows(
        Statistics.from_moments(SHARES.sum(axis=0), SHARES.T @ X64, X64.T @ X64)
    )


def test_wide_features_keep_the_leading_axes(monkeypatch):
    for module in (covariance, statistics):
        monkeypatch.setattr(module, "MAX_CELLS", 24)
    scatter = Statistics.of(Vectors.of(csr_array(X)), SHARES).scatter
    squares, axes = np.linalg.eigh(SCATTER)
    np.testing.assert_allclose(scatter.squares, squares[-2:], rtol=1e-3)
    np.testing.assert_allclose(abs(scatter.axes @ axes[:, -2:]), np.eye(2), atol=0.01)
    assert scatter.total == pytest.approx(np.trace(SCATTER), rel=1e-4)


def test_the_inverse_covariance_is_that_of_the_shrunk_matrix():
    found = Statistics.of(Vectors.of(X), SHARES).scatter.covariance(prior_rows=100)
    trust = 596 / 696
    shrunk = trust * SCATTER / np.trace(SCATTER) * 12 + (1 - trust) * np.eye(12)
    np.testing.assert_allclose(
        found.power(-1, X[:5]), X[:5] @ np.linalg.inv(shrunk), atol=1e-3
    )
