"""The labels of a fit: those that it had, as they now are, and those that it is given.

A first fit is an update of a model that has no labels.
"""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hypclf._inputs.tables import read_header, show, show_some
from hypclf._labels.hierarchy import LabelHierarchy

from .cells import Column, Table, read_y
from .class_space import TAGGER_FROM_NAMES, ClassSpace, PartialLabels
from .crosswalk import Remapping, read_crosswalk
from .listed_labels import encode_listed, list_classes, listed_space
from .names import read_label_names, refuse_twins
from .seen_labels import encode_seen, mentioned_names, seen_space, union
from .space import LabelSpace
from .targets import Targets
from .validation import refuse_printed_flags, warn_of_stray_classes


@dataclass(frozen=True, eq=False)
class FittedLabels:
    """The labels of a fitted model."""

    labels: LabelSpace
    hierarchy: LabelHierarchy | None
    has_rows: np.ndarray  # for each label, whether the model was trained on any


_NO_LABELS = FittedLabels(ClassSpace(np.empty(0, object), ()), None, np.empty(0, bool))


def fit_labels(
    y: Any,
    n_rows: int,
    *,
    classes: Any = "seen",
    label_names: Any = None,
    hierarchy: LabelHierarchy | None = None,
    earlier: FittedLabels | None = None,
    crosswalk: Any = None,
) -> tuple[LabelSpace, Targets, sparse.csr_array]:
    """Return the labels of a fit, its y in terms of them, and where they came from.

    ``classes``, ``label_names`` and ``hierarchy`` are the classifier's parameters.

    Returns
    -------
    space : LabelSpace
    targets : Targets
    lineage : sparse array of shape (n_earlier_labels, n_labels)
        True where a label is, or is part of, what an earlier one became.

    Examples
    --------
    >>> space, targets, _ = fit_labels([7, 3, 7], 3, label_names={3: "sad", 7: "glad"})
    >>> space.classes, space.names, targets.codes
    (array([3, 7]), ('sad', 'glad'), array([1, 0, 1]))
    """
    earlier = earlier or _NO_LABELS
    name_of_code = {} if label_names is None else read_label_names(label_names)
    entries = read_crosswalk(crosswalk, name_of_code)
    remapping = Remapping.of(earlier.labels, earlier.hierarchy, entries)
    partial = PartialLabels(hierarchy, name_of_code)

    if are_given(classes):
        listed = list_classes(classes, hierarchy)
        parsed = _read(y, n_rows, earlier.labels, partial.blanks(listed.tolist()))
        space = listed_space(listed, parsed, label_names, partial, earlier.labels)
        _check_same_spelling(space, earlier.labels)
        remapping = remapping.split_to_leaves(hierarchy, unsplit=set(space.keys))
        source = "The hierarchy" if isinstance(classes, str) else "classes"
        remapping.check_available(set(space.keys), earlier.has_rows, source)
        remapping.refuse_still_listed(space, source)
        space = remapping.recorded_in(space)
        targets = encode_listed(space, parsed)
    else:
        parsed = _read(y, n_rows, earlier.labels, None if n_rows else [])
        remapping.refuse_retired(mentioned_names(parsed, name_of_code))
        seen = seen_space(parsed, label_names, earlier.labels)
        _check_same_spelling(seen, earlier.labels)
        remapping = remapping.split_to_leaves(hierarchy, _unsplit(earlier, seen))
        kept = remapping.new_names
        if hierarchy is not None:
            kept = [name for name in kept if name in hierarchy]
            remapping.check_available(set(kept), earlier.has_rows, "The hierarchy")
        space = union(seen, earlier.labels, kept, parsed, name_of_code)
        _check_seen_labels(space, kept, parsed, y)
        space = remapping.recorded_in(space)
        targets = encode_seen(space, seen, parsed)

    remapping.refuse_ignored_branches(space, hierarchy)
    return space, targets, remapping.lineage(space)


