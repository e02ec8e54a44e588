"""Read y into targets, and keep what is known of its labels."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hypclf._inputs.label_arrays import holds_label_lists, read_cells, read_label_lists
from hypclf._inputs.label_names import (
    SPLIT_ADVICE,
    fold,
    name_classes,
    name_columns,
    readable,
    split_joined,
)
from hypclf._inputs.tables import (
    check_column_names,
    is_empty,
    join_some,
    read_header,
    show,
    show_some,
)
from hypclf._inputs.targets import ClassTargets, MultiLabelTargets, Targets
from hypclf._warnings import warn

# With fewer rows than this, it is no surprise that most classes occur once.
MIN_ROWS_TO_JUDGE = 20


@dataclass(frozen=True, eq=False)
class LabelSpace:
    """The labels that a classifier was fitted on.

    Attributes
    ----------
    classes : ndarray of shape (n_labels,)
        The sorted values of a single-label y (strings as objects), or 0..K-1 for
        the columns of a multi-label one.
    names : tuple of str or None
        The name of each class, where y or `label_names` gave them.
    multilabel : bool
        Whether y was a 0/1 matrix.
    columns : tuple of str or None
        The column names of a multi-label y, where it had them.
    """

    classes: np.ndarray
    names: tuple[str, ...] | None
    multilabel: bool
    columns: tuple[str, ...] | None

    @property
    def display_names(self) -> tuple[str, ...]:
        """The names, or else each class as a string."""
        return self.names or tuple(map(str, self.classes.tolist()))

    def encode(self, y: Any, n_rows: int, name: str = "y_val") -> Targets:
        """Encode further rows as `read_targets` encoded those of `fit`."""
        if self.multilabel and self.names and holds_label_lists(y):
            # A fold's y may have labels that its training rows lacked.
            return MultiLabelTargets(read_label_lists(y, self.names, n_rows, name))
        cells, columns = read_cells(y, n_rows, name, dense=False)
        if self.multilabel and columns and self.names:
            if self.columns is not None:
                check_column_names(columns, self.columns, name)
            elif not set(columns).isdisjoint(self.names):
                check_column_names(columns, self.names, name)
        if cells.shape[1:] != (self.classes.shape if self.multilabel else ()):
            expected = f"{len(self.classes)} label columns"
            raise ValueError(
                f"{name} has shape {cells.shape}, but fit was given "
                f"{expected if self.multilabel else 'one class a row'}. Pass {name} "
                "in the same form."
            )
        if self.multilabel:
            return MultiLabelTargets(cells)
        codes, values = pd.factorize(cells)
        position = {label: index for index, label in enumerate(self.classes.tolist())}
        if unseen := [value for value in values.tolist() if value not in position]:
            raise ValueError(
                f"{name} has classes that the training rows lack: {show_some(unseen)}. "
                f"The classes are {show_some(self.classes)}. Spell them as in y, drop "
                "those rows, or split so that every class is trained on."
            )
        positions = np.array([position[value] for value in values.tolist()], np.int64)
        return ClassTargets(positions[codes], len(self.classes))

    def positions_in(self, other: "LabelSpace") -> np.ndarray:
        """Return each label's position among the other's, by name, or -1."""
        by_name = self.names is not None and other.names is not None
        ours, theirs = (s.names if by_name else s.classes for s in (self, other))
        return pd.Index(theirs).get_indexer(pd.Index(ours))

    def require_names(self, purpose: str) -> tuple[str, ...]:
        """Return the names, or say how to give them.

        Parameters
        ----------
        purpose : str
            What needs them, as a noun phrase such as "the hierarchy".
        """
        if self.names is not None:
            return self.names
        codes = [int(code) for code in self.classes]
        if codes == list(range(len(codes))):
            entries = (f"<name of {code}>" for code in codes)
            example = f"[{join_some(entries, len(codes))}]"
        else:
            entries = (f"{code}: <name>" for code in codes)
            example = f"{{{join_some(entries, len(codes))}}}"
        if self.multilabel:
            received = "the columns of y have none"
            effect = "drop y's column names, so with them pass list(y.columns)"
        else:
            received = f"y holds the codes {show_some(self.classes)}"
            effect = "turn names into codes, so with them pass sorted(set(y))"
        raise ValueError(
            f"The labels' names are needed for {purpose}, but {received}. Pass "
            f"label_names={example}. Tools such as cross_val_predict, voting, stacking "
            f"and calibration {effect}."
        )

    def locate(self, labels: Iterable[Any], parameter: str) -> list[int | None]:
        """Find the position of each name or class that a parameter mentions.

        One that matches nothing gives None, since a fold may lack a class. Refused
        are a near miss in case or spaces, a label that is mentioned twice, and
        labels of which none matches.
        """
        labels = list(labels)
        position = {
            label: index
            for spellings in (self.classes.tolist(), self.columns, self.names)
            for index, label in enumerate(spellings or ())
        }
        found = [position.get(label) for label in labels]
        unknown = [label for label in labels if label not in position]
        nearest = {fold(label): label for label in position}
        if close := [label for label in unknown if fold(label) in nearest]:
            pairs = (f"{show(c)} for {show(nearest[fold(c)])}" for c in close)
            raise ValueError(
                f"{parameter} has {join_some(pairs, len(close))}. Spell each label "
                "exactly as y or label_names does."
            )
        if labels and len(unknown) == len(labels):
            if isinstance(labels[0], str):
                self.require_names(parameter)
            raise ValueError(
                f"{parameter} matches no label: it has {show_some(labels)}, but the "
                f"labels are {show_some(self.display_names)}. Use those."
            )
        counts = np.bincount([index for index in found if index is not None])
        if len(repeated := np.flatnonzero(counts > 1)):
            raise ValueError(
                f"{parameter} has these labels more than once: "
                f"{self.show_labels(repeated)}. Give each label once."
            )
        return found

    def show_labels(self, positions: np.ndarray) -> str:
        """Quote the labels at the given positions, for a message."""
        labels = self.names or self.classes
        return show_some([labels[position] for position in positions])

    def phrases(self, label_descriptions: Mapping[Any, str] | None) -> list[str] | None:
        """Return each label's description, or else its name as words.

        Returns None where there are neither names nor descriptions.
        """
        described = self._read_descriptions(label_descriptions)
        if len(described) == len(self.classes):
            return [described[index] for index in range(len(described))]
        if self.names is None and not described:
            return None
        names = self.require_names("the labels that label_descriptions leaves out")
        return [described.get(i) or readable(name) for i, name in enumerate(names)]

    def _read_descriptions(self, descriptions: Any) -> dict[int, str]:
        if descriptions is None:
            return {}
        if not isinstance(descriptions, Mapping):
            raise TypeError(
                "label_descriptions should be a dict from label to phrase; got "
                f"{type(descriptions).__name__}. Try dict(zip(labels, phrases))."
            )
        # An empty cell of a spreadsheet means that the label has no description.
        given = {k: text for k, text in descriptions.items() if not is_empty(text)}
        if bad := [label for label, text in given.items() if not isinstance(text, str)]:
            raise TypeError(
                f"label_descriptions should give each label one string, but gives "
                f"{show(given[bad[0]])} for {show(bad[0])}. Join several into one."
            )
        positions = self.locate(given, "label_descriptions")
        return {
            position: text.strip()
            for position, text in zip(positions, given.values(), strict=True)
            if position is not None
        }


def read_targets(
    y: Any, label_names: Any, n_rows: int, *, some: bool = False
) -> tuple[LabelSpace, Targets]:
    """Read the y that `fit` was given, which with ``some`` may be of one class.

    Returns
    -------
    space : LabelSpace
        The classes and their names.
    targets : Targets
        The labels of each row.

    Examples
    --------
    >>> space, targets = read_targets([7, 3, 7], {3: "sad", 7: "glad"}, n_rows=3)
    >>> space.classes, space.names, targets.codes
    (array([3, 7]), ('sad', 'glad'), array([1, 0, 1]))
    """
    cells, columns = read_cells(y, n_rows, "y", dense=False)
    if cells.ndim == 2:
        if not cells.nnz:
            raise ValueError(
                "y holds only zeros, so there is no class to learn. Put a 1 in the "
                "column of each label that applies to a row."
            )
        n_labels = cells.shape[1]
        names = name_columns(n_labels, columns, label_names)
        space = LabelSpace(np.arange(n_labels), names, True, columns)
        return space, MultiLabelTargets(cells)

    codes, classes = pd.factorize(cells, sort=True)
    if classes.dtype == object:  # NumPy's strings and enums become plain ones.
        classes = np.array([str.__str__(label) for label in classes], dtype=object)
    if len(classes) == 1 and not some:
        raise ValueError(
            f"y has only one class, {show(classes[0])}, in its {n_rows} sample(s). "
            "Pass rows of at least two classes."
        )
    space = LabelSpace(classes, name_classes(classes, label_names), False, None)
    if not some:
        _warn_of_stray_classes(y, classes, codes)
    return space, ClassTargets(codes.astype(np.int64), len(classes))


def warn_of_joined_labels(labels: LabelSpace) -> None:
    """Warn of classes such as "late,broken", which are made of other labels."""
    parts = {name: split_joined(name) for name in labels.names or ()}
    whole = {own[0] for own in parts.values() if len(own) == 1}
    counts = Counter(part for own in parts.values() for part in set(own))
    joined = [
        name
        for name, own in parts.items()
        if len(own) > 1 and (whole.intersection(own) or min(counts[p] for p in own) > 1)
    ]
    if joined and not labels.multilabel:
        warn(
            f"Some classes look like several labels in one cell: {show_some(joined)}. "
            f"Each such combination is a class of its own. {SPLIT_ADVICE}"
        )


def _warn_of_stray_classes(y: Any, classes: np.ndarray, codes: np.ndarray) -> None:
    """Warn of odd classes that have one row. They may be meant, so none is refused."""
    lone = classes[np.bincount(codes) == 1]
    if len(codes) > MIN_ROWS_TO_JUDGE and 2 * len(lone) > len(codes):
        problem = (
            f"In y, {len(lone):,} of {len(codes):,} rows have a class of their own, "
            f"such as {show_some(lone)}. Check that y is the column of labels, and not "
            "of texts or IDs."
        )
    elif classes.dtype == object and (strays := _find_strays(y, classes, lone)):
        problem = (
            f"These classes of y have one row each, and look like a header, a word "
            f"among numbers or another class with a full stop: {show_some(strays)}. "
            "Correct or drop those rows, unless they are meant."
        )
    else:
        return
    warn(problem)


def _find_strays(y: Any, classes: np.ndarray, lone: np.ndarray) -> list[str]:
    header = read_header(y) or (getattr(y, "name", None),)
    known = set(classes)
    words = {label for label in classes if not label.strip().isdecimal()}
    among_numbers = len(words) < len(classes) / 2 and words.issubset(lone)
    return [
        label
        for label in lone
        if label in header
        or (among_numbers and label in words)
        or (label.endswith(".") and label[:-1] in known)
    ]
