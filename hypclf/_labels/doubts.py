"""Warnings about hierarchies that are valid, but probably not what was meant."""

import warnings
from collections.abc import Sequence

from .graph import Graph
from .names import quote


def warn_if_reversed(roots: Sequence[str], leaves: Sequence[str]) -> None:
    """Warn of a hierarchy that narrows downward, as flipped pairs do."""
    if len(roots) > len(leaves):
        warnings.warn(
            f"The hierarchy looks reversed: it starts from {quote(roots)} and narrows "
            f"to {quote(leaves)}. Pairs are (parent, child). Swap them with "
            "[(b, a) for a, b in pairs], or name a DataFrame's columns child and "
            "parent.",
            stacklevel=3,
        )


def warn_of_case_twins(graph: Graph) -> None:
    """Warn of names that differ only in case, unless one is the other's parent."""
    first_row: dict[str, int] = {}
    twins = []
    for row, node in enumerate(graph.nodes):
        twin = first_row.setdefault(node.casefold(), row)
        if twin != row and twin not in graph.parents[row]:
            twins.append((graph.nodes[twin], node))
    if twins:
        warnings.warn(
            f"These names differ only in letter case, and are separate nodes: "
            f"{quote(twins)}. If they are the same, spell them alike.",
            stacklevel=3,
        )
