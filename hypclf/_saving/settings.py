"""What is kept of an estimator's settings, so that no file holds the user's texts."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any

import pandas as pd

from hypclf._inputs.descriptions import read_descriptions
from hypclf._inputs.tables import read_header
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._warnings import held_back

# scikit-learn sets these for the length of a fit. They lead to the callbacks of the
# search around it, and to whatever data those have kept.
_OF_A_RUNNING_FIT = (
    "_callback_fit_ctx",
    "_parent_callback_ctx",
    "_skl_callbacks_to_teardown",
)


@dataclass(frozen=True)
class UnreadableHierarchy:
    """Stands in a pickle for a hierarchy that was refused, and is refused likewise.

    Pickles name this class, so it never moves.
    """

    error_type: type[Exception]
    message: str

    def error(self) -> Exception:
        """Return the error that reading the hierarchy gave."""
        return self.error_type(self.message)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        raise self.error()


def settings_to_keep(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return an estimator's attributes, less the data that only came along."""
    kept = {
        name: value
        for name, value in attributes.items()
        if name not in _OF_A_RUNNING_FIT
    }
    if "hierarchy" in kept:
        kept["hierarchy"] = _edges_alone(kept["hierarchy"])
    descriptions = kept.get("label_descriptions")
    if read_header(descriptions) is not None:  # A table's index may hold anything.
        with suppress(TypeError, ValueError):  # `fit` says what is wrong with it.
            kept["label_descriptions"] = read_descriptions(descriptions)
    if isinstance(kept.get("classes"), pd.Series):
        # Its index, which nothing reads, is that of the table that it was taken from.
        kept["classes"] = kept["classes"].reset_index(drop=True)
    return kept


def _edges_alone(source: Any) -> Any:
    """Strip a hierarchy of its container, which may be the table of training texts."""
    if isinstance(source, str | PathLike | UnreadableHierarchy | None):
        return source
    # Complaints about a parameter are for `fit` to make, and a search pickles first.
    try:
        with held_back() as complaints:
            hierarchy = LabelHierarchy(source)
    except TypeError as error:
        return UnreadableHierarchy(TypeError, str(error))
    except ValueError as error:
        return UnreadableHierarchy(ValueError, str(error))
    if complaints:
        # A LabelHierarchy counts as checked, whereas `fit` looks at pairs again.
        return list(hierarchy.edges)
    return hierarchy
