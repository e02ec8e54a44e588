"""From an estimator to a JSON document and its arrays."""

import json
import math
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from hypclf._saving.format import (
    NUMERIC_DTYPES,
    PANDAS_DTYPES,
    Fields,
    class_name,
    parts_of,
)
from hypclf._saving.settings import settings_to_keep
from hypclf._sklearn import MethodMetadataRequest

# Well inside the recursion limit of Python's JSON parser. It also stops at a cycle.
MAX_DEPTH = 50


class NotPlainError(Exception):
    """A value has no plain form."""


class Writer:
    """Describe an estimator in JSON, and collect what JSON does not hold.

    Types are matched exactly, so that a subclass never comes back as its base class.

    Parameters
    ----------
    simplify : callable or None
        Given the name and value of an attribute with no plain form, returns a value
        to try in its place.
    withhold : collection of str
        Attributes that are treated as having no plain form, unless they are None.

    Attributes
    ----------
    arrays : dict of str to ndarray
        The arrays that the description refers to. They are not copies.
    objects : dict of str to object
        The attributes with no plain form, by their paths, such as ``".scoring"``.
    """

    def __init__(
        self, simplify: Callable[[str, Any], Any] | None, withhold: Collection[str]
    ) -> None:
        self.simplify = simplify
        self.withhold = withhold
        self.arrays: dict[str, np.ndarray] = {}
        self.objects: dict[str, Any] = {}

    def estimator(self, estimator: Any, path: str = "") -> dict[str, Any]:
        """Describe the parameters and fitted attributes of an estimator."""
        settings = dict(sorted(settings_to_keep(vars(estimator)).items()))
        requests = _requests(settings.pop("_metadata_request", None))
        output = self._whole_value(settings.pop("_sklearn_output_config", None))
        fitted = None
        if found := settings.keys() & estimator._fitted_attributes:
            settings = {k: value for k, value in settings.items() if k not in found}
            fitted = self._section(estimator, estimator._fitted_fields(), path, "_")
        return {
            "class": type(estimator).__name__,
            "parameters": self._section(estimator, settings, path),
            "fitted": fitted,
            "output": output,
            "requests": requests,
        }

    def _section(
        self, owner: Any, values: dict[str, Any], path: str, suffix: str = ""
    ) -> dict[str, Any]:
        nodes = {}
        for name, value in values.items():
            key = f"{path}.{name}{suffix}"
            try:
                nodes[name] = self._attribute(owner, name, value, key)
            except NotPlainError:
                nodes[name] = {"object": key}
                self.objects[key] = value
        return nodes

    def _attribute(self, owner: Any, name: str, value: Any, path: str) -> Any:
        if name in self.withhold and value is not None:
            raise NotPlainError
        if class_name(value) in parts_of(owner):
            return {"estimator": self.estimator(value, path)}
        if type(value) is FrozenEstimator:
            return {"frozen": self._attribute(owner, name, value.estimator, path)}
        try:
            return self._whole_value(value)
        except NotPlainError:
            if self.simplify is None:
                raise
            return self._whole_value(self.simplify(name, value))

    def _whole_value(self, value: Any) -> Any:
        """Describe a value, or fail and keep none of its arrays."""
        kept = dict(self.arrays)
        try:
            return self._value(value, depth=0)
        except NotPlainError:
            self.arrays = kept
            raise

    def _value(self, value: Any, depth: int) -> Any:
        def each(items: Iterable[Any]) -> list[Any]:
            if depth > MAX_DEPTH:
                raise NotPlainError
            return [self._value(item, depth + 1) for item in items]

        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if kind is list:
            return each(value)
        if kind is tuple:
            return {"tuple": each(value)}
        if kind in (set, frozenset):  # Sorted, so that equal sets hash alike.
            return {kind.__name__: sorted(each(value), key=json.dumps)}
        if kind is dict:
            return {"dict": [each(value), each(value.values())]}
        if kind is Fields:
            return {"fields": dict(zip(value, each(value.values()), strict=True))}
        if kind is range:
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, Path):
            return {"path": value.as_posix()}

        if kind is np.str_:
            return {"str_": str(value)}
        if isinstance(value, np.generic) and value.dtype.name in NUMERIC_DTYPES:
            return {"scalar": each([value.dtype.name, value.item()])}
        if kind in (np.ndarray, np.memmap):
            if value.dtype == object:
                return {"object_array": [list(value.shape), each(value.flat)]}
            return self._array(value)
        if kind is np.random.RandomState:
            state = value.get_state(legacy=False)
            if state["bit_generator"] == "MT19937":
                return {"random_state": each(value.get_state())}

        if value is pd.NA:
            return {"na": None}
        if kind is pd.DataFrame:
            columns = [column.array for _, column in value.items()]
            return {"frame": each([value.index, value.columns, *columns])}
        if kind is pd.Series:
            return {"series": each([value.array, value.index, value.name])}
        if kind in (pd.Index, pd.RangeIndex, pd.CategoricalIndex):
            return {"index": each([value.array, value.name])}
        if kind is pd.Categorical:
            return {"categorical": each([value.codes, value.categories, value.ordered])}
        is_column = isinstance(value, pd.api.extensions.ExtensionArray)
        if is_column and value.dtype.name in PANDAS_DTYPES:
            return {"column": [value.dtype.name, each(value.tolist())]}

        if class_name(value) == "LabelHierarchy":
            return {"hierarchy": value.edges}
        raise NotPlainError

    def _array(self, array: np.ndarray) -> dict[str, str]:
        if array.dtype in NUMERIC_DTYPES.values():
            return {"array": self._keep(array)}
        if array.dtype.kind == "U" and array.dtype.isnative:
            code_points = array.copy()[..., None].view(np.uint32)  # (..., width)
            return {"str_array": self._keep(code_points)}
        raise NotPlainError

    def _keep(self, array: np.ndarray) -> str:
        key = str(len(self.arrays))
        # An empty array may have any strides, and joblib hashes those.
        self.arrays[key] = (
            np.asarray(array, order="C")
            if array.size
            else np.empty(array.shape, array.dtype)
        )
        return key


def _requests(request: Any) -> dict[str, dict[str, Any]] | None:
    """List what ``set_fit_request`` and its like have set, by method.

    The request itself points at the estimator that it was first made for, whose
    weights would follow it into the pickle of every clone.
    """
    if request is None:
        return None
    return {
        method: dict(sorted(entry.requests.items()))
        for method, entry in sorted(vars(request).items())
        if isinstance(entry, MethodMetadataRequest) and entry.requests
    }
