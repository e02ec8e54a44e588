"""Read the cells of X, and clean each text."""

from __future__ import annotations

from typing import Any

import numpy as np

# One text, or the cells of a table's row.
Text = str | tuple[str, ...]


def as_cells(X: Any) -> np.ndarray:
    """Return a sequence or a table, from any library, as an array of objects."""
    if hasattr(X, "column_names"):
        return np.column_stack([as_cells(X[name]) for name in X.column_names])
    if hasattr(X, "to_pylist"):  # NumPy would put a category in Arrow's missing cells.
        X = X.to_pylist()
    return np.asarray(X, dtype=object)


def clean_text(text: str) -> str:
    """Return a text as valid Unicode, with Unix line ends and no space around it."""
    if not text.isascii():
        # Half an emoji, as left by cutting UTF-16 short, is not valid in a Rust
        # string. The round trip joins halves that meet, and replaces the others.
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.strip().replace("\r\n", "\n")
