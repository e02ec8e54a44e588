"""Settle the labels of a first fit, from y or from ``classes``."""

from typing import Any

import numpy as np

from hypclf._inputs.tables import read_header, show, show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.node_names import as_name, describe_unknown

from .accidents import refuse_printed_flags, warn_of_stray_classes
from .cells import BLANK, Column, Table, read_y
from .class_space import ClassSpace, PartialLabels
from .multilabel_space import MultiLabelSpace
from .names import look_up, name_classes, name_columns, read_label_names
from .space import LabelSpace
from .targets import ClassSetTargets, Targets


def settle_labels(
    y: Any,
    n_rows: int,
    *,
    classes: Any = "seen",
    label_names: Any = None,
    hierarchy: LabelHierarchy | None = None,
    multilabel: bool = False,
) -> tuple[LabelSpace, Targets]:
    """Return the labels of a fit, and its y in terms of them.

    ``classes`` and ``label_names`` are the classifier's parameters. ``multilabel``
    says that y is known to have several labels a row.

    Examples
    --------
    >>> space, targets = settle_labels([7, 3, 7], 3, label_names={3: "sad", 7: "glad"})
    >>> space.classes, space.names, targets.codes
    (array([3, 7]), ('sad', 'glad'), array([1, 0, 1]))
    """
    if are_given(classes):
        return _given_classes(y, n_rows, classes, label_names, hierarchy, multilabel)
    parsed = read_y(y, n_rows)
    if isinstance(parsed, Table):
        return _seen_columns(parsed, label_names)
    refuse_printed_flags(parsed)
    header, *_ = read_header(y) or [getattr(y, "name", None)]
    return _seen_classes(parsed, label_names, header)


def are_given(classes: Any) -> bool:
    """Tell whether the ``classes`` parameter settles the classes, in place of y."""
    return not (isinstance(classes, str) and classes == "seen")


def _seen_classes(
    column: Column, label_names: Any, header: str | None
) -> tuple[ClassSpace, Targets]:
    if len(column.values) == 1:
        raise ValueError(
            f"y has only one class, {show(column.values[0])}, in its {len(column)} "
            "sample(s). Pass rows of at least two classes."
        )
    space = ClassSpace(column.values, name_classes(column.values, label_names))
    warn_of_stray_classes(column, header)
    return space, space.encode_column(column)


def _seen_columns(table: Table, label_names: Any) -> tuple[MultiLabelSpace, Targets]:
    if len(table):
        _check_table(table)
    positions = np.arange(table.shape[1])
    names = name_columns(len(positions), table.names, label_names)
    space = MultiLabelSpace(positions, names, table.names)
    return space, space.encode_table(table, positions)


def _check_table(table: Table) -> None:
    """Refuse a table whose empty cells are an accident, or that teaches nothing."""
    n_cells = table.shape[0] * table.shape[1]
    if (
        table.flags.nnz
        and table.flags.nnz + table.unjudged.nnz == n_cells > table.flags.nnz
    ):
        raise ValueError(
            "y holds only ones and empty cells. An empty cell means that nobody judged "
            "the label, so no row says when a label does not apply. If an empty cell "
            "means 0, use fillna(0)."
        )
    is_empty = table.unjudged.sum(axis=0) == len(table)
    names = (
        [table.names[index] for index in np.flatnonzero(is_empty)]
        if table.names
        else []
    )
    if blank := [name for name in names if name.startswith("Unnamed: ")]:
        raise ValueError(
            f"y has columns with neither a name nor a value: {show_some(blank)}. Drop "
            "them."
        )
    if not table.flags.nnz:
        raise ValueError(
            "y holds only zeros, so there is no class to learn. Put a 1 in the "
            "column of each label that applies to a row."
        )


def _given_classes(
    y: Any,
    n_rows: int,
    classes: Any,
    label_names: Any,
    hierarchy: LabelHierarchy | None,
    multilabel: bool,
) -> tuple[LabelSpace, Targets]:
    values = _list_classes(classes, hierarchy)
    name_of_code = {} if label_names is None else read_label_names(label_names)
    partial = PartialLabels(hierarchy, name_of_code)
    column = read_y(
        y, n_rows, multilabel=multilabel, blanks=partial.blanks(values.tolist())
    )
    if not isinstance(column, Column):
        return _given_columns(column, values, name_of_code)
    refuse_printed_flags(column)

    if values.dtype == object and name_of_code and not column.holds_strings:
        # predict answers as y is written, so the classes must be codes too.
        values = _codes_of(values, name_of_code)
    elif values.dtype == object and not isinstance(label_names, dict):
        label_names = None  # A list of names adds nothing to names.
    space = ClassSpace(values, name_classes(values, label_names), partial)
    targets = space.encode_column(column)
    if isinstance(targets, ClassSetTargets) and len(lost := targets.impossible_labels):
        if hierarchy is None:
            names = [*map(as_name, lost)]
            raise ValueError(
                describe_unknown(names, [*map(as_name, values)], "classes")
            )
        raise ValueError(
            f"y has labels with no class at, below or above them: {show_some(lost)}. "
            "Add them to classes, or drop those rows."
        )
    return space, targets


def _given_columns(
    table: Table, values: np.ndarray, name_of_code: dict[Any, str]
) -> tuple[MultiLabelSpace, Targets]:
    """Find the columns or the names of a multi-label y among the given labels."""
    if table.names is None or values.dtype != object:
        raise ValueError(
            "classes can list the labels of a y with several a row only by name. Pass "
            "one class a row, a DataFrame or lists of names; or leave it at 'seen'."
        )
    names = columns = tuple(values)
    if not name_of_code.keys().isdisjoint(columns):
        names = look_up(columns, name_of_code, "classes")
    space = MultiLabelSpace(np.arange(len(columns)), names, columns)
    positions = space.positions_of(table.names, "y")
    if unknown := [table.names[index] for index in np.flatnonzero(positions < 0)]:
        raise ValueError(describe_unknown(unknown, values, "classes"))
    return space, space.encode_table(table, positions)


def _list_classes(classes: Any, hierarchy: LabelHierarchy | None) -> np.ndarray:
    """Return the sorted values that the ``classes`` parameter stands for."""
    if isinstance(classes, str):
        if hierarchy is None:
            raise ValueError(
                "classes='leaves' needs a hierarchy to take the leaves from. Pass one "
                "to HypEmoClassifier, or list the classes."
            )
        classes = hierarchy.leaves
    listed = read_y(list(classes), None, "classes", blanks=[])
    if (
        not isinstance(listed, Column)
        or BLANK in listed.codes
        or len(listed.values) < max(2, len(listed))
    ):
        raise ValueError(
            "classes should name two or more classes, each once; got "
            f"{show_some(list(classes))}."
        )
    return listed.values


def _codes_of(names: np.ndarray, name_of_code: dict[Any, str]) -> np.ndarray:
    code_of = {name: code for code, name in name_of_code.items()}
    if unnamed := [name for name in names if name not in code_of]:
        raise ValueError(
            f"y holds codes, but label_names has none for {show_some(unnamed)}. "
            "Give every class a code, or pass the names themselves as y."
        )
    return np.sort([code_of[name] for name in names])
