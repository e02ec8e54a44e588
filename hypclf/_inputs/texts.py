"""Read X as texts, as rows of several texts, or as precomputed features."""

from dataclasses import dataclass
from datetime import date, time
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from hypclf._inputs.tables import (
    check_column_names,
    is_empty,
    read_table,
    show,
    show_rows,
)
from hypclf._sklearn import get_feature_names
from hypclf._warnings import warn
from hypclf.serving import Text, clean_text

_NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "boolean", "complex"}
# The cells that astype(str) writes as a person would.
_PRINTABLE = (Number, np.bool_, date, time)


@dataclass(frozen=True)
class Columns:
    """How X is laid out: the number of its columns, and their names if it has any."""

    count: int
    names: np.ndarray | None = None

    def check(self, found: "Columns", name: str) -> None:
        """Refuse rows that are not laid out as those of `fit` were."""
        names = None if self.names is None else self.names.tolist()
        if names and found.names is not None:
            check_column_names(found.names.tolist(), names, name)
        elif found.count != self.count:
            raise ValueError(
                f"{name} has {found.count} column(s), but fit was given {self.count}"
                f"{f': {names}' if names else ''}. Pass the same columns, in the same "
                "order."
            )
        elif names and self.count > 1:
            warn(
                f"{name} has no column names, so its columns are taken to be {names}, "
                "in that order, as in fit."
            )


def read_features(X: Any, name: str = "X") -> tuple[Any, Columns]:
    """Read a numeric matrix as float32, in CSR form if it is sparse."""
    matrix = check_array(X, accept_sparse="csr", dtype=np.float32, input_name=name)
    return matrix, Columns(matrix.shape[1], get_feature_names(X))


def read_texts(X: Any, name: str = "X") -> tuple[list[Text], Columns]:
    """Read a sequence of texts, or a table of text columns as a tuple for each row.

    Examples
    --------
    >>> read_texts([(" Cars pollute. ", "against", "Build roads")])
    ([('Cars pollute.', 'against', 'Build roads')], Columns(count=3, names=None))
    """
    if sparse.issparse(X):
        raise _numeric_matrix_error(name, X.shape)
    cells, columns = read_table(X, name)
    if cells.ndim == 2 and _holds_numbers(cells):
        raise _numeric_matrix_error(name, cells.shape)

    cells = cells.reshape(len(cells), -1)
    n_columns = cells.shape[1]
    places = [f"Column {show(c)} of {name}" for c in columns or range(n_columns)]
    if columns is None and n_columns == 1:
        places = [name]
    first, *others = map(_read_column, cells.T, places)
    layout = Columns(n_columns, np.array(columns, dtype=object) if columns else None)
    if not others:
        return list(first), layout
    return list(zip(first, *others, strict=True)), layout


def _holds_numbers(cells: np.ndarray) -> bool:
    kind = pd.api.types.infer_dtype(cells.ravel(order="K"))
    return kind in _NUMERIC_KINDS and not pd.isna(cells).all()


def _numeric_matrix_error(name: str, shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"{name} is a numeric matrix of shape {shape}, but the encoder reads text. "
        'Pass the texts themselves, or set encoder="precomputed" to use these features.'
    )


def _read_column(column: np.ndarray, place: str) -> list[str]:
    cells = column.tolist()
    if rows := [row for row, cell in enumerate(cells) if not isinstance(cell, str)]:
        raise ValueError(
            f"{place} should hold only strings, but has {show_rows(column, rows)} "
            f"(counting from 0). {_remedy([cells[row] for row in rows])}"
        )
    return [clean_text(cell) for cell in cells]


def _remedy(cells: list[object]) -> str:
    """Say what to do about cells that are not strings."""
    values = [cell for cell in cells if not is_empty(cell)]
    if not values:
        return (
            'Drop those rows, or fill empty cells with fillna(""). If they are texts '
            "such as NA, have pandas read the file with dtype=str and "
            "keep_default_na=False."
        )
    if not all(isinstance(value, _PRINTABLE) for value in values):
        return "Put one string in each cell."
    conversion = "astype(str)"
    if len(values) < len(cells):
        conversion = 'astype(str).where(column.notna(), "")'
    return f"To have the encoder read them as text, use column.{conversion}."
