"""Turn each form that a hierarchy comes in into its graph."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain, pairwise
from os import PathLike
from typing import Any

import pandas as pd

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import as_table, is_collection, is_empty, show, show_some
from hypclf._labels.builtin import BUILT_IN
from hypclf._labels.checks import warn_if_implausible
from hypclf._labels.graph import MAX_NODES, Graph, Pair, build_graph, check_limit
from hypclf._labels.node_names import cell_name
from hypclf._labels.paths import read_paths, walk
from hypclf._warnings import warn

ROLES = ("parent", "child")
_ROWS_OR_CHILDREN = (
    "The Series may hold rows, or the children of the names in its index. For rows, "
    "pass series.tolist(). For children, pass series.to_dict()."
)


def read_edges(source: Any) -> Graph:
    """Read anything that ``LabelHierarchy`` takes."""
    source = _as_table(source)
    if isinstance(source, str | PathLike):
        source = _built_in(source)
    if _is_keyed(source) and all(map(_is_pair, source)):
        raise ValueError(_ROWS_OR_CHILDREN)
    if isinstance(source, Mapping) or _is_keyed(source):
        graph = build_graph(_from_mapping(source))
        warn_if_implausible(graph, header=None)
        return graph

    header = []
    if isinstance(source, pd.DataFrame):
        table = _parents_and_children(source)
        header, rows = list(table.columns), table.to_numpy(dtype=object)
    elif hasattr(source, "is_directed"):
        rows = _from_networkx(source)
    elif is_collection(source):
        rows = source
    else:
        raise TypeError(
            "A hierarchy must be (parent, child) pairs, a mapping from parent to "
            f"children, a networkx DiGraph or a built-in's name; got {show(source)}."
        )
    graph = build_graph(_from_rows(rows))
    warn_if_implausible(graph, header)
    return graph


def read_tree(paths: Any, sep: str | None) -> Graph:
    """Read anything that ``LabelHierarchy.from_paths`` takes."""
    paths = _as_table(paths)
    header: list[Hashable] | None = None if isinstance(paths, Mapping) else []
    if isinstance(paths, pd.DataFrame):
        paths = _without_empty_columns(paths)
        header = list(paths.columns[:1])  # A lost first row would name a root there.
    pairs = _pairs_along(read_paths(paths, sep))
    n_roots = sum(parent is None for parent, _ in pairs)
    if _is_keyed(paths) and n_roots == len(paths):  # No two rows start alike.
        raise ValueError(_ROWS_OR_CHILDREN)
    if repeats := _describe_repeats(pairs):
        raise ValueError(f"{repeats} A path must run from root to leaf.")
    graph = build_graph(pairs)
    warn_if_implausible(graph, header)
    return graph


def _as_table(source: Any) -> Any:
    """Give named columns as a DataFrame, and anything else as it is."""
    if isinstance(source, Mapping) and set(source) == set(ROLES):
        return pd.DataFrame(source)
    source = as_table(source)
    if isinstance(source, pd.DataFrame):
        # Unlike the ids of rows, a level's names repeat.
        index = source.index.get_level_values(0)
        if index.name is None and _holds_names(index) and index.has_duplicates:
            raise ValueError(
                f"The table's index holds {show_some(index.unique())}, which would be "
                f"left out; its header is {show_some(source.columns)}. If that is a "
                "title, pass skiprows to pandas.read_csv. If it is the header, give it "
                "as many cells as the rows have."
            )
    return source


def _holds_names(index: pd.Index) -> bool:
    return index.name is not None or index.inferred_type != "integer"


def _is_keyed(source: Any) -> bool:
    """Tell whether this is a Series of lists under names, as a groupby gives."""
    if not isinstance(source, pd.Series):
        return False
    return _holds_names(source.index) and any(map(is_collection, source))


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == len(ROLES)


def _without_empty_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, [not all(map(is_empty, cells)) for _, cells in table.items()]]


def _built_in(name: Any) -> dict[str, list[str]]:
    if name not in BUILT_IN:
        raise ValueError(
            f"There is no built-in hierarchy named {show(name)}; choose from "
            f"{show_some(list(BUILT_IN))}. To use a file, read it with pandas and pass "
            "the DataFrame."
        )
    return BUILT_IN[name]


def _from_mapping(mapping: Mapping[Any, Any] | pd.Series) -> list[Pair]:
    pairs = _pairs_along(read_paths(walk(mapping), sep=None))
    # A flat mapping lists edges, so a repeated child has two parents. A nested one
    # draws a tree, where a repeated name may well be another node.
    keys = {child for parent, child in pairs if parent is None}
    edges = [pair for pair in pairs if pair[0] is not None]
    is_nested = any(parent not in keys for parent, _ in edges)
    if is_nested and (repeats := _describe_repeats(edges)):
        warn(f"{repeats} They were merged.")
    return pairs


def _pairs_along(paths: Iterable[list[str]]) -> list[Pair]:
    """List the distinct steps of the paths, the first steps having no parent."""
    pairs: dict[Pair, None] = {}
    nodes: set[str] = set()
    for path in filter(None, paths):
        pairs.update(dict.fromkeys([(None, path[0]), *pairwise(path)]))
        nodes.update(path)
        check_limit(len(nodes), MAX_NODES, "nodes")
    return list(pairs)


def _describe_repeats(pairs: Iterable[Pair]) -> str | None:
    """Say which names stand in several places, if any do."""
    places: dict[str, list[str]] = {}
    for parent, child in pairs:
        place = "at the top" if parent is None else f"under {parent!r}"
        places.setdefault(child, []).append(place)
    repeats = [name for name in places if len(places[name]) > 1]
    if not repeats:
        return None
    first, second = places[repeats[0]][:2]
    return (
        f"Some names stand in several places: {show_some(repeats)} ({repeats[0]!r} is "
        f"{first} and {second}). If those are one parent, spell them alike. If the "
        "name stands for different nodes, qualify them with "
        "LabelHierarchy.from_paths(..., sep='/') and labels_from_paths. If it is one "
        "node with several parents, give LabelHierarchy (parent, child) pairs."
    )


def _from_networkx(graph: Any) -> Iterable[Any]:
    if not graph.is_directed():
        raise TypeError(
            "Got an undirected graph, which does not say who is the parent. Pass a "
            "DiGraph whose edges point from parent to child."
        )
    return chain(graph.edges(), ((node, node) for node in graph))


def _parents_and_children(table: pd.DataFrame) -> pd.DataFrame:
    """Select the parent column and the child column, in that order."""
    names = [fold(column) for column in table.columns]
    if all(names.count(role) == 1 for role in ROLES):
        return table.iloc[:, [names.index(role) for role in ROLES]]
    if len(names) > len(ROLES):
        table = _without_empty_columns(table)
    if len(table.columns) != len(ROLES):
        raise ValueError(
            "Expected columns named parent and child, or just two columns; got "
            f"{show_some(table.columns)}. If the file has another separator or a "
            "title, pass sep or skiprows to pandas.read_csv. If each column is a "
            "level, use LabelHierarchy.from_paths. Otherwise select the two columns, "
            "parent first, as in table[['parent', 'code']]."
        )
    first, second = map(fold, table.columns)
    says_child_first = "child" in first or "parent" in second
    says_parent_first = "parent" in first or "child" in second
    if says_child_first and not says_parent_first:  # such as (id, parent_id)
        return table.iloc[:, ::-1]
    return table


def _from_rows(rows: Iterable[Any]) -> Iterator[Pair]:
    without_parent, parents, children = set(), set(), set()
    for number, row in enumerate(rows):
        parent, child = _two_names(row, number)
        if parent is not None and child is not None:
            parents.add(parent)
            children.add(child)
            yield parent, child
        elif child is not None:
            without_parent.add(child)
            yield None, child
        elif parent is not None:
            yield None, parent
    if not parents:
        raise ValueError(
            "The hierarchy is empty: no row has both a parent and a child. If each "
            "column is a level, use LabelHierarchy.from_paths."
        )
    # A table that means an empty parent as "top level" says so for all its roots.
    declared_roots = without_parent - children
    if declared_roots and parents - children - declared_roots:
        warn(
            f"The parent cell is empty for {show_some(sorted(declared_roots))}, so "
            "they were put at the top level. If their cells were merged, and each "
            "column is a level, use LabelHierarchy.from_paths. Otherwise write their "
            "parents in."
        )


def _two_names(row: Any, number: int) -> tuple[str | None, str | None]:
    if is_collection(row) and not isinstance(row, Mapping | set | frozenset):
        names = [cell_name(cell) for cell in row]
        if len(names) >= len(ROLES) and not any(names[len(ROLES) :]):
            return names[0], names[1]
        if not any(names):
            return None, None
    raise ValueError(
        f"Row {number} of the hierarchy is {show(row)}; expected a (parent, child) "
        "pair. If it is a title, drop it. For rows from root to leaf, use "
        "LabelHierarchy.from_paths."
    )
