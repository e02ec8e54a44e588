"""Read root-to-leaf paths, from the rows of a table or from a nested mapping."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np

from hypclf._inputs.tables import is_collection, show, show_some
from hypclf._labels.graph import MAX_DEPTH, MAX_NODES, Pair, check_limit
from hypclf._labels.node_names import cell_name


def read_paths(paths: Any, sep: str | None) -> Iterator[list[str]]:
    """Yield the node names along each path. An empty row gives an empty list."""
    if sep is not None and not (isinstance(sep, str) and sep):
        raise ValueError(f"sep must be None or a string such as '/'; got {sep!r}.")
    for number, row in enumerate(_rows(paths)):
        names = _names(_cells(row, number, sep), number)
        if sep is None:
            yield names
        elif clashes := [name for name in names if sep in name]:
            raise ValueError(
                f"Row {number} has sep={sep!r} inside a name: {show_some(clashes)}. "
                "Choose another sep or, if cells are whole paths, pass their column."
            )
        else:
            yield list(accumulate(names, lambda above, name: above + sep + name))


def tree_pairs(paths: Any, sep: str | None) -> list[Pair]:
    """Read paths as the pairs of a tree, refusing a name that stands in two places."""
    pairs = pairs_along(read_paths(paths, sep))
    if repeats := describe_repeats(pairs):
        raise ValueError(repeats)
    return pairs


def pairs_along(paths: Iterable[list[str]]) -> list[Pair]:
    """List the distinct steps of the paths, the first steps having no parent."""
    pairs: dict[Pair, None] = {}
    nodes: set[str] = set()
    for path in filter(None, paths):
        pairs.update(dict.fromkeys([(None, path[0]), *pairwise(path)]))
        nodes.update(path)
        check_limit(len(nodes), MAX_NODES, "nodes")
    return list(pairs)


def describe_repeats(pairs: Iterable[Pair]) -> str | None:
    """Say which names stand in several places, if any do."""
    places: dict[str, list[str | None]] = {}
    for parent, child in pairs:
        places.setdefault(child, []).append(parent)
    repeats = [name for name, parents in places.items() if len(parents) > 1]
    if not repeats:
        return None
    first, second = (
        "at the top" if parent is None else f"under {parent!r}"
        for parent in places[repeats[0]][:2]
    )
    return (
        f"Some names stand in several places: {show_some(repeats)} ({repeats[0]!r} is "
        f"{first} and {second}). If they are different nodes, qualify them with "
        "LabelHierarchy.from_paths(..., sep='/') and labels_from_paths. If each is "
        "one node with several parents, pass (parent, child) pairs."
    )


def _rows(paths: Any) -> Iterable[Any]:
    if isinstance(paths, Mapping):
        return _walk(paths)
    if hasattr(paths, "columns"):
        return np.asarray(paths, dtype=object)
    if not is_collection(paths):
        raise TypeError(
            "Expected rows of names from root to leaf, such as [['fear', 'afraid']]; "
            f"got {show(paths)}."
        )
    return paths


def _walk(mapping: Mapping[Any, Any]) -> Iterator[list[Any]]:
    """Yield the path to every leaf of a nested mapping."""
    stack: list[tuple[list[Any], Any]] = [([], mapping)]
    while stack:
        path, below = stack.pop()
        check_limit(len(path) - 1, MAX_DEPTH, "levels below its root")
        if not is_collection(below):
            yield [*path, below]
        elif isinstance(below, Mapping):
            branches = [([*path, name], rest) for name, rest in below.items()]
            stack.extend(branches[::-1] or [(path, None)])
        else:
            items = list(below)
            if lists := [
                item
                for item in items
                if is_collection(item) and not isinstance(item, Mapping)
            ]:
                raise TypeError(
                    f"The children of {path[-1]!r} must be names or mappings; got "
                    f"{show(lists[0])}. Use a mapping for each further level."
                )
            stack.extend([(path, item) for item in items[::-1] or [None]])


def _cells(row: Any, number: int, sep: str | None) -> Iterable[Any]:
    if is_collection(row):
        return row
    if cell_name(row) is None:
        return []
    if sep is None or not isinstance(row, str):
        raise ValueError(
            f"Row {number} is the single value {show(row)}; expected a row of names "
            "from root to leaf. For paths written as 'a/b/c', pass sep='/'."
        )
    return row.strip().removeprefix(sep).split(sep)


def _names(cells: Iterable[Any], number: int) -> list[str]:
    names = [cell_name(cell) for cell in cells]
    while names and names[-1] is None:
        names.pop()
    if None in names:
        raise ValueError(
            f"Row {number} has an empty cell before its last name: {show_some(names)}. "
            "Only the end of a path may be empty. Drop an empty column, and fill "
            "merged cells with DataFrame.ffill()."
        )
    # Tables pad a short branch by repeating a name: that is one node.
    path = [name for name, _ in groupby(filter(None, names))]
    check_limit(len(path) - 1, MAX_DEPTH, "levels below its root")
    return path
