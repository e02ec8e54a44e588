"""Feed and read any scikit-learn classifier, ours or another's, a part at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array, gen_batches, indexable

from hypclf._inputs.label_arrays import read_cells, read_labels_with_gaps
from hypclf._labels.wrappers import unwrap
from hypclf._sklearn import num_samples, safe_indexing

CELLS_PER_CHUNK = 2**22  # of a table of rows by classes


def take(X: Any, rows: np.ndarray) -> Any:
    """Give some rows of a list, an array or a table, in the same container."""
    return safe_indexing(indexable(X)[0], rows)


def own_classifiers(estimator: Any) -> list[Any]:
    """List the text classifiers of this package that the estimator is or holds."""
    parts = [estimator, *estimator.get_params().values()]
    return [part for part in parts if hasattr(type(part), "_classes_are_given")]


def takes_partial_labels(estimator: Any) -> bool:
    """Tell whether the estimator is or holds one of ours with ``classes`` given."""
    inner = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    return any(part._classes_are_given for part in own_classifiers(inner))


def read_labels(X: Any, y: Any, is_partial: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's label or 0/1 flags, and which rows are unlabelled."""
    if not is_partial:
        labels, _ = read_cells(y, num_samples(X), "y")
        return labels, np.zeros(len(labels), dtype=bool)
    values, gaps = read_labels_with_gaps(y, num_samples(X), "y")
    if not gaps.any():
        return values, gaps
    labels = np.full(len(gaps), None if values.dtype == object else np.nan)
    labels[~gaps] = values
    return labels, gaps


def innermost(estimator: Any) -> Any:
    """Give the fitted classifier inside pipelines, searches and a back-off."""
    _, model = unwrap(estimator)
    return innermost(model.estimator_) if hasattr(model, "abstain_label") else model


def column_labels(estimator: Any) -> np.ndarray:
    """Give the label of each column of probabilities, by name if it has one."""
    names = getattr(innermost(estimator), "label_names_", None)
    if names is not None:
        return np.array(names, dtype=object)
    if isinstance(estimator.classes_, list):  # one array of classes for each label
        return np.arange(len(estimator.classes_))
    return np.asarray(estimator.classes_)


def proba_chunks(estimator: Any, X: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield runs of rows and their probabilities, which may be changed."""
    rows = np.arange(num_samples(X))
    size = 1 + CELLS_PER_CHUNK // len(estimator.classes_)
    for part in gen_batches(len(rows), size) if len(rows) > size else [slice(None)]:
        proba = estimator.predict_proba(take(X, rows[part]) if part.stop else X)
        if isinstance(proba, list):  # as from a multi-output forest
            pairs = zip(proba, estimator.classes_, strict=True)
            proba = np.column_stack([p @ (classes == 1) for p, classes in pairs])
        yield part, check_array(proba, dtype=np.float64, copy=True)


def decide(estimator: Any, X: Any, part: slice, proba: np.ndarray) -> np.ndarray:
    """Mark the labels that a multi-label model predicts for one of `proba_chunks`."""
    _, model = unwrap(estimator)
    if own_classifiers(model) == [model]:
        return proba > model.threshold_  # as its predict does, with no second pass
    predicted = estimator.predict(take(X, np.arange(num_samples(X))[part]))
    return read_cells(predicted, len(proba), "predict(X)")[0] == 1
