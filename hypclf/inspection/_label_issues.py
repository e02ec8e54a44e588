"""The rows whose labels a model trained on the other rows disagrees with."""

from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit, check_cv

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._sklearn import HasMethods, num_samples, validate_params
from hypclf._targets.cells import BLANK, Column, read_y
from hypclf._targets.split import deal_folds, find_groups
from hypclf._targets.targets import ClassTargets, MultiLabelTargets, Targets
from hypclf._view.roles import OwnClassifier
from hypclf._view.rows import parts_of, read_training_labels, take
from hypclf._view.view import View, view_of
from hypclf._warnings import one_call

from ._tables import distances, index_of

# The labels that each row of a chunk has, those suggested for it, and its score.
Verdicts = tuple[list[list[Any]], list[list[Any]], np.ndarray]


@one_call()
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
        The number of folds, among which each class's rows are dealt in turn, with
        identical rows together; or splits that hold out every row once.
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
          A label that no other fold has is likewise left out of the highest.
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
    targets, knows_classes = read_training_labels(clf, y, num_samples(X))
    is_single = isinstance(targets, ClassTargets)
    if is_single and not knows_classes:  # Every estimator takes a NumPy array.
        y = read_y(y, len(targets)).to_array()
    given = None if hierarchy is None else LabelHierarchy(hierarchy)
    judge = _judge_classes if is_single else _judge_sets

    tables = []
    with TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        for train, held in _split(cv, X, targets):
            model = clone(clf)
            for part in parts_of(model):
                if isinstance(part, OwnClassifier):
                    part._cache_vectors_in(cache)
            view = view_of(model.fit(take(X, train), take(y, train)))
            tree = view.find_hierarchy(given)
            chunks = judge(view, take(X, held), take(y, held), take(y, train))
            table = pd.concat(_tabulate(*chunk, tree) for chunk in chunks)
            tables.append(table.set_axis(held))

    table = pd.concat(tables).sort_index().rename_axis("row").reset_index()
    if is_single:
        for column in "label", "suggested":
            table[column] = [row[0] if row else None for row in table[column]]
    return table.set_axis(index_of(X)).sort_values(
        "score", ascending=False, kind="stable"
    )


def _split(cv: Any, X: Any, targets: Targets) -> list[tuple[np.ndarray, np.ndarray]]:
    """List the rows that train and those that are held out, for each fold."""
    if cv is None or isinstance(cv, int | np.integer):
        n_folds, groups = check_cv(cv).get_n_splits(), find_groups(X)
        if (n_distinct := groups.max() + 1) < n_folds:
            raise ValueError(
                f"cv={n_folds} needs as many rows, but X has {n_distinct} that differ."
            )
        cv = PredefinedSplit(deal_folds(targets, groups, n_folds))
    splits = check_cv(cv).split(X, targets.y)
    folds = [(np.asarray(train), np.asarray(held)) for train, held in splits]
    all_held = np.sort(np.concatenate([held for _, held in folds]))
    if not np.array_equal(all_held, np.arange(len(targets))):
        raise ValueError(
            "cv must hold out every row exactly once, as KFold does, so that each gets "
            "one score."
        )
    return folds


def _judge_classes(view: View, X: Any, y: Any, y_train: Any) -> Iterator[Verdicts]:
    """Score each row by the probability that its class is another."""
    column = view.class_space.read(y, num_samples(X))
    targets = view.class_space.encode_column(column)
    names = view.rename(column.values)
    trained = view.class_space.encode(y_train, None).y
    can_be_judged = targets.is_labelled & targets.is_possible
    can_be_judged &= ~targets.is_exact | np.isin(targets.y, trained)
    for part, proba in view.proba_chunks(X):
        doubt = (1 - targets[part].probability(proba)).clip(min=0)
        yield (
            [[] if code == BLANK else [names[code]] for code in column.codes[part]],
            view.labels[proba.argmax(axis=1), None].tolist(),
            np.where(can_be_judged[part], doubt, np.nan),
        )


def _judge_sets(view: View, X: Any, y: Any, y_train: Any) -> Iterator[Verdicts]:
    """Score each row by the label, present or absent, that surprises the model most."""
    table = read_y(y, num_samples(X), multilabel=True)
    assert not isinstance(table, Column)
    suggestions = view.labels
    if view.names is None and table.names is not None:
        suggestions = np.array(table.names, dtype=object)
    own = suggestions
    targets, trained = _encode_sets(view, y), _encode_sets(view, y_train)
    n_present = trained.memberships.sum(axis=0)
    n_absent = trained.judged_weights(np.ones(len(trained))) - n_present
    if table.from_lists:  # They may name labels that the other folds lack.
        own = np.array(table.names, dtype=object)

    for part, proba in view.proba_chunks(X):
        # The model is bound to doubt a value that it was never shown for that label.
        cells = targets[part].loss_input()
        cells[np.where(cells == 1, n_present, n_absent) == 0] = np.nan
        yield (
            [own[row == 1].tolist() for row in table.flags[part].toarray()],
            [suggestions[row].tolist() for row in view.predicted_flags(X, part, proba)],
            # A cell that cannot be judged is NaN, which fmax passes over.
            np.fmax.reduce(np.abs(cells - proba), axis=1),
        )


def _encode_sets(view: View, y: Any) -> Targets:
    if view.own_space is not None:
        return view.own_space.encode(y, None)
    table = read_y(y, None, multilabel=True)
    assert not isinstance(table, Column)
    return MultiLabelTargets.judged(table.flags)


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
