"""Pair each class or column with its name, and never by a guess."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import is_empty, join_some, show, show_some


def name_classes(classes: np.ndarray, label_names: Any) -> tuple[str, ...] | None:
    """Return the name of each of the sorted classes of a single-label y."""
    values = classes.tolist()
    are_strings = isinstance(values[0], str)
    if are_strings:
        refuse_twins(values, "y has labels")
    if label_names is None:
        return tuple(values) if are_strings else None
    by_code = read_label_names(label_names)
    if are_strings and not any(isinstance(code, str) for code in by_code):
        _check_names_of_strings(values, by_code)
        return tuple(values)
    return look_up(values, by_code, "classes of y")


def name_columns(
    n_labels: int, columns: tuple[str, ...] | None, label_names: Any
) -> tuple[str, ...] | None:
    """Return the name of each column of a multi-label y."""
    if columns is not None:
        refuse_twins(columns, "y has columns")
    if label_names is None:
        return columns
    by_code = read_label_names(label_names)
    if columns is not None and not by_code.keys().isdisjoint(columns):
        return look_up(columns, by_code, "columns of y")
    if len(by_code) != n_labels:
        raise ValueError(
            f"label_names has {len(by_code)} names, but y has {n_labels} columns. "
            "Give one name a column, in the columns' order."
        )
    names = look_up(range(n_labels), by_code, "columns of y")
    position = {fold(column): index for index, column in enumerate(columns or ())}
    if moved := [n for i, n in enumerate(names) if position.get(fold(n), i) != i]:
        raise ValueError(
            f"label_names and the columns of y put {show_some(moved)} in different "
            "places. Pass label_names=list(y.columns)."
        )
    return names


def read_label_names(label_names: Any) -> dict[Any, str]:
    """Return the ``label_names`` parameter as a dict from code to name."""
    if isinstance(label_names, Mapping):
        by_code = dict(label_names)
    elif isinstance(label_names, pd.Series) and not label_names.index.equals(
        pd.RangeIndex(len(label_names))
    ):
        raise ValueError(
            "label_names is a Series whose index is not 0, 1, 2... Pass its to_dict() "
            "if the index holds the codes, or its tolist() if the order gives them."
        )
    elif np.ndim(label_names) == 1:
        by_code = dict(enumerate(np.asarray(label_names, dtype=object)))
    else:
        raise TypeError(
            "label_names should be a list of names in the order of their codes, or a "
            f"dict from code to name; got {show(label_names)}."
        )
    if bad := [n for n in by_code.values() if not isinstance(n, str) or is_empty(n)]:
        raise ValueError(
            f"Every name in label_names should be a string that is not empty; got "
            f"{show_some(bad)}. A dict goes from code to name, as in {{0: 'joy'}}."
        )
    refuse_twins(by_code.values(), "label_names has names")
    return {code: str(name) for code, name in by_code.items()}


def look_up(
    codes: Sequence[Any], by_code: dict[Any, str], what: str
) -> tuple[str, ...]:
    """Return the name of each code, or say which of `what` have none."""
    if unnamed := [code for code in codes if code not in by_code]:
        raise ValueError(
            f"label_names has no name for these {what}: {show_some(unnamed)}. It names "
            f"{show_some(list(by_code)) or 'nothing'}. A list names the codes 0, 1, "
            "2...; for other codes pass a dict from code to name. Tools such as "
            "cross_val_predict and CalibratedClassifierCV renumber classes from 0 in "
            "sorted order, so with them pass a list in that order."
        )
    return tuple(by_code[code] for code in codes)


def _check_names_of_strings(classes: list[str], by_code: dict[Any, str]) -> None:
    """Require names that stay right when a tool renumbers the sorted classes."""
    names = sorted(by_code.values())
    if unknown := sorted(set(classes).difference(names)):
        if all(label.strip().isdecimal() for label in classes):
            raise ValueError(
                f"y holds numbers stored as text, such as {show(classes[0])}, but "
                "label_names names integer codes. Convert y with astype(int)."
            )
        raise ValueError(
            f"y has labels that label_names lacks: {show_some(unknown)}. Where y holds "
            "names, leave label_names out, or pass label_names=sorted(set(y))."
        )
    if by_code != dict(enumerate(names)):
        raise ValueError(
            "Where y holds names, label_names must be sorted, because tools such as "
            "cross_val_predict replace the names by their sorted positions; got "
            f"{show_some(list(by_code.values()))}. Leave it out, or pass "
            "label_names=sorted(set(y))."
        )


def refuse_twins(names: Iterable[str], subject: str) -> None:
    """Refuse names that differ only in ways that are hard to see."""
    spellings = defaultdict(list)
    for name in names:
        spellings[fold(name)].append(name)
    if twins := [group for group in spellings.values() if len(group) > 1]:
        listed = join_some((" / ".join(map(show, t)) for t in twins), len(twins))
        raise ValueError(
            f"{subject} that are the same but for Unicode form, letter case or spaces: "
            f"{listed}. Give each label one spelling, for example with str.strip(), "
            "str.lower() and str.normalize('NFKC'), and each a name of its own."
        )
