"""Read the vectors from which groups of labels are found."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from hypclf._inputs.tables import show_some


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
