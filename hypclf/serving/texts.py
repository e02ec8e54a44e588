"""Read the cells of X, clean each text, and tell which texts are the same."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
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


def text_digests(texts: Iterable[Text], *, ignores_case: bool) -> np.ndarray:
    """Return a 64-bit hash of each text, the same for texts that differ by spaces.

    >>> a, b, c = text_digests(["late  bus", "Late bus", "late"], ignores_case=True)
    >>> bool(a == b != c)
    True
    """

    def digest(text: Text) -> bytes:
        # An encoder reads a row as two segments: its first cell, and all the others.
        segments = [text] if isinstance(text, str) else [text[0], " ".join(text[1:])]
        key = "\n".join(" ".join(segment.split()) for segment in segments)
        if ignores_case:
            key = key.lower()
        return hashlib.blake2b(key.encode(), digest_size=8).digest()

    return np.frombuffer(b"".join(map(digest, texts)), "<u8")


def as_string(text: Text) -> str:
    """Return a text, or the cells of a row with spaces between them."""
    return text if isinstance(text, str) else " ".join(text)
