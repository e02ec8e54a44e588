"""What the untrained encoder knows of the labels, and a head that starts from it.

A label's prototype is the direction of its texts' mean vector, seen from the mean of
all texts. A head whose weights are the prototypes classifies before its first step.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from scipy.optimize import minimize_scalar
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from hypclf._model.prediction import Runtime, encode_texts, encode_tokens
from hypclf._nn.encoder import Encoder
from hypclf._nn.heads import Head
from hypclf._nn.tokens import TokenTable

from .batches import Examples

# The most texts of one label that are used to place it.
_ROWS_PER_LABEL = 32
# A label's name counts as this many of its texts. It counts less where the names'
# mean cosine with the texts is under the second number, as with names like "L17".
_ROWS_PER_NAME, _TELLING_COSINE = 3.0, 0.2

# What a class borrows from its ancestors, beside 1 for its own direction.
_BORROWED = 0.35
# A starting logit is a cosine times a sharpness in this range.
_SHARPNESS_RANGE = (1.0, 25.0)
# The sharpness is fitted to this many rows, or fewer if they have too many logits.
_ROWS_FOR_SHARPNESS, _LOGITS_FOR_SHARPNESS = 2000, 2**23


class _Sample(NamedTuple):
    """Some training rows, whose vectors lie about 1 from ``origin``."""

    examples: Examples
    origin: np.ndarray  # zero, except for sparse vectors, which cannot be centred
    center: np.ndarray  # the mean of the vectors before they were scaled
    radius: float  # and their root mean square distance from it


@dataclass
class Prototypes:
    """One vector for each label, from its training rows and its name or description.

    Nothing is encoded until it is asked for.
    """

    examples: Examples
    phrases: list[str] | None
    encoder: Encoder | None
    runtime: Runtime
    rng: np.random.RandomState
    _ancestry: tuple[Any, Any, np.ndarray | None] | None = None

    @property
    def scaling(self) -> str:
        """How a head scales features. A transformer's norms drift as it trains."""
        return "overall" if self.encoder is None else "rows"

    @cached_property
    def prior_logits(self) -> torch.Tensor:
        """The logits that give each label its share of the training rows."""
        examples = self.examples
        return torch.from_numpy(examples.targets.prior_logits(examples.weights))

    @cached_property
    def phrase_vectors(self) -> np.ndarray | None:
        """The encoder's vector for each label's description or name."""
        return self._encode(self.phrases)

    @cached_property
    def vectors(self) -> np.ndarray:
        """A unit vector for each label."""
        return self._place(self._sample.examples)

    def coordinates(self) -> np.ndarray:
        """Return the vectors in no more dimensions than labels, for clustering them."""
        if self.vectors.shape[1] <= len(self.vectors):
            return self.vectors
        variances, axes = np.linalg.eigh(np.float64(self.vectors @ self.vectors.T))
        return axes * np.sqrt(variances.clip(min=0))

    def borrow(self, members: Any, shares: Any, phrases: list[str] | None) -> None:
        """Draw each vector toward the texts and names of the label's ancestors.

        ``members``, (n_nodes, n_labels), marks the labels below each ancestor, and
        ``shares``, (n_labels, n_nodes), says how much a label takes from it.
        """
        if shares.nnz:
            self._ancestry = members, shares, self._encode(phrases)
            vars(self).pop("vectors", None)

    def start(self, head: Head, positive_weights: np.ndarray) -> None:
        """Make the head score a text by each label's likeness and prior."""
        root_width = math.sqrt(len(self._sample.center))
        head.center.copy_(torch.from_numpy(self._sample.center))
        head.spread.fill_(self._sample.radius / root_width)
        scale = self._sharpness() / root_width
        # A weight on a label's positive cases multiplies its odds.
        boosts = torch.from_numpy(positive_weights).clamp(min=1e-6).log()
        head.start_from(
            torch.from_numpy(self.vectors) * scale, self.prior_logits + boosts
        )

    def _encode(self, phrases: list[str] | None) -> np.ndarray | None:
        if self.encoder is None or phrases is None:
            return None
        return encode_texts(self.encoder, phrases, self.runtime)[0]

    @cached_property
    def _sample(self) -> _Sample:
        weighty = self.rng.permutation(np.flatnonzero(self.examples.weights))
        members = self.examples.targets[weighty].memberships.tocsc()
        by_label = np.split(members.indices, members.indptr[1:-1])
        chosen = np.concatenate([[0], *(rows[:_ROWS_PER_LABEL] for rows in by_label)])
        examples = self.examples[weighty[np.unique(chosen)]]
        rows: Any = examples.inputs
        if self.encoder is not None and isinstance(rows, TokenTable):
            rows = encode_tokens(self.encoder, rows, self.runtime)

        rows = rows.astype(np.float64)
        origin = center = np.asarray(rows.mean(axis=0)).ravel()
        if not scipy.sparse.issparse(rows):
            rows, origin = rows - center, np.zeros_like(center)
        variance = row_norms(rows, squared=True).mean() - origin @ origin
        radius = math.sqrt(variance) if variance > 0 else 1.0
        rows = normalize(rows) if self.scaling == "rows" else rows / radius
        scaled = Examples(rows.astype(np.float32), examples.targets, examples.weights)
        return _Sample(scaled, (origin / radius).astype(np.float32), center, radius)

    def _place(self, examples: Examples) -> np.ndarray:
        """Return the labels' unit vectors, going by these rows of the sample."""
        # All is in float32 and in place, as the result is as large as the head.
        members = examples.targets.memberships.astype(np.float32)
        sums = safe_sparse_dot(members.T.tocsr(), examples.inputs, dense_output=True)
        counts, origin = map(torch.tensor, (members.sum(axis=0), self._sample.origin))
        torch.from_numpy(sums).addr_(counts, origin, alpha=-1)
        self._add_names(sums, self.phrase_vectors)
        if self._ancestry is None:
            return normalize(sums, copy=False)
        members, shares, names = self._ancestry
        nodes = members @ sums
        self._add_names(nodes, names)
        nodes, sums = normalize(nodes, copy=False), normalize(sums, copy=False)
        for rows in gen_batches(len(sums), 1 + 2**22 // sums.shape[1]):
            sums[rows] += _BORROWED * shares[rows] @ nodes
        return normalize(sums, copy=False)

    def _add_names(self, sums: np.ndarray, names: np.ndarray | None) -> None:
        if names is not None and self.phrase_vectors is not None:
            names = normalize(names - self.phrase_vectors.mean(axis=0))
            cosine = (normalize(sums) * names).sum(axis=1).mean()
            sums += _ROWS_PER_NAME * np.clip(cosine / _TELLING_COSINE, 0, 1) * names

    def _sharpness(self) -> float:
        """Return the scale at which prototypes best predict rows that they left out."""
        sample, origin = self._sample.examples, self._sample.origin
        prior = torch.from_numpy(sample.targets.prior_logits(np.ones(len(sample))))
        n_rows = min(_ROWS_FOR_SHARPNESS, 1 + _LOGITS_FOR_SHARPNESS // len(prior))
        rows = np.arange(len(sample))
        left_out = sample[rows[::4][:n_rows]]
        vectors = self._place(sample[np.delete(rows, rows[::4][:n_rows])])
        cosines = torch.from_numpy(left_out.inputs @ vectors.T - vectors @ origin)
        truth = left_out.loss_targets()
        return minimize_scalar(
            lambda scale: truth.cross_entropy(scale * cosines + prior).mean().item(),
            bounds=_SHARPNESS_RANGE,
        ).x
