"""The whole network of a classifier, and its form as plain data."""

import threading
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers.initialization import no_init_weights

from .encoder import Encoder
from .heads import HEADS, Head, Outputs
from .packing import TokenBatch

# no_init_weights patches torch, and would not unpatch it if two threads overlapped.
_REBUILD_LOCK = threading.Lock()


class TextModule(nn.Module):
    """An encoder under a head. With precomputed features there is no encoder."""

    def __init__(self, encoder: Encoder | None, head: Head) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(
        self, inputs: TokenBatch | Tensor, dtype: torch.dtype = torch.float32
    ) -> Outputs:
        """Score tokens, or features made earlier. The head is always in float32."""
        if isinstance(inputs, Tensor):
            return self.head(inputs)
        assert self.encoder is not None
        return self.head(self.encoder(inputs, dtype))

    def to_plain(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return a description in JSON values, and the weights."""
        kind = next(name for name, head in HEADS.items() if type(self.head) is head)
        spec = {
            "encoder": None if self.encoder is None else self.encoder.to_spec(),
            "head": {"kind": kind, "settings": self.head.settings},
        }
        return spec, {key: x.cpu().numpy() for key, x in self.state_dict().items()}

    @classmethod
    def from_plain(cls, spec: dict[str, Any], weights: dict[str, np.ndarray]) -> Self:
        """Rebuild the module on the CPU, with no network and no model cache."""
        encoder = None
        try:
            with _REBUILD_LOCK, no_init_weights():
                if spec["encoder"] is not None:
                    encoder = Encoder.from_spec(spec["encoder"], len(weights))
                head = HEADS[spec["head"]["kind"]](**spec["head"]["settings"])
            module = cls(encoder, head)
            types = {key: x.dtype for key, x in module.state_dict().items()}
            copies = {
                k: torch.tensor(x, dtype=types.get(k)) for k, x in weights.items()
            }
            module.load_state_dict(copies, assign=True)
        except Exception as error:  # tokenizers raises a bare Exception
            raise ValueError(f"The saved network cannot be rebuilt: {error}") from error
        return module.eval()
