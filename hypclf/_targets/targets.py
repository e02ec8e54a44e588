"""The labels of some rows, as a type that knows what kind of labels they are."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import logit, softmax
from sklearn.metrics import f1_score


class Targets(ABC):
    """What is known of each row's labels. Labels are positions in a `LabelSpace`."""

    # The form of cross-entropy that suits these targets: a key of `losses.FORMS`.
    loss_form: ClassVar[str]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: np.ndarray | slice) -> Self: ...

    @abstractmethod
    def followed_by(self, other: Any) -> "Targets":
        """Return these rows, and then those of other targets in the same space."""

    @property
    @abstractmethod
    def memberships(self) -> sparse.csr_array:
        """(n_rows, n_labels): 1 where the row is known to have the label."""

    @property
    @abstractmethod
    def y(self) -> np.ndarray:
        """The targets as scikit-learn's metrics take them."""

    @abstractmethod
    def loss_input(self) -> np.ndarray:
        """Return the targets as their form of cross-entropy takes them."""

    @abstractmethod
    def prior_logits(self, weights: np.ndarray) -> np.ndarray:
        """Return the logits that give each label its share of the rows."""

    @abstractmethod
    def score(self, predicted: Any, weights: np.ndarray | None = None) -> float:
        """Rate predicted targets against these, from 0 to 1."""

    @abstractmethod
    def wanted_proba(self, logits: np.ndarray) -> np.ndarray:
        """Return the probabilities, nearest those of the logits, that y allows."""

    @property
    def shares(self) -> sparse.csr_array:
        """(n_rows, n_labels + 1): each exact row, shared among its labels.

        The last column is for the rows that have none.
        """
        members = self.memberships.astype(np.float32)
        has_none = self.is_exact & (members.sum(axis=1) == 0)
        shares = sparse.hstack([members, has_none[:, None]], "csr", np.float32)
        return sparse.csr_array(
            shares.multiply(1 / shares.sum(axis=1).clip(min=1)[:, None])
        )

    @property
    def is_exact(self) -> np.ndarray:
        """Which rows have labels that are known in full."""
        return np.ones(len(self), dtype=bool)

    @property
    def is_labelled(self) -> np.ndarray:
        """Which rows have a label at all, be it only a branch."""
        return np.ones(len(self), dtype=bool)

    @property
    def is_possible(self) -> np.ndarray:
        """Which rows can be predicted rightly: all but those of a class unknown."""
        return np.ones(len(self), dtype=bool)

    @abstractmethod
    def truth_for(self, logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return the y, as users write it, against which to judge these logits."""


@dataclass(frozen=True, eq=False)
class ClassTargets(Targets):
    """One class a row. The score is accuracy."""

    codes: np.ndarray  # (n_rows,) int64
    n_labels: int

    loss_form = "one_class"

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, codes=self.codes[rows])

    def followed_by(self, other: "ClassTargets") -> "ClassTargets":
        return replace(other, codes=np.append(self.codes, other.codes))

    @property
    def memberships(self) -> sparse.csr_array:
        return sparse.eye_array(self.n_labels, dtype=np.uint8, format="csr")[self.codes]

    @property
    def y(self) -> np.ndarray:
        return self.codes

    def exact_only(self) -> Self:
        """Return the same rows, with no label where the class is not known."""
        return self

    def probability(self, proba: np.ndarray) -> np.ndarray:
        """Return the probability of each row's label, given that of each class."""
        return proba[np.arange(len(self)), self.codes]

    def loss_input(self) -> np.ndarray:
        return self.codes

    def truth_for(self, logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return classes[self.codes]

    def prior_logits(self, weights: np.ndarray) -> np.ndarray:
        # A class with no rows is as rare as the rarest that has some.
        totals = weights @ self.memberships
        if not totals.any():
            return np.zeros(self.n_labels)
        return np.log(totals.clip(min=totals[totals > 0].min()) / totals.sum())

    def wanted_proba(self, logits: np.ndarray) -> np.ndarray:
        return self.memberships.toarray().astype(np.float32)

    def score(
        self, predicted: "ClassTargets", weights: np.ndarray | None = None
    ) -> float:
        return float(np.average(self.codes == predicted.codes, weights=weights))


@dataclass(frozen=True, eq=False)
class ClassSetTargets(ClassTargets):
    """One class a row, but known only to be among some: those of a branch, or any.

    A code below ``n_labels`` is a class, and a higher one counts on into ``sets``. A
    class that the model lacks is an empty set. The score is the share of labelled rows
    whose prediction is in their set.
    """

    sets: sparse.csr_array  # (n_sets, n_labels) bool
    set_labels: np.ndarray  # (n_sets,) object: how y wrote each

    ANY: ClassVar[int] = -1
    loss_form = "class_sets"

    def followed_by(self, other: ClassTargets) -> Self:
        if not isinstance(other, ClassSetTargets):
            return replace(self, codes=np.append(self.codes, other.codes))
        shift = len(self.set_labels) * (other.codes >= self.n_labels)
        return replace(
            self,
            codes=np.append(self.codes, other.codes + shift),
            sets=sparse.vstack([self.sets, other.sets], format="csr"),
            set_labels=np.append(self.set_labels, other.set_labels),
        )

    @property
    def impossible_labels(self) -> np.ndarray:
        """The labels that allow no class."""
        return self.set_labels[np.diff(self.sets.indptr) == 0]

    @property
    def is_possible(self) -> np.ndarray:
        empty_sets = np.flatnonzero(np.diff(self.sets.indptr) == 0)
        return ~np.isin(self.codes, self.n_labels + empty_sets)

    @property
    def is_exact(self) -> np.ndarray:
        return self.is_labelled & (self.codes < self.n_labels)

    @property
    def is_labelled(self) -> np.ndarray:
        return self.codes != self.ANY

    @property
    def memberships(self) -> sparse.csr_array:
        rows = np.flatnonzero(self.is_exact)
        cells = np.ones(len(rows), np.uint8), (rows, self.codes[rows])
        return sparse.csr_array(cells, shape=(len(self), self.n_labels))

    @property
    def y(self) -> np.ndarray:
        return np.where(self.is_exact, self.codes, self.ANY)

    def exact_only(self) -> Self:
        return replace(self, codes=self.y)

    def wanted_proba(self, logits: np.ndarray) -> np.ndarray:
        return softmax(np.where(self.loss_input(), logits, -np.inf), axis=1)

    def probability(self, proba: np.ndarray) -> np.ndarray:
        return (proba * self.loss_input()).sum(axis=1) * self.is_possible

    def loss_input(self) -> np.ndarray:
        possible = np.zeros((len(self), self.n_labels), dtype=bool)
        exact, branch = self.is_exact, self.codes >= self.n_labels
        possible[exact, self.codes[exact]] = True
        possible[branch] = self.sets[self.codes[branch] - self.n_labels].toarray()
        # A row that allows every class has no loss, and so teaches nothing.
        possible[~self.is_labelled | ~self.is_possible] = True
        return possible

    def truth_for(self, logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
        likeliest = np.where(self.loss_input(), logits, -np.inf).argmax(axis=1)
        truth, unknown = classes[likeliest], ~self.is_possible
        truth[unknown] = self.set_labels[self.codes[unknown] - self.n_labels]
        return truth

    def score(
        self, predicted: ClassTargets, weights: np.ndarray | None = None
    ) -> float:
        right, rows = self.codes == predicted.codes, self.is_labelled
        if not rows.any():
            raise ValueError("No row has a label, so there is nothing to score.")
        if (branch := self.codes >= self.n_labels).any():
            own = self.codes[branch] - self.n_labels
            right[branch] = self.sets[own, predicted.codes[branch]]
        weights = None if weights is None else np.asarray(weights)[rows]
        return float(np.average(right[rows], weights=weights))


@dataclass(frozen=True, eq=False)
class MultiLabelTargets(Targets):
    """Any number of labels a row. The score is macro F1."""

    flags: sparse.csr_array  # (n_rows, n_labels) uint8

    loss_form = "several_labels"

    def __len__(self) -> int:
        return self.flags.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, flags=self.flags[rows])

    def followed_by(self, other: Self) -> Self:
        return replace(self, flags=sparse.vstack([self.flags, other.flags], "csr"))

    @property
    def memberships(self) -> sparse.csr_array:
        return self.flags

    @property
    def y(self) -> np.ndarray:
        return self.flags.toarray()

    def loss_input(self) -> np.ndarray:
        return self.y.astype(np.float32)

    def truth_for(self, logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return self.y

    def prior_logits(self, weights: np.ndarray) -> np.ndarray:
        # Half a row is added, so that a label with none keeps a finite logit.
        return logit((weights @ self.flags + 0.5) / (weights.sum() + 1))

    def wanted_proba(self, logits: np.ndarray) -> np.ndarray:
        return self.loss_input()

    def score(self, predicted: Self, weights: np.ndarray | None = None) -> float:
        true, given = (targets.flags.astype(np.int64) for targets in (self, predicted))
        return f1_score(
            true, given, average="macro", sample_weight=weights, zero_division=0
        )
