"""Parameters that can be read only once."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from hypclf._inputs.tables import as_table

# One more than a hierarchy's limit on pairs, so that an endless iterator is refused.
_MAX_ROWS = 20_000_001


class KeepsIterators:
    """Store a parameter such as ``zip(parents, children)`` as its rows.

    The first fit would use it up, and leave nothing to clone, to refit or to save.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Iterator) and name in ("hierarchy", "label_groups"):
            value = list(islice(value, _MAX_ROWS))
            if name == "hierarchy":
                value = as_table(value)
        super().__setattr__(name, value)