def are_given(classes: Any) -> bool:
    """Tell whether the ``classes`` parameter gives the classes, in place of y."""
    return not (isinstance(classes, str) and classes == "seen")


def _read(
    y: Any, n_rows: int, fitted: LabelSpace, blanks: list[Any] | None
) -> Column | Table:
    parsed = read_y(y, n_rows, multilabel=fitted.multilabel, blanks=blanks)
    if len(fitted) and isinstance(parsed, Table) != fitted.multilabel:
        raise ValueError(
            "A warm start cannot change between one class a row and several labels a "
            "row. Pass y in the form of the first fit, or warm_start=False. "
            + TAGGER_FROM_NAMES
        )
    if isinstance(parsed, Column):
        refuse_printed_flags(parsed)
        if not len(parsed.values):  # It does not show whether labels are codes.
            return replace(parsed, values=fitted.classes[:0])
    return parsed


def _check_same_spelling(new: LabelSpace, old: LabelSpace) -> None:
    if not (len(new) and len(old)):
        return
    has_same_type = (new.classes.dtype == object) == (old.classes.dtype == object)
    if not has_same_type or (new.names is None) != (old.names is None):
        raise ValueError(
            f"The fitted labels are {show_some(old.display_names)}, and y has "
            f"{show_some(new.display_names)}. A warm start matches them by name, so "
            "write y, and label_names, as in the first fit."
        )


def _unsplit(earlier: FittedLabels, seen: LabelSpace) -> set[str]:
    """Name the nodes that are meant as labels, even if they have children."""
    # With several labels a row, a node and its children can all be labels.
    names = set(earlier.labels.keys if earlier.labels.multilabel else seen.keys)
    if earlier.hierarchy is not None:  # These had children already.
        names |= set(earlier.hierarchy.nodes).difference(earlier.hierarchy.leaves)
    return names


def _check_seen_labels(
    space: LabelSpace, kept: list[str], parsed: Column | Table, y: Any
) -> None:
    """Refuse labels that y would make by accident, and too few to learn from."""
    refuse_twins(space.keys, "y or crosswalk has, with the fitted ones, labels")
    if isinstance(parsed, Table):
        if len(parsed):
            _refuse_blank_columns(parsed)
        if not len(space):
            raise ValueError("No label is left. Keep a fitted one, or pass some in y.")
        if len(parsed) and not kept:
            _refuse_one_sided(parsed)
        return
    if len(space) < 2:
        found = f"only one class, {show(space.classes[0])}," if space else "no class"
        raise ValueError(
            f"y has {found} in its {len(parsed)} sample(s), with any that a warm start "
            "keeps. Pass rows of at least two classes."
        )
    header, *_ = read_header(y) or [getattr(y, "name", None)]
    is_kept = pd.Index(space.keys).isin(kept)
    warn_of_stray_classes(parsed, header, fitted=space.classes[is_kept])


def _refuse_blank_columns(table: Table) -> None:
    is_empty = table.unjudged.sum(axis=0) == len(table)
    names = compress(table.names or (), is_empty)
    if blank := [name for name in names if name.startswith("Unnamed: ")]:
        raise ValueError(
            f"y has columns with neither a name nor a value: {show_some(blank)}. Drop "
            "them."
        )


def _refuse_one_sided(table: Table) -> None:
    """Refuse a table that has no "no" or no "yes", if nothing else is known."""
    n_cells = table.shape[0] * table.shape[1]
    if (
        table.flags.nnz
        and table.flags.nnz + table.unjudged.nnz == n_cells > table.flags.nnz
    ):
        raise ValueError(
            "y holds only ones and empty cells. An empty cell means that nobody judged "
            "the label, so no row says when a label does not apply. If an empty cell "
            "means 0, use fillna(0)."
        )
    if not table.flags.nnz:
        raise ValueError(
            "y holds only zeros, so there is no class to learn. Put a 1 in the "
            "column of each label that applies to a row."
        )
