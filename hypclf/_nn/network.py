"""The whole network of a classifier."""

import threading

import torch
from torch import Tensor, nn

from .encoder import Encoder
from .heads import Head, Outputs
from .packing import TokenBatch

# A loaded model moves to its device on first use, which threads must not do together.
_MOVE_LOCK = threading.Lock()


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

    def move_to(self, device: torch.device) -> None:
        """Do as ``to``, but quickly if the network is there already.

        The encoder and the head are each asked. A head that was not trained is made on
        the CPU, and an encoder may have been moved by another model that shares it.
        """
        with _MOVE_LOCK:
            weights = (next(part.parameters()) for part in self.children())
            if any(weight.device != device for weight in weights):
                self.to(device)

    def embed(self, inputs: TokenBatch | Tensor, dtype: torch.dtype) -> Tensor:
        """Return the vectors that the head takes."""
        if isinstance(inputs, Tensor):
            return inputs
        assert self.encoder is not None
        return self.encoder(inputs, dtype)
