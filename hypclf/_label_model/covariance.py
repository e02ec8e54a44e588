"""The covariance of the rows around their own class's mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigsh

# The axes hold at most this many values. That is all of them up to 1,024 dimensions.
MAX_CELLS = 2**20
# Wider features get this many at most, as Lanczos' method slows with the rank's square.
_MAX_WIDE_RANK = 32
# The prior is a multiple of the identity, worth this many rows for each dimension.
# Ledoit and Wolf's estimate shrinks less: it is the best covariance, but its inverse
# classifies worse.
PRIOR_ROWS_PER_DIMENSION = 3


@dataclass(frozen=True, eq=False)
class Scatter:
    """The sum of the residuals' outer products, by its leading eigenvectors."""

    axes: np.ndarray  # (rank, width), orthonormal
    squares: np.ndarray  # (rank,): the residuals' sum of squares along each axis
    total: float  # and over all dimensions
    degrees_of_freedom: float

    @classmethod
    def empty(cls, width: int) -> Self:
        """Return the scatter of no rows."""
        return cls(np.empty((0, width), np.float32), np.empty(0), 0.0, 0.0)

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, degrees_of_freedom: float) -> Self:
        """Decompose a sum of outer products, (width, width)."""
        squares, axes = linalg.eigh(matrix)
        rank = max(1, MAX_CELLS // len(matrix))
        axes = np.ascontiguousarray(axes.T[-rank:], np.float32)
        total = max(float(np.trace(matrix)), 0.0)
        return cls(axes, squares[-rank:].clip(min=0), total, degrees_of_freedom)

    @classmethod
    def from_residuals(
        cls,
        blocks: Sequence[np.ndarray | LinearOperator],
        total: float,
        degrees_of_freedom: float,
    ) -> Self:
        """Sum the outer products of the rows of some blocks.

        What they lack of ``total`` is spread evenly over the dimensions.
        """
        width = blocks[0].shape[1]
        if not (total > 0 and degrees_of_freedom > 0):
            return cls.empty(width)
        if width**2 <= MAX_CELLS:
            dense = (np.asarray(block, np.float64) for block in blocks)
            products = sum(
                (block.T @ block for block in dense), np.zeros((width, width))
            )
            products += np.eye(width) * max(total - np.trace(products), 0) / width
            return cls.from_matrix(products, degrees_of_freedom)

        # With far fewer rows than dimensions, the prior would outweigh any axis.
        affordable = min(MAX_CELLS // width, _MAX_WIDE_RANK)
        rank = min(affordable, int(2 * _MAX_WIDE_RANK * degrees_of_freedom / width))
        if not rank:
            return replace(
                cls.empty(width), total=total, degrees_of_freedom=degrees_of_freedom
            )
        first, *others = (block.T @ block for block in map(aslinearoperator, blocks))
        start = np.random.default_rng(0).normal(size=width)
        squares, axes = eigsh(sum(others, first), rank, v0=start, tol=1e-3)
        axes = np.ascontiguousarray(axes.T, np.float32)
        return cls(axes, squares.clip(min=0), total, degrees_of_freedom)

    @property
    def width(self) -> int:
        """The length of a vector."""
        return self.axes.shape[1]

    def as_residuals(self) -> np.ndarray:
        """Return rows whose outer products add up to the part along the axes."""
        return np.sqrt(self.squares, dtype=np.float32)[:, None] * self.axes

    def covariance(self, prior_rows: float | None = None) -> "Covariance":
        """Return the shape of the covariance, shrunk toward the identity (Eq. 4)."""
        if not self.total > 0:
            return Covariance(self.axes[:0], np.empty(0), 1.0)
        if prior_rows is None:
            prior_rows = PRIOR_ROWS_PER_DIMENSION * self.width
        trust = self.degrees_of_freedom / (self.degrees_of_freedom + prior_rows)
        mean_square = self.total / self.width
        n_others = max(self.width - len(self.axes), 1)
        other_squares = max(self.total - self.squares.sum(), 0) / n_others
        return Covariance(
            self.axes,
            trust * self.squares / mean_square + 1 - trust,
            trust * other_squares / mean_square + 1 - trust,
        )


@dataclass(frozen=True, eq=False)
class Covariance:
    """A covariance whose eigenvalues have a mean of 1."""

    axes: np.ndarray  # (rank, width), orthonormal
    variances: np.ndarray  # (rank,): along each axis
    other_variance: float  # along every direction that the axes leave out

    def power(self, exponent: float, vectors: np.ndarray) -> np.ndarray:
        """Multiply each of some vectors, (n, width), by a power of the matrix."""
        elsewhere = np.float32(self.other_variance**exponent)
        gains = (self.variances**exponent - elsewhere).astype(np.float32)
        result = (vectors @ self.axes.T * (gains / elsewhere)) @ self.axes
        result += vectors  # In place, as the result may be as large as the head.
        result *= elsewhere
        return result
