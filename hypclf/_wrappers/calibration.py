"""The rows on which a guarantee rests, and how a classifier answers them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import show_rows
from hypclf._labels.node_names import as_name
from hypclf._targets.cells import BLANK, Column, read_y
from hypclf._targets.class_space import ClassSpace
from hypclf._targets.targets import ClassTargets
from hypclf._view.roles import EarlierAnswers
from hypclf._view.rows import take
from hypclf._view.view import View

from . import risk

NO_CLASS = -1  # the code of a label that the classifier lacks


@dataclass(frozen=True, eq=False)
class Calibration:
    """A fitted classifier, and rows by which to judge it."""

    view: View
    X: Any
    labels: np.ndarray  # each row's label, as y writes it
    codes: np.ndarray  # the column of that label's class, or NO_CLASS
    groups: np.ndarray  # the same for identical rows, and for the user's groups
    # New rows will have classes that training never saw. A row that is its class's only
    # training row stands for those, so it is to be judged as if its class were unknown.
    is_trained_on: np.ndarray

    def proba_chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of the rows that count, and their probabilities.

        Every threshold is set on what this yields. So this is where a row that the
        classifier has learned is made to look as a new row would, or is left out.
        """
        earlier, n_counted = self.view.earlier_answers(self.X), 0
        for part, proba in self.view.proba_chunks(self.X):
            rows = np.arange(part.start, part.stop)
            if len(known := np.flatnonzero(self.is_trained_on[rows])):
                rest = proba[known] + np.finfo(np.float32).tiny
                rest[np.arange(len(known)), self.codes[rows[known]]] = 0
                proba[known] = rest / rest.sum(axis=1, keepdims=True)
            if earlier is not None:
                rows, proba = self._as_before_learning(rows, proba, earlier)
            n_counted += len(rows)
            if len(rows):
                yield rows, proba
        if not n_counted:
            raise ValueError(
                "The model was fitted on all of these rows, so they say nothing of its "
                "errors. Calibrate on rows that it has not been given."
            )

    def _as_before_learning(
        self, rows: np.ndarray, proba: np.ndarray, earlier: EarlierAnswers
    ) -> tuple[np.ndarray, np.ndarray]:
        """Count a text that an update taught as it was answered before.

        To leave it out would keep only the easy rows, as the hard ones get corrected.
        A text of the first fit has no earlier answer, and counts only if it is wrong.
        """
        classes, known = earlier.classes[rows], earlier.proba[rows]
        is_kept = earlier.is_kept[rows] & ~self.is_trained_on[rows]
        was_answered = is_kept & known.any(axis=1)
        places, ranks = np.nonzero(was_answered[:, None] & (classes >= 0))
        listed = np.zeros_like(proba)
        np.add.at(listed, (places, classes[places, ranks]), known[places, ranks])
        rest = (1 - listed.sum(axis=1, keepdims=True)).clip(min=0) / proba.shape[1]
        proba = np.where(was_answered[:, None], listed + rest, proba)
        counts = ~is_kept | was_answered | (proba.argmax(axis=1) != self.codes[rows])
        return rows[counts], proba[counts]

    def error_curve(self) -> risk.Curve:
        """Count the rows and the errors above each value of the highest probability."""
        chunks = [
            (rows, proba.argmax(axis=1), proba.max(axis=1))
            for rows, proba in self.proba_chunks()
        ]
        rows, answers, scores = map(np.concatenate, zip(*chunks, strict=True))
        return risk.error_curve(scores, answers != self.codes[rows], self.groups[rows])


def held_out_rows(view: View, X: Any, y: Any, groups: np.ndarray) -> Calibration:
    """Gather rows of which the classifier is said to have trained on none."""
    rows = np.arange(len(groups))
    return read_calibration(view, X, y, groups, rows, rows[:0])


def read_calibration(
    view: View, X: Any, y: Any, groups: np.ndarray, held: np.ndarray, lone: np.ndarray
) -> Calibration:
    """Gather the held-out rows, and the training rows that are alone in their class."""
    if view.own_space is not None and view.own_space.multilabel:
        raise multilabel_error()
    space = view.class_space
    column = read_labels(y, len(groups), space.blanks or [])
    truth, _ = encode_truth(column, space)
    refuse_inexact(column, truth.is_labelled & truth.is_possible & ~truth.is_exact)
    rows = np.union1d(held, lone)
    if not len(rows):
        raise ValueError("No row is left to calibrate on. Pass more rows.")
    own_X = X if len(rows) == len(groups) else take(X, rows)
    labels = column.values[column.codes[rows]]
    return Calibration(
        view, own_X, labels, truth.y[rows], groups[rows], np.isin(rows, lone)
    )


def read_labels(y: Any, n_rows: int, blanks: list[Any]) -> Column:
    """Read one label for every row. To skip a row would keep only the easy ones."""
    column = read_y(y, n_rows, blanks=None if y is None else blanks)
    if not isinstance(column, Column):
        raise multilabel_error()
    refuse_inexact(column, column.codes == BLANK)
    return column


def refuse_inexact(column: Column, is_inexact: np.ndarray) -> None:
    """Refuse these rows, whose labels do not say which answer is right."""
    if not is_inexact.any():
        return
    shown = show_rows(column.to_array(), np.flatnonzero(is_inexact))
    other = "'other'" if column.holds_strings else "an unused code"
    raise ValueError(
        f"y has rows with no label, or with only a branch: {shown} (counting from 0). "
        "A guarantee must count every row, so give each a label: its class, or "
        f"{other} for a text that belongs to none. To train on such rows, fit the "
        "classifier by itself, and calibrate FrozenEstimator(clf) on other rows."
    )


def encode_truth(column: Column, space: ClassSpace) -> tuple[ClassTargets, np.ndarray]:
    """Return the targets, and mark the rows that have a label.

    A text that belongs to no class has no node either. So unlike `fit`, this takes a
    label that the hierarchy lacks: the row has a label, but its targets allow no class.
    """
    is_own = ~_are_foreign(column.values, space)
    # A blank has the code -1, and so takes the last entry.
    codes = np.append(np.where(is_own, is_own.cumsum() - 1, BLANK), BLANK)[column.codes]
    targets = space.encode_column(Column(column.values[is_own], codes))
    return targets, column.codes != BLANK


def _are_foreign(labels: np.ndarray, space: ClassSpace) -> np.ndarray:
    if space.partial is None or space.partial.hierarchy is None:
        return np.zeros(len(labels), dtype=bool)  # The space takes any label.
    names = [*space.partial.hierarchy.nodes, *space.partial.name_of_code]
    return are_outside(labels, [*names, *space.classes])


def are_outside(labels: np.ndarray, names: Iterable[Any]) -> np.ndarray:
    """Mark the labels that are none of the names, in any letter case or spacing.

    Where that is all of them, y is more likely the wrong column, so none is marked.
    """
    spellings = {fold(as_name(name)) for name in names}
    is_outside = np.array([fold(as_name(one)) not in spellings for one in labels], bool)
    return is_outside & ~is_outside.all()


def multilabel_error() -> ValueError:
    """Return the error for a multi-label y or classifier."""
    return ValueError(
        "Calibrating needs one class a row, but there are several labels a row. Pass a "
        "single-label y."
    )
