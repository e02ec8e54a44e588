"""The pairs of labels that are most often taken for each other."""

from typing import Any

import numpy as np
import pandas as pd

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import locate
from hypclf._targets.marks import (
    list_abstentions,
    read_predictions,
    refuse_other_answers,
)
from hypclf._targets.names import name_classes

from ._tables import distances


def confused_pairs(
    y_true: Any,
    y_pred: Any,
    *,
    hierarchy: Any = None,
    label_names: Any = None,
    abstain_label: Any = None,
) -> pd.DataFrame:
    """List the pairs of labels that are swapped, the most often first.

    They are the labels to merge, or to describe better.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        One label a row.
    hierarchy : LabelHierarchy or anything that it takes, default=None
        For ``distance``.
    label_names : sequence or mapping, default=None
        The name of each integer code.
    abstain_label : object or sequence, default=None
        The values in `y_pred` that are no answer, and so no mistake.

    Returns
    -------
    DataFrame
        A row for each pair with a mistake:

        - ``first`` and ``second``: the two labels, in sorted order.
        - ``count``: the rows of either that were given the other.
        - ``share``: that count, over all the rows whose true label is one of the two.
        - ``distance``: the edges between them in the hierarchy, or NaN with none.

    Examples
    --------
    >>> confused_pairs(
    ...     ["afraid", "afraid", "terrified", "terrified", "proud"],
    ...     ["afraid", "terrified", "afraid", "terrified", "afraid"],
    ...     hierarchy={"fear": ["afraid", "terrified"], "joy": ["proud"]},
    ... )
        first     second  count     share  distance
    0  afraid  terrified      2  0.500000       2.0
    1  afraid      proud      1  0.333333       4.0
    """
    hierarchy = None if hierarchy is None else LabelHierarchy(hierarchy)
    abstentions = list_abstentions(abstain_label)
    true, predicted, _ = read_predictions(y_true, y_pred, abstentions, hierarchy or ())
    if true.ndim != 1:
        raise ValueError(
            f"confused_pairs needs one label a row, but y_true has shape {true.shape}. "
            "For multi-label data, use metrics.hierarchical_report."
        )
    is_answered = pd.notna(predicted)
    if is_answered.any() and (true.dtype == object) != (predicted.dtype == object):
        raise ValueError(
            "One of y_true and y_pred holds names, and the other codes. Pass both in "
            "the same form."
        )
    # A row with no answer is in no pair, as if it were right.
    predicted = np.where(is_answered, predicted, true).astype(true.dtype)
    codes, labels = pd.factorize(np.concatenate([true, predicted]), sort=True)
    labels = np.array(name_classes(labels, label_names) or labels, dtype=object)
    if hierarchy is not None:
        locate(hierarchy, labels[np.unique(codes[: len(true)])])
        refuse_other_answers(labels.tolist(), hierarchy, abstentions)
        locate(hierarchy, labels)

    codes = codes.reshape(2, -1)
    support = np.bincount(codes[0], minlength=len(labels))
    mistakes = np.sort(codes[:, codes[0] != codes[1]], axis=0)
    pairs, counts = np.unique(mistakes, axis=1, return_counts=True)
    first, second = labels[pairs]
    table = pd.DataFrame(
        {
            "first": first,
            "second": second,
            "count": counts,
            "share": counts / support[pairs].sum(axis=0),
            "distance": distances(
                hierarchy, (([a], [b]) for a, b in zip(first, second, strict=True))
            ),
        }
    )
    return table.infer_objects().sort_values(
        ["count", "share"], ascending=False, ignore_index=True
    )
