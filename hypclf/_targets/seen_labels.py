"""The labels of a fit with ``classes="seen"``: the fitted ones, and those of y."""

from typing import Any

import numpy as np
import pandas as pd

from hypclf._inputs.tables import show_some
from hypclf._labels.node_names import as_name

from .cells import Column, Table
from .class_space import ClassSpace
from .multilabel_space import MultiLabelSpace
from .names import name_classes, name_columns
from .space import LabelSpace
from .targets import Targets


def mentioned_names(y: Column | Table, name_of_code: dict[Any, str]) -> list[str]:
    """List y's labels by name, or as they are written where they have none."""
    labels = y.values.tolist() if isinstance(y, Column) else y.names
    if labels is None:
        return list(name_of_code.values())
    return [name_of_code.get(label, as_name(label)) for label in labels]


def seen_space(y: Column | Table, label_names: Any, fitted: LabelSpace) -> LabelSpace:
    """Return the labels that y itself has."""
    if isinstance(y, Column):
        names = name_classes(y.values, label_names) if len(y) else ()
        return ClassSpace(y.values, names)
    n_columns = y.shape[1]
    names = name_columns(n_columns, y.names, label_names) if n_columns else ()
    if names is None and n_columns == len(fitted):
        names = fitted.names  # As in score, bare columns are the fitted ones.
    return MultiLabelSpace(np.arange(n_columns), names, y.names)


def union(
    seen: LabelSpace,
    fitted: LabelSpace,
    kept: list[str],
    y: Column | Table,
    name_of_code: dict[Any, str],
) -> LabelSpace:
    """Join the labels of y to ``kept``, which names what the fitted ones became."""
    if not kept:
        return seen
    if isinstance(y, Column):
        return _union_of_classes(seen, fitted, kept, name_of_code)
    return _union_of_columns(seen, fitted, kept, name_of_code, y.from_lists)


def encode_seen(space: LabelSpace, seen: LabelSpace, y: Column | Table) -> Targets:
    """Encode y, whose own labels are ``seen``."""
    if isinstance(y, Column):
        assert isinstance(space, ClassSpace)
        return space.encode_column(y)
    assert isinstance(space, MultiLabelSpace)
    return space.encode_table(y, pd.Index(space.keys).get_indexer(seen.keys))


def _union_of_classes(
    seen: LabelSpace, fitted: LabelSpace, kept: list[str], name_of_code: dict[Any, str]
) -> ClassSpace:
    """Give each class that y lacks its value as y would write it."""
    value_of = dict(zip(fitted.keys, fitted.classes.tolist(), strict=True))
    are_strings = fitted.classes.dtype == object
    value_of |= {
        name: code
        for code, name in name_of_code.items()
        if isinstance(code, str) == are_strings
    }
    for name in set(kept).difference(value_of):
        if are_strings:
            value_of[name] = name
        elif fitted.names is None and name.lstrip("-").isdecimal():
            value_of[name] = int(name)
    value_of |= zip(seen.keys, seen.classes.tolist(), strict=True)
    if uncoded := [name for name in kept if name not in value_of]:
        raise ValueError(
            f"The fitted classes are codes, and {show_some(uncoded)} have none. Give "
            "each new class its code in label_names."
        )

    names = sorted({*kept, *seen.keys}, key=value_of.__getitem__)
    values = [value_of[name] for name in names]
    if len(set(values)) < len(values):
        raise ValueError(
            f"With the fitted classes that are kept, y has {show_some(values)}. "
            "No code may stand for two names."
        )
    classes = np.array(values, dtype=object if are_strings else None)
    return ClassSpace(classes, fitted.names and tuple(names))


def _union_of_columns(
    seen: LabelSpace,
    fitted: LabelSpace,
    kept: list[str],
    name_of_code: dict[Any, str],
    from_lists: bool,
) -> LabelSpace:
    """List the fitted labels in their order, and then those that y adds.

    Lists of names have no order of their own, so sorted labels stay sorted with them,
    as in one fit on all the rows.
    """
    if kept == fitted.keys and set(seen.keys) <= set(kept):
        if fitted.names is not None or len(seen) in (0, len(fitted)):
            return fitted
    elif set(kept) <= set(seen.keys) and seen.names is None:
        return seen
    if fitted.names is None:
        raise ValueError(
            f"y has {len(seen)} columns, and the fitted model has {len(fitted)} "
            "labels. Pass a column for each, or name them."
        )
    code_of = {name: c for c, name in name_of_code.items() if isinstance(c, str)}

    def column_of(name: str) -> str:
        return code_of.get(name, name)

    names = list(dict.fromkeys([*kept, *seen.keys]))
    if from_lists and fitted.keys == sorted(fitted.keys, key=column_of):
        names.sort(key=column_of)
    columns = tuple(map(column_of, names))
    return MultiLabelSpace(np.arange(len(names)), tuple(names), columns)
