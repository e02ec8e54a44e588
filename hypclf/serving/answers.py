"""From a head's logits to the answer, for an estimator and an exported folder alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Sets, find
from .texts import Text
from .vote import Vote

# Keeps the logit of a probability of 0 or 1 finite, and beyond any that a head gives.
_MAX_LOGIT = 1e4
# A known text's label leads, or passes its threshold, by this much. Labels are noisy,
# so it gets no more certainty than that.
KNOWN_MARGIN = 0.01


def logit(proba: np.ndarray) -> np.ndarray:
    """Return the log-odds of some probabilities, finite even for 0 and 1."""
    with np.errstate(divide="ignore"):
        return (np.log(proba) - np.log1p(-proba)).clip(-_MAX_LOGIT, _MAX_LOGIT)


class Answers(NamedTuple):
    """What a model says of some texts."""

    logits: np.ndarray  # (n, n_labels), calibrated
    # With several labels a text, the same shape: above 0 just where a label is given.
    margins: np.ndarray | None = None

    def proba(self) -> np.ndarray:
        """Return each label's probability."""
        if self.margins is not None:
            with np.errstate(over="ignore"):
                return 1 / (1 + np.exp(-self.logits))
        odds = np.exp(self.logits - self.logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


class Thresholds(NamedTuple):
    """Which labels a text is given, where it may have several."""

    values: np.ndarray  # (n_labels,): probabilities
    implied: np.ndarray  # (2, n): labels, and ancestors that they bring
    at_least_one: bool  # whether a text with no label gets its likeliest

    def margins(self, logits: np.ndarray) -> np.ndarray:
        """Return scores that are above 0 just where a label is given."""
        margins = logits - logit(self.values).astype(logits.dtype)
        if self.at_least_one:
            rows = np.flatnonzero(margins.max(axis=1) <= 0)
            labels = np.where(self.values < 1, logits[rows], -np.inf).argmax(axis=1)
            margins[rows, labels] = np.finfo(np.float32).eps
        labels, ancestors = self.implied
        np.maximum.at(margins.T, ancestors, margins.T[labels])
        return margins


class Remap(NamedTuple):
    """Labels that were renamed, merged or dropped since the model was fitted."""

    parts: Sets  # for each label, the fitted labels that it consists of
    # Those of the fitted labels. They decide, unless the user has set others since.
    thresholds: Thresholds | None

    def logits(self, logits: np.ndarray) -> np.ndarray:
        """Give each label the sum of its parts' odds."""
        return self._pool(np.logaddexp, logits)

    def margins(self, logits: np.ndarray) -> np.ndarray:
        """Give a label wherever any of its parts would have been given."""
        assert self.thresholds is not None
        return self._pool(np.maximum, self.thresholds.margins(logits))

    def _pool(self, combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        starts = self.parts.indptr[:-1]
        return combine.reduceat(values[:, self.parts.indices], starts, axis=1)


class KnownTexts(NamedTuple):
    """The latest labels of some texts. Texts share sets, since those can be large."""

    digests: np.ndarray  # (n_texts,), sorted
    sets: Sets
    # For each text, the set of its labels. With one label a text, it has one of them.
    labels: np.ndarray
    unjudged: np.ndarray  # and the set of those that are neither given nor ruled out

    def impose(
        self, answers: Answers, digests: np.ndarray, cutoffs: np.ndarray
    ) -> None:
        """Change the answers in place, just enough to give each known text its label.

        ``cutoffs`` are the logits of the thresholds, for several labels a text.
        """
        rows, texts = find(digests, self.digests)
        logits = answers.logits[rows]
        has = self.sets.to_mask(self.labels[texts], logits.shape[1])
        if answers.margins is None:
            best = np.where(has, logits, -np.inf).argmax(axis=1)
            floor = np.where(has, -np.inf, logits).max(axis=1) + KNOWN_MARGIN
            answers.logits[rows, best] = np.maximum(answers.logits[rows, best], floor)
            return

        lacks = ~has & ~self.sets.to_mask(self.unjudged[texts], logits.shape[1])
        floors = np.where(has, KNOWN_MARGIN, -np.inf)
        ceilings = np.where(lacks, -KNOWN_MARGIN, np.inf)
        answers.logits[rows] = logits.clip(cutoffs + floors, cutoffs + ceilings)
        answers.margins[rows] = answers.margins[rows].clip(floors, ceilings)


class Answerer(NamedTuple):
    """All the steps that follow the head, in their order. Most models lack some."""

    vote: Vote | None
    temperature: float
    remap: Remap | None
    thresholds: Thresholds | None
    known: KnownTexts | None

    @property
    def has_steps(self) -> bool:
        """Whether it changes any probability of the calibrated head."""
        return any(step is not None for step in (self.vote, self.remap, self.known))

    def __call__(
        self,
        logits: np.ndarray,
        vectors: np.ndarray,
        texts: Sequence[Text] | None = None,
        digests: np.ndarray | None = None,
    ) -> Answers:
        """Answer for some texts. Without digests, none of them is known."""
        if self.vote is not None:
            logits = self.vote(logits, vectors, texts)
        logits, margins = logits / np.float32(self.temperature), None
        if self.remap is not None:
            if self.remap.thresholds is not None:
                margins = self.remap.margins(logits)
            logits = self.remap.logits(logits)
        if self.thresholds is not None and margins is None:
            margins = self.thresholds.margins(logits)

        answers = Answers(logits, margins)
        if self.known is not None and digests is not None:
            cutoffs = np.empty(0)
            if self.thresholds is not None:
                cutoffs = logit(self.thresholds.values)
            self.known.impose(answers, digests, cutoffs)
        return answers
