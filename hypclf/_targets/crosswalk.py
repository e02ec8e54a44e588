"""What became of a fitted model's labels, in a new edition of its taxonomy."""

import hashlib
import json
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import is_collection, read_pairs, show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import classes_below, locate
from hypclf._labels.node_names import as_name, cell_name, describe_unknown
from hypclf._warnings import warn

from .multilabel_space import MultiLabelSpace
from .retired import Retired, refuse_retired
from .space import LabelSpace

# The new names of each old one. Those under None are of labels that are brand new.
Entries = dict[str | None, list[str]]


def read_crosswalk(crosswalk: Any, name_of_code: dict[Any, str]) -> Entries:
    """Gather the new names of each old one, from a mapping or from rows of two.

    Examples
    --------
    >>> read_crosswalk([(11, 21), (11, 22), (12, None)], {22: "bakers"})
    {'11': ['21', 'bakers'], '12': []}
    """
    if crosswalk is None:
        return {}
    advice = (
        "Pass a mapping from each old label to its new ones, or select two columns: "
        "the old, then the new."
    )
    rows = read_pairs(crosswalk, "crosswalk", advice)

    name_of = {as_name(code): name for code, name in name_of_code.items()}
    name_of |= {name: name for name in name_of_code.values()}
    entries: Entries = {}
    for old, new in rows:
        parts = new if is_collection(new) else [new]
        names = [name_of.get(name, name) for name in map(cell_name, parts) if name]
        entries.setdefault(cell_name(old), []).extend(names)
    return {old: list(dict.fromkeys(names)) for old, names in entries.items()}


@dataclass(frozen=True, eq=False)
class Remapping:
    """A crosswalk, applied to the labels of a fitted model.

    Attributes
    ----------
    fitted : LabelSpace
    fitted_hierarchy : LabelHierarchy or None
    entries : dict
        The whole crosswalk. A published one lists codes that the model lacks.
    mapped : list of int
        The positions of the fitted labels that have an entry.
    successors : list of list of str
        For each fitted label, the names of what it becomes; none if it is dropped.
    """

    fitted: LabelSpace
    fitted_hierarchy: LabelHierarchy | None
    entries: Entries
    mapped: list[int]
    successors: list[list[str]]

    @classmethod
    def of(
        cls, fitted: LabelSpace, hierarchy: LabelHierarchy | None, entries: Entries
    ) -> Self:
        """Apply all the entries at once, so that two labels can swap their names."""
        if entries and _fingerprint(entries) == fitted.crosswalk_fingerprint:
            raise ValueError(
                "This crosswalk has been applied already, and the model has its new "
                "labels. Call fit without it."
            )
        position = _positions(fitted)
        _check_old_labels([*filter(None, entries)], position, fitted, hierarchy)
        given = {position[old]: new for old, new in entries.items() if old in position}
        successors = [given.get(index, [key]) for index, key in enumerate(fitted.keys)]
        return cls(fitted, hierarchy, entries, list(given), successors)

    @property
    def new_names(self) -> list[str]:
        """Every successor, once."""
        return list(dict.fromkeys(chain.from_iterable(self.successors)))

    def split_to_leaves(
        self, hierarchy: LabelHierarchy | None, unsplit: set[str]
    ) -> Self:
        """Replace each successor that is an inner node, and not in ``unsplit``."""
        if hierarchy is None or not self.successors:
            return self
        leaves = hierarchy.leaves
        below = classes_below(hierarchy, locate(hierarchy, leaves)).tocsc()

        def parts(name: str) -> list[str]:
            if name in unsplit or name not in hierarchy:
                return [name]
            (node,) = locate(hierarchy, [name])
            rows = below.indices[below.indptr[node] : below.indptr[node + 1]]
            return [leaves[row] for row in rows]

        successors = [
            list(dict.fromkeys(part for name in names for part in parts(name)))
            for names in self.successors
        ]
        return replace(self, successors=successors)

    def check_available(
        self, available: set[str], has_rows: np.ndarray, source: str
    ) -> None:
        """Refuse a successor that ``source`` lacks, and the loss of trained labels."""
        wanted = {name for index in self.mapped for name in self.successors[index]}
        if absent := sorted(wanted - available):
            message = describe_unknown(
                absent, sorted(available or wanted), "the new classes"
            )
            raise ValueError(f"crosswalk: {message}")
        is_gone = [bool(new) and available.isdisjoint(new) for new in self.successors]
        if len(lost := np.flatnonzero(has_rows & np.array(is_gone, bool))):
            raise ValueError(
                f"{source} leaves out labels that the model was trained on: "
                f"{self.fitted.show_labels(lost)}. If it holds only the new ones, add "
                "the others. Otherwise say what became of them: fit(X, y, crosswalk="
                "{'old name': 'new name'}), with None for one that is dropped."
            )

    def refuse_still_listed(self, space: LabelSpace, source: str) -> None:
        """Refuse a label that this crosswalk retires, and that would start afresh."""
        keys, listed = self.fitted.keys, set(space.keys) - self._names_in_use()
        if still := [keys[index] for index in self.mapped if keys[index] in listed]:
            raise ValueError(
                f"{source} still has labels that crosswalk retires: "
                f"{show_some(still)}. Remove them from it. If one is reused for "
                "something new, say so with the entry {None: 'its name'}."
            )

    def refuse_retired(self, names: list[str]) -> None:
        """Refuse the names in y that this crosswalk or an earlier one retires."""
        in_use = self._names_in_use()
        refuse_retired((name for name in names if name not in in_use), self._retired())

    def refuse_ignored_branches(
        self, space: LabelSpace, hierarchy: LabelHierarchy | None
    ) -> None:
        """Refuse an entry for an inner node, unless the labels below it follow it.

        They do by entries of their own, or by their places in the new hierarchy.
        """
        earlier, position = self.fitted_hierarchy, _positions(self.fitted)
        if earlier is None or self.entries.keys() <= position.keys():
            return
        mapped, available = set(self.mapped), set(space.keys)
        behind: dict[str, list[str]] = {}
        for index, label in enumerate(self.fitted.keys):
            if index in mapped or label not in earlier:
                continue
            if available.isdisjoint(self.successors[index]):
                continue
            above = {label}
            if hierarchy is not None and label in hierarchy:
                above.update(hierarchy.ancestors(label))
            for branch in earlier.ancestors(label):
                new = self.entries.get(branch, [branch])
                if branch not in position and {branch, *above}.isdisjoint(new):
                    behind.setdefault(branch, []).append(label)
        if behind:
            labels = list(dict.fromkeys(chain.from_iterable(behind.values())))
            raise ValueError(
                f"crosswalk has branches that are not labels of the model: "
                f"{show_some(list(behind))}. Give each label below them its own "
                f"entry, or its new place in the hierarchy: {show_some(labels)}."
            )

    def recorded_in(self, space: LabelSpace) -> LabelSpace:
        """Have the new labels remember the crosswalks, for the next fit's checks."""
        spellings = _positions(space)
        retired = {
            label: tuple(name for name in names if name in spellings)
            for label, names in self._retired().items()
            if label not in spellings
        }
        fingerprint = self.fitted.crosswalk_fingerprint
        if self.entries:
            fingerprint = _fingerprint(self.entries)
        elif not retired.keys() >= self.fitted.retired.keys():
            fingerprint = None  # A label is back, so the crosswalk has work again.
        return replace(space, retired=retired, crosswalk_fingerprint=fingerprint)

    def lineage(self, space: LabelSpace) -> sparse.csr_array:
        """Return (n_fitted, n_labels): true for each fitted label's successors."""
        position = {name: index for index, name in enumerate(space.keys)}
        pairs = [
            (old, position[name])
            for old, names in enumerate(self.successors)
            for name in names
            if name in position
        ]
        cells = np.ones(len(pairs), bool), np.reshape(pairs, (-1, 2)).T.astype(int)
        return sparse.csr_array(cells, shape=(len(self.fitted), len(space)))

    def _names_in_use(self) -> set[str]:
        """Name the successors, and the crosswalk's other new labels."""
        return set(chain(*self.successors, *self.entries.values()))

    def _retired(self) -> Retired:
        """Carry the earlier retired labels on to the new ones, and add this one's."""
        if self.fitted.multilabel and self.fitted.names is None:
            return {}  # A column's number passes to the next column.
        keys, mapped, in_use = self.fitted.keys, set(self.mapped), self._names_in_use()
        successors_of = dict(zip(keys, self.successors, strict=True))
        retired = {
            label: [new for name in names for new in successors_of.get(name, ())]
            for label, names in self.fitted.retired.items()
        }
        for spelling, index in _positions(self.fitted).items():
            if index in mapped and keys[index] not in in_use:
                retired[spelling] = self.successors[index]
        return {
            label: tuple(dict.fromkeys(names))
            for label, names in retired.items()
            if label not in in_use
        }


