"""A text's likeliest labels, each with the example that is most like the text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .answers import Remap
from .examples import ExampleIndex


class Suggestions(NamedTuple):
    """Each array is (n_texts, k), with the likeliest label first."""

    labels: np.ndarray  # their positions
    proba: np.ndarray
    # The example's text, or else a row's index; "phrase" or "row"; and its cosine with
    # the text. They are None, None and NaN for a label that has no example.
    examples: np.ndarray
    kinds: np.ndarray
    similarities: np.ndarray

    @classmethod
    def concatenate(cls, parts: list[Suggestions]) -> Suggestions:
        """Join the suggestions for several runs of texts."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def to_dicts(
        self, labels: Sequence[Any], titles: Sequence[str | None]
    ) -> list[dict[str, Any]]:
        """Return a line for each text and label, given each label's value and title."""
        rows = np.arange(len(self.labels)).repeat(self.labels.shape[1])
        return [
            {
                "row": row,
                "label": labels[label],
                "title": titles[label],
                "proba": proba,
                "example": example,
                "kind": kind,
                "similarity": None if kind is None else similarity,
            }
            for row, label, proba, example, kind, similarity in zip(
                rows.tolist(), *(cells.ravel().tolist() for cells in self), strict=True
            )
        ]


def suggest(
    proba: np.ndarray,
    vectors: np.ndarray,
    k: int,
    examples: ExampleIndex,
    remap: Remap | None,
) -> Suggestions:
    """Rank the labels, and find their examples, which are by the fitted labels."""
    if not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"k should be a whole number of 1 or more; got {k!r}.")
    k = min(k, proba.shape[1])
    labels = np.sort(np.argpartition(-proba, k - 1, axis=1)[:, :k], axis=1)
    order = np.argsort(-np.take_along_axis(proba, labels, 1), axis=1, kind="stable")
    labels = np.take_along_axis(labels, order, axis=1)

    found, similarities = examples.nearest(vectors, labels, remap and remap.parts)
    cited: list[Any] = [examples.cite(one) for one in found.ravel().tolist()]
    kinds = np.array(["phrase", "row", None])[
        np.where(found < 0, 2, found >= examples.n_phrases)
    ]
    return Suggestions(
        labels,
        np.take_along_axis(proba, labels, axis=1),
        np.fromiter(cited, object, len(cited)).reshape(labels.shape),
        kinds,
        similarities,
    )
