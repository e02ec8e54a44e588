"""Read the groups of labels that a user gives."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from hypclf._inputs.tables import is_collection, is_empty, show, show_some

from .space import LabelSpace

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
    >>> from hypclf._targets.fit_labels import fit_labels
    >>> space, _, _ = fit_labels(["cross", "glad", "sad"], n_rows=3)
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
