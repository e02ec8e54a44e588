"""skorch's history, as plain data."""

from typing import Any

import numpy as np


def plain_history(
    rows: list[dict[str, Any]], *, batches: bool = True
) -> list[dict[str, Any]]:
    """Return the rows' numbers and strings in Python's own types."""
    plain = [
        {
            key: np.asarray(value).item()
            for key, value in row.items()
            if np.isscalar(value)
        }
        for row in rows
    ]
    if batches:
        for row, original in zip(plain, rows, strict=True):
            row["batches"] = plain_history(original["batches"], batches=False)
    return plain
