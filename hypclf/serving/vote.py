"""The vote of a text's nearest examples, blended with the head's logits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .examples import ExampleIndex
from .texts import Text

# The head and the vote multiply, as two estimates of one probability. This is added to
# every vote, since a label that no neighbour has may still be right.
_SMOOTHING = 0.15


class Blend(NamedTuple):
    """The weight of each term in a label's logit."""

    head: float
    neighbours: float
    ngrams: float

    def __call__(
        self, logits: np.ndarray, neighbours: np.ndarray | int, ngrams: np.ndarray | int
    ) -> np.ndarray:
        """Add up the terms, and give each text the total odds that it had.

        So where a text has several labels, the vote says which, and the head how many.
        """
        blended = (
            self.head * logits + self.neighbours * neighbours + self.ngrams * ngrams
        )
        return blended + (_logsumexp(logits) - _logsumexp(blended))


def _logsumexp(logits: np.ndarray) -> np.ndarray:
    top = logits.max(axis=1, keepdims=True)
    return top + np.log(np.exp(logits - top).sum(axis=1, keepdims=True))


def neighbour_term(examples: ExampleIndex, vectors: np.ndarray) -> np.ndarray:
    """Return the log of each label's smoothed vote, less that of no vote."""
    return np.log1p(examples.votes(vectors).clip(min=0) / _SMOOTHING)


class Vote(NamedTuple):
    """The examples that vote, and how much they count."""

    examples: ExampleIndex
    blend: Blend

    def __call__(
        self, logits: np.ndarray, vectors: np.ndarray, texts: Sequence[Text] | None
    ) -> np.ndarray:
        """Return the blended logits."""
        examples, blend = self
        neighbours = neighbour_term(examples, vectors) if blend.neighbours else 0
        ngrams = examples.ngram_cosines(texts) if blend.ngrams and texts else 0
        return blend(logits, neighbours, ngrams)
