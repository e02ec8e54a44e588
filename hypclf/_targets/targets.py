"""The labels of some rows, as a type that knows what kind of labels they are."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import logit, softmax

_POSITIVES_TO_TUNE = 10


class Targets(ABC):
    """What is known of each row's labels. Labels are positions in a `LabelSpace`."""

    # The form of cross-entropy that suits these targets: a key of `losses.FORMS`.
    loss_form: ClassVar[str]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: np.ndarray | slice) -> Self: ...

    @abstractmethod
    def concatenate(self, other: Any) -> "Targets":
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
        """(n_rows, n_labels + 1): `memberships`, and a column for `has_no_label`."""
        return sparse.hstack(
            [self.memberships, self.has_no_label[:, None]], "csr", np.float32
        )

    @property
    def possible_labels(self) -> sparse.csr_array:
        """Do as `memberships`, but give a row with a branch each class below it."""
        return self.memberships

    def for_training(self) -> "Targets":
        """Return the targets as a model is to learn them, if it has no others."""
        return self

    @property
    def has_no_label(self) -> np.ndarray:
        """Which rows are known to have none of the labels."""
        return np.zeros(len(self), dtype=bool)

    @property
    def has_gaps(self) -> np.ndarray:
        """Which rows have a cell that was not judged."""
        return np.zeros(len(self), dtype=bool)

    def judged_weights(self, weights: np.ndarray) -> np.ndarray:
        """Return, for each label, the total weight of the rows judged on it."""
        return np.full(self.memberships.shape[1], weights @ self.is_exact)

    @property
    def is_exact(self) -> np.ndarray:
        """Which rows are known to have just the labels in `memberships`, if judged."""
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

    def concatenate(self, other: "ClassTargets") -> "ClassTargets":
        return replace(other, codes=np.append(self.codes, other.codes))

    @property
    def class_sets(self) -> sparse.csr_array:
        """(n_codes, n_labels): the classes that each code allows."""
        return sparse.eye_array(self.n_labels, dtype=bool, format="csr")

    def code_indicator(self) -> sparse.csr_array:
        """Return (n_rows, n_codes): 1 at each row's code, unless it has no label."""
        rows = np.flatnonzero(self.is_labelled)
        cells = np.ones(len(rows), np.float32), (rows, self.codes[rows])
        return sparse.csr_array(cells, shape=(len(self), self.class_sets.shape[0]))

    def as_sets(self) -> "ClassSetTargets":
        """Return the same targets, in the form that allows rows without a class."""
        no_sets = sparse.csr_array((0, self.n_labels), dtype=bool)
        return ClassSetTargets(self.codes, self.n_labels, no_sets, np.empty(0, object))

    @property
    def memberships(self) -> sparse.csr_array:
        return sparse.eye_array(self.n_labels, dtype=np.uint8, format="csr")[self.codes]

    @property
    def y(self) -> np.ndarray:
        return self.codes

    def probability(self, proba: np.ndarray) -> np.ndarray:
        """Return the probability of each row's label, given that of each class."""
        return proba[np.arange(len(self)), self.codes]

    def loss_input(self) -> np.ndarray:
        return self.codes

    def truth_for(self, logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return classes[self.codes]

    def prior_logits(self, weights: np.ndarray) -> np.ndarray:
        # A class with no rows is as rare as the rarest that has some.
        sets = self.class_sets  # The classes of a branch share its rows.
        totals = (weights @ self.code_indicator() / sets.sum(axis=1).clip(min=1)) @ sets
        if not totals.any():
            return np.zeros(self.n_labels)
        return np.log(totals.clip(min=totals[totals > 0].min()) / totals.sum())

    def wanted_proba(self, logits: np.ndarray) -> np.ndarray:
        return self.memberships.toarray().astype(np.float32)

    def allows(self, codes: np.ndarray) -> np.ndarray:
        """Mark the rows for which these classes are right."""
        return self.codes == codes

    def mean(self, values: np.ndarray, weights: np.ndarray | None = None) -> float:
        """Average a value over the rows that have a label."""
        if not (rows := self.is_labelled).any():
            raise ValueError("No row has a label, so there is nothing to score.")
        weights = None if weights is None else np.asarray(weights)[rows]
        return float(np.average(values[rows], weights=weights))

    def score(
        self, predicted: "ClassTargets", weights: np.ndarray | None = None
    ) -> float:
        return self.mean(self.allows(predicted.codes), weights)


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

    def concatenate(self, other: ClassTargets) -> Self:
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

    @property
    def class_sets(self) -> sparse.csr_array:
        return sparse.vstack([super().class_sets, self.sets], "csr")

    @property
    def possible_labels(self) -> sparse.csr_array:
        return self.code_indicator() @ self.class_sets

    def as_sets(self) -> Self:
        return self

    def for_training(self) -> ClassTargets:
        return ClassTargets(self.codes, self.n_labels) if self.is_exact.all() else self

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

    def allows(self, codes: np.ndarray) -> np.ndarray:
        right = self.codes == codes
        if (branch := self.codes >= self.n_labels).any():
            right[branch] = self.sets[self.codes[branch] - self.n_labels, codes[branch]]
        return right


@dataclass(frozen=True, eq=False)
class MultiLabelTargets(Targets):
    """Any number of labels a row, of which some may not have been judged.

    Rows share patterns of such gaps, so a label that a whole table lacks is one cell.
    The score is macro F1 on the cells that were judged.
    """

    flags: sparse.csr_array  # (n_rows, n_labels) uint8
    patterns: sparse.csr_array  # (n_patterns, n_labels) bool: true where not judged
    pattern_of_row: np.ndarray  # (n_rows,)
    from_lists: bool = False  # If so, no row has a label that the space lacks.

    loss_form = "multilabel"

    @classmethod
    def judged(cls, flags: sparse.csr_array) -> Self:
        """Return targets of which every cell was judged."""
        no_gaps = sparse.csr_array((1, flags.shape[1]), dtype=bool)
        return cls(flags, no_gaps, np.zeros(flags.shape[0], np.intp))

    def __len__(self) -> int:
        return self.flags.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.flags[rows], self.patterns, self.pattern_of_row[rows])

    def concatenate(self, other: Self) -> Self:
        return type(self)(
            sparse.vstack([self.flags, other.flags], "csr"),
            sparse.vstack([self.patterns, other.patterns], "csr"),
            np.append(
                self.pattern_of_row, self.patterns.shape[0] + other.pattern_of_row
            ),
        )

    @property
    def memberships(self) -> sparse.csr_array:
        return self.flags

    @property
    def y(self) -> np.ndarray:
        return self.flags.toarray()

    @property
    def is_labelled(self) -> np.ndarray:
        return self._n_gaps < self.flags.shape[1]

    @property
    def has_no_label(self) -> np.ndarray:
        return (self._n_gaps == 0) & (self.flags.sum(axis=1) == 0)

    @property
    def has_gaps(self) -> np.ndarray:
        return self._n_gaps > 0

    @property
    def gaps(self) -> sparse.csr_array:
        """(n_rows, n_labels): true where the cell was not judged."""
        return self.patterns[self.pattern_of_row]

    def for_training(self) -> Self:
        # A label that came with positive rows alone would be learned as always true.
        # The other rows seldom have it, so they are taken for its negative cases.
        n_positives = self.flags.sum(axis=0)
        n_judged = self.judged_weights(np.ones(len(self)))
        lacks_negatives = (n_positives > 0) & (n_positives == n_judged)
        patterns = sparse.csr_array(self.patterns.multiply(~lacks_negatives))
        patterns.eliminate_zeros()
        return replace(self, patterns=patterns)

    @property
    def _n_gaps(self) -> np.ndarray:
        return self.patterns.sum(axis=1)[self.pattern_of_row]

    def judged_weights(self, weights: np.ndarray) -> np.ndarray:
        of_patterns = np.bincount(self.pattern_of_row, weights, self.patterns.shape[0])
        return weights.sum(dtype=float) - of_patterns @ self.patterns

    def loss_input(self) -> np.ndarray:
        cells = self.y.astype(np.float32)
        cells[self.gaps.nonzero()] = np.nan
        return cells

    def truth_for(self, logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return self.y

    def prior_logits(self, weights: np.ndarray) -> np.ndarray:
        # Half a row is added, so that a label with none keeps a finite logit. One that
        # was seldom judged leans on the share of all labels.
        positives, totals = weights @ self.flags, self.judged_weights(weights)
        usual = (positives.sum() + 0.5) / (totals.sum() + 1)
        return logit(
            (positives + 0.5) / (totals + 0.5 / min(usual, 0.5)).clip(min=positives + 1)
        )

    def wanted_proba(self, logits: np.ndarray) -> np.ndarray:
        return self.loss_input()

    def score(self, predicted: Self, weights: np.ndarray | None = None) -> float:
        weights = np.ones(len(self)) if weights is None else weights
        given = predicted.flags.tocoo()
        counts = np.ones(given.nnz)
        if self.patterns.nnz and given.nnz:
            counts -= self.patterns[self.pattern_of_row[given.row], given.col]
        n_given = np.bincount(given.col, weights[given.row] * counts, given.shape[1])
        n_right = weights @ self.flags.multiply(predicted.flags)
        totals = n_given + weights @ self.flags
        f1 = np.divide(2 * n_right, totals, out=np.zeros(len(totals)), where=totals > 0)
        is_judged = self.judged_weights(np.ones(len(self))) > 0
        if not is_judged.any():
            raise ValueError("No cell was judged, so there is nothing to score.")
        return float(f1[is_judged].mean())


def has_few_positives(targets: Targets, share: float = 1.0) -> bool:
    """Tell whether this share of the rows is too few to tune each threshold on."""
    return bool(share * np.median(targets.memberships.sum(axis=0)) < _POSITIVES_TO_TUNE)
