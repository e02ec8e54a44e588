"""One look at a column of classes, for signs that it was meant as something else."""

import re

import numpy as np
import pandas as pd

from hypclf._inputs.label_names import find_joined
from hypclf._inputs.tables import show, show_some
from hypclf._warnings import warn

from .cells import Column
from .space import LabelSpace

# With fewer rows than this, it is no surprise that most classes occur once.
MIN_ROWS_TO_JUDGE = 20
_FLAG = r"(?:[01](?:\.0*)?|true|false)"
# Without brackets, it takes three flags to tell them from a decimal comma.
_PRINTED_FLAGS = re.compile(
    rf"[\[(]\s*{_FLAG}(?:[,;\s]+{_FLAG})+\s*[\])]|{_FLAG}(?:[,;\s]+{_FLAG}){{2,}}",
    re.IGNORECASE,
)


def refuse_printed_flags(column: Column) -> None:
    """Refuse rows of a 0/1 matrix that a file has turned into strings."""
    if not (column.holds_strings and len(column.values)):
        return
    widths = {len(re.findall(_FLAG, value.lower())) for value in column.values}
    are_flags = (_PRINTED_FLAGS.fullmatch(value.strip()) for value in column.values)
    if len(widths) == 1 and all(are_flags):
        raise ValueError(
            f"y holds strings such as {show(column.values[0])}, which are the rows of "
            "a 0/1 matrix as they are printed. Parse them: "
            r"y.str.replace(r'[][(),;]', ' ', regex=True).str.split(expand=True)."
        )


def warn_of_stray_classes(
    column: Column, header: str | None, fitted: np.ndarray
) -> None:
    """Warn of odd new classes with one row. They may be meant, so none is refused."""
    classes = np.array([*{*fitted, *column.values}], object)
    is_new = ~pd.Index(column.values).isin(fitted)
    lone = column.values[is_new & (np.bincount(column.codes) == 1)]
    if len(column) > MIN_ROWS_TO_JUDGE and 2 * len(lone) > len(column):
        warn(
            f"In y, {len(lone):,} of {len(column):,} rows have a class of their own, "
            f"such as {show_some(lone)}. Check that y is the column of labels, and not "
            "of texts or IDs."
        )
    elif column.holds_strings and (strays := _strays(classes, lone, header)):
        warn(
            f"These classes of y have one row each, and look like a header, a word "
            f"among numbers or another class with a full stop: {show_some(strays)}. "
            "Correct or drop those rows, unless they are meant."
        )


def _strays(classes: np.ndarray, lone: np.ndarray, header: str | None) -> list[str]:
    words = {label for label in classes if not label.strip().isdecimal()}
    suspects = {header, *(f"{label}." for label in classes)}
    if 2 * len(words) < len(classes) and words.issubset(lone):
        suspects |= words
    return [label for label in lone if label in suspects]


def warn_of_joined_labels(labels: LabelSpace) -> None:
    """Warn of classes such as "late,broken", which are made of other labels."""
    if labels.multilabel or labels.names is None:
        return
    joined, advice = find_joined(labels.names)
    if joined:
        warn(
            f"Some classes look like several labels in one cell: {show_some(joined)}. "
            f"Each such combination is a class of its own. {advice}"
        )
