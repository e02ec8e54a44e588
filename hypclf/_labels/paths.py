"""Read root-to-leaf paths, from the rows of a table or from a nested mapping."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np
import pandas as pd

from hypclf._inputs.tables import as_table, is_collection, is_empty, show, show_some
from hypclf._labels.graph import MAX_DEPTH, MAX_NODES, Pair, check_limit
from hypclf._labels.node_names import cell_name

# A place in an outline, which unlike a word may follow itself: 1.1, A.A or II.II.
_OUTLINE_CODE = re.compile(r"[a-z]?\d+[a-z]?|[a-z]|(?=.)x{0,3}(ix|iv|v?i{0,3})", re.I)


def as_table_or_mapping(source: Any, row_length: int | None = None) -> Any:
    """Bring a hierarchy's container to a DataFrame or a mapping, if it stands for one.

    ``row_length`` is how many names each row must have, if the rows are to be edges.
    """
    if isinstance(source, pd.Series) and _lists_children(source, row_length):
        nested: dict[Any, Any] = {}
        for key, children in source.items():
            *above, parent = key if isinstance(key, tuple) else [key]
            branch = nested
            for name in above:
                branch = branch.setdefault(name, {})
            branch.setdefault(parent, []).extend(children)
        return nested
    if isinstance(source, Mapping) and set(source) == {"parent", "child"}:
        return pd.DataFrame(source)
    table = as_table(source)
    # Where only the header lacks a trailing comma, pandas takes the first column for
    # the index, and leaves the last one empty.
    indexed = isinstance(table, pd.DataFrame) and _has_labels(table.index)
    if indexed and table.size and all(map(is_empty, table.iloc[:, -1])):
        cells = table.reset_index(allow_duplicates=True).iloc[:, : table.shape[1]]
        return cells.set_axis(table.columns, axis="columns")
    return table


def _has_labels(index: pd.Index) -> bool:
    return index.name is not None or index.inferred_type != "integer"


def _lists_children(series: pd.Series, row_length: int | None) -> bool:
    """Tell the result of a groupby from a column of pairs or paths."""
    if not (_has_labels(series.index) and all(map(is_collection, series))):
        return False
    lists = [list(names) for names in series]
    if row_length and any(len(names) != row_length for names in lists):
        return True
    if row_length and series.name is not None and series.index.name is not None:
        return True
    # A row starts with a parent, which other rows name too.
    counts = Counter(name for names in lists for name in set(names))
    return 2 * sum(counts[names[0]] > 1 for names in lists if names) <= len(lists)


def read_paths(paths: Any, sep: str | None) -> Iterator[list[str]]:
    """Yield the node names along each path. An empty row gives an empty list."""
    if sep is not None and not (isinstance(sep, str) and sep):
        raise ValueError(f"sep must be None or a string such as '/'; got {sep!r}.")
    rows_of: dict[tuple[str, ...], list[str]] = {}
    for number, row in enumerate(_rows(paths)):
        given = _names(_cells(row, number, sep), number)
        names = _without_padding(given, keep_codes=sep is not None)
        check_limit(len(names) - 1, MAX_DEPTH, "levels below its root")
        if sep is None:
            _refuse_merged_codes(names, given, rows_of)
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
        "one node with several parents, pass (parent, child) pairs. If the columns run "
        "from leaf to root, reverse them."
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
            "merged cells with DataFrame.ffill(). Skip a title with skiprows in "
            "pandas.read_csv."
        )
    return list(filter(None, names))


def _without_padding(names: list[str], *, keep_codes: bool) -> list[str]:
    """Drop a name that follows itself, as tables do to pad a short branch."""
    path = []
    for name, run in groupby(names):
        path += list(run) if keep_codes and _OUTLINE_CODE.fullmatch(name) else [name]
    return path


def _refuse_merged_codes(
    path: list[str], given: list[str], rows_of: dict[tuple[str, ...], list[str]]
) -> None:
    """Refuse two rows, such as 1, 1, 2 and 1, 2, 2, that would become one path."""
    if not all(map(_OUTLINE_CODE.fullmatch, path)):
        return
    while given[-2:-1] == given[-1:] != []:
        given = given[:-1]
    if (other := rows_of.setdefault(tuple(path), given)) != given:
        raise ValueError(
            f"The rows that start {other} and {given} would be one path, since a name "
            "that follows itself is one node. If they are codes in an outline, pass "
            "sep='.' to keep them apart."
        )
