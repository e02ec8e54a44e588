"""Compare texts by their spelling: the cosine of TF-IDF on character 4-grams.

This finds the rare words, codes and misspellings that an encoder blurs.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .arrays import Sets, find

_N = 4
# Only the start of a long text is compared. Its cosine with anything is low anyway.
_MAX_CHARACTERS = 512
# An n-gram that more texts have tells them apart little, and would take most of a
# search's time. It counts only towards a text's length.
_MAX_POSTINGS = 1000
_HASH_BASE = np.uint32(0x9E3779B1)  # odd, with its bits well mixed


class NgramIndex:
    """An inverted index of some texts.

    Examples
    --------
    >>> NgramIndex(["roof repair", "bakery"]).cosines(["Roof repair", "x"]).round(2)
    array([[1., 0.],
           [0., 0.]])
    """

    def __init__(self, texts: Sequence[str]) -> None:
        owners, ngrams = _ngrams(texts)
        self._ngrams, terms, counts = np.unique(
            ngrams, return_inverse=True, return_counts=True
        )
        self._n_texts = len(texts)
        self._squared_idf = np.square(1 + np.log((1 + len(texts)) / (1 + counts)))
        self._inverse_norms = self._inverse_norms_of(owners, terms, len(texts))
        is_rare = counts[terms] <= _MAX_POSTINGS
        self._postings = Sets.of_pairs(terms[is_rare], owners[is_rare], len(counts))

    def cosines(self, texts: Sequence[str]) -> np.ndarray:
        """Return each text's cosine with each of the index's: (n, n_texts)."""
        owners, ngrams = _ngrams(texts)
        found, terms = find(ngrams, self._ngrams)
        owners = owners[found]
        inverse_norms = self._inverse_norms_of(owners, terms, len(texts))
        values = self._squared_idf[terms] * inverse_norms[owners]

        places, matches = self._postings.members(terms)
        sums = np.bincount(
            owners[places] * self._n_texts + matches,
            values[places] * self._inverse_norms[matches],
            len(texts) * self._n_texts,
        )
        return sums.reshape(len(texts), self._n_texts)

    def _inverse_norms_of(
        self, owners: np.ndarray, terms: np.ndarray, n_texts: int
    ) -> np.ndarray:
        squares = np.bincount(owners, self._squared_idf[terms], n_texts)
        return squares.clip(min=1) ** -0.5


def _ngrams(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """List each text's distinct n-grams: the text's position, and the n-gram's hash."""
    padded = [f" {' '.join(text[:_MAX_CHARACTERS].lower().split())} " for text in texts]
    letters = np.frombuffer("".join(padded).encode("utf-32-le"), "<u4")
    owners = np.arange(len(texts)).repeat([len(text) for text in padded])
    n_starts = max(len(letters) - _N + 1, 0)
    hashes = np.zeros(n_starts, np.uint32)
    for offset in range(_N):
        hashes = hashes * _HASH_BASE + letters[offset : offset + n_starts]
    is_within_a_text = owners[:n_starts] == owners[_N - 1 :]
    pairs = np.sort((owners[:n_starts] << 32 | hashes)[is_within_a_text])
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return pairs >> 32, pairs.astype(np.uint32)
