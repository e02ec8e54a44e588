"""What the untrained encoder already knows of the labels, and a head that starts there."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from scipy.special import logit
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from hypclf._nn.heads import Head
from hypclf._nn.tokens import TokenTable
from hypclf._training.batches import Examples
from hypclf._training.inference import Vectorizer

# The texts of each label that are encoded to place it, where the encoder is trained.
_ROWS_PER_LABEL = 32
# A starting logit is this times the cosine between the text and the prototype.
_SHARPNESS, _MULTILABEL_SHARPNESS = 12.0, 4.0
_NAME_ROWS = None


class _Survey(NamedTuple):
    center: np.ndarray  # (n_features,)
    spread: float  # the root mean square of a centred feature
    means: np.ndarray  # (n_labels, n_features), of rows with a mean square norm of 1
    counts: np.ndarray  # (n_labels,) the rows behind each mean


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
    def phrase_vectors(self) -> np.ndarray | None:
        """The encoder's vector for each label's description or name."""
        if self.vectorizer is None or self.phrases is None:
            return None
        return self.vectorizer(self.phrases)[0]

    @cached_property
    def vectors(self) -> np.ndarray:
        """A unit vector for each label."""
        _, _, means, counts = self._survey
        if self.phrase_vectors is not None:
            names = normalize(self.phrase_vectors - self.phrase_vectors.mean(axis=0))
            means = shrink_toward(names, means, counts)
        return normalize(means)

    def start(self, head: Head) -> None:
        """Make the head score a text by its likeness to each prototype."""
        center, spread, _, _ = self._survey
        head.center.copy_(torch.from_numpy(center))
        head.spread.fill_(spread)

        targets, weights = self.examples.targets, self.examples.weights
        mass = self.memberships.T @ weights
        prior = (mass + 0.5) / (weights.sum() + 1)
        multilabel = targets.ndim == 2
        sharpness = _MULTILABEL_SHARPNESS if multilabel else _SHARPNESS
        head.start_from(
            torch.from_numpy(self.vectors * sharpness / math.sqrt(len(center))),
            torch.from_numpy(logit(prior) if multilabel else np.log(prior)),
        )

    @cached_property
    def _survey(self) -> _Survey:
        examples = self.examples[np.flatnonzero(self.examples.weights)]
        if isinstance(examples.table, TokenTable):
            assert self.vectorizer is not None
            examples = examples[self._sample(examples.targets)]
            features = self.vectorizer.from_tokens(examples.table, examples.rows)
        else:
            features = examples.table[examples.rows]

        center = np.asarray(features.mean(axis=0, dtype=np.float64)).ravel()
        if scipy.sparse.issparse(features):  # Centring would make it dense.
            origin = center
            variance = row_norms(features, squared=True).mean() - center @ center
        else:
            features, origin = features - center.astype(features.dtype), 0 * center
            variance = row_norms(features, squared=True).mean()
        radius = math.sqrt(variance) if variance > 0 else 1.0
        rows = normalize(features) if self.scaling == "rows" else features / radius

        members = _memberships(examples.targets, self.n_labels)
        counts = members.sum(axis=0)
        sums = safe_sparse_dot(members.T.astype(rows.dtype), rows, dense_output=True)
        means = (sums - np.outer(counts, origin / radius)) / counts.clip(min=1)[:, None]
        return _Survey(center, radius / math.sqrt(len(center)), means, counts)

    def _sample(self, targets: np.ndarray) -> np.ndarray:
        order = self.rng.permutation(len(targets))
        members = _memberships(targets[order], self.n_labels).tocsc()
        by_label = np.split(members.indices, members.indptr[1:-1])
        return order[np.unique(np.concatenate([r[:_ROWS_PER_LABEL] for r in by_label]))]


def shrink_toward(
    names: np.ndarray, means: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return the empirical Bayes estimate of each label's mean, given its name.

    The true means are taken to be one multiple of the names' unit vectors, plus a
    residual. A mean of n unit rows adds noise of variance 1 / n to that. So names that
    say nothing of the texts get no weight, and a label with few rows leans on its name.
    """
    if _NAME_ROWS is not None:
        return means * counts[:, None] + _NAME_ROWS * names
    seen = counts > 0
    expected = names * max((means * names).sum(axis=1)[seen].mean(), 0)
    residuals = means - expected
    excess = row_norms(residuals[seen], squared=True) - 1 / counts[seen]
    signal = counts * max(excess.mean(), 0.01)
    return expected + residuals * (signal / (signal + 1))[:, None]


def _memberships(targets: np.ndarray, n_labels: int) -> scipy.sparse.csr_array:
    if targets.ndim == 2:
        return scipy.sparse.csr_array(targets).astype(np.float32)
    return scipy.sparse.eye_array(n_labels, format="csr", dtype=np.float32)[targets]
