"""Cross-validation of the label model, which needs only each fold's statistics."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .statistics import Statistics
from .vectors import Vectors

# Folds are held out until this many rows are, or fewer if they have too many logits.
_N_FOLDS, _ROWS_TO_HOLD_OUT = 4, 1000


class Fold(NamedTuple):
    """Some rows, and the logits that a model which lacked them gives them."""

    rows: np.ndarray
    logits: np.ndarray


def held_out(
    vectors: Vectors, shares: sparse.csr_array, rows: np.ndarray, max_logits: int
) -> Iterator[tuple[np.ndarray, Statistics]]:
    """Deal these rows out in turn. Yield each fold, and the other rows' statistics."""
    n_wanted = min(_ROWS_TO_HOLD_OUT, 1 + max_logits // shares.shape[1])
    n_folds, n_held = max(_N_FOLDS, len(rows) // n_wanted), 0
    for start in range(min(n_folds, len(rows))):
        if n_held >= n_wanted:
            return
        held = rows[start::n_folds]
        others = np.setdiff1d(np.arange(len(vectors)), held)
        n_held += len(held)
        yield held, Statistics.of(vectors[others], shares[others])
