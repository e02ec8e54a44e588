"""Read y as an array: a column of class labels, or a matrix of zeros and ones."""

import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.preprocessing import MultiLabelBinarizer

from hypclf._inputs.tables import (
    is_collection,
    is_empty,
    read_table,
    show,
    show_rows,
    show_some,
)
from hypclf._warnings import warn

_FLAGS = {"0": 0, "false": 0, "1": 1, "true": 1}
_ZERO_DECIMALS = re.compile(r"[.,]0+$")
_NOT_A_FLAG = 2
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def read_cells(
    y: Any, n_rows: int, name: str, *, dense: bool = True
) -> tuple[Any, tuple[str, ...] | None]:
    """Return labels of shape (n,), or a uint8 matrix (n, K) and its column names."""
    if y is None:
        raise ValueError(
            f"This estimator requires {name} to be passed, but the target {name} is "
            "None. Pass one label a row, or a 0/1 matrix with one column a label."
        )
    if holds_label_lists(y):
        names = tuple(sorted({name for row in y for name in _names_in(row)}))
        flags = read_label_lists(y, names, n_rows, name)
        return flags.toarray() if dense else flags, names
    if sparse.issparse(y) and (y.ndim == 1 or y.shape[1] <= 1):
        y = y.toarray()
    cells, columns = (y, None) if sparse.issparse(y) else read_table(y, name)
    _check_length(cells.shape[0], n_rows, name)
    if cells.ndim == 2 and cells.shape[1] > 1:
        flags = _read_indicator(cells, columns, name)
        return flags.toarray() if dense else flags, columns
    if cells.ndim == 2 and not hasattr(y, "columns"):
        warn(
            "A column-vector y was passed when a 1d array was expected. It is read as "
            f"one class a row; pass {name}.ravel() to say so.",
            DataConversionWarning,
        )
    return _read_labels(cells.ravel(), name), None


