"""Labels that a crosswalk has retired, which no y may use any more."""

from collections.abc import Iterable, Mapping

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import join_some, show, show_some

# For each spelling of a retired label, the names of the labels that it has become.
Retired = Mapping[str, tuple[str, ...]]


def refuse_retired(unknown: Iterable[str], retired: Retired, name: str = "y") -> None:
    """Refuse any of these labels that was retired, and name its successors."""
    successors_of = {fold(label): names for label, names in retired.items()}
    fates = [
        f"{show(label)} became {show_some(names)}"
        if names
        else f"{show(label)} was dropped"
        for label in unknown
        if (names := successors_of.get(fold(label))) is not None
    ]
    if fates:
        raise ValueError(
            f"{name} has labels that a crosswalk retired: "
            f"{join_some(fates, len(fates))}. Relabel or drop those rows. To bring a "
            "label back, list it in classes."
        )


def replaced(retired: Retired) -> Retired:
    """Leave out the dropped labels, which test rows may still have."""
    return {label: names for label, names in retired.items() if names}
