"""Parse y as it was written: a column of classes, or a table of zeros and ones."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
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
    read_header,
    read_table,
    show,
    show_rows,
    show_some,
)
from hypclf._warnings import warn

# The code of a row that has no label.
BLANK = -1

_FLAGS = {"0": 0, "false": 0, "1": 1, "true": 1}
_NOT_JUDGED, _NOT_A_FLAG = 2, 3
_ZERO_DECIMALS = re.compile(r"[.,]0*$")
_COLLECTIONS = (list, tuple, set, frozenset, dict, np.ndarray)


@dataclass(frozen=True, eq=False)
class Column:
    """One label a row."""

    values: np.ndarray  # the distinct labels, sorted: strings, booleans or numbers
    codes: np.ndarray  # (n_rows,): each row's position among them, or BLANK

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of y."""
        return self.codes.shape

    @property
    def holds_strings(self) -> bool:
        """Whether the labels are strings, as opposed to numbers or booleans."""
        return self.values.dtype == object

    def to_array(self) -> np.ndarray:
        """Return each row's label. A blank is None among strings, and otherwise NaN."""
        if (self.codes != BLANK).all():
            return self.values[self.codes]
        blank = None if self.holds_strings else np.nan
        return np.append(self.values, [blank])[self.codes]


@dataclass(frozen=True, eq=False)
class Table:
    """Any number of labels a row."""

    flags: sparse.csr_array  # (n_rows, n_columns) uint8: 1 where the label applies
    unjudged: sparse.csr_array  # (n_rows, n_columns) bool: the cells that are empty
    names: tuple[str, ...] | None  # of the columns
    from_lists: bool = False  # If so, a label that has no column is a "no" in each row.

    def __len__(self) -> int:
        return self.flags.shape[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of y as a matrix."""
        return self.flags.shape

    def to_array(self) -> np.ndarray:
        """Return the 0/1 matrix, for a use that cannot do without any cell."""
        if self.unjudged.nnz:
            row, column = (int(index[0]) for index in self.unjudged.nonzero())
            raise ValueError(
                f"{self.unjudged.nnz:,} cells are empty, such as that of column "
                f"{show(self.names[column] if self.names else column)} in row {row} "
                "(counting from 0). Only hypclf's classifiers take cells that were not "
                "judged. Drop those rows or, if an empty cell means 0, use fillna(0)."
            )
        return self.flags.toarray()


def read_y(
    y: Any,
    n_rows: int | None,
    name: str = "y",
    *,
    multilabel: bool = False,
    blanks: Sequence[Any] | None = None,
) -> Column | Table:
    """Parse y.

    Parameters
    ----------
    y : array-like
        What the user passed.
    n_rows : int or None
        How many rows it must have.
    name : str
        What messages call it.
    multilabel : bool
        Whether it is known to have several labels a row. That settles the forms that
        could be either kind, such as lists that each hold one name.
    blanks : sequence or None
        None refuses a row of a column that has no label. Otherwise such rows are
        taken, and these values mean "no label" too.

    Examples
    --------
    >>> read_y(["sad", None, "glad", -1], 4, blanks=[-1])
    Column(values=array(['glad', 'sad'], dtype=object), codes=array([ 1, -1,  0, -1]))
    >>> read_y([["sad"], ["glad"]], 2, multilabel=True).names
    ('glad', 'sad')
    """
    if y is None and blanks is not None and n_rows is not None:
        y = [None] * n_rows
    if y is None:
        raise ValueError(
            f"This estimator requires {name} to be passed, but the target {name} is "
            "None. Pass one label a row, or a 0/1 matrix with one column a label."
        )
    parsed = _parse(y, name, multilabel, blanks)
    if n_rows is not None and len(parsed) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {n_rows} rows of input, but "
            f"{len(parsed)} in {name}. Pass one label, or one row of labels, a text."
        )
    return parsed


def looks_multilabel(y: Any) -> bool:
    """Tell whether y is a table of several columns, or plainly lists of names."""
    shape = getattr(y, "shape", [0])
    if len(shape) == 2:
        return shape[1] > 1
    return _lists_of_names(y, multilabel=False) is not None


def _parse(
    y: Any, name: str, multilabel: bool, blanks: Sequence[Any] | None
) -> Column | Table:
    if hasattr(y, "__len__") and _has_no_rows(y):
        header = read_header(y) or ()
        if len(header) > 1 or multilabel:
            nothing = sparse.csr_array((0, len(header)), dtype=np.uint8)
            return Table(nothing, nothing > 0, header)
        if blanks is not None:
            return Column(np.empty(0, dtype=object), np.empty(0, dtype=np.int64))
    if (lists := _lists_of_names(y, multilabel)) is not None:
        return _table_of_lists(lists)

    cells, names = (y, None) if sparse.issparse(y) else read_table(y, name)
    if cells.ndim == 1 and all(isinstance(cell, Mapping) for cell in cells):
        cells, names = read_table(pd.DataFrame(list(cells)), name)
    if cells.ndim == 2 and (cells.shape[1] > 1 or multilabel):
        return _table_of_flags(cells, names, name)

    if cells.ndim == 2 and names is None and not isinstance(y, pd.DataFrame):
        warn(
            "A column-vector y was passed when a 1d array was expected. It is read as "
            f"one class a row; pass {name}.ravel() to say so.",
            DataConversionWarning,
        )
    if not isinstance(cells, np.ndarray):
        cells = cells.toarray()
    return _column(cells.ravel(), name, blanks)


def _has_no_rows(y: Any) -> bool:
    return not sparse.issparse(y) and not isinstance(y, str) and len(y) == 0


def _column(cells: np.ndarray, name: str, blanks: Sequence[Any] | None) -> Column:
    if cells.dtype.kind in "biuf":
        is_blank = np.isnan(cells) | np.isin(cells, _numbers_among(blanks or ()))
    else:
        cells = cells.astype(object)
        _refuse_collections(cells, name)
        is_blank = np.array([_is_blank(cell, blanks or ()) for cell in cells], bool)
    if is_blank.any() and blanks is None:
        shown = show_rows(cells, np.flatnonzero(is_blank))
        raise ValueError(
            f"Input {name} contains NaN or empty labels: {shown} (counting from 0). "
            "Label or drop those rows, or learn from them by setting the classifier's "
            "classes. For tags, pass lists of names, with [] for none. If a class is "
            "called None or NA, have pandas read the file with keep_default_na=False."
        )

    rows = np.flatnonzero(~is_blank)
    labels = _of_one_type(cells, rows, name)
    if labels.dtype.kind == "f":
        is_fraction = np.isinf(labels) | (labels != labels.round())
        if is_fraction.any():
            raise ValueError(
                f"Unknown label type: continuous. {name} has "
                f"{show_rows(cells, rows[is_fraction])}, where classes were expected: "
                "names, or finite whole numbers. Bin the values first, or pass them as "
                "strings if they name classes."
            )
    codes = np.full(len(cells), BLANK, dtype=np.int64)
    codes[rows], values = pd.factorize(labels, sort=True)
    if values.dtype == object:  # NumPy's strings and enums become plain ones.
        values = np.array([str.__str__(value) for value in values], dtype=object)
    return Column(values, codes)


def _refuse_collections(cells: np.ndarray, name: str) -> None:
    """Refuse lists or dicts that could not be read as several labels a row."""
    holds_many = np.array([isinstance(cell, _COLLECTIONS) for cell in cells])
    if not holds_many.any():
        return
    example = cells[holds_many.argmax()]
    if holds_many.all():
        remedy = (
            "Turn lists of codes into a 0/1 matrix with MultiLabelBinarizer, or join "
            "rows of 0 and 1 by numpy.stack."
        )
    else:
        others = show_rows(cells, np.flatnonzero(~holds_many))
        remedy = f"It also has {others}. A text with no label is []."
    raise ValueError(
        f"{name} holds a collection of labels a row, such as {show(example)}. Every "
        f"row must then be a list of names, or a dict from name to 0 or 1. {remedy}"
    )


def _numbers_among(values: Sequence[Any]) -> list[float]:
    return [float(value) for value in values if isinstance(value, Real)]


def _is_blank(cell: Any, blanks: Sequence[Any]) -> bool:
    return is_empty(cell) or (isinstance(cell, str | Real) and cell in blanks)


def _of_one_type(cells: np.ndarray, rows: np.ndarray, name: str) -> np.ndarray:
    """Return the labels of these rows as strings, or as an array of numbers."""
    if not len(rows):
        return np.empty(0, dtype=object)
    if cells.dtype != object:
        return cells[rows]
    labels = cells[rows].tolist()
    types = set(map(type, labels))
    if all(issubclass(kind, str) for kind in types):
        return cells[rows]
    if all(issubclass(kind, Real | np.bool_) for kind in types):
        numbers = np.array(labels)
        if numbers.dtype != object:
            return numbers
    type_of_row = list(map(type, labels))
    examples = rows[sorted(map(type_of_row.index, types))]
    remedy = "Write every label as a string."
    if all(str(label).strip().isdecimal() for label in labels):
        remedy = "Some numbers were stored as text. Convert it with astype(int)."
    raise ValueError(
        f"Unknown label type: {name} should hold only strings or only whole numbers, "
        f"but has {show_rows(cells, examples)}. {remedy}"
    )


def _lists_of_names(y: Any, multilabel: bool) -> list[list[str]] | None:
    """Return each row's names, if y is lists of names and no matrix or column."""
    if not is_collection(y) or isinstance(y, Iterator | Mapping):
        return None
    n_dimensions = len(getattr(y, "shape", [0]))
    if n_dimensions != 1 or sparse.issparse(y) or read_header(y):
        return None
    lists = []
    for row in y:
        cells = row.as_py() if hasattr(row, "as_py") else row
        if not is_collection(cells) or isinstance(cells, Mapping):
            return None
        lists.append([cell for cell in cells if not is_empty(cell)])
        if not all(isinstance(cell, str) for cell in lists[-1]):
            return None
    lists = [[str.strip(name) for name in row] for row in lists]
    names = {name for row in lists for name in row}
    if not names:
        return lists if multilabel and not any(map(len, y)) else None

    # Python's nested lists may be a matrix, or a column vector, of strings.
    widths = {len(row) for row in y}
    if len(widths) > 1 or not isinstance(y, list | tuple):
        return lists
    if (_as_flags(np.array(list(names), dtype=object)) != _NOT_A_FLAG).all():
        return lists if multilabel and widths == {1} else None
    is_column = widths == {1} and all(isinstance(row, list | tuple) for row in y)
    return None if is_column and not multilabel else lists


def _table_of_lists(lists: list[list[str]]) -> Table:
    binarizer = MultiLabelBinarizer(sparse_output=True)
    flags = sparse.csr_array(binarizer.fit_transform(lists), dtype=np.uint8)
    unjudged = sparse.csr_array(flags.shape, dtype=bool)
    return Table(flags, unjudged, tuple(binarizer.classes_), from_lists=True)


def _table_of_flags(cells: Any, header: tuple[str, ...] | None, name: str) -> Table:
    if sparse.issparse(cells):
        # Through COO, so that repeated entries are summed in a copy.
        cells = sparse.coo_array(cells).tocsr()
        kinds = sparse.csr_array(
            (_as_flags(cells.data), cells.indices, cells.indptr), shape=cells.shape
        )
    else:
        kinds = sparse.csr_array(_as_flags(cells))
    if (kinds.data == _NOT_A_FLAG).any():
        raise _bad_cells_error(cells, kinds == _NOT_A_FLAG, header, name)
    return Table((kinds == 1).astype(np.uint8), kinds == _NOT_JUDGED, header)


def _bad_cells_error(
    cells: Any, is_bad: sparse.csr_array, header: tuple[str, ...] | None, name: str
) -> ValueError:
    """Show the first column that holds more than 0 and 1."""
    bad_columns = np.unique(is_bad.indices)
    column = cells[:, bad_columns[:1]]
    if sparse.issparse(column):
        column = column.toarray()
    column = column.ravel()
    rows = np.flatnonzero(is_bad[:, bad_columns[:1]].toarray())

    remedy = "Correct those cells, or drop columns that are not labels, such as an ID."
    if len(bad_columns) == cells.shape[1] and isinstance(column[rows[0]], str):
        remedy = (
            "If the columns are the levels of a hierarchy, from the top down, pass "
            "LabelHierarchy.labels_from_paths(y) as y."
        )
    titles = [header[index] if header else index for index in bad_columns]
    return ValueError(
        f"{name} is a table, so each column must be a label holding 0 or 1. These "
        f"hold other values: {show_some(titles)}. Column {show(titles[0])} has "
        f"{show_rows(column, rows)} (counting from 0). {remedy}"
    )


def _as_flags(cells: np.ndarray) -> np.ndarray:
    """Map each cell to 0, 1, `_NOT_JUDGED` if it is empty, or else `_NOT_A_FLAG`."""
    if cells.dtype.kind in "biuf":
        kinds = (cells == 1).view(np.uint8)
        kinds[cells != kinds] = _NOT_A_FLAG
        if cells.dtype.kind == "f":
            kinds[np.isnan(cells)] = _NOT_JUDGED
        return kinds
    try:
        codes, values = pd.factorize(cells.astype(object).ravel())
    except TypeError:  # A cell holds a list, which has no hash.
        codes, values = np.arange(cells.size), cells.ravel()
    # A missing cell has the code -1, and so takes the last entry.
    kind_of_value = np.array([*map(_as_flag, values), _NOT_JUDGED], np.uint8)
    return kind_of_value[codes].reshape(cells.shape)


def _as_flag(value: Any) -> int:
    if is_empty(value):
        return _NOT_JUDGED
    spelling = _ZERO_DECIMALS.sub("", str(value).strip().lower())
    return _FLAGS.get(spelling, _NOT_A_FLAG)
