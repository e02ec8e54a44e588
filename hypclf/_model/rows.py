"""The table of rows that a model is made from, and that it may keep."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Self

import numpy as np
from scipy import sparse

from hypclf._label_model.vectors import Matrix, concatenate, row_chunks
from hypclf._targets.revise import consensus
from hypclf._targets.targets import Targets

NO_VECTOR = -1
# Of the answer that a text had before it was learned, this many classes are kept.
N_EARLIER_CLASSES = 4
# A row counts for nothing if its weight is this share of the mean weight, and of 1.
_NEGLIGIBLE = 1e-4
# The steps of SplitMix64, after which each bit depends on all the bits before.
_MIXING = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


class Role(IntEnum):
    """What a row was to the head's last training."""

    NEW = 0
    HELD_OUT = 1
    TRAINED = 2


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows with their labels. Every array but ``vectors`` has an entry for each row."""

    targets: Targets
    digests: np.ndarray  # uint64: the same for rows that are one text
    groups: np.ndarray  # uint64: a hash of the row's group, or else its digest
    weights: np.ndarray  # as the user gave them
    texts: np.ndarray  # of objects: None where the text is not at hand
    is_list: np.ndarray  # whether y named all its labels, so that it lacks any new one
    updates: np.ndarray  # which call of `fit` it came with, from 0
    indices: np.ndarray  # its index in that call's X
    roles: np.ndarray
    # What the model answered before an update brought this text, or -1 and 0. Without
    # it, the text could not be used to calibrate a guarantee.
    earlier_classes: np.ndarray  # (n_rows, N_EARLIER_CLASSES)
    earlier_proba: np.ndarray
    is_carried: np.ndarray  # whether its vector is estimated from an earlier encoder's
    slots: np.ndarray  # its place in ``vectors``, or NO_VECTOR
    vectors: Matrix  # An encoder's are rounded to float16.

    def __len__(self) -> int:
        return len(self.digests)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        """Return some rows, which share ``vectors`` with these."""
        return replace(self, **{name: getattr(self, name)[rows] for name in _BY_ROW})

    def concatenate(self, other: Self) -> Self:
        """Return these rows, and then the other's."""
        shift = self.vectors.shape[0] * other.has_vector
        other = replace(other, slots=other.slots + shift)
        arrays = {
            name: np.concatenate([getattr(self, name), getattr(other, name)])
            for name in _BY_ROW
            if name != "targets"
        }
        return type(self)(
            targets=self.targets.concatenate(other.targets),
            vectors=concatenate(self.vectors, other.vectors),
            **arrays,
        )

    @property
    def has_vector(self) -> np.ndarray:
        """Which rows have a vector."""
        return self.slots != NO_VECTOR

    @property
    def has_text(self) -> np.ndarray:
        """Which rows have their text."""
        return np.not_equal(self.texts, np.array(None))

    @property
    def has_weight(self) -> np.ndarray:
        """Which rows have a weight that is not negligible."""
        return is_weighty(self.weights)

    def matrix(self) -> Matrix:
        """Return the rows' vectors in float32. Each must have one."""
        assert self.has_vector.all()
        return self.vectors[self.slots].astype(np.float32, copy=False)

    def with_vectors(self, rows: np.ndarray, vectors: np.ndarray) -> Self:
        """Give some rows an encoder's vectors."""
        slots = self.slots.copy()
        slots[rows] = self.vectors.shape[0] + np.arange(len(rows))
        joined = concatenate(self.vectors, vectors.astype(np.float16))
        return replace(self, slots=slots, vectors=joined)

    def compact(self) -> Self:
        """Return the rows with a matrix of their own, which holds no other's vector."""
        has_vector = self.has_vector
        slots = np.where(has_vector, has_vector.cumsum() - 1, NO_VECTOR)
        vectors = self.vectors[self.slots[has_vector]]
        return replace(self, slots=slots.astype(np.int32), vectors=vectors)

    def distinct(self) -> Self:
        """Return one row for each text that has a label, in the order of the digests.

        It has the labels that its rows agree on, and the sum of their weights.
        """
        counts = self.has_weight & self.targets.is_labelled & (self.digests != 0)
        rows = self[np.flatnonzero(counts)]
        rows = rows[rows.digests.argsort(stable=True)]
        _, firsts, texts = np.unique(rows.digests, True, True)
        merged = replace(
            rows[firsts],
            targets=consensus(rows.targets, texts, rows.weights),
            weights=np.bincount(texts, rows.weights).astype(np.float32),
        )
        return merged[np.flatnonzero(merged.targets.is_labelled)]


_BY_ROW = [field.name for field in fields(Rows) if field.name != "vectors"]


def is_weighty(weights: np.ndarray) -> np.ndarray:
    """Mark the weights that are not negligible.

    >>> is_weighty(np.array([1e-9, 1, 1e6]))
    array([False,  True,  True])
    """
    return weights > _NEGLIGIBLE * min(weights.sum() / max(len(weights), 1), 1)


def feature_digests(features: Matrix) -> np.ndarray:
    """Return a 64-bit hash of each float32 row, the same whether dense or sparse.

    A row of zeros gives 0. It stands for every text that has no known word, so it is
    never taken for one text.
    """
    parts = [np.empty(0, np.uint64)]
    n_rows, width = features.shape
    if sparse.issparse(features):
        width = 1 + features.size // max(n_rows, 1)
    for rows in row_chunks(n_rows, width):
        cells = sparse.csr_array(features[rows], copy=True)
        cells.sum_duplicates()
        cells.eliminate_zeros()
        hashes = cells.indices.astype(np.uint64) << 32 | cells.data.view(np.uint32)
        for shift, factor in _MIXING:
            hashes = (hashes ^ hashes >> shift) * np.uint64(factor)
        sums = np.append(np.uint64(0), hashes.cumsum())  # They wrap around.
        parts.append(np.diff(sums[cells.indptr]))
    return np.concatenate(parts)
