"""All that the model needs of its rows: counts, means and one scatter."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator
from sklearn.utils.extmath import row_norms

from .covariance import MAX_CELLS, Scatter
from .vectors import Vectors

_USUAL_NOISE = 0.5  # a row's squared distance from its mean, for vectors of length 1


@dataclass(frozen=True, eq=False)
class Statistics:
    """The sufficient statistics of some rows, in groups."""

    counts: np.ndarray  # (n_groups,)
    means: np.ndarray  # (n_groups, width) float32; zero where there is no row
    scatter: Scatter

    @classmethod
    def empty(cls, n_groups: int, width: int) -> Self:
        """Return the statistics of no rows."""
        means = np.zeros((n_groups, width), np.float32)
        return cls(np.zeros(n_groups), means, Scatter.empty(width))

    @classmethod
    def of(cls, vectors: Vectors, shares: sparse.csr_array) -> Self:
        """Summarise rows, given how much each counts in each group: (n, n_groups).

        Examples
        --------
        >>> vectors = Vectors.of(np.float32([[1, 0], [3, 0], [0, 5]]))
        >>> found = Statistics.of(vectors, sparse.csr_array([[1, 0], [1, 0], [0, 1]]))
        >>> found.counts, found.means.tolist(), found.scatter.total
        (array([2., 1.]), [[2.0, 0.0], [0.0, 5.0]], 2.0)
        """
        counts = shares.sum(axis=0).astype(np.float64)
        means = _divide_rows(vectors.sums(shares), counts)
        freedom = degrees_of_freedom(counts)
        weights = shares.sum(axis=1)
        if vectors.width**2 <= MAX_CELLS:
            products = _residual_products(vectors, shares, means)
            return cls(counts, means, Scatter.from_matrix(products, freedom))
        between = counts @ np.einsum("kd,kd->k", means, means)
        total = float(weights @ vectors.squared_norms() - between)
        residuals = _residual_operator(vectors, shares, means)
        return cls(counts, means, Scatter.from_residuals([residuals], total, freedom))

    @classmethod
    def from_moments(
        cls, counts: np.ndarray, sums: np.ndarray, products: np.ndarray
    ) -> Self:
        """Summarise rows, given each group's sum and the sum of all outer products."""
        means = _divide_rows(sums.astype(np.float32), counts)
        within = products - (means.T * counts) @ means
        return cls(
            counts, means, Scatter.from_matrix(within, degrees_of_freedom(counts))
        )

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, groups: np.ndarray | slice) -> Self:
        return type(self)(self.counts[groups], self.means[groups], self.scatter)

    def __add__(self, other: Self) -> Self:
        """Return the statistics of both sets of rows together (Chan's formula)."""
        counts = self.counts + other.counts
        changed = np.flatnonzero(other.counts)
        gaps = other.means[changed] - self.means[changed]
        share = other.counts[changed] / counts[changed]
        means = self.means.copy()
        means[changed] += share[:, None].astype(np.float32) * gaps

        gaps *= np.sqrt(share * self.counts[changed], dtype=np.float32)[:, None]
        total = self.scatter.total + other.scatter.total + float(np.vdot(gaps, gaps))
        # Rows that are known by their mean alone add no degree of freedom of their own.
        n_joined = np.count_nonzero(self.counts[changed])
        freedom = self.scatter.degrees_of_freedom + other.scatter.degrees_of_freedom
        blocks = [self.scatter.as_residuals(), other.scatter.as_residuals(), gaps]
        scatter = Scatter.from_residuals(blocks, total, freedom + n_joined)
        return type(self)(counts, means, scatter)

    def signal_to_noise(self) -> float:
        """Compare the means' spread with their own error, or give 0 if unknown."""
        seen, scatter = self.counts > 0, self.scatter
        if not scatter.degrees_of_freedom:
            return 0.0
        error = scatter.total / scatter.degrees_of_freedom / self.counts[seen].mean()
        spread = np.mean(row_norms(self.means, squared=True)[seen])
        return float(spread / error - 1) if error > 0 else np.inf

    @property
    def of_labels(self) -> Self:
        """The groups of the labels, where a last one has the rows with no label."""
        return self[:-1]

    def with_labels(self, labels: Self) -> Self:
        """Return the statistics with other groups in place of `of_labels`."""
        counts = np.append(labels.counts, self.counts[-1])
        return type(self)(
            counts, np.vstack([labels.means, self.means[-1]]), self.scatter
        )

    def regrouped(self, members: sparse.csr_array) -> Self:
        """Put each group's rows in new groups, which (n_groups, n_new_groups) marks.

        However many rows a group has, they do not say where one of several parts lies
        within it. So such a part takes them for one row.
        """
        is_split = np.diff(members.indptr) > 1
        counts = np.where(is_split, self.counts.clip(max=1), self.counts)
        weights = sparse.csr_array(members.multiply(counts[:, None]))
        counts = weights.sum(axis=0)
        means = _divide_rows(Vectors.of(self.means).sums(weights), counts)
        return type(self)(counts, means, self.scatter)

    def draw(self, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a new vector of each of these groups."""
        scatter = self.scatter
        noise = rng.standard_normal((len(groups), scatter.width), np.float32)
        # No inverse is taken here, so the covariance needs less shrinking.
        vectors = scatter.covariance(scatter.width).power(0.5, noise)
        # One made-up row decides where every group has only one of its own.
        variance = (scatter.total + _USUAL_NOISE) / (scatter.degrees_of_freedom + 1)
        vectors *= np.sqrt(variance / scatter.width)
        vectors += self.means[groups]
        return vectors


def degrees_of_freedom(counts: np.ndarray) -> float:
    """Count the rows, less one for each mean that was taken from them."""
    return float((counts - 1).clip(min=0).sum())


def _divide_rows(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Turn sums into means, in place."""
    sums /= np.where(counts > 0, counts, 1).astype(np.float32)[:, None]
    return sums


def _residual_products(
    vectors: Vectors, shares: sparse.csr_array, means: np.ndarray
) -> np.ndarray:
    """Sum the outer products of each row's gap from each of its groups' means."""
    cells = shares.tocoo()
    products = np.zeros((vectors.width, vectors.width))
    size = 1 + MAX_CELLS // vectors.width
    for start in range(0, cells.nnz, size):
        part = slice(start, start + size)
        gaps = vectors[cells.row[part]].to_array() - means[cells.col[part]]
        products += (gaps.T * cells.data[part].astype(np.float32)) @ gaps
    return products


def _residual_operator(
    vectors: Vectors, shares: sparse.csr_array, means: np.ndarray
) -> LinearOperator:
    """Return those gaps, each times the root of its share, and still sparse."""
    cells = shares.tocoo()
    roots = np.sqrt(cells.data)

    def times(direction: np.ndarray) -> np.ndarray:
        direction = direction.ravel().astype(np.float32)
        along = vectors.dot(direction[None])[:, 0]
        return roots * (along[cells.row] - (means @ direction)[cells.col])

    def transposed_times(weights: np.ndarray) -> np.ndarray:
        weights = roots * weights.ravel()
        of_rows = np.bincount(cells.row, weights, len(vectors))
        of_means = np.bincount(cells.col, weights, len(means)).astype(np.float32)
        return vectors.sums(of_rows[:, None])[0] - of_means @ means

    shape = cells.nnz, vectors.width
    return LinearOperator(shape, times, transposed_times, dtype=np.float64)
