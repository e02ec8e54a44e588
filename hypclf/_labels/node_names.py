"""Node names: how values become names, and how unknown ones are reported."""

from collections.abc import Container, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np

from hypclf._inputs.label_names import find_joined, fold
from hypclf._inputs.tables import is_empty, show, show_some

MAX_COMPARED_LENGTH = 200
MAX_UNKNOWN_LISTED = 200
MAX_COMPARISONS = 200_000  # about a second of difflib


def as_name(value: Any) -> str:
    """Spell a label as a node name, so that 3, 3.0 and "3" agree."""
    if isinstance(value, str):
        return str.__str__(value)  # the text itself, even for a member of an Enum
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        return str(int(float(value))) if float(value).is_integer() else str(value)
    raise TypeError(
        f"A label must be a string or a number; got {show(value)}, "
        f"of type {type(value).__name__}."
    )


def cell_name(cell: Any) -> str | None:
    """Give the name in a table's cell without stray spaces, or None if it is empty."""
    return None if is_empty(cell) else as_name(cell).strip()


def unused_name(name: str, taken: Container[str]) -> str:
    """Add primes to a name until it is not among those taken."""
    while name in taken:
        name += "'"
    return name


def describe_unknown(
    labels: Sequence[str],
    nodes: Sequence[str] | np.ndarray,
    where: str = "the hierarchy",
) -> str:
    """Say which labels are not nodes, each with the node that it is most like."""
    by_folded = {fold(node): node for node in nodes}
    n_searched = max(1, MAX_COMPARISONS // len(nodes))
    entries = []
    for position, label in enumerate(labels[:MAX_UNKNOWN_LISTED]):
        folded = fold(label)
        if folded not in by_folded and position < n_searched:
            matches = get_close_matches(folded[:MAX_COMPARED_LENGTH], by_folded, n=1)
            folded = matches[0] if matches else folded
        hint = (
            f" (did you mean {show(by_folded[folded])}?)" if folded in by_folded else ""
        )
        entries.append(f"{show(label)}{hint}")
    if len(labels) > len(entries):
        entries.append(f"and {len(labels) - len(entries):,} more")
    message = (
        f"These labels are not in {where}: {', '.join(entries)}. It has "
        f"{show_some(nodes)}. Correct the labels, or add them to {where}."
    )
    joined, advice = find_joined(labels, list(nodes))
    return f"{message} {advice}" if joined else message
