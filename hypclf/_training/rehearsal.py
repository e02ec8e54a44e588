"""Changing a head while it goes on answering as it did for the rows of its past.

A model keeps no rows. Vectors that are drawn from the label model stand in for them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit, logsumexp, softmax
from sklearn.preprocessing import normalize
from torch import nn

from hypclf._label_model.belief import Belief
from hypclf._label_model.regression import Problem, solve
from hypclf._label_model.several import Competition
from hypclf._label_model.vectors import Vectors, row_chunks
from hypclf._model.model import Model

from .frame import add_to_layer, head_logits, linearise, read_layer

# Only so many labels, and so many features of each, change in one correction.
MAX_LABELS, _MAX_FEATURES = 1024, 2048
# Draws come from the labels that change and their neighbours: at least this many.
_FEWEST_SOURCES = 256
# About this many draws come from the labels that change, and as many from the others.
N_DRAWS = 4096
# A head is made linear on about so many draws, and at most so many for each label.
_DRAWS_TO_LINEARISE, _MOST_DRAWS_EACH = 1024, 32


class Lesson(NamedTuple):
    """Some vectors, with the probabilities that the head should give them."""

    vectors: np.ndarray  # dense, in the head's frame
    logits: np.ndarray  # the head's, calibrated
    targets: np.ndarray
    # How much more common each class is among these rows than the head takes it to be,
    # as a log. The head is not to learn that.
    log_excess: np.ndarray | float = 0.0


@dataclass(frozen=True, eq=False)
class Memory:
    """A model, and the belief that stands for its rows."""

    model: Model
    belief: Belief
    rng: np.random.Generator

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """Return the calibrated logits, before competition, of vectors in the frame."""
        logits = head_logits(self.model.network.head, vectors)
        return logits / np.float32(self.model.rule.temperature)

    @property
    def competition(self) -> Competition | None:
        """How a multi-label model's scores become its logits; None for any other."""
        if not self.model.labels.multilabel:
            return None
        if (competition := self.model.network.head.competition) is None:
            return Competition(0.0, 0.0)
        return Competition(*competition.tolist())

    def proba(self, scores: np.ndarray) -> np.ndarray:
        """Turn `logits` into probabilities."""
        if self.competition is None:
            return softmax(scores, axis=1)
        return expit(self.competition.logits(scores))

    def chunks(self, n_rows: int) -> Iterable[slice]:
        """Cut rows into runs whose vectors and logits take little memory."""
        return row_chunks(n_rows, max(self.belief.statistics.means.shape))

    def draws(self, groups: np.ndarray) -> Iterator[np.ndarray]:
        """Yield a new vector of each of these groups, a chunk at a time."""
        for part in self.chunks(len(groups)):
            vectors = self.belief.draw(groups[part], self.rng)
            is_on_sphere = self.model.network.head.scaling == "rows"
            yield normalize(vectors, copy=False) if is_on_sphere else vectors

    def sources(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Choose the groups to draw from, around some labels, and weigh each draw."""
        masses = self.belief.masses
        nearness = np.append(self.belief.nearness(labels).max(axis=0), np.inf)
        nearness[labels] = -np.inf
        n_others = min(
            max(_FEWEST_SOURCES - len(labels), len(labels)), len(masses) - len(labels)
        )
        others = np.argsort(-nearness)[:n_others]
        others = others[masses[others] > 0]
        groups = np.concatenate(
            [
                own.repeat(-(-N_DRAWS // len(own)))
                for own in (labels, others)
                if len(own)
            ]
        )
        return groups, masses[groups] / np.bincount(groups)[groups]

    def sharpness(self, labels: np.ndarray) -> float:
        """Return how much the logits of some labels change with their discriminant."""
        groups = self.rng.choice(labels, N_DRAWS // 8)
        products = squares = 0.0
        for vectors in self.draws(groups):
            scores = self.belief.discriminant.scores(Vectors.of(vectors))[:, labels]
            logits = self.logits(vectors)[:, labels]
            scores -= scores.mean(axis=1, keepdims=True)
            scores -= scores.mean(axis=0)
            products += float(np.vdot(scores, logits))
            squares += float(np.vdot(scores, scores))
        return max(products / squares, 0.0) if squares > 0 else 0.0

    def linearise(
        self,
        labels: np.ndarray,
        coefficients: sparse.csr_array,
        *,
        first_parts: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Do as `frame.linearise`, on average over some draws of each of the labels."""
        n_draws = np.clip(_DRAWS_TO_LINEARISE // len(labels), 1, _MOST_DRAWS_EACH)
        head, means = self.model.network.head, self.belief.means[labels]
        weights, biases = np.zeros_like(means), np.zeros(len(labels), np.float32)
        for _ in range(n_draws):
            points = np.vstack(list(self.draws(labels))) if n_draws > 1 else means
            found = linearise(head, points, coefficients, first_parts=first_parts)
            weights += found[0] / int(n_draws)
            biases += found[1] / int(n_draws)
        return weights, biases

    def linear_layer(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and biases of the calibrated logits' linear part."""
        weights, biases = read_layer(self._linear)
        temperature = np.float32(self.model.rule.temperature)
        return weights / temperature, biases / temperature

    def add(
        self, labels: np.ndarray | slice, weights: np.ndarray, biases: np.ndarray
    ) -> None:
        """Add a linear function to some labels' calibrated logits."""
        temperature = np.float32(self.model.rule.temperature)
        add_to_layer(self._linear, labels, temperature * weights, temperature * biases)

    @property
    def _linear(self) -> nn.Linear:
        assert self.model.network.head.linear is not None
        return self.model.network.head.linear


class Correction:
    """A linear change to some labels' logits, which is fitted to lessons."""

    def __init__(
        self,
        memory: Memory,
        labels: np.ndarray,
        lessons: Iterable[Lesson],
        precisions: np.ndarray,
        new_rows: Vectors | None = None,
    ) -> None:
        self.memory, self.labels, self.precisions = memory, labels, precisions
        self.columns = _telling_columns(memory.belief.means[labels], new_rows)
        # In these coordinates the rows' noise is round, with a variance of 1.
        root = linalg.cholesky(memory.belief.noise_covariance(self.columns), lower=True)
        self.whitening = linalg.inv(root).astype(np.float32)

        parts = zip(*(self._cut_down(lesson) for lesson in lessons), strict=True)
        features, logits, others, targets = map(np.concatenate, parts)
        self.problem = Problem(features, logits, others, targets, memory.competition)

    def apply(self, row_weights: np.ndarray) -> None:
        """Change the head, given the weight of each row of the lessons."""
        change = solve(self.problem, row_weights, self.precisions)
        weights = np.zeros((len(change), self.memory.belief.means.shape[1]), np.float32)
        weights[:, self.columns] = change[:, :-1] @ self.whitening
        self.memory.add(self.labels, weights, change[:, -1])

    def _cut_down(self, lesson: Lesson) -> tuple[np.ndarray, ...]:
        """Keep of a lesson only what concerns the labels that change."""
        features = lesson.vectors[:, self.columns] @ self.whitening.T
        features = np.pad(features, [(0, 0), (0, 1)], constant_values=1)
        is_other = np.ones(lesson.logits.shape[1], dtype=bool)
        is_other[self.labels] = False
        adjusted = lesson.logits + lesson.log_excess
        return (
            features,
            adjusted[:, self.labels],
            logsumexp(np.where(is_other, adjusted, -np.inf), axis=1),
            lesson.targets[:, self.labels].astype(np.float32),
        )


def _telling_columns(means: np.ndarray, new_rows: Vectors | None) -> np.ndarray:
    """Return all the features, or of wide ones those that matter most here."""
    energy = np.square(means).sum(axis=0)
    if len(energy) <= _MAX_FEATURES:
        return np.arange(len(energy))
    if new_rows is not None:
        energy += sparse.csr_array(new_rows.matrix).power(2).sum(axis=0)
    return np.sort(np.argsort(-energy)[:_MAX_FEATURES])
