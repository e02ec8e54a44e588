"""The format's version, and everything that a saved state may name.

A state is one JSON document and a table of arrays. None, booleans, integers, finite
floats, strings and lists stand for themselves in the document. Any other value is
an object with one key, which says what it is: ``{"tuple": [1, 2]}``.

A new setting whose absence means the earlier behaviour, such as the grouped head's
``shared_relu``, does not change the format. Any other new or renamed field, setting or
weight does. Raise `FORMAT_VERSION`, add a module that converts the previous format's
document, as format1.py does, and run ``python tests/make_saved_models.py``. The tests
open tiny models of every format so far, and compare their answers and attributes.
"""

from importlib import import_module
from typing import Any

import numpy as np

import hypclf

FORMAT_VERSION = 4

# The only classes that a state can bring to life, and where each lives today.
CLASS_MODULES = {
    "BackoffClassifier": "hypclf._backoff",
    "SelectiveClassifier": "hypclf._selective",
    "CascadeClassifier": "hypclf._cascade",
    "GroupedBertClassifier": "hypclf._estimators.grouped_bert",
    "HypEmoClassifier": "hypclf._estimators.hypemo",
    "LabelGrouper": "hypclf._estimators.grouper",
    "PoincareLabelEmbedder": "hypclf._estimators.embedder",
    "LabelHierarchy": "hypclf._labels.hierarchy",
}
NESTED_ESTIMATORS = ("LabelGrouper", "PoincareLabelEmbedder")
CLASSIFIERS = ("GroupedBertClassifier", "HypEmoClassifier")
# The estimators that may be saved inside each wrapper.
_WRAPPED = {
    "BackoffClassifier": ("CascadeClassifier", *CLASSIFIERS),
    "SelectiveClassifier": ("CascadeClassifier", *CLASSIFIERS),
    "CascadeClassifier": CLASSIFIERS,
}
ESTIMATORS = (*_WRAPPED, *CLASSIFIERS, *NESTED_ESTIMATORS)

NUMERIC_DTYPES = {
    name: np.dtype(name)
    for name in (
        *("bool", "float16", "float32", "float64"),
        *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    )
}
# Columns of these types are stored as lists of their values.
PANDAS_DTYPES = (
    *("object", "str", "string", "boolean", "Int32", "Int64", "Float32", "Float64"),
    *NUMERIC_DTYPES,
)


class Fields(dict[str, Any]):
    """Values under names that the format fixes, unlike the keys of a user's dict."""


def class_name(value: Any) -> str | None:
    """Name the class of a value if it is exactly one of ours, importing nothing."""
    cls = type(value)
    return cls.__name__ if CLASS_MODULES.get(cls.__name__) == cls.__module__ else None


def parts_of(estimator: Any) -> tuple[str, ...]:
    """Name the estimators that may be saved inside this one."""
    return _WRAPPED.get(class_name(estimator) or "", NESTED_ESTIMATORS)


def find_class(name: str) -> Any:
    """Import one of our classes."""
    return getattr(import_module(CLASS_MODULES[name]), name)


def check_version(version: Any) -> None:
    """Refuse a format that this release cannot read."""
    if type(version) is not int or version < 1:
        raise ValueError(f"Expected a format version of 1 or more, got {version!r}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"The model was saved in format {version}, and hypclf {hypclf.__version__} "
            f"reads formats up to {FORMAT_VERSION}. Upgrade hypclf to load it."
        )
