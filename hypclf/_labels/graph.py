"""Order a directed acyclic graph, and find its closure and its direct edges."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hypclf._labels.node_names import unused_name

MAX_NODES = 1_000_000
MAX_DEPTH = 5_000
MAX_ANCESTOR_PAIRS = 20_000_000
MAX_CYCLE_SHOWN = 20
N_FIRST_NAMED = 12

Pair = tuple[str | None, str]
"""A parent and its child. With no parent, the pair only says that the child exists."""


class Graph(NamedTuple):
    """A hierarchy by node index. Parents come before their children."""

    nodes: tuple[str, ...]
    row_of: dict[str, int]
    depths: list[int]
    parents: list[list[int]]
    children: list[list[int]]
    ancestors: csr_array
    added_root: bool  # whether node 0 was put above the roots that were given
    first_named: list[str]  # the nodes of the first few rows, in their order


def build_graph(pairs: Iterable[Pair]) -> Graph:
    """Build the one graph that direct edges and their closure both describe."""
    above = _collect(pairs)
    first_named = list(islice(above, N_FIRST_NAMED))
    linked = set(chain.from_iterable(above.values()))
    # No edge could record a lone node, so the common root is then made explicit.
    if added_root := any(not ups and n not in linked for n, ups in above.items()):
        root = unused_name("root", above)
        above = {node: ups or [root] for node, ups in above.items()} | {root: []}
    levels = _sort_into_levels(above)
    nodes = tuple(chain.from_iterable(levels))
    row_of = {node: row for row, node in enumerate(nodes)}
    parents, ancestors = _close([row_of[up] for up in above[node]] for node in nodes)
    children: list[list[int]] = [[] for _ in nodes]
    for child, rows in enumerate(parents):
        for parent in rows:
            children[parent].append(child)
    depths = [depth for depth, level in enumerate(levels) for _ in level]
    matrix = _to_matrix(ancestors)
    return Graph(
        nodes, row_of, depths, parents, children, matrix, added_root, first_named
    )


def check_limit(count: int, limit: int, what: str) -> None:
    """Refuse a hierarchy that has grown past one of the limits."""
    if count > limit:
        raise ValueError(
            f"The hierarchy has more than {limit:,} {what}, which is the limit. "
            "Keep only your labels and their ancestors."
        )


def _collect(pairs: Iterable[Pair]) -> dict[str, list[str]]:
    """Map each node to the nodes that were given as being above it."""
    above: dict[str, list[str]] = {}
    for count, (parent, child) in enumerate(pairs, start=1):
        above.setdefault(child, [])
        if parent is not None and parent != child:
            above.setdefault(parent, [])
            above[child].append(parent)
        check_limit(len(above), MAX_NODES, "nodes")
        check_limit(count, MAX_ANCESTOR_PAIRS, "pairs")
    if not above:
        raise ValueError("The hierarchy is empty; give at least one (parent, child).")
    return above


def _sort_into_levels(above: dict[str, list[str]]) -> list[list[str]]:
    """Group the nodes by their longest path from a root, then sort them by name."""
    sorter = TopologicalSorter(above)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = [repr(node) for node in error.args[1]]
        if len(cycle) > MAX_CYCLE_SHOWN:
            cycle[MAX_CYCLE_SHOWN - 2 : -1] = ["..."]
        raise ValueError(
            f"The hierarchy has a cycle: {' > '.join(cycle)}. No node can be its own "
            "ancestor. Remove the edge that is wrong or, if one name stands for two "
            "nodes, give each a name of its own. For a nested mapping, "
            "LabelHierarchy.from_paths(mapping, sep='/') does that."
        ) from None
    levels: list[list[str]] = []
    while sorter.is_active():
        check_limit(len(levels), MAX_DEPTH, "levels below its root")
        levels.append(sorted(sorter.get_ready()))
        sorter.done(*levels[-1])
    return levels


def _close(above: Iterable[list[int]]) -> tuple[list[list[int]], list[list[int]]]:
    """Find each node's direct parents and all its ancestors, from the top down."""
    parents: list[list[int]] = []
    ancestors: list[list[int]] = []
    n_pairs = 0
    for candidates in above:
        direct, reached = [], set()
        # Lowest first: a candidate that is reached through another is not direct.
        for candidate in sorted(candidates, reverse=True):
            if candidate not in reached:
                direct.append(candidate)
                reached.add(candidate)
                reached.update(ancestors[candidate])
        parents.append(direct[::-1])
        ancestors.append(sorted(reached))
        n_pairs += len(reached)
        check_limit(n_pairs, MAX_ANCESTOR_PAIRS, "(ancestor, descendant) pairs")
    return parents, ancestors


def _to_matrix(rows: list[list[int]]) -> csr_array:
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    columns = np.fromiter(chain.from_iterable(rows), np.int32, count=starts[-1])
    marks = np.ones(len(columns), dtype=bool)
    return csr_array((marks, columns, starts), shape=(len(rows), len(rows)))
