"""The two functions behind both pickling and ``hypclf.save``."""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar, TypedDict

import numpy as np

import hypclf
from hypclf._saving import format1
from hypclf._saving.format import FORMAT_VERSION, Fields, check_version
from hypclf._saving.reader import Reader
from hypclf._saving.settings import settings_to_keep
from hypclf._saving.writer import Writer


class PlainState(TypedDict):
    """An estimator as plain data.

    Attributes
    ----------
    format : int
        The version of the format.
    document : str
        JSON that describes the estimator.
    arrays : dict of str to ndarray
        The numeric arrays that the document refers to, weights included.
    objects : dict of str to object
        Attributes with no plain form, such as a user's scorer, by their paths.
    """

    format: int
    document: str
    arrays: dict[str, np.ndarray]
    objects: dict[str, Any]


def to_plain(
    estimator: Any,
    *,
    simplify: Callable[[str, Any], Any] | None = None,
    withhold: Collection[str] = (),
) -> PlainState:
    """Turn an estimator, fitted or not, into plain data.

    Parameters
    ----------
    estimator : estimator
        It is left as it is, and may share its arrays with the result.
    simplify : callable, default=None
        Given the name and value of an attribute with no plain form, returns a value
        to try in its place.
    withhold : collection of str, default=()
        Settings that go among the ``objects`` even if they are plain, unless None.

    Returns
    -------
    PlainState
        The same for equal estimators, in any process.
    """
    writer = Writer(simplify, withhold)
    document = {"hypclf": hypclf.__version__, "estimator": writer.estimator(estimator)}
    return {
        "format": FORMAT_VERSION,
        "document": json.dumps(document, separators=(",", ":")),
        "arrays": writer.arrays,
        "objects": writer.objects,
    }


def from_plain(
    state: PlainState, *, into: Any = None, ignore: Collection[str] = ()
) -> Any:
    """Turn plain data back into an estimator.

    Parameters
    ----------
    state : PlainState
        What ``to_plain`` returned, in this release or an earlier one.
    into : estimator, default=None
        A blank instance to fill. By default, one of the class that the state names.
    ignore : collection of str, default=()
        Settings that take their defaults, whatever the state says.

    Returns
    -------
    estimator
        With its weights on the CPU.
    """
    check_version(state["format"])
    node = json.loads(state["document"])["estimator"]
    if state["format"] == 1:
        node = format1.upgrade(node, state["objects"])
    reader = Reader(state["format"], state["arrays"], state["objects"], ignore)
    estimator = reader.estimator(node, into)
    if reader.unused:
        raise ValueError(f"The saved state has {len(reader.unused)} unused arrays.")
    return estimator


class FittedFields:
    """Tell the writer and the reader what an estimator's fitted state is.

    It also keeps the user's data out of a pickle of the estimator's attributes.
    """

    # The attributes that ``fit`` sets. Unless the two methods below are overridden,
    # each is saved as a field of its own name, less the underscore.
    _fitted_attributes: ClassVar[tuple[str, ...]] = ()

    def __getstate__(self) -> Mapping[str, Any]:
        return settings_to_keep(vars(self))

    def _fitted_fields(self) -> Fields:
        fields = Fields()
        for name in self._fitted_attributes:
            fields[name.removesuffix("_")] = getattr(self, name, None)
        return fields

    def _restore_fitted(self, fields: Fields) -> None:
        for name in self._fitted_attributes:
            value = fields[name.removesuffix("_")]
            if value is not None:
                setattr(self, name, value)


class PlainStateMixin(FittedFields):
    """Pickle an estimator as plain data. List it first among the bases."""

    def __getstate__(self) -> PlainState:
        return to_plain(self)

    def __setstate__(self, state: PlainState) -> None:
        from_plain(state, into=self)
