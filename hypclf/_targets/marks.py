"""Compare true and predicted labels as sets of a hierarchy's nodes."""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import is_collection, is_empty, show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import ABSTAINED, lineage_matrix, locate
from hypclf._sklearn import check_sample_weight

from .cells import Column, Table, looks_multilabel, read_y
from .multilabel_space import MultiLabelSpace
from .names import name_classes, name_columns

ColumnNames = tuple[str, ...] | None
# What the wrappers answer by default, in place of a label.
ABSTENTIONS = ("abstain", "unknown")


class Overlap(NamedTuple):
    """The hierarchical scores of some predictions."""

    precision: float
    recall: float
    f1: float


def mark_nodes(hierarchy: LabelHierarchy, nodes: np.ndarray) -> csr_array:
    """Turn one node index a row into a boolean (n_rows, n_nodes) matrix."""
    rows = np.flatnonzero(nodes != ABSTAINED)
    return csr_array(
        (np.ones(len(rows), dtype=bool), (rows, nodes[rows])),
        shape=(len(nodes), len(hierarchy)),
    )


def overlap_scores(
    hierarchy: LabelHierarchy, true: csr_array, predicted: csr_array, sample_weight: Any
) -> Overlap:
    """Give hierarchical precision, recall and F1, from (n_rows, n_nodes) marks."""
    lineage = lineage_matrix(hierarchy)
    if len(hierarchy.roots) == 1:
        lineage = lineage[:, 1:]  # every answer has the root, so it earns nothing
    true, predicted = true @ lineage, predicted @ lineage
    weights = check_sample_weight(sample_weight, true, ensure_non_negative=True)
    n_true, n_predicted, n_shared = (
        float(weights @ marks.sum(axis=1))
        for marks in (true, predicted, true.multiply(predicted))
    )
    if n_shared == 0:
        return Overlap(0.0, 0.0, 0.0)
    f1 = 2 * n_shared / (n_true + n_predicted)
    return Overlap(n_shared / n_predicted, n_shared / n_true, f1)


def read_predictions(
    y_true: Any,
    y_pred: Any,
    abstentions: list[Any] | None = None,
    nodes: Container[str] = (),
) -> tuple[np.ndarray, np.ndarray, ColumnNames]:
    """Read two targets of one shape, and the column names that either has.

    With a list of `abstentions`, those and any missing answers come back as missing.
    """
    true = read_y(y_true, None, "y_true", multilabel=looks_multilabel(y_pred))
    is_multilabel = isinstance(true, Table)
    if abstentions is not None and isinstance(true, Column) and np.iterable(y_pred):
        labels = [*abstentions, *true.values.tolist()]
        words = {answer for answer in y_pred if isinstance(answer, str)}
        given = [word for word in ABSTENTIONS if word in words]
        if found := [word for word in given if not (word in labels or word in nodes)]:
            raise _abstention_error(found, abstentions)
    predicted = read_y(
        y_pred, None, "y_pred", multilabel=is_multilabel, blanks=abstentions
    )
    names = None
    if isinstance(true, Table) and isinstance(predicted, Table):
        true, predicted = (
            _with_columns_of(predicted, true),
            _with_columns_of(true, predicted),
        )
        names = true.names or predicted.names
        if true.names and predicted.names and true.names != predicted.names:
            raise ValueError(
                f"y_true has the columns {show_some(true.names)} and y_pred "
                f"{show_some(predicted.names)}. Pass the same ones, in the same order."
            )
    if true.shape != predicted.shape:
        raise ValueError(
            f"y_true has shape {true.shape} and y_pred {predicted.shape}. Pass the "
            "same rows in the same form: one label a row, or one column a label. "
            "Beside lists of names, a matrix needs named columns: "
            "pd.DataFrame(y_pred, columns=clf.label_names_)."
        )
    return true.to_array(), predicted.to_array(), names


