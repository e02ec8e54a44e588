"""Notice that someone else's classifier has changed, by its answers to a few rows.

In memory those are calibration rows. No file may hold one, so a pickle has made-up rows
in their place: texts of the classes' names and common words, and numbers that are drawn
around their column's mean.
"""

import copy
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from hypclf._inputs.tables import read_table
from hypclf._sklearn import num_samples
from hypclf._view.rows import take
from hypclf._view.view import View
from hypclf._warnings import held_back

# Whether the rows go straight to the classifier inside a Pipeline, the rows, and their
# probabilities. Pickles hold these, so they are plain tuples.
Probe = tuple[bool, Any, np.ndarray]

_N_PROBES, _N_WORDS, _N_NONZERO = 16, 8, 64
_N_ROWS_TO_DISTIL = 200
_TOLERANCE = 1e-3  # Another device or library rounds differently, but by less.


class _PickledAs(list[Probe]):
    """A list of probes that a pickle or a deep copy replaces with another."""

    def __init__(self, probes: list[Probe], in_pickles: list[Probe]) -> None:
        super().__init__(probes)
        self.in_pickles = in_pickles

    def __reduce__(self) -> tuple[type, tuple[list[Probe]]]:
        return list, (self.in_pickles,)


def make_probes(view: View, X: Any) -> list[Probe]:
    """Record the answers to some rows of X, and to made-up rows like them."""
    X, rows = _spread_over(X, _N_ROWS_TO_DISTIL), _spread_over(X, _N_PROBES)
    real = False, rows, _proba(view, False, rows)
    if not answers_as_before(view, real):  # It answers at random.
        return []
    made_up = _made_up_probes(view, False, X)
    if view.steps and view.own_space is None:
        # A Pipeline's first step may refuse made-up rows, or turn them all into zeros.
        made_up += _made_up_probes(view, True, view.core_inputs(X))
    return _PickledAs([real], made_up)


def answers_as_before(view: View, probe: Probe) -> bool:
    """Tell whether the classifier still gives the recorded probabilities."""
    skips_steps, rows, expected = probe
    try:
        found = _proba(view, skips_steps, rows)
    except ValueError:  # It now takes other columns.
        return False
    return found.shape == expected.shape and np.allclose(found, expected, 0, _TOLERANCE)


def _spread_over(X: Any, n_rows: int) -> Any:
    return take(X, np.unique(np.linspace(0, num_samples(X) - 1, n_rows, dtype=int)))


def _proba(view: View, skips_steps: bool, rows: Any) -> np.ndarray:
    estimator = view.core if skips_steps else view.estimator
    with held_back():  # The copy is for steps that work in place.
        return np.asarray(estimator.predict_proba(copy.deepcopy(rows)))


def _made_up_probes(view: View, skips_steps: bool, X: Any) -> list[Probe]:
    """Return one, or none if it errs or warns, as for a category that is not known."""
    words = [*map(str, view.labels), *sorted(ENGLISH_STOP_WORDS)]
    try:
        with warnings.catch_warnings(action="error"):
            rows = _made_up_rows(X, words, np.random.default_rng(0))
            return [(skips_steps, rows, _proba(view, skips_steps, rows))]
    except Exception:  # Other libraries' errors share no base class.
        return []


def _made_up_rows(X: Any, words: list[str], rng: np.random.Generator) -> Any:
    if sparse.issparse(X):
        density = min(0.5, _N_NONZERO / X.shape[1])
        rows = sparse.random(_N_PROBES, X.shape[1], density, "csr", rng=rng)
        return 2 * X.tocsr().data.mean() * rows
    cells, header = read_table(X, "X")
    if cells.ndim == 1:
        return _made_up_column(cells, words, rng).tolist()
    columns = (_made_up_column(column, words, rng) for column in cells.T)
    table = pd.DataFrame(dict(enumerate(columns)))
    return table.set_axis(list(header), axis=1) if header else table.to_numpy()


def _made_up_column(
    cells: np.ndarray, words: list[str], rng: np.random.Generator
) -> np.ndarray:
    if any(isinstance(cell, str) for cell in cells):
        drawn = rng.integers(len(words), size=(_N_PROBES, _N_WORDS))
        return np.array([" ".join(words[i] for i in row) for row in drawn], object)
    numbers = pd.Series(cells).dropna().astype(float)
    return rng.normal(numbers.mean(), numbers.std(), _N_PROBES)
