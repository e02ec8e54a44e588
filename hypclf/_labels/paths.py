"""Read root-to-leaf paths, from rows of names or from a nested mapping."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, groupby
from typing import Any

import pandas as pd

from hypclf._inputs.tables import as_table, is_collection, show, show_some
from hypclf._labels.graph import MAX_DEPTH, check_limit
from hypclf._labels.node_names import cell_name
from hypclf._labels.outline import Row, describe_gap, fill_outline

# A place in an outline, which unlike a word may follow itself: 1.1, A.A or II.II.
_OUTLINE_CODE = re.compile(r"[a-z]?\d+[a-z]?|[a-z]|(?=.)x{0,3}(ix|iv|v?i{0,3})", re.I)


def read_paths(paths: Any, sep: str | None) -> Iterator[list[str]]:
    """Yield the nodes along each path of a hierarchy. An empty row has none."""
    return _name_nodes(fill_outline(_read_rows(paths, sep)), sep)


def read_labels(paths: Any, sep: str | None) -> list[str]:
    """Name the node at the end of each sample's path, from that row alone."""
    rows = list(_read_rows(as_table(paths), sep))
    if empty := [number for number, row in enumerate(rows) if not row]:
        raise ValueError(
            "Every sample needs a label, but these rows are empty: "
            f"{show_some(empty)}. Drop them from both the texts and the paths."
        )
    if sep is not None:  # The label then spells out every ancestor.
        for number, row in enumerate(rows):
            _refuse_gap(row, number)
    names = (list(filter(None, row)) for row in rows)
    return [path[-1] for path in _name_nodes(names, sep)]


def walk(mapping: Mapping[Any, Any] | pd.Series) -> Iterator[list[Any]]:
    """Yield the path to every leaf of a nested mapping."""
    stack: list[tuple[list[Any], Any]] = [([], mapping)]
    while stack:
        path, below = stack.pop()
        check_limit(len(path) - 1, MAX_DEPTH, "levels below its root")
        if not is_collection(below):
            yield [*path, below]
        elif below is mapping or isinstance(below, Mapping):
            branches = [(path + _levels(key), rest) for key, rest in below.items()]
            stack.extend(branches[::-1] or [(path, None)])
        else:
            items = list(below)
            for item in items:
                if is_collection(item) and not isinstance(item, Mapping):
                    raise TypeError(
                        f"The children of {path[-1]!r} must be names or mappings; got "
                        f"{show(item)}. Use a mapping for each further level."
                    )
            stack.extend([(path, item) for item in items[::-1] or [None]])


def _levels(key: Any) -> list[Any]:
    """List the names in a key, which after a groupby of several columns is a tuple."""
    names = list(key) if isinstance(key, tuple) else [key]
    if None in map(cell_name, names):
        raise ValueError(f"The hierarchy has a parent with no name: {show(key)}.")
    return names


def _read_rows(paths: Any, sep: str | None) -> Iterator[Row]:
    if sep is not None and not (isinstance(sep, str) and sep):
        raise ValueError(f"sep must be None or a string such as '/'; got {sep!r}.")
    if isinstance(paths, Mapping):
        paths = walk(paths)
    elif isinstance(paths, pd.DataFrame):
        cells = paths.to_numpy(dtype=object)
        paths = cells[:, 0] if sep and cells.shape[1] == 1 else cells
    elif not is_collection(paths):
        raise TypeError(
            "Expected rows of names from root to leaf, such as [['fear', 'afraid']]; "
            f"got {show(paths)}."
        )
    for number, row in enumerate(paths):
        if is_collection(row):
            yield _names(row)
        elif cell_name(row) is None:
            yield []
        elif isinstance(row, str) and sep is not None:
            names = _names(row.strip().removeprefix(sep).split(sep))
            _refuse_gap(names, number)
            yield names
        else:
            raise ValueError(
                f"Row {number} is the single value {show(row)}; expected a row of "
                "names from root to leaf. For strings such as 'a/b/c', pass sep='/'."
            )


def _names(cells: Iterable[Any]) -> Row:
    names = [cell_name(cell) for cell in cells]
    while names and names[-1] is None:
        names.pop()
    return names


def _refuse_gap(row: Row, number: int) -> None:
    if None in row:
        raise ValueError(describe_gap(row, number))


def _name_nodes(rows: Iterable[list[str]], sep: str | None) -> Iterator[list[str]]:
    """Turn each row's names into nodes: without padding, and with `sep` qualified."""
    rows_of: dict[tuple[str, ...], list[str]] = {}
    for number, given in enumerate(rows):
        names = _without_padding(given, keep_codes=sep is not None)
        check_limit(len(names) - 1, MAX_DEPTH, "levels below its root")
        if sep is None:
            _refuse_merged_codes(names, given, rows_of)
            yield names
        elif clashes := [name for name in names if sep in name]:
            raise ValueError(
                f"Row {number} has sep={sep!r} inside a name: {show_some(clashes)}. "
                "Choose a sep that no name holds."
            )
        else:
            yield list(accumulate(names, lambda above, name: above + sep + name))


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
    while len(given) > 1 and given[-1] == given[-2]:  # padding at the end
        given = given[:-1]
    if (other := rows_of.setdefault(tuple(path), given)) != given:
        raise ValueError(
            f"The rows that start {other} and {given} would be one path, since a name "
            "that follows itself is one node. If they are codes in an outline, pass "
            "sep='.' to keep them apart."
        )
