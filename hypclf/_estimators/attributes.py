"""A classifier's public fitted attributes, as views of its one model."""

from dataclasses import replace
from functools import reduce
from typing import Any


class ModelAttribute:
    """A public fitted attribute: the field at a dotted path in ``_model_``.

    The attribute is absent before ``fit``, and where the field is None. It can be
    assigned only if there is a ``setter``, the rule's method that takes the value.
    """

    def __init__(
        self,
        path: str,
        setter: str | None = None,
    ) -> None:
        self.path = path
        self.setter = setter

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        *path, name = self.path.split(".")
        holder = (
            reduce(getattr, path, estimator._model_)
            if hasattr(estimator, "_model_")
            else None
        )
        if (value := getattr(holder, name, None)) is None:
            raise AttributeError(
                f"{owner.__name__!r} object has no attribute {self.name!r}"
            )
        return value

    def __set__(self, estimator: Any, value: Any) -> None:
        if self.setter is None:
            raise AttributeError(
                f"{self.name} is a result of fit, and cannot be assigned. Of the "
                "fitted attributes, only threshold_ and temperature_ can."
            )
        if not hasattr(estimator, "_model_"):
            raise AttributeError(
                f"{self.name} cannot be assigned before fit, which would overwrite it. "
                "Fit first."
            )
        model = estimator._model_
        estimator._model_ = replace(model, rule=getattr(model.rule, self.setter)(value))
