"""Index arithmetic for items that repeat, or that lie end to end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np


def distinct(items: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """Return the distinct items, and the place of each item among them."""
    place_of: dict[Any, int] = defaultdict(count().__next__)
    places = np.fromiter(map(place_of.__getitem__, items), np.int64, len(items))
    return list(place_of), places


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Join the ranges that have these starts and lengths.

    >>> runs(np.array([7, 2]), np.array([2, 3]))
    array([7, 8, 2, 3, 4])
    """
    shifts = starts - (lengths.cumsum() - lengths)
    return np.repeat(shifts, lengths) + np.arange(lengths.sum())


class Sets(NamedTuple):
    """Sets of positions, laid end to end as the rows of a CSR matrix are."""

    indptr: np.ndarray  # (n_sets + 1,): where each set starts
    indices: np.ndarray

    def members(self, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List what some sets hold: each member's place in ``sets``, and the member.

        >>> Sets(np.array([0, 2, 3]), np.array([5, 6, 7])).members(np.array([1, 0]))
        (array([0, 1, 1]), array([7, 5, 6]))
        """
        starts = self.indptr[sets]
        sizes = self.indptr[sets + 1] - starts
        return np.arange(len(sets)).repeat(sizes), self.indices[runs(starts, sizes)]

    def to_mask(self, sets: np.ndarray, width: int) -> np.ndarray:
        """Return some of the sets as the rows of a boolean matrix."""
        mask = np.zeros((len(sets), width), dtype=bool)
        mask[self.members(sets)] = True
        return mask

    @classmethod
    def of_pairs(cls, sets: np.ndarray, members: np.ndarray, n_sets: int) -> Sets:
        """Put each member in the set that stands beside it."""
        sizes = np.bincount(sets, minlength=n_sets)
        return cls(np.append(0, sizes.cumsum()), members[sets.argsort(kind="stable")])


def find(keys: np.ndarray, sorted_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the keys that the sorted keys have: in both arrays.

    >>> find(np.array([9, 4, 5]), np.array([1, 5, 9]))
    (array([0, 2]), array([2, 1]))
    """
    places = np.searchsorted(sorted_keys, keys)
    inside = np.flatnonzero(places < len(sorted_keys))
    found = inside[sorted_keys[places[inside]] == keys[inside]]
    return found, places[found]
