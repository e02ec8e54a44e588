"""The likeliest labels of each text."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import locate, node_proba, nodes_at_depth
from hypclf._sklearn import HasMethods, Interval, num_samples, validate_params
from hypclf._view.view import view_of
from hypclf._warnings import one_call

from ._tables import index_of


@one_call()
@validate_params(
    {
        "clf": [HasMethods("predict_proba")],
        "k": [Interval(Integral, 1, None, closed="left"), None],
        "depth": [Interval(Integral, 0, None, closed="left"), None],
    },
    prefer_skip_nested_validation=True,
)
def top_labels(
    clf: Any,
    X: Any,
    k: int | None = 3,
    *,
    depth: int | None = None,
    hierarchy: Any = None,
) -> pd.DataFrame:
    """List the likeliest labels of each text, with their probabilities.

    Parameters
    ----------
    clf : estimator
        A fitted classifier with ``predict_proba``, a Pipeline, a search or an
        :class:`~hypclf.serving.OnnxClassifier`.
    X : array-like of shape (n_samples, ...)
        The texts, as ``predict_proba`` takes them.
    k : int or None, default=3
        How many labels to list, at most. None lists those that are predicted: one for
        a single-label classifier, and any number for a multi-label one.
    depth : int, default=None
        List the nodes of this :meth:`~hypclf.LabelHierarchy.depth` in place of the
        classes below them. A node's probability is the sum of its classes', or for
        multi-label data that of any of them, if they are independent. A class above
        that depth stands for itself.
    hierarchy : LabelHierarchy or anything that it takes, default=None
        For `depth`. By default, the classifier's.

    Returns
    -------
    DataFrame
        The columns ``label_1``, ``proba_1``, ``label_2`` and so on, with the index of
        `X`. A row with fewer labels than the others ends in missing values.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0]] * 4, ["afraid", "afraid", "terrified", "proud"]
    >>> clf = DummyClassifier().fit(X, y)
    >>> top_labels(clf, X[:1], k=2)
      label_1  proba_1 label_2  proba_2
    0  afraid      0.5   proud     0.25
    >>> tree = {"fear": ["afraid", "terrified"], "joy": ["proud"]}
    >>> top_labels(clf, X[:1], k=1, depth=0, hierarchy=tree)
      label_1  proba_1
    0    fear     0.75
    """
    view = view_of(clf)
    labels, members = view.labels, None
    if depth is not None:
        labels, members = _nodes_at(depth, labels, view.hierarchy(hierarchy))
    if not num_samples(X):
        raise ValueError("X has no rows. Pass at least one text.")
    is_multilabel = (k is None or depth is not None) and view.is_multilabel(X)

    chunks = []
    for part, proba in view.proba_chunks(X):
        chosen = None
        if is_multilabel and k is None:
            chosen = view.predicted_flags(X, part, proba)
        if members is not None:
            proba = node_proba(proba, members, multilabel=is_multilabel)
            chosen = None if chosen is None else chosen @ members
        if chosen is None:
            chunks.append(_tabulate(proba, labels, k or 1))
        else:
            width = max(chosen.sum(axis=1).max(), 1)
            chunks.append(_tabulate(np.where(chosen, proba, np.nan), labels, width))
    return pd.concat(chunks).set_axis(index_of(X))


def _nodes_at(
    depth: int, labels: np.ndarray, hierarchy: LabelHierarchy
) -> tuple[np.ndarray, csc_array]:
    """Give the nodes that stand for the labels, and a (n_labels, n_nodes) mask."""
    members = nodes_at_depth(hierarchy, depth)[locate(hierarchy, labels)]
    used = np.unique(members.indices)
    return np.array(hierarchy.nodes, dtype=object)[used], members[:, used].tocsc()


def _tabulate(proba: np.ndarray, labels: np.ndarray, k: int) -> pd.DataFrame:
    """List each row's `k` highest. Ties go to the first, and NaN is left out."""
    columns = {}
    for rank, best in enumerate((-proba).argsort(axis=1, stable=True).T[:k], start=1):
        values = proba[np.arange(len(proba)), best]
        columns[f"label_{rank}"] = pd.Series(labels[best]).mask(np.isnan(values))
        columns[f"proba_{rank}"] = pd.Series(values)
    return pd.DataFrame(columns)