def read_labels_with_gaps(
    y: Any, n_rows: int, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels that one column holds, and which of its rows have none."""
    empty = not n_rows and not len(y)
    cells = np.empty(0) if empty or sparse.issparse(y) else read_table(y, name)[0]
    if sparse.issparse(y) or cells.size > len(cells) or holds_label_lists(y):
        raise ValueError(
            f"{name} has several labels a row, but the classes parameter is for one "
            "class a row. Leave it at 'seen'."
        )
    _check_length(len(cells), n_rows, name)
    gaps = np.fromiter(map(is_empty, cells.ravel().tolist()), bool, len(cells))
    if gaps.all():
        return np.empty(0, dtype=object), gaps
    labels = _read_labels(cells.ravel()[~gaps], name)
    if labels.dtype == object:  # NumPy's strings and enums become plain ones.
        labels = np.array([*map(str.__str__, labels)], dtype=object)
    return labels, gaps


def holds_label_lists(y: Any) -> bool:
    """Tell a list or set of names a row from a matrix, and from a column of classes."""
    if not is_collection(y) or sparse.issparse(y) or len(getattr(y, "shape", [0])) != 1:
        return False
    if isinstance(y, Iterator) or not all(_is_list(row) for row in y):
        return False
    if not all(isinstance(name, str) for row in y for name in _names_in(row)):
        return False
    names = {name for row in y for name in _names_in(row)}
    if len({len(row) for row in y}) > 1 or not isinstance(y, list | tuple):
        return bool(names)
    is_column = all(isinstance(row, list | tuple) and len(row) == 1 for row in y)
    flags = _as_flags(np.array(list(names), dtype=object))
    return not is_column and bool((flags >= _NOT_A_FLAG).any())


def read_label_lists(
    y: Any, names: Sequence[str], n_rows: int, name: str
) -> sparse.csr_array:
    """Return the 0/1 matrix with a column for each of ``names``. Others are dropped."""
    _check_length(len(y), n_rows, name)
    binarizer = MultiLabelBinarizer(classes=names, sparse_output=True)
    known = set(names)
    flags = binarizer.fit_transform(known.intersection(_names_in(row)) for row in y)
    return sparse.csr_array(flags, dtype=np.uint8)


def _is_list(row: Any) -> bool:
    return is_collection(row) and not isinstance(row, Mapping)


def _names_in(row: Any) -> list[Any]:
    cells = row.as_py() if hasattr(row, "as_py") else row
    return [c.strip() if isinstance(c, str) else c for c in cells if not is_empty(c)]


def _check_length(length: int, n_rows: int, name: str) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {n_rows} rows of input, but "
            f"{length} in {name}. Pass one label, or one row of labels, a text."
        )


def _read_labels(labels: np.ndarray, name: str) -> np.ndarray:
    """Return an array of Python strings, of booleans, or of whole numbers."""
    if labels.dtype.kind not in "biuf":
        labels = _narrow(labels.astype(object), name)
    if labels.dtype.kind == "f":
        _refuse_missing(labels, np.flatnonzero(np.isnan(labels)), name)
        if len(rows := np.flatnonzero(np.isinf(labels) | (labels != labels.round()))):
            raise ValueError(
                f"Unknown label type: continuous. {name} has {show_rows(labels, rows)}"
                ", where classes were expected: names, or finite whole numbers. Bin "
                "the values first, or pass them as strings if they name classes."
            )
    return labels


def _narrow(labels: np.ndarray, name: str) -> np.ndarray:
    """Give an array of objects the one type that its labels share."""
    cells = labels.tolist()
    _refuse_missing(labels, [i for i, cell in enumerate(cells) if is_empty(cell)], name)
    types = set(map(type, cells))
    if all(issubclass(kind, str) for kind in types):
        return labels
    if any(issubclass(kind, _COLLECTIONS) for kind in types):
        raise ValueError(
            f"{name} holds a collection of labels a row, such as "
            f"{show(next(c for c in cells if isinstance(c, _COLLECTIONS)))}. Every "
            "row must then be a list of names, or []. Turn sets of codes into a 0/1 "
            "matrix with MultiLabelBinarizer, and join rows of 0 and 1 by numpy.stack."
        )
    if all(issubclass(kind, Real | np.bool_) for kind in types):
        numbers = np.array(cells)
        if numbers.dtype != object:
            return numbers
    first_rows = sorted(map(list(map(type, cells)).index, types))
    raise ValueError(
        f"Unknown label type: {name} should hold only strings or only whole numbers, "
        f"but has {show_rows(labels, first_rows)}. Convert it with astype(str), or "
        "with astype(int) if some of its numbers were stored as text."
    )


def _refuse_missing(labels: np.ndarray, rows: Any, name: str) -> None:
    if len(rows):
        raise ValueError(
            f"Input {name} contains NaN or empty labels: {show_rows(labels, rows)} "
            "(counting from 0). Drop or label those rows, or learn from them by "
            "setting the classifier's classes. If a class is called None or NA, have "
            "pandas read the file with keep_default_na=False."
        )


def _read_indicator(
    cells: Any, columns: tuple[str, ...] | None, name: str
) -> sparse.csr_array:
    if sparse.issparse(cells):
        # Through COO, so that repeated entries are summed in a copy.
        cells = sparse.coo_array(cells).tocsr()
        flags = sparse.csr_array(
            (_as_flags(cells.data), cells.indices, cells.indptr), shape=cells.shape
        )
        flags.eliminate_zeros()
    else:
        flags = sparse.csr_array(_as_flags(cells))
    bad = np.unique(flags.indices[flags.data >= _NOT_A_FLAG])
    if len(bad) == 0:
        return flags

    column = cells[:, bad[:1]]
    column = (column.toarray() if sparse.issparse(column) else column).ravel()
    rows = np.flatnonzero(flags[:, bad[:1]].toarray() >= _NOT_A_FLAG)
    titles = [columns[index] for index in bad] if columns else bad
    if all(map(is_empty, column)):
        remedy = "Drop the column: it is empty."
    elif all(map(is_empty, column[rows])):
        remedy = "Drop rows that are empty; if an empty cell means 0, use fillna(0)."
    elif 2 * len(bad) >= cells.shape[1] and len(rows) > len(column) / 2:
        remedy = (
            "If the columns are the levels of a hierarchy, from the top down, pass "
            "LabelHierarchy.labels_from_paths(y) as y and LabelHierarchy.from_paths(y) "
            "as the hierarchy. Turn lists of labels into 0/1 columns with "
            "MultiLabelBinarizer, and drop columns that are not labels, such as an ID."
        )
    else:
        remedy = (
            "Correct those cells, or drop columns that are not labels, such as an ID. "
            "Turn lists of labels into 0/1 columns with MultiLabelBinarizer."
        )
    raise ValueError(
        f"{name} has several columns, so each must be a label holding 0 or 1. These "
        f"hold other values: {show_some(titles)}. Column {show(titles[0])} has "
        f"{show_rows(column, rows)} (counting from 0). {remedy}"
    )


def _as_flags(cells: np.ndarray) -> np.ndarray:
    """Map cells to 0 or 1, and anything else to `_NOT_A_FLAG` or above."""
    if cells.dtype in (np.bool_, np.uint8):
        return cells.astype(np.uint8, order="C")
    if cells.dtype.kind in "iuf":
        flags = (cells == 1).view(np.uint8)
        flags[cells != flags] = _NOT_A_FLAG
        return flags
    try:
        codes, values = pd.factorize(cells.astype(object).ravel())
    except TypeError:  # A cell holds a list, which has no hash.
        codes, values = np.arange(cells.size), cells.ravel()
    spellings = (_ZERO_DECIMALS.sub("", str(value).strip().lower()) for value in values)
    known = [_FLAGS.get(spelling, _NOT_A_FLAG) for spelling in spellings]
    # A missing cell has the code -1, and so takes the last entry.
    return np.array([*known, _NOT_A_FLAG], np.uint8)[codes].reshape(cells.shape)
