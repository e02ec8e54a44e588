"""Warnings about hierarchies that are valid, but probably not what was meant."""

import warnings
from collections.abc import Sequence

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import show_some
from hypclf._labels.graph import Graph


def warn_if_reversed(roots: Sequence[str], leaves: Sequence[str]) -> None:
    """Warn of a hierarchy that narrows downward, as flipped pairs do."""
    if len(roots) > len(leaves):
        warnings.warn(
            f"The hierarchy looks reversed: it starts from {show_some(roots)} and "
            f"narrows to {show_some(leaves)}. Pairs are (parent, child). Swap them "
            "with [(b, a) for a, b in pairs], or name a DataFrame's columns child "
            "and parent.",
            stacklevel=3,
        )


def warn_of_case_twins(graph: Graph) -> None:
    """Warn of names that differ only in case or spaces, except parent and child."""
    first_row: dict[str, int] = {}
    twins = []
    for row, node in enumerate(graph.nodes):
        twin = first_row.setdefault(fold(node), row)
        if twin != row and twin not in graph.parents[row]:
            twins.append((graph.nodes[twin], node))
    if twins:
        warnings.warn(
            "These separate nodes differ only in letter case or spaces: "
            f"{show_some(twins)}. If they are the same, spell them alike.",
            stacklevel=3,
        )
