"""Read the groups of labels that a user gives, or the vectors to find them from."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from hypclf._inputs.label_space import LabelSpace
from hypclf._inputs.tables import is_collection, is_empty, show, show_some

# The five groups of the Grouped BERT paper (team Quintilian, SemEval-2023 Task 4).
VALUEEVAL_GROUPS = (
    ("Achievement", "Face", "Power: dominance", "Power: resources"),
    (
        "Benevolence: caring",
        "Benevolence: dependability",
        "Humility",
        "Universalism: concern",
    ),
    ("Stimulation", "Tradition", "Self-direction: action", "Self-direction: thought"),
    (
        "Conformity: interpersonal",
        "Conformity: rules",
        "Security: personal",
        "Security: societal",
    ),
    (
        "Hedonism",
        "Universalism: nature",
        "Universalism: objectivity",
        "Universalism: tolerance",
    ),
)


def read_label_groups(label_groups: Any, space: LabelSpace) -> np.ndarray:
    """Return the group of each label, in the order of `space.classes`.

    Groups keep their given order, and are numbered from 0 after those with no label
    in `space` have been dropped.

    Examples
    --------
    >>> from hypclf._inputs.label_space import read_targets
    >>> space, _ = read_targets(["cross", "glad", "sad"], None, n_rows=3)
    >>> read_label_groups({"warm": ["glad", "proud"], "cold": ["sad", "cross"]}, space)
    array([1, 0, 1])
    """
    built_in = isinstance(label_groups, str) and label_groups == "valueeval"
    groups = _list_groups(VALUEEVAL_GROUPS if built_in else label_groups)
    members = [
        (label, number) for number, group in enumerate(groups) for label in group
    ]
    positions = space.locate((label for label, _ in members), "label_groups")

    group_of_label = np.full(len(space.classes), -1)
    unknown = []
    for position, (label, number) in zip(positions, members, strict=True):
        if position is None:
            unknown.append(label)
        else:
            group_of_label[position] = number

    problems = []
    if len(left_out := np.flatnonzero(group_of_label < 0)):
        problems.append(f"puts these labels in no group: {space.show_labels(left_out)}")
    # A fold may lack a class, but never a column.
    if unknown and (problems or (space.multilabel and not built_in)):
        problems.append(f"has labels that y lacks: {show_some(unknown)}")
    if problems:
        raise ValueError(
            f"label_groups {', and '.join(problems)}. List every label of y in "
            "exactly one group."
        )
    return np.unique(group_of_label, return_inverse=True)[1].astype(np.int64)


def read_label_vectors(
    label_vectors: Any, n_labels: int, names: tuple[str, ...] | None
) -> np.ndarray:
    """Return a finite float64 vector for each column of Y, in the columns' order."""
    if isinstance(label_vectors, str):
        raise ValueError(
            'label_vectors="encoder" works only inside GroupedBertClassifier, which '
            "has an encoder. On its own, give LabelGrouper an array or a dict of "
            "vectors, or None to group labels by how they occur together."
        )
    if isinstance(label_vectors, pd.DataFrame) and not label_vectors.index.equals(
        pd.RangeIndex(len(label_vectors))
    ):
        label_vectors = dict(label_vectors.iterrows())
    if isinstance(label_vectors, Mapping):
        label_vectors = _order_vectors(label_vectors, n_labels, names)
    vectors = check_array(label_vectors, dtype=np.float64, input_name="label_vectors")
    if len(vectors) != n_labels:
        raise ValueError(
            f"label_vectors has {len(vectors)} rows, but there are {n_labels} labels. "
            "Give one row a label, in their order, or a dict from label to vector."
        )
    return vectors


def _order_vectors(
    by_label: Mapping[Any, Any], n_labels: int, names: tuple[str, ...] | None
) -> list[Any]:
    by_name = any(isinstance(label, str) for label in by_label)
    if by_name and names is None:
        raise ValueError(
            "label_vectors is keyed by name, but the labels have no names. Fit on a "
            "DataFrame whose columns are the labels, or give an array in their order."
        )
    labels = names if by_name and names else range(n_labels)
    if missing := [label for label in labels if label not in by_label]:
        raise ValueError(
            f"label_vectors has no vector for {show_some(missing)}. It has "
            f"{show_some(list(by_label))}. Give each label one, spelt as in Y."
        )
    vectors = [by_label[label] for label in labels]
    if len(shapes := sorted(set(map(np.shape, vectors)))) > 1:
        raise ValueError(
            f"label_vectors has vectors of the shapes {show_some(shapes)}. Give every "
            "label a vector of the same length."
        )
    return vectors


def _list_groups(label_groups: Any) -> list[list[Any]]:
    given = label_groups.values() if isinstance(label_groups, Mapping) else label_groups
    # An iterator would be used up here, and be empty in the next fit.
    if isinstance(given, Collection) and all(map(is_collection, given)):
        # The rows of a spreadsheet are padded with empty cells.
        groups = [[label for label in group if not is_empty(label)] for group in given]
        if all(isinstance(label, Hashable) for group in groups for label in group):
            return groups
    raise ValueError(
        "label_groups should be 'valueeval', or list the labels of each group, as in "
        "[['glad', 'proud'], ['sad']] or {'warm': ['glad', 'proud'], 'cold': ['sad']}; "
        f"got {show(label_groups)}."
    )
