"""Point out classes that look like accidents of a spreadsheet."""

import warnings
from typing import Any

import numpy as np

from hypclf._inputs.tables import read_header, show_some

# With fewer rows than this, it is no surprise that most classes occur once.
MIN_ROWS_TO_JUDGE = 20


def warn_of_stray_classes(y: Any, classes: np.ndarray, codes: np.ndarray) -> None:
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
    warnings.warn(problem, UserWarning, stacklevel=2)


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
