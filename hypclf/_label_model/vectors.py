"""Centred vectors, which stay sparse if they came so."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms, safe_sparse_dot

Matrix: TypeAlias = np.ndarray | sparse.csr_array
_CELLS_PER_CHUNK = 2**22


def row_chunks(n_rows: int, width: int) -> Iterable[slice]:
    """Cut rows into runs for which a table of this width takes little memory."""
    return gen_batches(n_rows, 1 + _CELLS_PER_CHUNK // width) if n_rows else []


def concatenate(first: Matrix, second: Matrix) -> Matrix:
    """Return the rows of both, as a sparse matrix if either that has rows is one."""
    if not first.shape[0] or not second.shape[0]:
        return first if first.shape[0] else second
    if sparse.issparse(first) or sparse.issparse(second):
        return sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)], "csr")
    return np.concatenate([first, second])


@dataclass(frozen=True, eq=False)
class Vectors:
    """The rows of ``matrix - origin``. Subtracting would fill a sparse matrix."""

    matrix: Matrix  # (n_rows, width) float32
    origin: np.ndarray  # (width,)

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        """Take the rows as they are."""
        return cls(matrix, np.zeros(matrix.shape[1], np.float32))

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, matrix=self.matrix[rows])

    @property
    def width(self) -> int:
        """The length of a vector."""
        return self.matrix.shape[1]

    def dot(self, others: np.ndarray) -> np.ndarray:
        """Return the product with each of some vectors: (n_rows, n_others)."""
        return self.matrix @ others.T - others @ self.origin

    def sums(self, weights: Matrix) -> np.ndarray:
        """Return a weighted sum of the rows for each column of weights: (n, width)."""
        weights = weights.astype(np.float32)
        sums = safe_sparse_dot(weights.T, self.matrix, dense_output=True)
        if self.origin.any():
            # One row at a time, as the result may be as large as the head.
            for row, total in zip(sums, weights.sum(axis=0), strict=True):
                row -= total * self.origin
        return sums

    def squared_norms(self) -> np.ndarray:
        """Return each row's squared length."""
        squares = row_norms(self.matrix, squared=True).astype(np.float64)
        return squares - 2 * (self.matrix @ self.origin) + self.origin @ self.origin

    def to_array(self, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return some columns as a dense matrix."""
        cells = self.matrix[:, columns]
        if not isinstance(cells, np.ndarray):
            cells = cells.toarray()
        return cells - self.origin[columns]
