"""How a model's labels are related, where its method has such a thing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sklearn.base import clone

from hypclf._labels.hierarchy import LabelHierarchy


@dataclass(frozen=True, eq=False)
class Relations:
    """HypEmo's hierarchy and embedder, or Grouped BERT's groups."""

    hierarchy: LabelHierarchy | None = None
    given_embedder: Any = None  # fitted, or seeded and yet to be fitted
    label_groups: list[list[Any]] | None = None
    head_predicts_groups: bool = False  # whether it has trained outputs for those

    @cached_property
    def embedder(self) -> Any:
        """The fitted embedder. It waits for training or a plot, which alone need it."""
        embedder = self.given_embedder
        if embedder is None or hasattr(embedder, "embedding_"):
            return embedder
        return clone(embedder).fit(self.hierarchy)

    @property
    def embedder_so_far(self) -> Any:
        """The embedder, without fitting it."""
        return vars(self).get("embedder", self.given_embedder)
