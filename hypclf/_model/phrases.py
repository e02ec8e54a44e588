"""What the codebook says of each label: its name or title, synonyms and definitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from hypclf.serving import text_digests

# Among a label's phrases, the title counts as this many.
_TITLE_WEIGHT = 2


@dataclass(frozen=True, eq=False)
class Phrases:
    """The readable phrases of some labels, label by label, with each one's title first.

    Attributes
    ----------
    texts : list of str
    labels : ndarray of shape (n_phrases,)
        The position of each phrase's label.
    n_labels : int
    is_overruled : ndarray of shape (n_phrases,)
        Whether a row that was not kept had this text and another label.
    vectors : ndarray of shape (n_phrases, width), or None
        The encoder's, in float16. Files of formats 1 to 3 have none.
    """

    texts: list[str]
    labels: np.ndarray
    n_labels: int
    is_overruled: np.ndarray
    vectors: np.ndarray | None = None

    @classmethod
    def of(cls, by_label: Sequence[Sequence[str]]) -> Self:
        """Gather a list of phrases for each label."""
        texts = [text for own in by_label for text in own]
        labels = np.arange(len(by_label)).repeat([len(own) for own in by_label])
        return cls(texts, labels, len(by_label), np.zeros(len(texts), dtype=bool))

    def __len__(self) -> int:
        return len(self.texts)

    def by_label(self) -> list[list[str]]:
        """Return what `of` takes."""
        ends = np.bincount(self.labels, minlength=self.n_labels).cumsum().tolist()
        return [self.texts[start:stop] for start, stop in pairwise([0, *ends])]

    @property
    def is_title(self) -> np.ndarray:
        """Which phrases are the first of their label."""
        return np.diff(self.labels, prepend=-1) > 0

    @property
    def has_phrase(self) -> np.ndarray:
        """Which labels have any."""
        return np.bincount(self.labels, minlength=self.n_labels) > 0

    @property
    def n_per_label(self) -> float:
        """The mean number of phrases of the labels that have any, or else 1."""
        return max(len(self), 1) / max(int(self.has_phrase.sum()), 1)

    def fingerprints(self, keys: Sequence[str]) -> np.ndarray:
        """Return a hash of each phrase together with the key of its label."""
        pairs = zip((keys[label] for label in self.labels), self.texts, strict=True)
        return text_digests(pairs, ignores_case=False)

    def encoded(
        self,
        encode: Callable[[list[str]], np.ndarray],
        earlier: "Phrases | None" = None,
    ) -> Self:
        """Return the phrases with vectors. Those of earlier phrases are used again."""
        place_of: dict[str, int] = {}
        parts = []
        if earlier is not None and earlier.vectors is not None:
            place_of = {text: place for place, text in enumerate(earlier.texts)}
            parts.append(earlier.vectors)
        new = [text for text in dict.fromkeys(self.texts) if text not in place_of]
        n_earlier = sum(map(len, parts))
        place_of |= {text: n_earlier + place for place, text in enumerate(new)}
        vectors = np.concatenate([*parts, encode(new)], dtype=np.float16)
        return replace(self, vectors=vectors[[place_of[text] for text in self.texts]])

    def label_vectors(self) -> np.ndarray | None:
        """Return one vector for each label, or zeros if it has no phrase.

        It has the direction of the phrases' mean, and their usual length. So the number
        of a label's phrases says nothing of how common it is.
        """
        if self.vectors is None or not len(self):
            return None
        vectors = self.vectors.astype(np.float32)
        weights = np.where(self.is_title, _TITLE_WEIGHT, 1).astype(np.float32)
        weights /= np.bincount(self.labels, weights)[self.labels]
        cells = weights, (self.labels, np.arange(len(self)))
        shares = sparse.csr_array(cells, shape=(self.n_labels, len(self)))
        means = shares @ vectors
        lengths = np.linalg.norm(means, axis=1)
        usual = shares @ np.linalg.norm(vectors, axis=1)
        return means * (usual / np.where(lengths > 0, lengths, 1))[:, None]
