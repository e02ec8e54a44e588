"""The labels of a fit whose ``classes`` parameter lists them."""

from typing import Any

import numpy as np

from hypclf._inputs.tables import show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.node_names import as_name, describe_unknown

from .cells import BLANK, Column, Table, read_y
from .class_space import ClassSpace, PartialLabels
from .multilabel_space import MultiLabelSpace
from .names import look_up, name_classes
from .retired import refuse_retired
from .space import LabelSpace
from .targets import ClassSetTargets, Targets


def list_classes(classes: Any, hierarchy: LabelHierarchy | None) -> np.ndarray:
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


def listed_space(
    values: np.ndarray,
    y: Column | Table,
    label_names: Any,
    partial: PartialLabels,
    fitted: LabelSpace,
) -> LabelSpace:
    """Return the listed labels, spelt as y spells them."""
    name_of_code = partial.name_of_code
    if isinstance(y, Table):
        return _listed_columns(values, y, name_of_code, fitted)
    if values.dtype == object and name_of_code and not y.holds_strings:
        # predict answers as y is written, so the classes must be codes too.
        values = _codes_of(values, name_of_code)
    elif values.dtype == object and not isinstance(label_names, dict):
        label_names = None  # A list of names adds nothing to names.
    return ClassSpace(values, name_classes(values, label_names), partial)


def encode_listed(space: LabelSpace, y: Column | Table) -> Targets:
    """Encode y, and refuse a label in it that stands for none of the listed ones."""
    if isinstance(y, Table):
        assert isinstance(space, MultiLabelSpace)
        assert y.names is not None
        positions = space.positions_of(y.names, "y")
        if unknown := [y.names[index] for index in np.flatnonzero(positions < 0)]:
            refuse_retired(unknown, space.retired)
            raise ValueError(describe_unknown(unknown, space.columns or (), "classes"))
        return space.encode_table(y, positions)

    assert isinstance(space, ClassSpace)
    assert space.partial is not None
    targets = space.encode_column(y)
    if isinstance(targets, ClassSetTargets) and len(lost := targets.impossible_labels):
        refuse_retired(map(space.partial.name_of, lost), space.retired)
        if space.partial.hierarchy is None:
            names, known = [*map(as_name, lost)], [*map(as_name, space.classes)]
            raise ValueError(describe_unknown(names, known, "classes"))
        raise ValueError(
            f"y has labels with no class at, below or above them: {show_some(lost)}. "
            "Add them to classes, or drop those rows."
        )
    return targets


def _listed_columns(
    values: np.ndarray, table: Table, name_of_code: dict[Any, str], fitted: LabelSpace
) -> MultiLabelSpace:
    """Keep the order of the fitted labels, or else of a table that has them all.

    scikit-learn's scorers compare y's columns with the predicted ones by position.
    """
    if table.names is None or values.dtype != object:
        raise ValueError(
            "classes can list the labels of a y with several a row only by name. Pass "
            "one class a row, a DataFrame or lists of names; or leave it at 'seen'."
        )
    earlier = fitted.columns if isinstance(fitted, MultiLabelSpace) else None
    orders = [earlier or (), table.names, values]
    listed = set(values)
    names = columns = next(tuple(one) for one in orders if set(one) == listed)
    if not name_of_code.keys().isdisjoint(columns):
        names = look_up(columns, name_of_code, "classes")
    return MultiLabelSpace(np.arange(len(columns)), names, columns)


def _codes_of(names: np.ndarray, name_of_code: dict[Any, str]) -> np.ndarray:
    code_of = {name: code for code, name in name_of_code.items()}
    if unnamed := [name for name in names if name not in code_of]:
        raise ValueError(
            f"y holds codes, but label_names has none for {show_some(unnamed)}. "
            "Give every class a code, or pass the names themselves as y."
        )
    return np.sort([code_of[name] for name in names])
