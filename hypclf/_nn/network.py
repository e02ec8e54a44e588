"""The whole network of a classifier."""

import torch
from torch import Tensor, nn

from .encoder import Encoder
from .heads import Head, Outputs
from .packing import TokenBatch


class Network(nn.Module):
    """An encoder under a head. With precomputed features there is no encoder."""

    def __init__(self, encoder: Encoder | None, head: Head) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(
        self, inputs: TokenBatch | Tensor, dtype: torch.dtype = torch.float32
    ) -> Outputs:
        """Score tokens, or vectors made earlier. The head is always in float32."""
        if not isinstance(inputs, Tensor):
            assert self.encoder is not None
            inputs = self.encoder(inputs, dtype)
        return {**self.head(inputs), "vectors": inputs}
