"""The label space of y with one class a row."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import show, show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import classes_meant, locate
from hypclf._labels.node_names import as_name, describe_unknown

from .cells import Column, read_y
from .retired import refuse_retired, replaced
from .space import LabelSpace
from .targets import ClassSetTargets, ClassTargets

# scikit-learn's mark of an unlabelled row, and what NumPy makes of it among strings.
_UNLABELLED = (-1, "-1")
TAGGER_FROM_NAMES = (
    "A model of several labels starts from names with "
    "fit([], pd.DataFrame(columns=labels))."
)


@dataclass(frozen=True, eq=False)
class PartialLabels:
    """What a y may hold besides classes, where the classes were given beforehand.

    A row may then have no label, or any node of the hierarchy.
    """

    hierarchy: LabelHierarchy | None = None
    name_of_code: dict[Any, str] = field(default_factory=dict)  # from ``label_names``

    def name_of(self, label: Any) -> str:
        """Return the name of a code, or else the label as it is written."""
        return self.name_of_code.get(label, as_name(label))

    def blanks(self, classes: list[Any]) -> list[Any]:
        """List the values that mean "no label", since they mean nothing else."""
        taken = {*classes, *self.name_of_code}
        is_node = self.hierarchy is not None and "-1" in self.hierarchy
        if is_node or not taken.isdisjoint(_UNLABELLED):
            return []
        return list(_UNLABELLED)


@dataclass(frozen=True, eq=False)
class ClassSpace(LabelSpace):
    """Classes, of which each row has one."""

    partial: PartialLabels | None = None

    multilabel = False

    @property
    def blanks(self) -> list[Any] | None:
        """What means "no label" besides an empty cell; None if every row needs one."""
        return self.partial.blanks(self.classes.tolist()) if self.partial else None

    def encode(self, y: Any, n_rows: int | None, name: str = "y") -> ClassTargets:
        """Give each row its class, or the set of classes that its label allows.

        That set is empty for a class that the model lacks, as any long tail has.

        Examples
        --------
        >>> space = ClassSpace(np.array([3, 7]), ("sad", "glad"))
        >>> targets = space.encode([7, 3, 40], n_rows=3)
        >>> targets.y, targets.is_possible
        (array([ 1,  0, -1]), array([ True,  True, False]))
        """
        return self.encode_column(self.read(y, n_rows, name), name)

    def read(self, y: Any, n_rows: int | None, name: str = "y") -> Column:
        """Parse y, which must have one label a row."""
        column = read_y(y, n_rows, name, blanks=self.blanks)
        if not isinstance(column, Column):
            raise ValueError(
                f"{name} has several labels a row, but fit was given one class a row. "
                f"Pass {name} in the same form. {TAGGER_FROM_NAMES}"
            )
        return column

    def encode_column(self, column: Column, name: str = "y") -> ClassTargets:
        """Do as `encode`, for a y that is parsed already."""
        position = {label: index for index, label in enumerate(self.classes.tolist())}
        values = column.values.tolist()
        found = np.array([position.get(value, -1) for value in values], np.int64)
        others = column.values[found < 0]
        sets = self._classes_meant(others.tolist(), name)

        # A branch with one class below it says as much as that class does.
        of_others = len(self) + np.arange(len(others))
        is_single = np.diff(sets.indptr) == 1
        of_others[is_single] = sets.indices[sets.indptr[:-1][is_single]]
        found[found < 0] = of_others

        # A blank has the code -1, and so takes the last entry.
        codes = np.append(found, ClassSetTargets.ANY)[column.codes]
        if ((codes >= 0) & (codes < len(self))).all():
            return ClassTargets(codes, len(self))
        return ClassSetTargets(codes, len(self), sets, others.astype(object))

    def _classes_meant(self, labels: list[Any], name: str) -> sparse.csr_array:
        """Return (n, n_labels): the classes that each of these other labels allows."""
        partial = self.partial or PartialLabels()
        names = map(partial.name_of, labels)
        if (hierarchy := partial.hierarchy) is None:
            refuse_retired(names, replaced(self.retired), name)
        else:  # One that is still a node means the classes below or above it.
            refuse_retired((n for n in names if n not in hierarchy), self.retired, name)
        unnamed = [label for label in labels if label not in partial.name_of_code]
        self._refuse_other_spellings(unnamed, name)
        if partial.hierarchy is None or not labels:
            return sparse.csr_array((len(labels), len(self)), dtype=bool)

        nodes = [partial.name_of_code.get(label, label) for label in labels]
        if numbers := [node for node in nodes if not isinstance(node, str)]:
            raise ValueError(
                f"{name} holds the codes {show_some(numbers)}, which are not among the "
                f"classes, {show_some(self.classes)}. Correct them, or give the node "
                "that each stands for in label_names."
            )
        return classes_meant(
            partial.hierarchy,
            locate(partial.hierarchy, nodes),
            locate(partial.hierarchy, self.display_names),
        )

    def _refuse_other_spellings(self, labels: list[Any], name: str) -> None:
        """Refuse labels that are the classes written in another way."""
        if not labels:
            return
        are_strings = isinstance(labels[0], str)
        if not are_strings and self.classes.dtype == object:
            raise ValueError(
                f"{name} holds the numbers {show_some(labels)}, but the classes are "
                f"{show_some(self.classes)}. If the numbers are names, write them as "
                f"strings, such as {show(as_name(labels[0]))}. If they are codes, fit "
                "with label_names."
            )
        names_nodes = self.partial is not None and self.partial.hierarchy is not None
        if are_strings and self.classes.dtype != object and not names_nodes:
            raise ValueError(
                f"{name} holds the strings {show_some(labels)}, but the classes are "
                f"the numbers {show_some(self.classes)}. Write {name} as in fit."
            )
        if are_strings and not names_nodes:
            folded = pd.Index(map(fold, labels)).isin([*map(fold, self.classes)])
            if misspelt := [labels[index] for index in np.flatnonzero(folded)]:
                raise ValueError(describe_unknown(misspelt, self.classes, "classes"))

    def _why_unnamed(self) -> tuple[str, str]:
        return (
            f"y holds the codes {show_some(self.classes)}",
            "turn names into codes, so with them pass sorted(set(y))",
        )
