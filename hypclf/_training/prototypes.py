"""What the untrained encoder knows of the labels, and a head that starts from it.

A label's prototype is the direction of its texts' mean vector, seen from the mean of
all texts. A head whose weights are the prototypes classifies before its first step.
"""

import math
from dataclasses import dataclass, replace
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
from .callbacks import progress_bar
from .self_training import Assignment

# The most texts of one label that are used to place it.
ROWS_PER_LABEL = 32
# A label's name counts as this many of its texts. It counts less where the names'
# mean cosine with the texts is under the second number, as with names like "L17".
_ROWS_PER_NAME, _TELLING_COSINE = 3.0, 0.2

# The part of the names' mean vector that texts have too. The rest marks short phrases.
_SHARED_WITH_TEXTS = 0.25

# What a class borrows from its ancestors, beside 1 for its own direction.
_BORROWED = 0.35
# A starting logit is a cosine times a sharpness in this range.
_SHARPNESS_RANGE = (1.0, 25.0)
# It is this where classes have too few rows to leave any out.
_SHARPNESS_OF_NAMES = 20.0
# The sharpness is fitted to this many rows, or fewer if they have too many logits.
_ROWS_FOR_SHARPNESS, _LOGITS_FOR_SHARPNESS = 2000, 2**23


class _Sample(NamedTuple):
    """Some training rows, whose vectors lie about 1 from ``origin``."""

    examples: Examples
    rows: np.ndarray  # their positions among all the training rows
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
    verbose: int = 0
    rows_per_label: int = ROWS_PER_LABEL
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
        anchors = self._place(self._sample.examples)
        if self._assignment is None:
            return anchors
        masses = row_norms(self._sums(self._sample.examples))
        return self._assignment.refine(anchors, masses, self._trust)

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

    def start(self, head: Head, prior: np.ndarray) -> None:
        """Make the head score a text by each label's likeness and prior logit."""
        root_width = math.sqrt(len(self._sample.center))
        head.center.copy_(torch.from_numpy(self._sample.center))
        head.spread.fill_(self._sample.radius / root_width)
        scale = self._sharpness() / root_width
        head.start_from(torch.from_numpy(self.vectors) * scale, torch.from_numpy(prior))

    def training_rows(self) -> Examples:
        """Return the rows with exact labels, and those of the others that can teach."""
        examples, is_exact = self.examples, self.examples.targets.is_exact
        if self._assignment is None:
            return examples if is_exact.all() else examples[is_exact]
        n_exact = examples.targets.memberships.sum(axis=0)
        chosen, targets = self._assignment.choose(
            self.vectors, self._trust, n_exact, self.rng
        )
        exact = np.flatnonzero(is_exact)
        if is_mostly_guessed := len(chosen) > len(exact):
            exact = np.tile(exact, 2)  # Such a fit has half the epochs.
        return replace(
            examples[np.append(exact, self._sample.rows[chosen])],
            targets=examples.targets[exact].followed_by(targets),
            is_mostly_guessed=is_mostly_guessed,
        )

    def _encode(self, phrases: list[str] | None) -> np.ndarray | None:
        if self.encoder is None or phrases is None:
            return None
        return encode_texts(self.encoder, phrases, self.runtime)[0]

    @cached_property
    def _sample(self) -> _Sample:
        """Some rows of each label, and all those with no exact label, scaled."""
        targets = self.examples.targets
        weighty = self.rng.permutation(np.flatnonzero(self.examples.weights))
        members = targets[weighty].memberships.tocsc()
        by_label = np.split(members.indices, members.indptr[1:-1])
        is_chosen = ~targets.is_exact[weighty]
        is_chosen[:1] = True
        for own in by_label:
            is_chosen[own[: self.rows_per_label]] = True
        examples = self.examples[weighty[is_chosen]]
        rows: Any = examples.inputs
        if self.encoder is not None and isinstance(rows, TokenTable):
            with progress_bar(self.verbose, desc="encoding", total=1) as bar:
                rows = encode_tokens(self.encoder, rows, self.runtime, bar.update)

        rows = rows.astype(np.float64)
        # One common class may fill the other rows, and would then lie at the centre.
        is_covered = np.mean(np.diff(members.indptr) > 0) >= 0.5
        is_exact = examples.targets.is_exact
        center, radius = self._frame(
            rows[is_exact] if is_covered and not is_exact.all() else rows
        )
        origin = center
        if not scipy.sparse.issparse(rows):
            rows, origin = np.subtract(rows, center, out=rows), np.zeros_like(center)
        if radius is None:
            squares = row_norms(rows, squared=True) - (
                2 * rows @ origin - origin @ origin
            )
            radius = math.sqrt(squares.mean()) if squares.sum() > 0 else 1.0
        if self.encoder is None:
            rows /= radius
        elif len(rows):
            rows = normalize(rows, copy=False)
        scaled = replace(examples, inputs=rows.astype(np.float32))
        origin = (origin / radius).astype(np.float32)
        return _Sample(scaled, weighty[is_chosen], origin, center, radius)

    def _frame(self, rows: Any) -> tuple[np.ndarray, float | None]:
        """Return the centre of the texts, and their radius if that is known."""
        # A few rows may all be of one class, and the names then stand in for the rest.
        n_labels = self.examples.targets.memberships.shape[1]
        if rows.shape[0] < n_labels and self.phrase_vectors is not None:
            stand_ins = _SHARED_WITH_TEXTS * self.phrase_vectors
            rows = np.vstack([rows, stand_ins], dtype=np.float64)
        return np.asarray(rows.mean(axis=0)).ravel(), None

    @cached_property
    def _assignment(self) -> Assignment | None:
        examples = self.examples
        if examples.targets.is_exact[examples.weights > 0].all():
            return None
        return Assignment(self._sample.examples, self._sample.origin)

    @cached_property
    def _trust(self) -> float:
        assert self._assignment is not None
        return self._assignment.measure_trust(
            self._place(self._sample.examples), self.rng
        )

    def _place(self, examples: Examples) -> np.ndarray:
        """Return the labels' unit vectors, going by these rows' exact labels."""
        # All is in float32 and in place, as the result is as large as the head.
        sums = self._sums(examples)
        if self._ancestry is None:
            return normalize(sums, copy=False)
        members, shares, names = self._ancestry
        nodes = members @ sums
        if names is not None and self.phrase_vectors is not None:
            names = normalize(names - self.phrase_vectors.mean(axis=0))
            nodes += self._name_weights(nodes, names) * names
        nodes, sums = normalize(nodes, copy=False), normalize(sums, copy=False)
        for rows in gen_batches(len(sums), 1 + 2**22 // sums.shape[1]):
            sums[rows] += _BORROWED * shares[rows] @ nodes
        return normalize(sums, copy=False)

    def _sums(self, examples: Examples) -> np.ndarray:
        """Add up each label's rows and its name."""
        sums = self._row_sums(examples)
        if self.phrase_vectors is not None:
            names = normalize(self.phrase_vectors - self.phrase_vectors.mean(axis=0))
            sums += self._name_weights(sums, names) * names
        return sums

    def _row_sums(self, examples: Examples) -> np.ndarray:
        members = examples.targets.memberships.astype(np.float32)
        sums = safe_sparse_dot(members.T.tocsr(), examples.inputs, dense_output=True)
        counts, origin = map(torch.tensor, (members.sum(axis=0), self._sample.origin))
        torch.from_numpy(sums).addr_(counts, origin, alpha=-1)
        return sums

    @staticmethod
    def _name_weights(sums: np.ndarray, names: np.ndarray) -> np.ndarray:
        """Return (n, 1): how many rows each name counts as."""
        has_rows = sums.any(axis=1)
        cosine = (normalize(sums) * names).sum() / max(has_rows.sum(), 1)
        telling = np.clip(cosine / _TELLING_COSINE, 0, 1)
        return (
            _ROWS_PER_NAME * np.where(has_rows, telling, 1).astype(np.float32)[:, None]
        )

    def _sharpness(self) -> float:
        """Return the scale at which prototypes best predict rows that they left out."""
        sample, origin = self._sample.examples, self._sample.origin
        sample = sample[sample.targets.is_exact]
        prior = torch.from_numpy(sample.targets.prior_logits(np.ones(len(sample))))
        if len(sample) < 2 * len(prior):
            return _SHARPNESS_OF_NAMES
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
