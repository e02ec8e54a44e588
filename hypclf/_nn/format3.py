"""Two layers that only heads from files of format 3 have. No fit makes them."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

# Keeps the exponential finite in float32. No calibrated logit leads by so much.
_MAX_GAP = 80.0
# Features are compared by this many random projections.
KEY_WIDTH = 32
# A correction has its full effect within this share of its squared radius.
_CORE = 0.25


class Merges(nn.Module):
    """Turn the logit of one part of a label into that of all its parts.

    A linear layer cannot do that: two classes' texts need not lie near each other. So
    each further part keeps its gap from the first, and log(1 + Σ exp(gap)) is added.
    """

    labels: Tensor  # (n_parts,): the label that each further part belongs to
    temperature: Tensor  # under which the probabilities add up

    def __init__(self, n_features: int, n_parts: int) -> None:
        super().__init__()
        self.settings = {"n_parts": n_parts}
        self.gaps = nn.Linear(n_features, n_parts)
        self.register_buffer("labels", torch.zeros(n_parts, dtype=torch.int64))
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:
        """Return the logits of the whole labels. The features are scaled already."""
        odds = (self.gaps(features) / self.temperature).clamp(max=_MAX_GAP).exp()
        sums = torch.zeros_like(logits).scatter_add(
            1, self.labels.expand_as(odds), odds
        )
        return logits + self.temperature * sums.log1p()


class StoredCorrections(nn.Module):
    """Bring one logit to a level, for features that are very near a corrected text's.

    A positive level is a floor, and a negative one a ceiling. Where labels ``compete``,
    it counts from the highest logit. So it holds however the other layers change.
    """

    projection: Tensor  # (n_features, KEY_WIDTH)
    keys: Tensor  # (n_exceptions, KEY_WIDTH)
    squared_radii: Tensor  # (n_exceptions,): where each one's effect ends
    labels: Tensor  # (n_exceptions,)
    levels: Tensor  # (n_exceptions,)

    def __init__(self, n_features: int, n_exceptions: int, compete: bool) -> None:
        super().__init__()
        self.settings = {"n_exceptions": n_exceptions, "compete": compete}
        self.compete = compete
        self.register_buffer("projection", torch.zeros(n_features, KEY_WIDTH))
        self.register_buffer("keys", torch.zeros(n_exceptions, KEY_WIDTH))
        self.register_buffer("squared_radii", torch.ones(n_exceptions))
        self.register_buffer("labels", torch.zeros(n_exceptions, dtype=torch.int64))
        self.register_buffer("levels", torch.zeros(n_exceptions))

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:
        """Return the logits with the corrections made, given scaled features."""
        gaps = self.levels - logits.index_select(1, self.labels)
        if self.compete:
            gaps = gaps + logits.amax(dim=1, keepdim=True)
        changes = gaps.where(gaps * self.levels > 0, 0) * self.effects(features)
        return logits.scatter_add(1, self.labels.expand_as(changes), changes)

    def effects(self, features: Tensor) -> Tensor:
        """Return how far each correction holds for each text, from 0 to 1."""
        keys = features @ self.projection
        # Not torch.cdist, which an ONNX export would expand to (n_texts, n, width).
        squares = (
            keys.square().sum(dim=1, keepdim=True)
            - 2 * keys @ self.keys.T
            + self.keys.square().sum(dim=1)
        )
        return ((1 - squares / self.squared_radii) / (1 - _CORE)).clamp(0, 1)

    def taken(self, places: np.ndarray, labels: np.ndarray) -> Self:
        """Return the corrections at these places, for these labels."""
        layer = type(self)(len(self.projection), len(places), self.compete)
        state = {name: x.cpu() for name, x in self.state_dict().items()}
        for name in "keys", "squared_radii", "levels":
            state[name] = state[name][places]
        layer.load_state_dict(state | {"labels": torch.tensor(labels)})
        return layer.to(self.keys.device)