def list_abstentions(abstain_label: Any) -> list[Any]:
    """Read the ``abstain_label`` of a metric, which is one value or several."""
    values = abstain_label if is_collection(abstain_label) else [abstain_label]
    return [value for value in values if not is_empty(value)]


def _abstention_error(answers: list[Any], abstentions: list[Any]) -> ValueError:
    return ValueError(
        f"y_pred has answers that are no label: {show_some(answers)}. If they are "
        f"abstentions, pass abstain_label=[{show_some([*abstentions, *answers])}]. "
        "Otherwise pass the hierarchy that the model was fitted with."
    )


def refuse_other_answers(
    answers: list[Any], hierarchy: LabelHierarchy, abstentions: list[Any]
) -> None:
    """Refuse words that are no node, unless they are only misspelt."""
    words = [one for one in answers if isinstance(one, str) and one not in hierarchy]
    if words and set(map(fold, hierarchy.nodes)).isdisjoint(map(fold, words)):
        raise _abstention_error(words, abstentions)


def _with_columns_of(other: Table, table: Table) -> Table:
    """Give lists of names a column for each label that the other table names."""
    if not table.from_lists or other.names is None:
        return table
    own = table.names or ()
    names = tuple(dict.fromkeys([*other.names, *own]))
    if other.from_lists:
        names = tuple(sorted(names))
    space = MultiLabelSpace(np.arange(len(names)), names)
    flags = space.encode_table(table, pd.Index(names).get_indexer([*own])).flags
    return Table(flags, csr_array(flags.shape, dtype=bool), names, from_lists=True)


def read_marks(
    y_true: Any,
    y_pred: Any,
    hierarchy: Any,
    label_names: Any,
    abstain_label: Any = None,
) -> tuple[LabelHierarchy, csr_array, csr_array]:
    """Give the hierarchy, and both targets as boolean (n_rows, n_nodes) matrices."""
    hierarchy = LabelHierarchy(hierarchy)
    abstentions = list_abstentions(abstain_label)
    true, predicted, columns = read_predictions(y_true, y_pred, abstentions, hierarchy)
    if true.ndim == 1:
        # A text that belongs to no node may have an abstention as its true label.
        outside = [value for value in abstentions if value not in hierarchy]
        true_nodes = _nodes_of(true, hierarchy, label_names, outside)
        refuse_other_answers(pd.unique(predicted).tolist(), hierarchy, abstentions)
        nodes = _nodes_of(predicted, hierarchy, label_names, abstentions)
        return (
            hierarchy,
            mark_nodes(hierarchy, true_nodes),
            mark_nodes(hierarchy, nodes),
        )
    names = name_columns(true.shape[1], columns, label_names)
    if names is None:
        raise ValueError(
            "The columns of y_true and y_pred have no names to find in the hierarchy. "
            "Pass a DataFrame, or label_names with one name a column."
        )
    to_nodes = mark_nodes(hierarchy, locate(hierarchy, names))
    return (
        hierarchy,
        csr_array(true, dtype=bool) @ to_nodes,
        csr_array(predicted, dtype=bool) @ to_nodes,
    )


def _nodes_of(
    labels: np.ndarray,
    hierarchy: LabelHierarchy,
    label_names: Any,
    abstentions: list[Any],
) -> np.ndarray:
    codes, values = pd.factorize(labels)
    names = values.tolist()
    if values.dtype != object:
        names = list(name_classes(values, label_names) or names)
        if label_names is None and not all(code in hierarchy for code in names):
            raise ValueError(
                f"The labels are the codes {show_some(names)}, and the hierarchy has "
                f"the nodes {show_some(hierarchy.nodes)}. Pass label_names, to say "
                "which code is which node."
            )
    answered = [index for index, name in enumerate(names) if name not in abstentions]
    # A missing answer has the code -1, and so takes the last entry.
    nodes = np.full(len(names) + 1, ABSTAINED)
    nodes[answered] = locate(hierarchy, [names[index] for index in answered])
    return nodes[codes]
