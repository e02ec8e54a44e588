"""Labels that were merged, whose probability is the sum of their parts'."""

import torch
from torch import Tensor, nn

# Keeps the exponential finite in float32. No calibrated logit leads by so much.
_MAX_GAP = 80.0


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
