"""The labels of a fit, by which every later y is read."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from hypclf._inputs.descriptions import read_descriptions
from hypclf._inputs.label_names import are_codes, fold, readable
from hypclf._inputs.tables import join_some, show, show_some
from hypclf._labels.node_names import as_name

from .retired import Retired
from .targets import Targets


@dataclass(frozen=True, eq=False)
class LabelSpace(ABC):
    """The labels that a classifier was fitted on.

    Attributes
    ----------
    classes : ndarray of shape (n_labels,)
        The sorted values of a single-label y (strings as objects), or 0..K-1 for
        the columns of a multi-label one.
    names : tuple of str or None
        The name of each class, where y or `label_names` gave them.
    retired : mapping
        Each label that a crosswalk retired, with the names of its successors.
    crosswalk_fingerprint : str or None
        A hash of the last crosswalk that was applied.
    """

    classes: np.ndarray
    names: tuple[str, ...] | None
    retired: Retired = field(default_factory=dict, kw_only=True)
    crosswalk_fingerprint: str | None = field(default=None, kw_only=True)

    multilabel: ClassVar[bool]

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def display_names(self) -> tuple[str, ...]:
        """The names, or else each class as a string."""
        return self.names or tuple(map(str, self.classes.tolist()))

    @property
    def keys(self) -> list[str]:
        """What a warm start matches labels by: as `display_names`, but 3.0 is "3"."""
        return list(self.names or map(as_name, self.classes.tolist()))

    @abstractmethod
    def encode(self, y: Any, n_rows: int | None, name: str = "y") -> Targets:
        """Read the labels of some rows. ``name`` is what messages call y."""

    def require_names(self, purpose: str) -> tuple[str, ...]:
        """Return the names, or say how to give them.

        Parameters
        ----------
        purpose : str
            What needs them, as a noun phrase such as "the hierarchy".
        """
        if self.names is not None:
            return self.names
        codes = [int(code) for code in self.classes]
        if codes == list(range(len(codes))):
            entries = (f"<name of {code}>" for code in codes)
            example = f"[{join_some(entries, len(codes))}]"
        else:
            entries = (f"{code}: <name>" for code in codes)
            example = f"{{{join_some(entries, len(codes))}}}"
        received, effect = self._why_unnamed()
        raise ValueError(
            f"The labels' names are needed for {purpose}, but {received}. Pass "
            f"label_names={example}. Tools such as cross_val_predict, voting, stacking "
            f"and calibration {effect}."
        )

    def locate(self, labels: Iterable[Any], parameter: str) -> list[int | None]:
        """Find the position of each name or class that a parameter mentions.

        One that matches nothing gives None, since a fold may lack a class. Refused
        are a near miss in case or spaces, a label that is mentioned twice, and
        labels of which none matches.
        """
        labels = list(labels)
        position = {
            label: index
            for spellings in self._spellings()
            for index, label in enumerate(spellings or ())
        }
        found = [position.get(label) for label in labels]
        unknown = [label for label in labels if label not in position]
        # Beside names, "0" is more likely a node of the hierarchy than a position.
        spelt = [label for label in position if isinstance(label, str)] or position
        nearest = {fold(label): label for label in spelt}
        if close := [label for label in unknown if fold(label) in nearest]:
            pairs = (f"{show(c)} for {show(nearest[fold(c)])}" for c in close)
            raise ValueError(
                f"{parameter} has {join_some(pairs, len(close))}. Spell each label "
                "exactly as y or label_names does."
            )
        if labels and len(unknown) == len(labels):
            if isinstance(labels[0], str):
                self.require_names(parameter)
            raise ValueError(
                f"{parameter} matches no label: it has {show_some(labels)}, but the "
                f"labels are {show_some(self.display_names)}. Use those."
            )
        counts = np.bincount([index for index in found if index is not None])
        if len(repeated := np.flatnonzero(counts > 1)):
            raise ValueError(
                f"{parameter} has these labels more than once: "
                f"{self.show_labels(repeated)}. Give each label once."
            )
        return found

    def show_labels(self, positions: np.ndarray) -> str:
        """Quote the labels at the given positions, for a message."""
        labels = self.names or self.classes
        return show_some([labels[position] for position in positions])

    def titles(self, label_descriptions: Any) -> list[str] | None:
        """Return each label's first phrase, or else its name as words.

        Returns None where there are neither names nor descriptions.
        """
        described = self._read_descriptions(label_descriptions)
        if len(described) == len(self):
            return [described[index][0] for index in range(len(self))]
        if self.names is None and not described:
            return None
        names = self.require_names("the labels that label_descriptions leaves out")
        return [
            described[index][0] if index in described else readable(name)
            for index, name in enumerate(names)
        ]

    def phrases(self, label_descriptions: Any) -> list[list[str]]:
        """Return each label's phrases, without a title that is only a code."""
        titles = self.titles(label_descriptions)
        if titles is None:
            return [[] for _ in range(len(self))]
        described = self._read_descriptions(label_descriptions)
        is_code = are_codes(titles, [index in described for index in range(len(self))])
        return [
            described.get(index, [title])[int(is_code[index]) :]
            for index, title in enumerate(titles)
        ]

    def _spellings(self) -> list[Sequence[Any] | None]:
        """List the ways in which a parameter may refer to the labels."""
        return [self.classes.tolist(), self.names]

    @abstractmethod
    def _why_unnamed(self) -> tuple[str, str]:
        """Say what y had in place of names, and what tools do that causes it."""

    def _read_descriptions(self, descriptions: Any) -> dict[int, list[str]]:
        given = read_descriptions(descriptions)
        # pandas reads a column of codes as numbers, where the labels are strings.
        names, classes = set(self.names or ()), set(self.classes.tolist())
        keys = [
            as_name(key) if key not in classes and as_name(key) in names else key
            for key in given
        ]
        positions = self.locate(keys, "label_descriptions")
        return {
            position: phrases
            for position, phrases in zip(positions, given.values(), strict=True)
            if position is not None
        }