def _positions(space: LabelSpace) -> dict[str, int]:
    """Find each label by its name, and by the way that y writes it."""
    written = space.classes.tolist()
    if isinstance(space, MultiLabelSpace) and space.columns is not None:
        written = space.columns
    return {
        as_name(label): index
        for labels in (written, space.display_names)
        for index, label in enumerate(labels)
    }


def _fingerprint(entries: Entries) -> str:
    """Return a hash that does not depend on the order of the entries."""
    pairs = sorted((old or "", sorted(new)) for old, new in entries.items())
    return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()


def _check_old_labels(
    labels: list[str],
    position: dict[str, int],
    fitted: LabelSpace,
    hierarchy: LabelHierarchy | None,
) -> None:
    """Refuse a crosswalk that is not of these labels, and warn of strange entries."""
    unknown = [old for old in labels if old not in position]
    nodes = {old for old in unknown if hierarchy is not None and old in hierarchy}
    has_branch = hierarchy is not None and not nodes.issubset(hierarchy.leaves)
    if labels and len(unknown) == len(labels) and not has_branch:
        raise ValueError(
            f"crosswalk's old labels are {show_some(unknown)}, and the fitted model "
            f"has none of them: it has {show_some(fitted.display_names)}. Check that "
            "the old labels come first, and that it has not been applied already."
        )
    folded = set(map(fold, position)) if unknown else set()
    if misspelt := [old for old in unknown if fold(old) in folded]:
        raise ValueError(
            describe_unknown(misspelt, list(position), "the fitted labels")
        )
    if strange := [old for old in unknown if old not in nodes]:
        warn(
            "crosswalk has labels that the fitted model lacks, which were passed over: "
            f"{show_some(strange)}. Its labels are {show_some(fitted.display_names)}."
        )
