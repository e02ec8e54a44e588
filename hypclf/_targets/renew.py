"""Settle the labels of a warm start: the fitted ones, as they now are, and new ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hypclf._inputs.tables import show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.node_names import as_name, describe_unknown

from .accidents import refuse_printed_flags
from .cells import Column, Table, read_y
from .class_space import TAGGER_FROM_NAMES, ClassSpace
from .crosswalk import Successors, find_successors, read_crosswalk
from .multilabel_space import MultiLabelSpace
from .names import name_classes, name_columns, read_label_names
from .settle import are_given, settle_labels
from .space import LabelSpace
from .targets import Targets


@dataclass(frozen=True, eq=False)
class Edition:
    """The labels of a fitted model."""

    labels: LabelSpace
    hierarchy: LabelHierarchy | None
    is_trained: np.ndarray  # for each label, whether it has had rows


def renew_labels(
    y: Any,
    n_rows: int,
    earlier: Edition,
    *,
    crosswalk: Any = None,
    classes: Any = "seen",
    label_names: Any = None,
    hierarchy: LabelHierarchy | None = None,
) -> tuple[LabelSpace, Targets, sparse.csr_array]:
    """Do as `settle_labels` does for a first fit.

    Returns
    -------
    space : LabelSpace
    targets : Targets
    lineage : sparse array of shape (n_earlier_labels, n_labels)
        True where a label is, or is part of, what an earlier one became.
    """
    old, entries = earlier.labels, {}
    if crosswalk is not None:
        entries = read_crosswalk(crosswalk, old, earlier.hierarchy)
    name_of_code = {} if label_names is None else read_label_names(label_names)
    named = {as_name(code): name for code, name in name_of_code.items()}
    known = set(name_of_code.values())
    entries = {
        position: [new if new in known else named.get(new, new) for new in names]
        for position, names in entries.items()
    }

    if are_given(classes):
        space, targets = settle_labels(
            y,
            n_rows,
            classes=classes,
            label_names=label_names,
            hierarchy=hierarchy,
            multilabel=old.multilabel,
        )
        if space.multilabel != old.multilabel:
            raise _other_kind_error()
        _check_same_spelling(space, old)
        staying = set(space.keys)
        successors = find_successors(old, entries, None, hierarchy, staying)
        _refuse_losses(earlier, entries, successors, staying, isinstance(classes, str))
        return space, targets, _lineage(successors, space)

    parsed = _read_rows(y, n_rows, old)
    seen = _seen_labels(parsed, label_names, old)
    # With several labels a row, a node and its children can all be labels.
    staying = set(old.keys if old.multilabel else seen.keys)
    successors = find_successors(old, entries, earlier.hierarchy, hierarchy, staying)
    carried = list(dict.fromkeys(name for names in successors for name in names))
    if hierarchy is not None:
        carried = [name for name in carried if name in hierarchy]
        _refuse_losses(earlier, entries, successors, set(carried), True)

    if isinstance(parsed, Column):
        space = _joined_classes(seen, old, carried, name_of_code)
        return space, space.encode_column(parsed), _lineage(successors, space)
    columns = _joined_columns(seen, old, carried)
    positions = pd.Index(columns.keys).get_indexer(seen.keys)
    return (
        columns,
        columns.encode_table(parsed, positions),
        _lineage(successors, columns),
    )


def _read_rows(y: Any, n_rows: int, old: LabelSpace) -> Column | Table:
    if n_rows == 0 and y is None:
        y = []
    if n_rows == 0 and not old.multilabel and not len(y):
        return Column(old.classes[:0], np.empty(0, np.int64))
    parsed = read_y(y, n_rows, multilabel=old.multilabel)
    if isinstance(parsed, Table) != old.multilabel:
        raise _other_kind_error()
    if isinstance(parsed, Column):
        refuse_printed_flags(parsed)
    return parsed


def _seen_labels(
    parsed: Column | Table, label_names: Any, old: LabelSpace
) -> LabelSpace:
    """Return the labels that y itself has."""
    seen: LabelSpace
    if isinstance(parsed, Table):
        n_columns = parsed.shape[1]
        if not n_columns:
            return MultiLabelSpace(np.arange(0), (), ())
        names = name_columns(n_columns, parsed.names, label_names)
        if names is None and n_columns == len(old):
            names = old.names  # As in score, bare columns are the fitted ones.
        seen = MultiLabelSpace(np.arange(n_columns), names, parsed.names)
    elif len(parsed):
        seen = ClassSpace(parsed.values, name_classes(parsed.values, label_names))
    else:
        return ClassSpace(parsed.values, ())
    _check_same_spelling(seen, old)
    return seen


def _check_same_spelling(new: LabelSpace, old: LabelSpace) -> None:
    has_same_type = (new.classes.dtype == object) == (old.classes.dtype == object)
    if not has_same_type or (new.names is None) != (old.names is None):
        raise ValueError(
            f"The fitted labels are {show_some(old.display_names)}, and y has "
            f"{show_some(new.display_names)}. A warm start matches them by name, so "
            "write y, and label_names, as in the first fit."
        )


def _other_kind_error() -> ValueError:
    return ValueError(
        "A warm start cannot change between one class a row and several labels a "
        "row. Pass y in the form of the first fit, or warm_start=False. "
        + TAGGER_FROM_NAMES
    )


def _refuse_losses(
    earlier: Edition,
    entries: dict[int, list[str]],
    successors: Successors,
    available: set[str],
    needs_entry: bool,
) -> None:
    """Refuse to lose a trained label, unless the user has said to."""
    targets = {name for position in entries for name in successors[position]}
    if absent := sorted(targets - available):
        where = "the new classes"
        raise ValueError(
            f"crosswalk: {describe_unknown(absent, sorted(available), where)}"
        )
    is_gone = [bool(names) and available.isdisjoint(names) for names in successors]
    lost = np.flatnonzero(earlier.is_trained & is_gone)
    if needs_entry and len(lost):
        raise ValueError(
            "The hierarchy leaves out labels that the model was trained on: "
            f"{earlier.labels.show_labels(lost)}. If it holds only the new branch, add "
            "the others. Otherwise say what became of them: fit(X, y, crosswalk={'old "
            "name': 'new name'}), with None for one that is dropped."
        )


def _joined_classes(
    seen: LabelSpace, old: LabelSpace, carried: list[str], name_of_code: dict[Any, str]
) -> ClassSpace:
    """Give each class that y lacks its value as y would write it."""
    value_of = dict(zip(old.keys, old.classes.tolist(), strict=True))
    are_strings = old.classes.dtype == object
    value_of |= {
        name: code
        for code, name in name_of_code.items()
        if isinstance(code, str) == are_strings
    }
    for name in set(carried).difference(value_of):
        if are_strings:
            value_of[name] = name
        elif old.names is None and name.lstrip("-").isdecimal():
            value_of[name] = int(name)
    value_of |= zip(seen.keys, seen.classes.tolist(), strict=True)
    if uncoded := [name for name in carried if name not in value_of]:
        raise ValueError(
            f"The fitted classes are codes, and {show_some(uncoded)} have none. Give "
            "each new class its code in label_names."
        )

    names = sorted({*carried, *seen.keys}, key=value_of.__getitem__)
    values = [value_of[name] for name in names]
    if len(set(values)) < max(2, len(values)):
        raise ValueError(
            f"With the fitted classes that are kept, y has {show_some(values)}. "
            "There must be two or more, and no code may stand for two names."
        )
    classes = np.array(values, dtype=object if are_strings else None)
    return ClassSpace(classes, old.names and tuple(names))


def _joined_columns(
    seen: LabelSpace, old: LabelSpace, carried: list[str]
) -> MultiLabelSpace:
    """List the fitted labels in their order, and then those that y adds."""
    assert isinstance(seen, MultiLabelSpace)
    assert isinstance(old, MultiLabelSpace)
    if carried == old.keys and set(seen.keys) <= set(carried):
        if old.names is not None or len(seen) in (0, len(old)):
            return old
    elif set(carried) <= set(seen.keys) and seen.names is None:
        return seen
    if old.names is None:
        raise ValueError(
            f"y has {len(seen)} columns, and the fitted model has {len(old)} labels. "
            "Pass a column for each, or name them."
        )
    names = tuple(dict.fromkeys([*carried, *seen.keys]))
    return MultiLabelSpace(np.arange(len(names)), names, names)


def _lineage(successors: Successors, space: LabelSpace) -> sparse.csr_array:
    position = {name: index for index, name in enumerate(space.keys)}
    pairs = [
        (old, position[name])
        for old, names in enumerate(successors)
        for name in names
        if name in position
    ]
    cells = np.ones(len(pairs), dtype=bool), np.reshape(pairs, (-1, 2)).T.astype(int)
    return sparse.csr_array(cells, shape=(len(successors), len(space)))
