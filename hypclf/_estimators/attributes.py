"""A classifier's public fitted attributes, as views of its one model."""

from dataclasses import replace
from operator import attrgetter
from typing import Any


class ModelAttribute:
    """A public fitted attribute: the field at a dotted path in ``_model_``.

    The attribute is absent before ``fit``, and where the field is None.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        model = getattr(estimator, "_model_", None)
        if model is None or (value := attrgetter(self.path)(model)) is None:
            raise AttributeError(
                f"{owner.__name__!r} object has no attribute {self.name!r}"
            )
        return value

    def __set__(self, estimator: Any, value: Any) -> None:
        # Before ``fit`` there is nothing to change, and ``fit`` would overwrite it.
        if hasattr(estimator, "_model_"):
            estimator._model_ = _replaced(estimator._model_, self.path, value)


def _replaced(whole: Any, path: str, value: Any) -> Any:
    name, _, rest = path.partition(".")
    part = _replaced(getattr(whole, name), rest, value) if rest else value
    return replace(whole, **{name: part})
