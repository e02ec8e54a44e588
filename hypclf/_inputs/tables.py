"""Turn whatever container holds the user's data into an array, cell for cell."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from reprlib import Repr
from typing import Any

import numpy as np
import pandas as pd

N_SHOWN = 5

_SHORT = Repr()
_SHORT.maxstring = _SHORT.maxother = 80


def read_table(data: Any, name: str) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """Return the cells of a column or a table, and its column names if it has any.

    No cell changes its type on the way: left to itself, NumPy would turn a NaN
    among strings into "nan".
    """
    if isinstance(data, str | bytes):
        raise TypeError(
            f"{name} is a single string, {show(data)}, where one entry a row was "
            "expected. Pass a list, even for one row."
        )
    header = read_header(data)
    if isinstance(data, pd.DataFrame) or header is None:
        cells = _as_array(data)
    else:
        cells = pd.DataFrame(
            {column: _as_array(data[column]) for column in header}
        ).to_numpy()
    if cells.ndim == 0:
        raise TypeError(
            f"{name} should be a list, an array, a Series or a table, with one entry "
            f"a row; got {type(data).__name__}."
        )
    if cells.ndim > 2 or cells.size == 0:
        raise ValueError(
            f"{name} has shape {cells.shape}. Expected one or two dimensions, with at "
            "least one row and one column."
        )
    return cells, header


def read_header(data: Any) -> tuple[str, ...] | None:
    """Return a table's column names. As in scikit-learn, only strings count."""
    # Arrow and Hugging Face tables have column_names; pandas and polars, columns.
    header = list(getattr(data, "column_names", getattr(data, "columns", ())))
    if header and all(isinstance(column, str) for column in header):
        return tuple(map(str, header))
    return None


def as_table(data: Any) -> Any:
    """Return rows with named fields as a DataFrame, and anything else as it is.

    That covers other libraries' tables, and rows that are dicts or named tuples. An
    iterator of other rows comes back as one that still yields them all.
    """
    has_rows = is_collection(data) or hasattr(data, "column_names")
    if isinstance(data, pd.DataFrame | Mapping) or not has_rows:
        return data
    if header := read_header(data):
        return pd.DataFrame({name: _as_array(data[name]) for name in header})
    first = list(islice(data, 1))
    rows = chain(first, data) if isinstance(data, Iterator) else data
    if any(map(_is_record, first)):
        table = pd.DataFrame(list(rows), dtype=object)
        return table.drop(columns="Index", errors="ignore")  # from itertuples()
    return rows


def _is_record(row: Any) -> bool:
    if isinstance(row, Mapping):  # One from dict.fromkeys is a list without repeats.
        return any(value is not None for value in row.values())
    return hasattr(row, "_fields")


def _as_array(data: Any) -> np.ndarray:
    # Converted directly, nulls and masked cells would be given some other value.
    if hasattr(data, "to_pylist"):  # Arrow
        if getattr(data, "null_count", 0):
            data = data.to_pylist()
    elif isinstance(data, np.ma.MaskedArray):
        data = data.tolist()
    elif hasattr(data, "to_numpy"):
        # Through np.asarray, polars would pad every string to the longest one.
        data = data.to_numpy()
    if not hasattr(data, "__array__"):
        return np.asarray(data, dtype=object)
    cells = np.asarray(data)
    if isinstance(cells.dtype, np.dtypes.StringDType):  # which scikit-learn refuses
        return cells.astype(object)
    return cells


def is_collection(value: Any) -> bool:
    """Tell a row or a list of children from a single name."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def is_empty(cell: Any) -> bool:
    """Tell whether a cell is missing or holds only white space."""
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True


def read_pairs(data: Any, name: str, advice: str) -> list[Any]:
    """Return the items of a mapping, or the rows of a table of two columns."""
    if isinstance(data, Mapping | pd.Series):
        return list(data.items())
    cells, _ = read_table(data, name)
    if cells.shape[1:] != (2,):
        raise ValueError(f"{name} has shape {cells.shape}. {advice}")
    return cells.tolist()


def check_column_names(
    received: Sequence[str], expected: Sequence[str], name: str
) -> None:
    """Refuse columns that differ from those of `fit`, in name or in order."""
    if list(received) == list(expected):
        return
    known, present = set(expected), set(received)
    problems = []
    if unseen := [column for column in received if column not in known]:
        problems.append(f"Unseen at fit time: {show_some(unseen)}.")
    if missing := [column for column in expected if column not in present]:
        problems.append(f"Seen at fit time, yet now missing: {show_some(missing)}.")
    if not problems:
        problems.append(
            f"They must be in the same order as they were in fit: expected "
            f"{show_some(expected)}; got {show_some(received)}."
        )
    raise ValueError(
        f"The column names of {name} should match those that were passed during fit. "
        f"{' '.join(problems)} Select the same columns, in the same order."
    )


def show(value: Any) -> str:
    """Quote a value for a message, at a bounded length."""
    return _SHORT.repr(value.item() if isinstance(value, np.generic) else value)


def show_some(values: Sequence[Any] | np.ndarray) -> str:
    """Quote the first few values, and count the rest."""
    return join_some(map(show, values), len(values))


def show_rows(column: np.ndarray, rows: Sequence[int] | np.ndarray) -> str:
    """Quote the first few of the given rows, each with its position."""
    return join_some((f"{show(column[row])} in row {row}" for row in rows), len(rows))


def join_some(phrases: Iterable[str], count: int) -> str:
    """Join the first few of `count` phrases, and count the rest."""
    rest = f" and {count - N_SHOWN:,} more" if count > N_SHOWN else ""
    return ", ".join(islice(phrases, N_SHOWN)) + rest
