"""The texts whose labels would teach a classifier most."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.utils import check_array, check_random_state

from hypclf._sklearn import HasMethods, Interval, num_samples, validate_params
from hypclf._targets.split import find_groups
from hypclf._view.rows import take
from hypclf._view.view import View, view_of
from hypclf._warnings import one_call

from ._tables import index_of

# This many rows are clustered for each that is chosen. More would cost time, and the
# centre of a far larger cluster is a text too vague to teach much.
_CANDIDATES_PER_ROW = 50
# Keeps a row of which the classifier is certain from having no weight at all.
_LEAST_DOUBT = 1e-6


@one_call()
@validate_params(
    {
        "clf": [HasMethods("predict_proba")],
        "n": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def rows_to_label(
    clf: Any,
    X: Any,
    n: int,
    *,
    random_state: int | np.random.RandomState | None = None,
) -> pd.DataFrame:
    """Choose the texts whose labels would teach the classifier most.

    They are texts that it doubts, that differ from each other, and that are each like
    many more: those at the centres of k-means, with the rows weighted by doubt. They
    are no random sample, so neither calibrate nor score a model on them.

    Parameters
    ----------
    clf : estimator
        A fitted classifier with ``predict_proba``, a Pipeline or a search. It must have
        ``transform``, or take numeric features.
    X : array-like of shape (n_samples, ...)
        The texts to choose from. Leave out those that are labelled already.
    n : int
        How many to choose. If X has no more distinct texts, all are chosen.
    random_state : int, RandomState instance or None, default=None
        Fixes the choice.

    Returns
    -------
    DataFrame
        A row for each text, the most doubtful first, with its index in `X`. ``row`` is
        its position there. ``suggested`` is the predicted class, or a list of labels.
        ``margin`` is the highest probability less the second highest. For several
        labels, it is the least gap between any label's "yes" and its "no".

    See Also
    --------
    label_issues : Find the labelled rows that deserve a second look.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> clf = LogisticRegression().fit([[-2, 1], [2, 1]], ["sad", "glad"])
    >>> rows_to_label(clf, [[-9, 1], [0.2, 1], [0.2, 1], [9, 1]], 1).round(2)
       row suggested  margin
    1    1      glad    0.07
    """
    view, rng = view_of(clf), check_random_state(random_state)
    if not num_samples(X):
        raise ValueError("X has no rows. Pass at least one text.")
    _, distinct = np.unique(find_groups(X), return_index=True)
    is_multilabel = view.is_multilabel(X)
    vectors, margins = _vectors_and_margins(view, take(X, distinct), is_multilabel)

    doubts = (1 - margins).clip(min=_LEAST_DOUBT) ** 2
    chosen = _typical_rows(vectors, doubts, n, rng)
    chosen = chosen[margins[chosen].argsort(stable=True)]
    rows = distinct[chosen]
    suggested = _suggestions(view, take(X, rows), is_multilabel)
    columns = {"row": rows, "suggested": suggested, "margin": margins[chosen]}
    return pd.DataFrame(columns, index=index_of(X)[rows])


def _vectors_and_margins(
    view: View, X: Any, is_multilabel: bool
) -> tuple[Any, np.ndarray]:
    """Return both for each row, and never hold the probabilities of all."""
    chunks, margins = [], []
    for vectors, proba in view.vector_chunks(X):
        try:
            chunks.append(check_array(vectors, accept_sparse="csr", dtype=np.float32))
        except ValueError as error:
            raise TypeError(
                f"rows_to_label compares rows by their vectors, but a "
                f"{type(view.core).__name__} has no transform, and is not given finite "
                "numbers. Pass a classifier that has one or the other."
            ) from error
        margins.append(_margins(proba, is_multilabel))
    stack: Any = sparse.vstack if sparse.issparse(chunks[0]) else np.concatenate
    return stack(chunks), np.concatenate(margins)


def _margins(proba: np.ndarray, is_multilabel: bool) -> np.ndarray:
    if is_multilabel:
        return np.abs(2 * proba - 1).min(axis=1)
    # The column of zeros is the runner-up where there is only one class.
    second, first = np.partition(np.pad(proba, [(0, 0), (1, 0)]), -2)[:, -2:].T
    return first - second


def _typical_rows(
    vectors: Any, weights: np.ndarray, n: int, rng: np.random.RandomState
) -> np.ndarray:
    """Return the row nearest the centre of each of n weighted clusters."""
    candidates = np.arange(len(weights))
    if n >= len(candidates):
        return candidates
    n_candidates = _CANDIDATES_PER_ROW * n
    if n_candidates < len(candidates):
        # Priority sampling (Duffield et al. 2007), whose weights stand for all rows.
        priorities = weights / (1 - rng.random_sample(len(weights)))
        candidates, left_out = np.split(np.argsort(-priorities), [n_candidates])
        weights = weights[candidates].clip(min=priorities[left_out[0]])
    vectors = vectors[candidates]

    kmeans = KMeans(n, n_init=1, random_state=rng)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kmeans.fit(vectors, sample_weight=weights)
    clusters, distances = pairwise_distances_argmin_min(
        vectors, kmeans.cluster_centers_
    )
    order = np.lexsort((distances, clusters))
    is_nearest = np.diff(clusters[order], prepend=-1) > 0
    # Different texts can have one vector, and leave a cluster empty. Others fill in.
    ranked = np.append(order[is_nearest], order[~is_nearest])
    return candidates[ranked[:n]]


def _suggestions(view: View, X: Any, is_multilabel: bool) -> list[Any]:
    """List the likeliest class of each row, or its predicted labels."""
    suggested: list[Any] = []
    for part, proba in view.proba_chunks(X):
        if is_multilabel:
            flags = view.predicted_flags(X, part, proba)
            suggested += [view.labels[row].tolist() for row in flags]
        else:
            suggested += view.labels[proba.argmax(axis=1)].tolist()
    return suggested
