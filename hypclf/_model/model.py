"""All that a fitted classifier is."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hypclf._inputs.texts import Columns
from hypclf._label_model.statistics import Statistics
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._nn.network import Network
from hypclf._targets.space import LabelSpace

from .decision import DecisionRule


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted classifier.

    Attributes
    ----------
    columns : Columns
        The layout of the X that it takes.
    network : Network
        The tokenizer, the encoder and the head.
    rule : DecisionRule
        The labels, and how logits become answers.
    fingerprint : str or None
        The name under which a frozen encoder's vectors are cached.
    support : ndarray or None
        The number of rows that each label has been trained on, in all fits.
    statistics : Statistics or None
        What it remembers of those rows, in its head's frame: a group for each label,
        and one for rows with none. Models of formats 1 and 2 have none.
    hierarchy, embedder, label_groups
        How the labels are related, where the method has such a thing.
    history : list of dict
        A row for each epoch of training.
    best_epoch : int
        The epoch that the weights are from.
    """

    columns: Columns
    network: Network
    rule: DecisionRule
    fingerprint: str | None = None
    support: np.ndarray | None = None
    statistics: Statistics | None = None
    hierarchy: LabelHierarchy | None = None
    embedder: Any = None
    label_groups: list[list[Any]] | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0

    @property
    def labels(self) -> LabelSpace:
        """The classes and their names."""
        return self.rule.labels

    @property
    def takes_any_columns(self) -> bool:
        """Whether it is from names alone, and has been shown no table's columns."""
        has_rows = self.statistics is None or self.statistics.counts.any()
        return not has_rows and self.columns.names is None

    @cached_property
    def stamp(self) -> int:
        """A checksum of the head and the rule, which any fit or assignment changes."""
        rule = self.rule
        stamp = zlib.crc32(repr((rule.temperature, rule.labels.display_names)).encode())
        for weight in self.network.head.state_dict().values():
            stamp = zlib.crc32(weight.cpu().numpy().tobytes(), stamp)
        return stamp
