"""The rows whose labels a model trained on the other rows disagrees with."""

from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit, check_cv

from hypclf._any_classifier import (
    column_labels,
    decide,
    innermost,
    own_classifiers,
    proba_chunks,
    read_labels,
    take,
    takes_partial_labels,
)
from hypclf._inputs.label_arrays import holds_label_lists, read_cells
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import lineage_matrix, locate
from hypclf._labels.wrappers import unwrap
from hypclf._sklearn import HasMethods, validate_params

from ._tables import distances, index_of

# The labels that each row of a chunk has, those suggested for it, and its score.
Verdicts = tuple[list[list[Any]], list[list[Any]], np.ndarray]


@validate_params(
    {"clf": [HasMethods(["fit", "predict_proba"])], "cv": ["cv_object"]},
    prefer_skip_nested_validation=False,
)
def label_issues(
    clf: Any, X: Any, y: Any, *, cv: Any = 5, hierarchy: Any = None
) -> pd.DataFrame:
    """Rank the rows by how likely they are to be mislabelled.

    Each row is judged by a copy of the classifier that was fitted on the other folds.
    A frozen encoder, with ``n_trainable_layers=0``, encodes each text once for all.

    Parameters
    ----------
    clf : estimator
        A classifier with ``predict_proba``, a Pipeline or a search. It is cloned, so
        it need not be fitted, and is left as it is.
    X : array-like of shape (n_samples, ...)
        The texts, as ``fit`` takes them.
    y : array-like of shape (n_samples,) or (n_samples, n_labels)
        Their labels, as ``fit`` takes them.
    cv : int, cross-validation generator or iterable, default=5
        The number of folds, among which each class's rows are dealt in turn; or splits
        that hold out every row once.
    hierarchy : LabelHierarchy or anything that it takes, default=None
        For ``distance``. By default, the classifier's.

    Returns
    -------
    DataFrame
        Every row, the highest score first, under its index in `X`:

        - ``row``: its position in `X`.
        - ``label`` and ``suggested``: what it has, and what the model predicts. For
          multi-label `y`, both are lists.
        - ``score``: the model's probability that the label is wrong; for multi-label
          `y`, the highest of any label. It is NaN, and the row comes last, where there
          is nothing to judge by: the row has no label, or no other fold has its class.
        - ``distance``: the edges between the two in the hierarchy, or NaN with none.
          For lists, the most from a label of either to the nearest of the other.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X = [[0.0], [0.2], [0.1], [0.3], [5.0], [5.2], [5.1], [5.3], [0.15]]
    >>> y = ["low"] * 4 + ["high"] * 5
    >>> label_issues(GaussianNB(), X, y)[["row", "label", "suggested"]].head(1)
       row label suggested
    8    8  high       low
    """
    labels, _ = read_labels(X, y, takes_partial_labels(clf))
    given = None if hierarchy is None else LabelHierarchy(hierarchy)
    folds = _split(cv, X, labels)
    names = read_cells(y, len(labels), "y")[1] if labels.ndim == 2 else None

    tables = []
    with TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        for train, held in folds:
            model = clone(clf)
            for part in own_classifiers(model):
                part.set_params(memory=part.memory or cache)
            model.fit(take(X, train), take(y, train))
            tree = given or getattr(unwrap(model)[1], "hierarchy_", None)
            if labels.ndim == 1:
                chunks = _judge_classes(model, take(X, held), labels[held], tree)
            else:
                by_name = holds_label_lists(y)
                chunks = _judge_sets(model, take(X, held), labels[held], names, by_name)
            table = pd.concat(_tabulate(*chunk, tree) for chunk in chunks)
            tables.append(table.set_axis(held))

    table = pd.concat(tables).sort_index().rename_axis("row").reset_index()
    if labels.ndim == 1:
        for column in "label", "suggested":
            table[column] = [row[0] if row else None for row in table[column]]
    return table.set_axis(index_of(X)).sort_values(
        "score", ascending=False, kind="stable"
    )


