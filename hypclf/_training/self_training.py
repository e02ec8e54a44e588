"""Learning from rows that have no label, or only a branch.

First the labels' prototypes are refined by expectation maximisation, over the vectors
of the untrained encoder. Then the rows that this labels surely are trained on, with
those that show the prototypes to be in the wrong branch.

Both steps follow clusters of texts, and those are not always the classes: texts about
feelings cluster by topic. So both go only as far as `measure_trust` allows.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import safe_sparse_dot

from hypclf._targets.targets import ClassSetTargets

from .batches import Examples

_N_ROUNDS, _SHARPNESS, _CELLS_PER_CHUNK = 10, 25.0, 2**22
# Trust is measured on this many rows, each with its nearest among a larger sample.
_N_PROBES, _N_CANDIDATES, _N_NEIGHBOURS = 1000, 15_000, 10
# The share of neighbours with the same likeliest class, at no trust and at full trust.
_AGREEMENT = (0.45, 0.75)
# How far a prototype may then move, from its name and labelled rows to its cluster.
_PULL = (0.25, 0.75)
# A class's prior is its estimated size to this power. At 0, rare classes drift into the
# clusters of common ones. Higher powers cost accuracy where sizes are equal.
_SIZE_POWER = 0.5
# At full trust a class is filled up to this many rows, from its surest share.
_ROWS_PER_CLASS, _SURE_SHARE = 24, 0.7
# A labelled row takes the place of this many of those. From five rows a class, a
# fine-tuned encoder knows better than the guesses.
_GUESSES_PER_ROW = 5
# With fewer rows for each class than this, chance decides their clusters.
_FEW_ROWS_PER_CLASS = 8


class Assignment:
    """Soft assignment of rows to the classes that their labels allow.

    The rows' vectors are scaled to lie about 1 from ``origin``. Classes are not forced
    to be of equal size, which fails badly where they are not.
    """

    def __init__(self, examples: Examples, origin: np.ndarray) -> None:
        assert isinstance(examples.targets, ClassSetTargets)
        self.examples, self.targets, self.origin = examples, examples.targets, origin

    def measure_trust(self, vectors: np.ndarray, rng: np.random.RandomState) -> float:
        """Say from 0 to 1 whether texts that are alike get the same class."""
        rows = rng.permutation(len(self.examples))[:_N_CANDIDATES]
        n_neighbours = min(_N_NEIGHBOURS, len(rows) - 1)
        if len(rows) < _FEW_ROWS_PER_CLASS * len(vectors):
            return 0.0
        guesses = np.concatenate(
            [q.argmax(axis=1) for _, q, _ in self._chunks(vectors)]
        )
        X, guesses = self.examples.inputs[rows], guesses[rows]
        likeness = safe_sparse_dot(X[:_N_PROBES], X.T, dense_output=True)
        likeness -= X @ self.origin
        np.fill_diagonal(likeness, -np.inf)
        nearest = np.argpartition(-likeness, n_neighbours - 1)[:, :n_neighbours]
        agreement = np.mean(guesses[nearest] == guesses[:_N_PROBES, None])
        return float(np.interp(agreement, _AGREEMENT, [0, 1]))

    def refine(
        self, anchors: np.ndarray, masses: np.ndarray, trust: float
    ) -> np.ndarray:
        """Move unit vectors toward the rows that they attract.

        ``masses`` says how many rows each anchor is worth. The more labelled rows a
        class has, the less it moves.
        """
        n_exact = self.targets.memberships.sum(axis=0).astype(np.float32)
        pull = np.float32(np.interp(trust, [0, 1], _PULL))
        pulls = (2 * pull / (1 + n_exact.clip(min=1)))[:, None]
        weights = self.examples.weights * ~self.targets.is_exact
        vectors, sizes = anchors, np.ones_like(n_exact)
        for _ in range(_N_ROUNDS):
            priors = _SIZE_POWER * np.log(sizes)
            sums, sizes = anchors * masses[:, None], 1 + n_exact
            for rows, shares, _ in self._chunks(vectors, priors):
                shares *= weights[rows, None]
                sums += shares.T @ self.examples.inputs[rows]
                sums -= np.outer(shares.sum(axis=0), self.origin)
                sizes += shares.sum(axis=0)
            vectors = normalize((1 - pulls) * anchors + pulls * normalize(sums))
        return vectors

    def choose(
        self, vectors: np.ndarray, trust: float, n_exact: np.ndarray, rng: Any
    ) -> tuple[np.ndarray, ClassSetTargets]:
        """Return the inexact rows to train on, and targets with a class for sure ones.

        ``n_exact`` counts each class's labelled rows.
        """
        parts = [
            pd.DataFrame(
                {"guess": q.argmax(1), "sureness": q.max(1), "surprise": outside}
            )
            for _, q, outside in self._chunks(vectors)
        ]
        table = pd.concat(parts, ignore_index=True)[~self.targets.is_exact]
        table = table.sample(frac=1, random_state=rng)
        ranks = table.groupby("guess")["sureness"].rank(ascending=False, method="first")
        sizes = table.groupby("guess")["guess"].transform("size")
        is_sure = (ranks <= np.ceil(trust * _SURE_SHARE * sizes)).to_numpy()
        turns = table[is_sure].groupby("guess").cumcount().reindex(table.index)
        fills = (
            turns < trust * _ROWS_PER_CLASS - _GUESSES_PER_ROW * n_exact[table["guess"]]
        )
        # A branch teaches most where the prototypes did not expect it.
        surprises = rng.random_sample(len(table)) < 2 * table["surprise"]

        codes = self.targets.codes.copy()
        codes[table.index[fills]] = table["guess"][fills]
        chosen = np.sort(table.index[fills | surprises].to_numpy())
        return chosen, replace(self.targets, codes=codes)[chosen]

    def _chunks(
        self, vectors: np.ndarray, priors: np.ndarray | float = 0.0
    ) -> Iterator[tuple[slice, np.ndarray, Any]]:
        """Yield rows, their shares, and their probability outside their label."""
        columns, offsets = np.ascontiguousarray(vectors.T), vectors @ self.origin
        for rows in gen_batches(
            len(self.examples), 1 + _CELLS_PER_CHUNK // len(vectors)
        ):
            logits = _SHARPNESS * (self.examples.inputs[rows] @ columns - offsets)
            logits += priors
            possible = self.targets[rows].loss_input()
            outside = (softmax(logits, axis=1) * ~possible).sum(axis=1)
            yield rows, softmax(np.where(possible, logits, -np.inf), axis=1), outside
