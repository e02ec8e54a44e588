"""Read ``label_descriptions``: a codebook's phrases, by label."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from hypclf._inputs.tables import is_collection, is_empty, read_pairs, show
from hypclf.serving import clean_text


def read_descriptions(descriptions: Any) -> dict[Any, list[str]]:
    """Return each label's distinct phrases, in the order given. Empty cells are none.

    Examples
    --------
    >>> read_descriptions([("238", "Roofing"), ("238", " Shingles"), ("311", None)])
    {'238': ['Roofing', 'Shingles']}
    """
    phrases: dict[Any, dict[str, None]] = {}
    for label, cell in _pairs(descriptions):
        # A set has no order of its own, and a fit must not depend on Python's.
        cells = sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell
        for text in cells if is_collection(cells) else [cells]:
            if is_empty(text) or is_empty(label):
                continue
            if not isinstance(text, str):
                raise TypeError(
                    "label_descriptions should give each label a string or a list of "
                    f"strings, but gives {show(text)} for {show(label)}."
                )
            phrases.setdefault(label, {})[clean_text(text)] = None
    return {label: list(texts) for label, texts in phrases.items()}


def lists_phrases(descriptions: Any) -> bool:
    """Tell whether it is a codebook, as opposed to one description for each label."""
    if isinstance(descriptions, Mapping | pd.Series):
        values = (value for _, value in descriptions.items())
        is_table = (
            isinstance(descriptions, pd.Series) and descriptions.index.has_duplicates
        )
        return is_table or any(map(is_collection, values))
    return descriptions is not None


def _pairs(descriptions: Any) -> list[Any]:
    if descriptions is None:
        return []
    advice = (
        "It should be a dict from each label to its phrases, or a table of two "
        "columns: label, then phrase."
    )
    return read_pairs(descriptions, "label_descriptions", advice)
