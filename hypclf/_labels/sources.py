"""Turn each form that a hierarchy comes in into (parent, child) pairs."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import is_collection, is_empty, show, show_some
from hypclf._labels.builtin import BUILT_IN
from hypclf._labels.graph import Pair
from hypclf._labels.node_names import cell_name
from hypclf._labels.paths import describe_repeats, pairs_along, read_paths
from hypclf._warnings import warn

ROLES = ("parent", "child")


def read_pairs(source: Any) -> Iterable[Pair]:
    """Read anything that ``LabelHierarchy`` takes."""
    if isinstance(source, str | PathLike):
        return _from_name(source)
    if isinstance(source, Mapping):
        return _from_mapping(source)
    if hasattr(source, "is_directed"):
        return _from_networkx(source)
    if hasattr(source, "columns"):
        return _from_table(source)
    if is_collection(source):
        return _from_rows(source)
    raise TypeError(
        "A hierarchy must be (parent, child) pairs, a mapping from parent to "
        f"children, a networkx DiGraph or a built-in one's name; got {show(source)}."
    )


def _from_name(name: Any) -> Iterable[Pair]:
    if name not in BUILT_IN:
        raise ValueError(
            f"There is no built-in hierarchy named {show(name)}; choose from "
            f"{show_some(list(BUILT_IN))}. To use a file, read it with pandas and pass "
            "the DataFrame."
        )
    edges = BUILT_IN[name].items()
    return [(parent, child) for parent, children in edges for child in children]


def _from_mapping(mapping: Mapping[Any, Any]) -> Iterable[Pair]:
    pairs = pairs_along(read_paths(mapping, sep=None))
    # A flat mapping lists edges, so a repeated child has two parents. A nested one
    # draws a tree, where a repeated name may well be another node.
    keys = {child for parent, child in pairs if parent is None}
    edges = [pair for pair in pairs if pair[0] is not None]
    is_nested = any(parent not in keys for parent, _ in edges)
    if is_nested and (repeats := describe_repeats(edges)):
        warn(f"{repeats} They were merged.")
    return pairs


def _from_networkx(graph: Any) -> Iterable[Pair]:
    if not graph.is_directed():
        raise TypeError(
            "Got an undirected graph, which does not say who is the parent. Pass a "
            "DiGraph, such as networkx.bfs_tree(graph, root)."
        )
    return _from_rows(chain(graph.edges(), ((node, node) for node in graph)))


def _from_table(table: Any) -> Iterable[Pair]:
    cells = np.asarray(table, dtype=object)
    _check_header_is_not_a_row(cells)
    headers = list(table.columns)
    parent, child = _find_columns(headers, cells)
    pairs = list(_from_rows(cells[:, [parent, child]]))
    names = set(chain.from_iterable(pairs))
    used = [headers[parent], headers[child]]
    if any(isinstance(header, str) and header.strip() in names for header in used):
        warn(
            f"The column names {show_some(used)} look like an edge, which was left "
            "out. If the file has no header, read it with header=None."
        )
    return pairs


def _check_header_is_not_a_row(cells: np.ndarray) -> None:
    for number, row in enumerate(cells):
        if set(ROLES) <= set(map(fold, row)):
            raise ValueError(
                f"Row {number} holds the header {show_some(row)}. Read "
                "the file so that it names the columns (see header and skiprows in "
                "pandas.read_csv), or drop the row if it repeats them."
            )


def _find_columns(headers: list[Any], cells: np.ndarray) -> tuple[int, int]:
    """Give the positions of the parent column and the child column."""
    roles = [fold(header) for header in headers]
    if all(roles.count(role) == 1 for role in ROLES):
        return roles.index("parent"), roles.index("child")
    columns = list(range(len(headers)))
    if len(columns) > len(ROLES):
        columns = [c for c in columns if not all(map(is_empty, cells[:, c]))]
    if len(columns) != len(ROLES):
        advice = (
            "If the file uses another separator, or has a title above its header, "
            "pass sep or skiprows to pandas.read_csv."
            if len(columns) < len(ROLES)
            else "Name or select two or, if each row is a path from root to leaf, "
            "use LabelHierarchy.from_paths. Skip a title with skiprows in "
            "pandas.read_csv."
        )
        raise ValueError(
            "Expected columns named parent and child, or just two columns; got "
            f"{show_some(headers)}. {advice}"
        )
    first, second = columns
    says_child_first = "child" in roles[first] or "parent" in roles[second]
    says_parent_first = "parent" in roles[first] or "child" in roles[second]
    if says_child_first and not says_parent_first:  # such as (id, parent_id)
        return second, first
    return first, second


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
            "The hierarchy is empty: no row has both a parent and a child. Give at "
            "least one such pair. If they were read from a file, check sep and "
            "skiprows in pandas.read_csv."
        )
    # A table that means an empty parent as "top level" says so for all its roots.
    lone = without_parent - parents - children
    if lone and parents - children - without_parent:
        warn(
            f"The parent cell is empty for {show_some(sorted(lone))}, so they were "
            "put at the top level. If the cells were merged, fill them with "
            "DataFrame.ffill()."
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
        "pair. For rows from root to leaf, use LabelHierarchy.from_paths. Drop a title "
        "row, as skiprows does in pandas.read_csv."
    )
