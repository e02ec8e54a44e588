"""Corrections that hold for single texts, where a linear layer cannot afford them."""

import torch
from torch import Tensor, nn

# Features are compared by this many random projections. That keeps their distances to
# about a quarter, and is far too little to tell what a text said.
KEY_WIDTH = 32
# An exception has its full effect within this share of its squared radius.
_CORE = 0.25


class Exceptions(nn.Module):
    """Bring one logit to a level, for features that are very near an exception's key.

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
        """Return the logits with the exceptions made, given scaled features."""
        keys = features @ self.projection
        # Not torch.cdist, which an ONNX export would expand to (n_texts, n, width).
        squares = (
            keys.square().sum(dim=1, keepdim=True)
            - 2 * keys @ self.keys.T
            + self.keys.square().sum(dim=1)
        )
        effects = ((1 - squares / self.squared_radii) / (1 - _CORE)).clamp(0, 1)
        gaps = self.levels - logits.index_select(1, self.labels)
        if self.compete:
            gaps = gaps + logits.amax(dim=1, keepdim=True)
        changes = gaps.where(gaps * self.levels > 0, 0) * effects
        return logits.scatter_add(1, self.labels.expand_as(changes), changes)
