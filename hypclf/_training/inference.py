"""Running an encoder or a head with no gradients, in bounded memory."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from hypclf._nn.encoder import Encoder
from hypclf._nn.heads import Head
from hypclf._nn.tokens import Text, TokenTable

from .batches import Table, inference_batches, take, to_device
from .cache import encode_once
from .progress import progress_bar


@dataclass(frozen=True)
class Vectorizer:
    """An encoder on its device, with the folder that caches its vectors, if any."""

    encoder: Encoder
    device: torch.device
    dtype: torch.dtype
    cache: Path | None = None

    def __call__(
        self, texts: Sequence[Text], verbose: int = 0
    ) -> tuple[np.ndarray, int]:
        """Return a vector for each text, and the number of texts that were cut short.

        A text that is repeated is encoded once.
        """
        row_of = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        rows = np.fromiter(map(row_of.__getitem__, texts), np.int64)
        tokens = self.encoder.tokenizer(list(row_of))

        def encode(some: list[Text]) -> np.ndarray:
            own_rows = np.array([row_of[text] for text in some])
            return self.from_tokens(tokens, own_rows, bar.update)

        with progress_bar(verbose, desc="encoding", total=len(tokens.ids)) as bar:
            if self.cache is None:
                vectors = encode(list(row_of))
            else:
                vectors = encode_once(list(row_of), encode, self.cache)
        return vectors[rows], int(tokens.truncated[rows].sum())

    @torch.inference_mode()
    def from_tokens(
        self,
        tokens: TokenTable,
        rows: np.ndarray,
        advance: Callable[[int], object] = lambda n_tokens: None,
    ) -> np.ndarray:
        """Return the vectors of these rows, and tell ``advance`` of each batch."""
        batches, outputs = inference_batches(tokens, rows, self.device), []
        for index in batches:
            batch = to_device(tokens.take(rows[index]), self.device)
            outputs.append(self.encoder(batch, self.dtype))
            advance(len(batch.ids))
        return torch.cat(outputs).cpu().numpy()[np.concatenate(batches).argsort()]


@torch.inference_mode()
def run_head(
    head: Head, features: Table, output: str, device: torch.device
) -> np.ndarray:
    """Return one of the head's outputs for every row of a feature matrix."""
    assert not isinstance(features, TokenTable)
    outputs = [
        head(to_device(take(features, rows), device))[output]
        for rows in inference_batches(features, np.arange(features.shape[0]), device)
    ]
    return torch.cat(outputs).cpu().numpy()


def fingerprint(encoder: Encoder) -> str:
    """Return a digest of all that decides the encoder's vectors."""
    digest = hashlib.sha256(json.dumps(encoder.to_spec(), sort_keys=True).encode())
    for weight in encoder.state_dict().values():
        digest.update(weight.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:32]
