"""A model's examples, searched by their vectors and by their spelling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Sets
from .ngrams import NgramIndex
from .texts import Text, as_string

# The vote is kernel ridge regression among a text's nearest examples, with the kernel
# exp(_GAMMA (cos - 1)), and for each example a ridge of _RIDGE over its weight.
_N_NEIGHBOURS, _GAMMA, _RIDGE = 20, 2.0, 0.1
# A neighbour's weight falls to 0 as its cosine comes this near that of the first
# example that was left out. So the vote does not jump when two examples change places.
_FADE = 0.02
# Where there are many examples, this many of their principal components find a
# shortlist, which the whole vectors then rank.
_MANY_EXAMPLES, _N_COMPONENTS, _SHORTLIST = 4096, 128, 32
# Texts are compared with the examples in runs that have about this many pairs.
_PAIRS_PER_RUN = 2**20
_LEAST_NORM = 1e-12


@dataclass(frozen=True, eq=False)
class ExampleIndex:
    """Some examples that have labels. Cosines are taken about their mean."""

    vectors: np.ndarray  # (n_examples, width)
    labels: Sets  # of each example
    # If not, a row has just one of those. It votes for them all, but is cited for none.
    is_exact: np.ndarray
    weights: np.ndarray  # (n_examples,)
    texts: list[Any]  # None for a row that was kept without its text
    indices: np.ndarray  # (n_examples,): each row's index in the X that it came from
    n_phrases: int  # The phrases come first, and then the rows.
    n_labels: int

    def __len__(self) -> int:
        return len(self.weights)

    def votes(self, vectors: np.ndarray) -> np.ndarray:
        """Return each label's vote, (n, n_labels), which estimates its probability."""
        queries = self._directions(vectors)
        neighbours, cosines, fading = self._neighbours(queries)
        own = self._unit_vectors[neighbours]  # (n, n_neighbours, width)
        kernel = np.exp(_GAMMA * (own @ own.transpose(0, 2, 1) - 1))

        # Solve (K + ridge / w) a = k in a form that allows weights of 0.
        roots = np.sqrt(self.weights[neighbours] * fading)[..., None]
        system = roots * kernel * roots.transpose(0, 2, 1)
        system += _RIDGE * np.eye(neighbours.shape[1], dtype=np.float32)
        similarities = np.exp(_GAMMA * (cosines[..., None] - 1))
        coefficients = roots * np.linalg.solve(system, roots * similarities)

        places, labels = self.labels.members(neighbours.ravel())
        cells = places // neighbours.shape[1] * self.n_labels + labels
        n_cells = len(queries) * self.n_labels
        votes = np.bincount(cells, coefficients.ravel()[places], n_cells)
        return votes.reshape(len(queries), self.n_labels).astype(np.float32)

    def ngram_cosines(self, texts: Sequence[Text]) -> np.ndarray:
        """Return each label's highest cosine by n-grams, (n, n_labels)."""
        index, labels, starts = self._spellings
        found = np.zeros((len(texts), self.n_labels), np.float32)
        if len(labels):
            for part in self._runs(len(texts)):
                cosines = index.cosines([as_string(text) for text in texts[part]])
                found[part, labels] = np.maximum.reduceat(cosines, starts, axis=1)
        return found

    def nearest(
        self, vectors: np.ndarray, labels: np.ndarray, parts: Sets | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find, for each vector, the nearest example of each of its ``labels``.

        Both results have the shape of ``labels``, (n, k): the examples, or -1 for a
        label that has none, and their cosines. ``parts`` has the examples' labels that
        each label consists of, if it is not just itself.
        """
        examples = np.full(labels.shape, -1)
        cosines = np.full(labels.shape, np.nan, np.float32)
        if not len(self):
            return examples, cosines
        queries, order = self._directions(vectors), labels.argsort(axis=None)
        distinct, starts = np.unique(labels.flat[order], return_index=True)
        for label, cells in zip(
            distinct[:, None], np.split(order, starts)[1:], strict=True
        ):
            _, own = self._members.members(parts.members(label)[1] if parts else label)
            if not len(own):
                continue
            candidates, size = self._unit_vectors[own].T, 1 + _PAIRS_PER_RUN // len(own)
            for start in range(0, len(cells), size):
                run = cells[start : start + size]
                products = queries[run // labels.shape[1]] @ candidates
                examples.flat[run] = own[products.argmax(axis=1)]
                cosines.flat[run] = products.max(axis=1)
        return examples, cosines.clip(-1, 1)

    def cite(self, example: int) -> Text | int | None:
        """Return an example's text, or else its index. For -1, return None."""
        if example < 0:
            return None
        text = self.texts[example]
        return int(self.indices[example]) if text is None else text

    def _neighbours(
        self, queries: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the nearest examples, their cosines, and their shares of a weight."""
        shortlist = np.concatenate(
            [self._shortlist(queries[part]) for part in self._runs(len(queries))]
        )
        cosines = (self._unit_vectors[shortlist] @ queries[..., None])[..., 0]
        order = np.argsort(-cosines, axis=1)[:, : _N_NEIGHBOURS + 1]
        neighbours = np.take_along_axis(shortlist, order, axis=1)
        cosines = np.take_along_axis(cosines, order, axis=1)
        left_out = cosines[:, -1:] if len(self) > _N_NEIGHBOURS else -np.inf
        return neighbours, cosines, ((cosines - left_out) / _FADE).clip(max=1)

    def _shortlist(self, queries: np.ndarray) -> np.ndarray:
        if len(self) <= _SHORTLIST:
            return np.tile(np.arange(len(self)), (len(queries), 1))
        axes, coordinates = self._principal_components
        scores = (queries if axes is None else queries @ axes) @ coordinates
        order = np.argpartition(scores, -_SHORTLIST, axis=1)
        return order[:, -_SHORTLIST:].copy()  # A view would keep every pair in memory.

    def _runs(self, n_texts: int) -> list[slice]:
        size = 1 + _PAIRS_PER_RUN // len(self)
        return [slice(start, start + size) for start in range(0, n_texts or 1, size)]

    def _directions(self, vectors: np.ndarray) -> np.ndarray:
        centred = vectors.astype(np.float32) - self._centre
        norms = np.linalg.norm(centred, axis=1, keepdims=True)
        return centred / norms.clip(min=_LEAST_NORM)

    @cached_property
    def _centre(self) -> np.ndarray:
        total = self.vectors.sum(axis=0, dtype=np.float64)
        return (total / max(len(self), 1)).astype(np.float32)

    @cached_property
    def _unit_vectors(self) -> np.ndarray:
        return self._directions(self.vectors)

    @cached_property
    def _principal_components(self) -> tuple[np.ndarray | None, np.ndarray]:
        """The axes, if there are many examples, and each one's coordinates on them."""
        vectors = self._unit_vectors
        if len(self) < _MANY_EXAMPLES or vectors.shape[1] <= _N_COMPONENTS:
            return None, vectors.T
        _, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
        axes = axes[:, -_N_COMPONENTS:].astype(np.float32)
        return axes, axes.T @ vectors.T

    @cached_property
    def _members(self) -> Sets:
        """The examples of each label."""
        examples, labels = self.labels.members(exact := np.flatnonzero(self.is_exact))
        return Sets.of_pairs(labels, exact[examples], self.n_labels)

    @cached_property
    def _spellings(self) -> tuple[NgramIndex, np.ndarray, np.ndarray]:
        """An index of the texts by label, those labels, and where each one's start."""
        labels, examples = self._members.members(np.arange(self.n_labels))
        has_text = np.array([text is not None for text in self.texts], bool)[examples]
        texts = [as_string(self.texts[one]) for one in examples[has_text].tolist()]
        labels, starts = np.unique(labels[has_text], return_index=True)
        return NgramIndex(texts), labels, starts
