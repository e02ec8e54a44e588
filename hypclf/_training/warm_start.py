"""Going on from a fitted model, which keeps none of the texts that it was fitted on.

Training on rows of only some classes would teach the model that the others never occur.
So unless nearly every known class has new rows, the encoder stays as it is, and only
the weights of the classes with new rows change, to their texts' prototypes.
"""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.preprocessing import normalize

from hypclf._model.model import Model
from hypclf._nn.heads import Head

from .batches import Examples
from .prototypes import Prototypes

# A text's usual cosine with its class's prototype, so the length of one row in a sum.
_COSINE_OF_A_ROW = 0.7


@dataclass
class WarmPrototypes(Prototypes):
    """Prototypes in which a known class's weights stand for its earlier rows."""

    _: KW_ONLY
    earlier: Model
    known: np.ndarray  # each label's position in the earlier model, or -1
    support: np.ndarray  # and its number of rows there

    @property
    def scaling(self) -> str:
        """How the earlier head scales features."""
        return self.earlier.network.head.scaling

    def borrow(self, members: Any, shares: Any, phrases: list[str] | None) -> None:
        """Do nothing, since the known classes have borrowed already."""

    def start(self, head: Head, prior: np.ndarray) -> None:
        """Give the head the earlier one's weights, and its own for each new label."""
        old = self.earlier.network.head
        head.inherit(old, torch.from_numpy(self.known))
        if head.linear is None or old.linear is None:
            return
        weight, bias = (p.detach().cpu().numpy() for p in old.linear.parameters())
        is_known, norms = self.known >= 0, np.linalg.norm(weight, axis=1)
        lengths = np.where(is_known, norms[self.known], np.median(norms))
        new_weight = self.vectors * lengths[:, None]
        # At the centre of the texts a known label keeps its logit, and a new one gets
        # the usual logit. Most heads subtract that centre themselves.
        center = (self._sample.center - old.center.cpu().numpy()) / old.spread.item()
        logits = weight @ center + bias
        logits = np.where(is_known, logits[self.known], np.median(logits))
        head.start_from(*map(torch.tensor, (new_weight, logits - new_weight @ center)))

    def _frame(self, rows: Any) -> tuple[np.ndarray, float | None]:
        head = self.earlier.network.head
        if head.scaling != "none":
            radius = head.spread.item() * math.sqrt(len(head.center))
            return head.center.cpu().double().numpy(), radius
        # A head that began at random has no centre, and new rows may be of one class.
        others = self.phrase_vectors
        return np.zeros(rows.shape[1]) if others is None else others.mean(axis=0), None

    def _sums(self, examples: Examples) -> np.ndarray:
        sums = self._row_sums(examples)
        if self.phrase_vectors is not None:
            names = normalize(self.phrase_vectors - self._sample.center)
            sums += self._name_weights(sums, names) * (self.known < 0)[:, None] * names
        return sums + self._earlier_sums

    @cached_property
    def _earlier_sums(self) -> np.ndarray | float:
        if (linear := self.earlier.network.head.linear) is None:
            return 0.0
        directions = normalize(linear.weight.detach().cpu().numpy())[self.known]
        # Only so many of a label's new rows are in the sample.
        counts = self.examples.targets.memberships.sum(axis=0)
        sampled = self._sample.examples.targets.memberships.sum(axis=0)
        masses = self.support * (sampled + 1) / (counts + 1) * _COSINE_OF_A_ROW
        return masses.astype(np.float32)[:, None] * directions