def _split(cv: Any, X: Any, labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """List the folds. Unlike StratifiedKFold, dealing takes classes of any size."""
    n_rows = len(labels)
    if cv is None or isinstance(cv, int | np.integer):
        n_folds = check_cv(cv).get_n_splits()
        if n_rows < n_folds:
            raise ValueError(f"cv={n_folds} needs as many rows, but X has {n_rows}.")
        keys = labels.T if labels.ndim == 2 else [pd.factorize(labels)[0]]
        cv = PredefinedSplit(np.lexsort(keys).argsort() % n_folds)
    folds = [tuple(map(np.asarray, fold)) for fold in check_cv(cv).split(X, labels)]
    held = np.sort(np.concatenate([rows for _, rows in folds]))
    if not np.array_equal(held, np.arange(n_rows)):
        raise ValueError(
            "cv must hold out every row exactly once, as KFold does, so that each gets "
            "one score."
        )
    return [(train, rows) for train, rows in folds]


def _judge_classes(
    model: Any, X: Any, labels: np.ndarray, hierarchy: LabelHierarchy | None
) -> Iterator[Verdicts]:
    """Score each row by the probability that its class is another."""
    classes = column_labels(model)
    name_of = dict(zip(innermost(model).classes_, classes, strict=True))
    codes, values = pd.factorize(labels)
    names = [name_of.get(value, value) for value in values]
    covered = _classes_under(names, classes, hierarchy)
    for part, proba in proba_chunks(model, X):
        own = covered[codes[part]].toarray()
        yield (
            [[names[code]] if code >= 0 else [] for code in codes[part]],
            classes[proba.argmax(axis=1), None].tolist(),
            np.where(
                own.any(axis=1), (1 - (proba * own).sum(axis=1)).clip(min=0), np.nan
            ),
        )


def _classes_under(
    names: list[Any], classes: np.ndarray, hierarchy: LabelHierarchy | None
) -> csr_array:
    """Mark each name's class, or a branch's classes. A last, empty row is for gaps."""
    shape = len(names) + 1, len(classes)
    columns = pd.Index(classes).get_indexer(pd.Index(names))
    rows = np.flatnonzero(columns >= 0)
    covered = csr_array((np.ones(len(rows), bool), (rows, columns[rows])), shape=shape)
    if hierarchy is None:
        return covered
    rows = np.array([i for i in np.flatnonzero(columns < 0) if names[i] in hierarchy])
    lineage = lineage_matrix(hierarchy)[locate(hierarchy, classes)]
    below, above = lineage[:, locate(hierarchy, [names[i] for i in rows])].nonzero()
    marks = np.ones(len(below), bool), (rows[above].astype(int), below)
    return covered + csr_array(marks, shape=shape)


def _judge_sets(
    model: Any, X: Any, flags: np.ndarray, names: tuple[str, ...] | None, by_name: bool
) -> Iterator[Verdicts]:
    """Score each row by the label, present or absent, that surprises the model most."""
    predicted = column_labels(model)
    if names is not None and predicted.dtype != object:
        predicted = np.array(names, dtype=object)
    # Lists of names give a fold's model only the labels that the other folds have.
    own = np.array(names, dtype=object) if by_name else predicted
    columns = pd.Index(own).get_indexer(pd.Index(predicted))
    for part, proba in proba_chunks(model, X):
        present = flags[part] == 1
        yield (
            [own[row].tolist() for row in present],
            [predicted[row].tolist() for row in decide(model, X, part, proba)],
            np.abs((present[:, columns] & (columns >= 0)) - proba).max(axis=1),
        )


def _tabulate(
    labels: list[list[Any]],
    suggested: list[list[Any]],
    scores: np.ndarray,
    hierarchy: LabelHierarchy | None,
) -> pd.DataFrame:
    # A hierarchy that a fold's model made for itself lacks the classes it never saw.
    known = ([n for n in row if hierarchy and n in hierarchy] for row in labels)
    return pd.DataFrame(
        {
            "label": labels,
            "suggested": suggested,
            "score": scores,
            "distance": distances(hierarchy, zip(known, suggested, strict=True)),
        }
    )
