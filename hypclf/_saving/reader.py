"""From a JSON document and its arrays to an estimator."""

import inspect
import reprlib
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from hypclf._saving import format2
from hypclf._saving.format import (
    ESTIMATORS,
    NUMERIC_DTYPES,
    PANDAS_DTYPES,
    Fields,
    find_class,
    parts_of,
)

MT19937_WORDS = 624


class Reader:
    """Rebuild what a ``Writer`` described.

    The description may come from a stranger. It can name only the classes and types
    in the format's tables, and gives no size that the data itself does not fill.

    Parameters
    ----------
    version : int
        The format that it was written in.
    arrays : dict of str to ndarray
        The arrays that the description refers to.
    objects : dict of str to object
        The attributes with no plain form, by their paths.
    ignore : collection of str
        Attributes that are not read, so that parameters keep their defaults.

    Attributes
    ----------
    unused : dict of str to ndarray
        The arrays that nothing has referred to yet. Each can be used once.
    """

    def __init__(
        self,
        version: int,
        arrays: dict[str, np.ndarray],
        objects: dict[str, Any],
        ignore: Collection[str],
    ) -> None:
        self.version = version
        self.unused = dict(arrays)
        self.objects = objects
        self.ignore = ignore

    def estimator(self, node: Any, into: Any = None) -> Any:
        """Fill the blank estimator ``into``, or else one of the class described."""
        if into is None:
            if node["class"] not in ESTIMATORS:
                raise _unexpected(node["class"])
            into = object.__new__(find_class(node["class"]))

        # A parameter that is newer than the state takes its default.
        for name, parameter in inspect.signature(type(into)).parameters.items():
            if parameter.default is not parameter.empty:
                vars(into)[name] = parameter.default
        vars(into).update(self._section(into, node["parameters"]))
        if node["fitted"] is not None:
            fields = self._section(into, node["fitted"])
            if self.version <= 2:
                fields = format2.upgrade(into, fields)
            into._restore_fitted(fields)
        if node["output"] is not None:
            into._sklearn_output_config = self._value(node["output"])
        if node["requests"] is not None:
            into._metadata_request = _request(node["requests"], owner=into)
        return into

    def _section(self, owner: Any, nodes: dict[str, Any]) -> Fields:
        values = Fields()
        for name, node in nodes.items():
            if name in self.ignore:
                continue
            match node:
                case {"object": key}:
                    if key in self.objects:  # `save` writes none of them.
                        values[name] = self.objects[key]
                case _:
                    values[name] = self._attribute(owner, node)
        return values

    def _attribute(self, owner: Any, node: Any) -> Any:
        match node:
            case {"estimator": inner} if inner["class"] in parts_of(owner):
                return self.estimator(inner)
            case {"frozen": inner}:
                return FrozenEstimator(self._attribute(owner, inner))
        return self._value(node)

    def _value(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return self._each(node)
            case {"float": "nan" | "inf" | "-inf" as name}:
                return float(name)
            case {"tuple": items}:
                return tuple(self._each(items))
            case {"set": items}:
                return set(self._each(items))
            case {"frozenset": items}:
                return frozenset(self._each(items))
            case {"dict": [keys, values]}:
                return dict(zip(self._each(keys), self._each(values), strict=True))
            case {"fields": dict(fields)}:
                return Fields({name: self._value(x) for name, x in fields.items()})
            case {"range": [start, stop, step]}:
                return range(start, stop, step)
            case {"path": str(path)}:
                return Path(path)

            case {"str_": str(text)}:
                return np.str_(text)
            case {"scalar": [dtype, int() | float() | {"float": _} as number]}:
                return NUMERIC_DTYPES[dtype].type(self._value(number))
            case {"array": key}:  # A copy, as the original may be mapped read-only.
                return np.array(self.unused.pop(key))
            case {"str_array": key}:
                return _str_array(self.unused.pop(key))
            case {"object_array": [shape, items]}:
                return np.fromiter(self._each(items), dtype=object).reshape(shape)
            case {"random_state": [_, {"array": _}, int(), int(), float()] as state}:
                return _random_state(tuple(self._each(state)))

            case {"na": None}:
                return pd.NA
            case {"column": [dtype, items]} if dtype in PANDAS_DTYPES:
                return pd.Series(self._each(items), dtype=dtype)
            case {"categorical": [{"array": _}, {"index": _}, bool()] as parts}:
                return pd.Series(pd.Categorical.from_codes(*self._each(parts)))
            case {"index": [column, name]}:
                values = self._column(column)
                return pd.Index(values, dtype=values.dtype, name=self._value(name))
            case {"series": [column, {"index": _} as index, name]}:
                series = self._column(column).set_axis(self._value(index))
                series.name = self._value(name)
                return series
            case {"frame": [{"index": _} as index, {"index": _} as names, *columns]}:
                index = self._value(index)
                data = dict(enumerate(map(self._column, columns)))
                frame = pd.DataFrame(data, index=range(len(index))).set_axis(index)
                return frame.set_axis(self._value(names), axis="columns")

            case {"hierarchy": list(edges)}:
                return _hierarchy(edges)
        raise _unexpected(node)

    def _each(self, nodes: Any) -> list[Any]:
        if not isinstance(nodes, list):
            raise _unexpected(nodes)
        return [self._value(node) for node in nodes]

    def _column(self, node: Any) -> pd.Series:
        match node:
            case {"column": _} | {"categorical": _}:
                return self._value(node)
        raise _unexpected(node)


def _hierarchy(edges: list[Any]) -> Any:
    for edge in edges:
        match edge:
            case [str(), str()]:
                continue
        raise _unexpected(edge)
    # The constructor would repeat its warnings about a graph that was accepted once.
    hierarchy = object.__new__(find_class("LabelHierarchy"))
    hierarchy.__setstate__({"edges": [tuple(edge) for edge in edges]})
    return hierarchy


def _str_array(code_points: np.ndarray) -> np.ndarray:
    if code_points.dtype != np.uint32 or np.any(code_points > sys.maxunicode):
        raise _unexpected(code_points)
    return np.array(code_points).view(f"U{code_points.shape[-1]}")[..., 0]


def _random_state(state: Any) -> np.random.RandomState:
    # NumPy reads the word at this position without checking its bounds.
    position = state[2]
    if not 0 <= position <= MT19937_WORDS:
        raise _unexpected(position)
    random_state = np.random.RandomState(0)
    random_state.set_state(state)
    return random_state


def _request(requests: dict[str, dict[str, Any]], owner: Any) -> MetadataRequest:
    request = MetadataRequest(owner=owner)
    for method, aliases in requests.items():
        for name, alias in aliases.items():
            vars(request)[method].add_request(param=name, alias=alias)
    return request


def _unexpected(node: Any) -> ValueError:
    return ValueError(f"The saved state holds an unexpected {reprlib.repr(node)}.")
