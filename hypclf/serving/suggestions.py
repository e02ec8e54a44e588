"""A text's likeliest labels, each with the example that is most like the text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .answers import Remap
from .examples import ExampleIndex

# The last three fields are None, None and NaN for a label that has no example.
_SUGGESTION = np.dtype(
    [
        ("label", np.intp),  # its position
        ("title", object),
        ("proba", np.float32),
        ("example", object),  # its text, or else a row's index
        ("kind", object),  # "phrase" or "row"
        ("similarity", np.float32),
    ]
)


def suggest(
    proba: np.ndarray,
    vectors: np.ndarray,
    k: int,
    titles: Sequence[str | None],
    examples: ExampleIndex,
    remap: Remap | None,
) -> np.ndarray:
    """Return (n_texts, k) suggestions. The examples are by the fitted labels."""
    labels = _likeliest(proba, min(k, proba.shape[1]))
    nearest, cosines = examples.nearest(vectors, labels, remap and remap.parts)
    found = np.empty(labels.shape, _SUGGESTION)
    found["label"], found["similarity"] = labels, cosines
    found["title"] = np.array(titles, object)[labels]
    found["proba"] = np.take_along_axis(proba, labels, axis=1)
    cited = np.fromiter(map(examples.cite, nearest.ravel().tolist()), object)
    found["example"] = cited.reshape(labels.shape)
    found["kind"] = np.where(nearest < examples.n_phrases, "phrase", "row")
    found["kind"][nearest < 0] = None
    return found


def suggestion_columns(found: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Lay suggestions out with a line for each, given what each label is called."""
    n_texts, k = found.shape
    columns = {name: found[name].ravel() for name in _SUGGESTION.names or ()}
    columns["label"] = labels[columns["label"]]
    return {"row": np.arange(n_texts).repeat(k), **columns}


def suggestion_dicts(found: np.ndarray, labels: np.ndarray) -> list[dict[str, Any]]:
    """Return those lines in JSON's values, of which NaN is none."""
    columns = suggestion_columns(found, labels)
    cosines = columns["similarity"]
    columns["similarity"] = np.where(np.isnan(cosines), np.array(None), cosines)
    lines = zip(*(cells.tolist() for cells in columns.values()), strict=True)
    return [dict(zip(columns, line, strict=True)) for line in lines]


def _likeliest(proba: np.ndarray, k: int) -> np.ndarray:
    """Return the columns of each row's k highest, in order. Ties go to the first.

    >>> _likeliest(np.array([[0.1, 0.2, 0.5, 0.2]]), 2)
    array([[2, 1]])
    """
    lowest = np.partition(proba, -k, axis=1)[:, -k, None]
    rows, columns = np.nonzero(proba >= lowest)
    ranked = columns[np.lexsort((-proba[rows, columns], rows))]
    starts = np.searchsorted(rows, np.arange(len(proba)))
    return ranked[starts[:, None] + np.arange(k)]
