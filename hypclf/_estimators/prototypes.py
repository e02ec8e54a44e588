"""What the untrained encoder knows of the labels, and a head that starts from it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from scipy.optimize import minimize_scalar
from scipy.special import logit
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from hypclf._nn.heads import Head
from hypclf._nn.losses import cross_entropy
from hypclf._nn.tokens import TokenTable
from hypclf._training.batches import Examples
from hypclf._training.inference import Vectorizer

# The most texts of one label that are used to place it.
_ROWS_PER_LABEL = 32
# A label's name counts as this many of its texts. It counts less where the names'
# mean cosine with the texts is under the second number, as with names like "L17".
_ROWS_PER_NAME, _TELLING_COSINE = 3.0, 0.2
# A starting logit is a cosine times a sharpness in this range, fitted to some rows.
_SHARPNESS_RANGE, _ROWS_FOR_SHARPNESS = (1.0, 25.0), 2000


class _Sample(NamedTuple):
    """Some training rows, scaled to a mean square distance of 1 from ``origin``."""

    rows: Any  # (n_rows, n_features). Sparse ones cannot be centred, hence the origin.
    origin: np.ndarray
    targets: np.ndarray
    center: np.ndarray  # the mean of the features as they were
    radius: float  # and their root mean square distance from it


@dataclass
class Prototypes:
    """One vector for each label, from its training rows and its name or description.

    Nothing is encoded until it is asked for.
    """

    examples: Examples
    n_labels: int
    vectorizer: Vectorizer | None
    phrases: list[str] | None
    rng: np.random.RandomState

    @property
    def scaling(self) -> str:
        """How a head scales features. A transformer's norms drift as it trains."""
        return "overall" if self.vectorizer is None else "rows"

    @cached_property
    def memberships(self) -> scipy.sparse.csr_array:
        """The 0/1 matrix of the training rows' labels."""
        return _memberships(self.examples.targets, self.n_labels)

    @cached_property
    def prior_logits(self) -> torch.Tensor:
        """The logits that give each label its share of the training rows."""
        return self._prior_of(self.examples.targets, self.examples.weights)

    @cached_property
    def phrase_vectors(self) -> np.ndarray | None:
        """The encoder's vector for each label's description or name."""
        if self.vectorizer is None or self.phrases is None:
            return None
        return self.vectorizer(self.phrases)[0]

    @cached_property
    def vectors(self) -> np.ndarray:
        """A unit vector for each label."""
        return self._place(np.arange(len(self._sample.targets)))

    def start(self, head: Head) -> None:
        """Make the head score a text by each label's likeness and prior."""
        root_width = math.sqrt(len(self._sample.center))
        head.center.copy_(torch.from_numpy(self._sample.center))
        head.spread.fill_(self._sample.radius / root_width)
        head.start_from(
            torch.from_numpy(self.vectors * self._sharpness() / root_width),
            self.prior_logits,
        )

    @cached_property
    def _sample(self) -> _Sample:
        weighty = self.rng.permutation(np.flatnonzero(self.examples.weights))
        members = self.memberships[weighty].tocsc()
        by_label = np.split(members.indices, members.indptr[1:-1])
        chosen = np.concatenate([[0], *(rows[:_ROWS_PER_LABEL] for rows in by_label)])
        examples = self.examples[weighty[np.unique(chosen)]]
        if isinstance(examples.table, TokenTable):
            assert self.vectorizer is not None
            rows: Any = self.vectorizer.from_tokens(examples.table, examples.rows)
        else:
            rows = examples.table[examples.rows]

        rows = rows.astype(np.float64)
        origin = center = np.asarray(rows.mean(axis=0)).ravel()
        if not scipy.sparse.issparse(rows):
            rows, origin = rows - center, np.zeros_like(center)
        variance = row_norms(rows, squared=True).mean() - origin @ origin
        radius = math.sqrt(variance) if variance > 0 else 1.0
        rows = normalize(rows) if self.scaling == "rows" else rows / radius
        return _Sample(rows, origin / radius, examples.targets, center, radius)

    def _place(self, index: np.ndarray) -> np.ndarray:
        """Return the labels' unit vectors, going by these rows of the sample."""
        rows, origin, targets, _, _ = self._sample
        members = _memberships(targets[index], self.n_labels)
        sums = safe_sparse_dot(members.T, rows[index], dense_output=True)
        sums = sums - np.outer(members.sum(axis=0), origin)
        if self.phrase_vectors is not None:
            names = normalize(self.phrase_vectors - self.phrase_vectors.mean(axis=0))
            cosine = (normalize(sums) * names).sum(axis=1).mean()
            sums += _ROWS_PER_NAME * np.clip(cosine / _TELLING_COSINE, 0, 1) * names
        return normalize(sums)

    def _sharpness(self) -> float:
        """Return the scale at which prototypes best predict rows that they left out."""
        rows, origin, targets, _, _ = self._sample
        left_out = np.arange(len(targets))[::4][:_ROWS_FOR_SHARPNESS]
        vectors = self._place(np.delete(np.arange(len(targets)), left_out))
        cosines = torch.from_numpy(rows[left_out] @ vectors.T - origin @ vectors.T)
        prior = self._prior_of(targets, np.ones(len(targets)))
        truth = torch.from_numpy(targets[left_out])
        truth = truth if truth.ndim == 1 else truth.double()
        return minimize_scalar(
            lambda scale: cross_entropy(scale * cosines + prior, truth).mean().item(),
            bounds=_SHARPNESS_RANGE,
        ).x

    def _prior_of(self, targets: np.ndarray, weights: np.ndarray) -> torch.Tensor:
        mass = _memberships(targets, self.n_labels).T @ weights
        prior = (mass + 0.5) / (weights.sum() + 1)
        return torch.from_numpy(np.log(prior) if targets.ndim == 1 else logit(prior))


def _memberships(targets: np.ndarray, n_labels: int) -> scipy.sparse.csr_array:
    if targets.ndim == 2:
        return scipy.sparse.csr_array(targets).astype(np.float64)
    return scipy.sparse.eye_array(n_labels, format="csr")[targets]
