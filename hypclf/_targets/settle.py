"""Settle a fit's labels: from y, from ``classes``, and from an earlier fit."""

from typing import Any

import numpy as np
import pandas as pd

from hypclf._inputs.tables import read_header, show, show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.node_names import as_name, describe_unknown

from .accidents import refuse_printed_flags, warn_of_stray_classes
from .cells import BLANK, Column, Table, read_y
from .class_space import ClassSpace, PartialLabels
from .multilabel_space import MultiLabelSpace
from .names import name_classes, name_columns, read_label_names
from .space import LabelSpace
from .targets import ClassSetTargets, Targets


def settle_labels(
    y: Any,
    n_rows: int,
    *,
    classes: Any = "seen",
    label_names: Any = None,
    hierarchy: LabelHierarchy | None = None,
    earlier: LabelSpace | None = None,
) -> tuple[LabelSpace, Targets]:
    """Return the labels of a fit, and its y in terms of them.

    ``classes`` and ``label_names`` are the classifier's parameters, and ``earlier`` is
    the space of the model that a warm start goes on from.

    Examples
    --------
    >>> space, targets = settle_labels([7, 3, 7], 3, label_names={3: "sad", 7: "glad"})
    >>> space.classes, space.names, targets.codes
    (array([3, 7]), ('sad', 'glad'), array([1, 0, 1]))
    """
    was_multilabel = earlier is not None and earlier.multilabel
    if not (isinstance(classes, str) and classes == "seen"):
        if was_multilabel:
            raise _other_kind_error()
        return _given_classes(y, n_rows, classes, label_names, hierarchy)

    parsed = read_y(y, n_rows, multilabel=was_multilabel)
    if isinstance(parsed, Table):
        if isinstance(earlier, MultiLabelSpace):
            return _more_columns(parsed, label_names, hierarchy, earlier)
        if earlier is None:
            return _seen_columns(parsed, label_names)
    else:
        refuse_printed_flags(parsed)
        if isinstance(earlier, ClassSpace):
            return _more_classes(parsed, label_names, hierarchy, earlier)
        if earlier is None:
            (header, *_) = read_header(y) or [getattr(y, "name", None)]
            return _seen_classes(parsed, label_names, header)
    raise _other_kind_error()


def _other_kind_error() -> ValueError:
    return ValueError(
        "A warm start cannot change between one class a row and several labels a "
        "row. Pass y in the form of the first fit, or warm_start=False."
    )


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
    if not table.flags.nnz:
        raise ValueError(
            "y holds only zeros, so there is no class to learn. Put a 1 in the "
            "column of each label that applies to a row."
        )
    positions = np.arange(table.shape[1])
    names = name_columns(len(positions), table.names, label_names)
    space = MultiLabelSpace(positions, names, table.names)
    return space, space.encode_table(table, positions)


def _given_classes(
    y: Any,
    n_rows: int,
    classes: Any,
    label_names: Any,
    hierarchy: LabelHierarchy | None,
) -> tuple[ClassSpace, Targets]:
    values = _list_classes(classes, hierarchy)
    name_of_code = {} if label_names is None else read_label_names(label_names)
    partial = PartialLabels(hierarchy, name_of_code)
    column = read_y(y, n_rows, blanks=partial.blanks(values.tolist()))
    if not isinstance(column, Column):
        raise ValueError(
            "y has several labels a row, but the classes parameter is for one class a "
            "row. Leave it at 'seen'."
        )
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


def _more_classes(
    column: Column,
    label_names: Any,
    hierarchy: LabelHierarchy | None,
    earlier: ClassSpace,
) -> tuple[ClassSpace, Targets]:
    """Add the classes of new rows to those of an earlier fit."""
    seen = ClassSpace(column.values, name_classes(column.values, label_names))
    kept = _kept_labels(seen, hierarchy, earlier)
    classes = np.append(seen.classes, earlier.classes[kept])
    if len(set(classes.tolist())) < max(2, len(classes)):
        raise ValueError(
            f"With the fitted classes that are kept, y has {show_some(classes)}. "
            "There must be two or more, and no code may stand for two names."
        )
    order = classes.argsort()
    all_names = [*seen.display_names, *(earlier.display_names[i] for i in kept)]
    names = seen.names and tuple(all_names[index] for index in order)
    space = ClassSpace(classes[order], names)
    return space, space.encode_column(column)


def _more_columns(
    table: Table,
    label_names: Any,
    hierarchy: LabelHierarchy | None,
    earlier: MultiLabelSpace,
) -> tuple[MultiLabelSpace, Targets]:
    """Add the labels of new rows to those of an earlier fit."""
    positions = np.arange(table.shape[1])
    names = name_columns(len(positions), table.names, label_names)
    seen = MultiLabelSpace(positions, names, table.names)
    kept = _kept_labels(seen, hierarchy, earlier)
    if not len(kept):
        return seen, seen.encode_table(table, positions)
    if names is None or earlier.names is None:
        raise ValueError(
            f"y has {len(seen)} columns, and the fitted model has {len(earlier)} "
            "labels. Pass a column for each, or name them."
        )
    staying = {*names, *(earlier.names[index] for index in kept)}
    old_names = [name for name in earlier.names if name in staying]
    all_names = tuple(dict.fromkeys([*old_names, *names]))
    space = MultiLabelSpace(np.arange(len(all_names)), all_names, all_names)
    return space, space.encode_table(table, pd.Index(all_names).get_indexer([*names]))


def _kept_labels(
    seen: LabelSpace, hierarchy: LabelHierarchy | None, earlier: LabelSpace
) -> np.ndarray:
    """Return the positions of the earlier labels that y lacks and the hierarchy has."""
    if (seen.names is None) != (earlier.names is None) or (
        (seen.classes.dtype == object) != (earlier.classes.dtype == object)
    ):
        raise ValueError(
            f"The fitted labels are {show_some(earlier.display_names)}, and y has "
            f"{show_some(seen.display_names)}. A warm start matches them by name, so "
            "write y, and label_names, as in the first fit."
        )
    is_kept = earlier.positions_in(seen) < 0
    if hierarchy is not None and earlier.names is not None:
        is_kept &= [name in hierarchy for name in earlier.names]
    return np.flatnonzero(is_kept)
