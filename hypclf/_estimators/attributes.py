"""A classifier's public fitted attributes, as views of its one model."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any

from hypclf._model.decision import DecisionRule


class ModelAttribute:
    """A public fitted attribute: the field at a dotted path in ``_model_``.

    The attribute is absent before ``fit``, and where the field is None. It can be
    assigned only if there is a ``setter``, which makes a new rule with the value.
    """

    def __init__(
        self,
        path: str,
        setter: Callable[[DecisionRule, Any], DecisionRule] | None = None,
    ) -> None:
        self.path = path
        self.setter = setter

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
        estimator._model_ = replace(model, rule=self.setter(model.rule, value))
