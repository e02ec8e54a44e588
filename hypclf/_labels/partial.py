"""Read y against classes that are known beforehand: given, or from an earlier fit."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hypclf._inputs.label_arrays import read_labels_with_gaps
from hypclf._inputs.label_names import name_classes, read_label_names
from hypclf._inputs.label_space import LabelSpace
from hypclf._inputs.tables import show_some
from hypclf._inputs.targets import (
    ClassSetTargets,
    ClassTargets,
    MultiLabelTargets,
    Targets,
)
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import lineage_matrix, locate
from hypclf._labels.node_names import as_name, describe_unknown


def given_classes(
    classes: Any, label_names: Any, hierarchy: LabelHierarchy | None, y: Any
) -> LabelSpace:
    """Return the labels that the ``classes`` parameter stands for."""
    if isinstance(classes, str):
        if hierarchy is None:
            raise ValueError(
                "classes='leaves' needs a hierarchy to take the leaves from. Pass one "
                "to HypEmoClassifier, or list the classes."
            )
        classes = hierarchy.leaves
    values, gaps = read_labels_with_gaps(list(classes), len(classes), "classes")
    if gaps.any() or len(set(values.tolist())) < max(2, len(values)):
        raise ValueError(
            "classes should name two or more classes, each once; got "
            f"{show_some(list(classes))}."
        )
    if values.dtype == object and label_names is not None and _holds_codes(y):
        # predict answers as y is written, so the classes must be codes too.
        code_of = {name: code for code, name in read_label_names(label_names).items()}
        if unnamed := [name for name in values if name not in code_of]:
            raise ValueError(
                f"y holds codes, but label_names has none for {show_some(unnamed)}. "
                "Give every class a code, or pass the names themselves as y."
            )
        values = np.array([code_of[name] for name in values])
    elif values.dtype == object and not isinstance(label_names, dict):
        label_names = None  # A list of names adds nothing to names.
    values = np.sort(values)
    return LabelSpace(values, name_classes(values, label_names), False, None)


def _holds_codes(y: Any) -> bool:
    return y is not None and read_labels_with_gaps(y, len(y), "y")[0].dtype != object


def read_partial_targets(
    y: Any,
    n_rows: int,
    labels: LabelSpace,
    hierarchy: LabelHierarchy | None,
    label_names: Any = None,
    name: str = "y",
) -> ClassSetTargets:
    """Give each row its class, or the set of classes that its label allows."""
    values, gaps = read_labels_with_gaps(
        [None] * n_rows if y is None else y, n_rows, name
    )
    codes, distinct = pd.factorize(values)
    n_labels = len(labels.classes)
    position = {label: index for index, label in enumerate(labels.classes.tolist())}
    found = np.array([position.get(value, -1) for value in distinct.tolist()], np.int64)

    named = {} if label_names is None else read_label_names(label_names)
    nodes = [named.get(value, value) for value in distinct[found < 0].tolist()]
    sets = _classes_meant(nodes, labels, hierarchy, name)
    # A branch with one class below it says as much as that class does.
    is_single = np.diff(sets.indptr) == 1
    of_nodes = n_labels + np.arange(len(nodes))
    of_nodes[is_single] = sets.indices[sets.indptr[:-1][is_single]]
    found[found < 0] = of_nodes

    targets = np.full(n_rows, ClassSetTargets.ANY)
    targets[~gaps] = found[codes]
    return ClassSetTargets(targets, n_labels, sets)


def _classes_meant(
    nodes: list[Any], labels: LabelSpace, hierarchy: LabelHierarchy | None, name: str
) -> sparse.csr_array:
    """Return (n_nodes, n_labels): the classes below each node, or else those above."""
    if not nodes:
        return sparse.csr_array((0, len(labels.classes)), dtype=bool)
    if numbers := [node for node in nodes if not isinstance(node, str)]:
        raise ValueError(
            f"{name} holds the numbers {show_some(numbers)}, but the classes are "
            f"{show_some(labels.classes)}. If the numbers are names, pass "
            f"{name}.astype(str), with blanks for missing ones. If they are codes, "
            "pass label_names."
        )
    if hierarchy is None:
        unknown = describe_unknown(
            [*map(as_name, nodes)], labels.display_names, "classes"
        )
        raise ValueError(unknown)
    lineage = lineage_matrix(hierarchy)
    rows, classes = locate(hierarchy, nodes), locate(hierarchy, labels.display_names)
    below, above = lineage[classes][:, rows].T.tocsr(), lineage[rows][:, classes]
    has_none_below = np.diff(below.indptr)[:, None] == 0
    sets = sparse.csr_array(below + above.multiply(has_none_below), dtype=bool)
    sets.eliminate_zeros()
    if lost := [nodes[row] for row in np.flatnonzero(np.diff(sets.indptr) == 0)]:
        raise ValueError(
            f"{name} has labels with no class at, below or above them: "
            f"{show_some(lost)}. Add them to classes, or drop those rows."
        )
    return sets


def with_earlier_labels(
    labels: LabelSpace,
    targets: Any,
    earlier: LabelSpace,
    hierarchy: LabelHierarchy | None,
) -> tuple[LabelSpace, Targets]:
    """Add to the labels of new rows those of an earlier fit that the hierarchy has."""
    is_kept = earlier.positions_in(labels) < 0
    if hierarchy is not None and earlier.names is not None:
        is_kept &= [name in hierarchy for name in earlier.names]
    if (labels.names is None) != (earlier.names is None) or (
        (labels.classes.dtype == object) != (earlier.classes.dtype == object)
    ):
        raise ValueError(
            f"The fitted labels are {show_some(earlier.display_names)}, and y has "
            f"{show_some(labels.display_names)}. A warm start matches them by name, so "
            "write y, and label_names, as in the first fit."
        )
    if labels.multilabel and not is_kept.any():
        return labels, targets

    kept = [earlier.display_names[index] for index in np.flatnonzero(is_kept)]
    if labels.multilabel:
        if labels.names is None or earlier.names is None:
            raise ValueError(
                f"y has {len(labels.classes)} columns, and the fitted model has "
                f"{len(earlier.classes)} labels. Pass a column for each, or name them."
            )
        old = [name for name in earlier.names if name in kept or name in labels.names]
        names = tuple(dict.fromkeys([*old, *labels.names]))
        joined = LabelSpace(np.arange(len(names)), names, True, names)
        moves = sparse.eye_array(len(names), dtype=np.uint8, format="csr")
        return joined, MultiLabelTargets(
            targets.flags @ moves[labels.positions_in(joined)]
        )

    classes = np.append(labels.classes, earlier.classes[is_kept])
    if len(set(classes.tolist())) < max(2, len(classes)):
        raise ValueError(
            f"With the fitted classes that are kept, y has {show_some(classes)}. "
            "There must be two or more, and no code may stand for two names."
        )
    order = classes.argsort()
    all_names = [*labels.display_names, *kept]
    names_in_order = labels.names and tuple(all_names[index] for index in order)
    joined = LabelSpace(classes[order], names_in_order, False, None)
    return joined, ClassTargets(order.argsort()[targets.codes], len(classes))
