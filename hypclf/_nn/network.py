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
        vectors = self.embed(inputs, dtype)
        return {**self.head(vectors), "vectors": vectors}

    def embed(self, inputs: TokenBatch | Tensor, dtype: torch.dtype) -> Tensor:
        """Return the vectors that the head takes."""
        if isinstance(inputs, Tensor):
            return inputs
        assert self.encoder is not None
        return self.encoder(inputs, dtype)
