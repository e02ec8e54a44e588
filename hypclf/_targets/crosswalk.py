"""What became of a fitted model's labels, in a new edition of its taxonomy."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import is_collection, read_table, show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import classes_below, locate
from hypclf._labels.node_names import as_name, cell_name, describe_unknown
from hypclf._warnings import warn

from .space import LabelSpace

# For each fitted label, the names of the labels that it becomes. None are left of one
# that is dropped.
Successors = list[list[str]]


def read_crosswalk(
    crosswalk: Any, earlier: LabelSpace, hierarchy: LabelHierarchy | None
) -> dict[int, list[str]]:
    """Return the names that some fitted labels become, by those labels' positions.

    ``hierarchy`` is the fitted one. A published table lists every code, so those that
    the model lacks are passed over.

    Examples
    --------
    >>> import numpy as np
    >>> from hypclf._targets.class_space import ClassSpace
    >>> space = ClassSpace(np.array(["11", "12"], dtype=object), ("11", "12"))
    >>> read_crosswalk([(11, 21), (11, 22), (12, None)], space, None)
    {0: ['21', '22'], 1: []}
    """
    entries = _entries(crosswalk)
    position = {
        as_name(label): index
        for labels in (earlier.classes.tolist(), earlier.display_names)
        for index, label in enumerate(labels)
    }
    unknown = [old for old in entries if old not in position]
    if entries and len(unknown) == len(entries):
        raise ValueError(
            f"crosswalk's old labels are {show_some(unknown)}, and the fitted model "
            f"has none of them: it has {show_some(earlier.display_names)}. Check that "
            "the old labels come first, and that it has not been applied already."
        )
    folded = set(map(fold, position))
    if misspelt := [old for old in unknown if fold(old) in folded]:
        raise ValueError(
            describe_unknown(misspelt, list(position), "the fitted labels")
        )
    if strange := [old for old in unknown if hierarchy is None or old not in hierarchy]:
        warn(
            "crosswalk has labels that the fitted model lacks, which were passed over: "
            f"{show_some(strange)}. Its labels are {show_some(earlier.display_names)}."
        )
    return {position[old]: new for old, new in entries.items() if old in position}


def _entries(crosswalk: Any) -> dict[str, list[str]]:
    """Gather the new names of each old one, from a mapping or from rows of two."""
    if isinstance(crosswalk, Mapping | pd.Series):
        rows = list(crosswalk.items())
    else:
        cells, _ = read_table(crosswalk, "crosswalk")
        if cells.shape[1:] != (2,):
            raise ValueError(
                f"crosswalk has shape {cells.shape}. Pass a mapping from each old "
                "label to its new ones, or select two columns: the old, then the new."
            )
        rows = cells.tolist()

    entries: dict[str, list[str]] = {}
    for old, new in rows:
        names = [cell_name(cell) for cell in (new if is_collection(new) else [new])]
        if (name := cell_name(old)) is not None:  # Otherwise the label is brand new.
            known = entries.setdefault(name, [])
            known += [new for new in dict.fromkeys(names) if new and new not in known]
    return entries


def find_successors(
    earlier: LabelSpace,
    entries: dict[int, list[str]],
    old_hierarchy: LabelHierarchy | None,
    hierarchy: LabelHierarchy | None,
    staying: Collection[str],
) -> Successors:
    """Apply the entries at once, and split each leaf that has gained children.

    ``staying`` names the nodes that are known to be labels still, with children or not.
    """
    successors = [entries.get(index, [key]) for index, key in enumerate(earlier.keys)]
    if hierarchy is None:
        return successors

    # A label that had labels below it already was meant as one of its own.
    was_inner = set()
    if old_hierarchy is not None:
        was_inner = set(old_hierarchy.nodes).difference(old_hierarchy.leaves)
    leaves = hierarchy.leaves
    below = classes_below(hierarchy, locate(hierarchy, leaves)).tocsc()

    def parts(name: str) -> list[str]:
        if name in staying or name in was_inner or name not in hierarchy:
            return [name]
        (node,) = locate(hierarchy, [name])
        rows = below.indices[below.indptr[node] : below.indptr[node + 1]]
        return [leaves[row] for row in rows]

    return [
        list(dict.fromkeys(part for name in names for part in parts(name)))
        for names in successors
    ]
