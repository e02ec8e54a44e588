"""One look at a finished hierarchy, for shapes that come from a misread file."""

import re

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import join_some, show, show_some
from hypclf._labels.graph import Graph
from hypclf._warnings import warn

# Where this share of the top has some fault, the hierarchy is taken to have it.
_NEARLY_ALL = 0.8
_SEPARATOR = re.compile(r"[,;\t|>/]")


def warn_if_implausible(graph: Graph, *, from_rows: bool) -> None:
    """Give at most one warning, which shows the top of the hierarchy as it was read."""
    tops = graph.children[0] if graph.added_root else [*range(graph.depths.count(0))]
    problem = (
        _wrong_way_up(graph, tops)
        or _unsplit(graph, tops)
        or _case_twins(graph)
        or (from_rows and _stray_rows(graph, tops))
    )
    if problem:
        shown = join_some((_outline(graph, top) for top in tops), len(tops))
        warn(f"The hierarchy {problem} Its top, as it was read: {shown}.")


def _outline(graph: Graph, node: int) -> str:
    children = [graph.nodes[child] for child in graph.children[node]]
    return show(graph.nodes[node]) + (f" > ({show_some(children)})" if children else "")


def _wrong_way_up(graph: Graph, tops: list[int]) -> str | None:
    n_lone = sum(not graph.children[top] for top in tops)
    n_roots, n_leaves = len(tops) - n_lone, graph.children.count([]) - n_lone
    if n_roots > n_leaves or (n_roots > 2 and n_roots >= _NEARLY_ALL * n_leaves):
        return (
            f"looks reversed: {n_roots:,} roots lead to {n_leaves:,} leaves. Pairs are "
            "(parent, child), and paths run from root to leaf. Swap pairs with [(b, a) "
            "for a, b in pairs], or a table's columns with table.iloc[:, ::-1]."
        )
    return None


def _unsplit(graph: Graph, tops: list[int]) -> str | None:
    lone = [graph.nodes[top] for top in tops if not graph.children[top]]
    n_joined = sum(bool(_SEPARATOR.search(name)) for name in lone)
    if len(lone) == len(tops) > 1 or n_joined >= max(2, _NEARLY_ALL * len(tops)):
        return (
            "is flat: its rows were not split into levels. Check sep, in "
            "pandas.read_csv or in from_paths."
        )
    return None


def _stray_rows(graph: Graph, tops: list[int]) -> str | None:
    """Find a title, a header or a comment: a first row that is joined to no other."""
    strays: dict[str, list[str]] = {}
    for top in tops:
        chain = [top]
        while len(graph.children[chain[-1]]) == 1:
            chain += graph.children[chain[-1]]
        if not graph.children[chain[-1]]:
            strays[graph.nodes[top]] = [graph.nodes[node] for node in chain]
    names = {name for chain in strays.values() for name in chain}
    stands_out = (
        names == set(graph.first_named[: len(names)])
        and graph.children.count([]) - len(strays) > 3
        # A class of one word, such as "other", may well stand alone.
        and not all(name.isidentifier() and len(strays[name]) == 1 for name in strays)
    )
    if found := [name for name in strays if stands_out or name.startswith("#")]:
        return (
            f"may hold a title, a header or a comment: {show_some(found)} shares "
            "nothing with the other rows. Unless that is meant, drop such rows, for "
            "example with skiprows or comment in pandas.read_csv."
        )
    return None


def _case_twins(graph: Graph) -> str | None:
    first_row: dict[str, int] = {}
    twins = []
    for row, node in enumerate(graph.nodes):
        twin = first_row.setdefault(fold(node), row)
        if twin != row and twin not in graph.parents[row]:
            twins.append((graph.nodes[twin], node))
    if twins:
        return (
            "has separate nodes that differ only in letter case or spaces: "
            f"{show_some(twins)}. If they are the same, spell them alike."
        )
    return None
