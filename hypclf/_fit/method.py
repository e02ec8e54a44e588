"""What a method, HypEmo or Grouped BERT, adds to a fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import nn

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._model.phrases import Phrases
from hypclf._model.relations import Relations
from hypclf._nn.heads import Head
from hypclf._targets.targets import Targets

if TYPE_CHECKING:
    from .context import FitContext


class Ancestors(NamedTuple):
    """The nodes under which labels share what they learn: above some, but not all."""

    members: sparse.csr_array  # (n_labels, n_ancestors)
    phrases: Phrases  # of the ancestors


class LabelSummary(NamedTuple):
    """What the rows say of the labels."""

    # (n_labels, width): where each label's texts lie. None unless the method needs it.
    means: np.ndarray | None
    targets: Targets
    weights: np.ndarray

    def coordinates(self) -> np.ndarray:
        """Return the means' directions, in no more dimensions than labels."""
        directions = normalize(self.means)
        if directions.shape[1] <= len(directions):
            return directions
        variances, axes = np.linalg.eigh(np.float64(directions @ directions.T))
        return axes * np.sqrt(variances.clip(min=0))


class Method(ABC):
    """A method, with its settings checked against the labels of one fit.

    Attributes
    ----------
    structure : object
        The hierarchy or the groups, or None if they are to be found from the rows.
    hierarchy : LabelHierarchy or None
        That structure, if it is a hierarchy.
    """

    structure: Any
    hierarchy: LabelHierarchy | None = None

    @abstractmethod
    def ancestors(self) -> Ancestors | None:
        """Return the nodes under which labels share what they learn, if they do."""

    def with_inherited_phrases(self, phrases: Phrases) -> Phrases:
        """Give each label the phrases of any node that stands for that label alone."""
        return phrases

    @abstractmethod
    def relate(self, context: FitContext, summary: LabelSummary) -> Relations:
        """Say how the labels are related."""

    @abstractmethod
    def build(
        self,
        context: FitContext,
        summary: LabelSummary,
        relations: Relations,
        head_settings: dict[str, Any],
    ) -> tuple[Head, nn.Module]:
        """Return an untrained head, and its loss."""
