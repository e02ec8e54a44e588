"""One look at a finished hierarchy, for shapes that come from a misread file."""

import re
from collections.abc import Hashable, Sequence

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import join_some, show, show_some
from hypclf._labels.graph import Graph
from hypclf._warnings import warn

# Where this share of the top has some fault, the hierarchy is taken to have it.
_NEARLY_ALL = 0.8
_SEPARATOR = re.compile(r"[,;\t|>/]")
# With fewer leaves in the rest, a branch of one leaf does not stand out.
_MIN_LEAVES = 4
# Punctuation at the end, NUL, and the spaces of no width that come from web pages.
_STRAY_MARKS = re.compile(r"[.,;:]$|[\0\u200b\ufeff]")
_NO_LABELS = re.compile("#|(parent child|child parent)$", re.I)


def warn_if_implausible(graph: Graph, header: Sequence[Hashable] | None) -> None:
    """Give at most one warning, which shows the top of the hierarchy as it was read.

    `header` holds the names of the columns. It is None where there were no rows.
    """
    tops = graph.children[0] if graph.added_root else [*range(graph.depths.count(0))]
    problem = _wrong_way_up(graph, tops) or _unsplit(graph, tops) or _case_twins(graph)
    if header is not None:
        problem = _header_is_a_node(graph, header) or problem or _strays(graph, tops)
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
            "(parent, child), and paths run from root to leaf."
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


def _header_is_a_node(graph: Graph, header: Sequence[Hashable]) -> str | None:
    names = [name for name in header if isinstance(name, str)]
    if any(name.strip() in graph.row_of for name in names):
        return (
            f"has a node among its column names, {show_some(names)}. If the file has "
            "no header, read it with header=None. If a row repeats the header, drop it."
        )
    return None


def _strays(graph: Graph, tops: list[int]) -> str | None:
    """Find a title, a header or a comment: a row that is joined to no other."""
    rows = [row for top in tops if (row := _unbranched(graph, top))]
    names = [name for row in rows for name in row]
    come_first = set(names) == set(graph.first_named[: len(names)])
    has_a_body = graph.children.count([]) - len(rows) >= _MIN_LEAVES
    # A class of one word, such as "other", may well stand alone.
    are_words = all(len(row) == 1 and row[0].isidentifier() for row in rows)
    if are_words or not (come_first and has_a_body):
        rows = [row for row in rows if _NO_LABELS.match(" ".join(row))]
    if rows:
        shown = show_some([row[0] for row in rows])
        return (
            f"may hold a title, a header or a comment: {shown} shares nothing with the "
            "other rows. Unless that is meant, drop such rows, as skiprows does in "
            "pandas.read_csv."
        )
    return None


def _unbranched(graph: Graph, top: int) -> list[str]:
    """Name the nodes from `top` down to its only leaf, or none if they branch."""
    path = [top]
    while len(graph.children[path[-1]]) == 1:
        path += graph.children[path[-1]]
    if graph.children[path[-1]]:
        return []
    return [graph.nodes[node] for node in path]


def _case_twins(graph: Graph) -> str | None:
    first_row: dict[str, int] = {}
    twins = []
    for row, node in enumerate(graph.nodes):
        twin = first_row.setdefault(fold(_STRAY_MARKS.sub("", node)), row)
        if twin != row and twin not in graph.parents[row]:
            twins.append((graph.nodes[twin], node))
    if twins:
        return (
            "has separate nodes that differ only in letter case, spaces or stray "
            f"marks: {show_some(twins)}. If they are the same, spell them alike."
        )
    return None
