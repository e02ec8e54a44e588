"""What a refit goes on from, where it cannot start afresh from the table of rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from hypclf._label_model.statistics import Statistics
from hypclf._nn.correction import Correction
from hypclf._nn.heads import Head


@dataclass(frozen=True, eq=False)
class Baseline:
    """The head's last training. A model has one if that cannot be repeated.

    That is so if the encoder was trained too, or if some rows were not kept. Each array
    is by the labels as they then were.

    Attributes
    ----------
    lineage : sparse array of shape (n_earlier_labels, n_labels)
        What each of those labels has become.
    is_trained : ndarray
        Whether the head learned the label from rows.
    counts : ndarray
        How many of the label's rows were not kept.
    n_rows : int
        How many labelled rows were not kept in all.
    mean_weight : float
        Of those rows.
    statistics : Statistics or None
        Of those rows, as the head scales them: a group for each label, and a last one
        for the rows with none. Formats 1 and 2 have none.
    phrases : ndarray
        The fingerprints of the phrases that the head has learned from.
    n_fine_tuned : int
        How many labelled rows there were when the encoder was last trained.
    correction : Correction or None
        The part of the head that updates added for rows which are now gone.
    """

    lineage: sparse.csr_array
    is_trained: np.ndarray
    counts: np.ndarray
    n_rows: int
    mean_weight: float
    statistics: Statistics | None
    phrases: np.ndarray
    n_fine_tuned: int
    correction: Correction | None = None

    @classmethod
    def of_head(cls, head: Head, phrases: np.ndarray) -> Self:
        """Return a head as it now is, with no rows but those that are kept."""
        n_labels = head.n_labels
        return cls(
            lineage=sparse.eye_array(n_labels, dtype=bool, format="csr"),
            is_trained=np.ones(n_labels, dtype=bool),
            counts=np.zeros(n_labels),
            n_rows=0,
            mean_weight=1.0,
            statistics=Statistics.empty(n_labels + 1, len(head.center)),
            phrases=phrases,
            n_fine_tuned=0,
            correction=head.correction,
        )

    @property
    def label_counts(self) -> np.ndarray:
        """How many rows of each present label were not kept. Parts share a whole's."""
        n_parts = np.diff(self.lineage.indptr).clip(min=1)
        return (self.counts / n_parts) @ self.lineage

    @property
    def label_statistics(self) -> Statistics:
        """The statistics, by the present labels."""
        assert self.statistics is not None
        members = sparse.block_diag([self.lineage, sparse.eye_array(1)], format="csr")
        members.eliminate_zeros()
        return self.statistics.regrouped(members)

    @property
    def trained_lineage(self) -> sparse.csr_array:
        """The lineage of only those labels that the head learned."""
        lineage = sparse.csr_array(self.lineage.multiply(self.is_trained[:, None]))
        lineage.eliminate_zeros()
        return lineage

    @property
    def has_trained_source(self) -> np.ndarray:
        """Which of the present labels come from one that the head learned."""
        return self.is_trained @ self.lineage > 0
