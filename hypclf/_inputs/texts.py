"""Read X as texts, or as pairs of texts."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hypclf._inputs.tables import check_column_names, read_table, show, show_rows

_NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "boolean", "complex"}


@dataclass(frozen=True)
class Texts:
    """The rows of X, ready for a tokenizer.

    Attributes
    ----------
    first : list of str
        The first column.
    second : list of str or None
        The other columns joined by a space, where there are any.
    columns : tuple of str or None
        The names of the columns, where X has them.
    n_columns : int
        The number of columns; 1 for a plain sequence.
    """

    first: list[str]
    second: list[str] | None
    columns: tuple[str, ...] | None
    n_columns: int

    def __len__(self) -> int:
        return len(self.first)


def check_texts(X: Any, *, name: str = "X") -> Texts:
    """Read a sequence of texts, or a table of text columns.

    Examples
    --------
    >>> texts = check_texts([(" Cars pollute. ", "against", "Build roads")])
    >>> texts.first, texts.second
    (['Cars pollute.'], ['against Build roads'])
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
    second = [" ".join(filter(None, parts)) for parts in zip(*others, strict=True)]
    return Texts(first, second or None, columns, n_columns)


def check_same_columns(
    texts: Texts, columns: Sequence[str] | None, n_columns: int, *, name: str = "X"
) -> None:
    """Refuse texts that are not laid out as those of `fit` were."""
    if columns is not None and texts.columns is not None:
        check_column_names(texts.columns, columns, name)
    elif texts.n_columns != n_columns:
        raise ValueError(
            f"{name} has {texts.n_columns} text column(s), but fit was given "
            f"{n_columns}{'' if columns is None else f': {list(columns)}'}. Pass the "
            "same columns, in the same order."
        )
    elif columns is not None and n_columns > 1:
        warnings.warn(
            f"{name} has no column names, so its columns are taken to be "
            f"{list(columns)}, in that order, as in fit.",
            UserWarning,
            stacklevel=2,
        )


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
            '(counting from 0). Drop those rows, or fill empty cells with fillna(""). '
            "If they are texts such as NA or 42, have pandas read the file with "
            "dtype=str and keep_default_na=False."
        )
    return [_clean(cell) for cell in cells]


def _clean(text: str) -> str:
    if not text.isascii():
        # Half an emoji, as left by cutting UTF-16 short, is not valid in a Rust
        # string. The round trip joins halves that meet, and replaces the others.
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.strip().replace("\r\n", "\n")
