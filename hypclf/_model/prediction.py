"""The one way from inputs to vectors and logits: a chunk at a time, with no gradients.

Every prediction method goes through `infer`, and so does validation during a fit.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hypclf._nn.devices import explain_out_of_memory, no_autocast, to_device
from hypclf._nn.encoder import Encoder
from hypclf._nn.heads import Outputs
from hypclf._nn.network import Network
from hypclf._nn.pretrained import MULTILINGUAL
from hypclf._nn.tokens import TokenTable
from hypclf._warnings import warn
from hypclf.serving import Text

from .cache import encode_once

# A list of texts, a TokenTable, or a float32 matrix of vectors, dense or sparse.
Inputs = Any

# Only this many texts are tokenised and encoded at a time.
TEXTS_PER_CHUNK = 8192
# The head gets rows whose vectors, or logits, have about this many values in all.
_CELLS_PER_CHUNK, _MIN_ROWS, _MAX_ROWS = 2**21, 8, 256
# Enough to keep a device busy when no gradients are kept, and little memory.
_TOKENS_ON_CPU, _TOKENS_ON_GPU = 1024, 32768


@dataclass(frozen=True)
class Runtime:
    """Where an encoder runs, in what type, and the folder that caches its vectors."""

    device: torch.device
    dtype: torch.dtype = torch.float32
    cache: Path | None = None


def infer(network: Network, inputs: Inputs, runtime: Runtime) -> Iterator[Outputs]:
    """Yield the head's outputs and their ``"vectors"``, for the rows in order."""
    size = rows_per_chunk(network)
    with explain_out_of_memory():
        for vectors in _vector_chunks(network.encoder, inputs, runtime):
            for start in range(0, vectors.shape[0], size):
                x = to_device(dense(vectors[start : start + size]), runtime.device)
                with torch.inference_mode(), no_autocast(runtime.device):
                    outputs = network.head(x)
                yield {**outputs, "vectors": x}


def logit_chunks(
    network: Network, inputs: Inputs, runtime: Runtime
) -> Iterator[np.ndarray]:
    """Yield the logits that `infer` gives, as arrays."""
    for outputs in infer(network, inputs, runtime):
        yield outputs["logits"].cpu().numpy()


def rows_per_chunk(network: Network) -> int:
    """Return how many rows `infer` yields at once: fewer for a larger head."""
    head = network.head
    width = max(len(head.center), head.settings["n_labels"], head.n_labels)
    return min(max(_CELLS_PER_CHUNK // width, _MIN_ROWS), _MAX_ROWS)


def dense(vectors: Any) -> Tensor:
    """Copy some rows of a dense or sparse matrix into a tensor."""
    if isinstance(vectors, np.ndarray):
        return torch.tensor(vectors)
    return torch.from_numpy(vectors.toarray())


def _vector_chunks(
    encoder: Encoder | None, inputs: Inputs, runtime: Runtime
) -> Iterator[Any]:
    if encoder is not None and isinstance(inputs, TokenTable):
        yield encode_tokens(encoder, inputs, runtime)
    elif encoder is not None and isinstance(inputs, list):
        counts = np.zeros(3, dtype=int)
        for start in range(0, len(inputs), TEXTS_PER_CHUNK):
            texts = inputs[start : start + TEXTS_PER_CHUNK]
            vectors, tokens = encode_texts(encoder, texts, runtime)
            counts += count_losses(tokens)
            yield vectors
        warn_of_losses(counts, encoder)
    else:
        yield inputs


def encode_texts(
    encoder: Encoder,
    texts: Sequence[Text],
    runtime: Runtime,
    advance: Callable[[float], object] = lambda share: None,
) -> tuple[np.ndarray, TokenTable]:
    """Return each text's vector and tokens. A text that is repeated is encoded once.

    ``advance`` is told what share of the work each batch was.
    """
    if not texts:
        return np.empty((0, encoder.width), np.float32), encoder.tokenizer([])
    row_of = {text: row for row, text in enumerate(dict.fromkeys(texts))}
    tokens = encoder.tokenizer(list(row_of))

    def encode(some: list[Text]) -> np.ndarray:
        own = tokens[np.array([row_of[text] for text in some])]
        return encode_tokens(encoder, own, runtime, advance)

    if runtime.cache is None:
        vectors = encode(list(row_of))
    else:
        vectors = encode_once(list(row_of), encode, runtime.cache)
    rows = np.fromiter(map(row_of.__getitem__, texts), np.int64)
    return vectors[rows], tokens[rows]


@torch.inference_mode()
def encode_tokens(
    encoder: Encoder,
    tokens: TokenTable,
    runtime: Runtime,
    advance: Callable[[float], object] = lambda share: None,
) -> np.ndarray:
    """Return each text's vector, from batches of like length and bounded size."""
    if not len(tokens):
        return np.empty((0, encoder.width), np.float32)
    order, outputs = tokens.longest_first(), []
    budget = _TOKENS_ON_CPU if runtime.device.type == "cpu" else _TOKENS_ON_GPU
    fill = encoder.uses_flash_attention(runtime.device, runtime.dtype)
    multiple = encoder.token_multiple(runtime.device, runtime.dtype)
    batch_of_row = tokens.lengths[order].cumsum() // budget
    for rows in np.split(order, np.flatnonzero(np.diff(batch_of_row)) + 1):
        batch = to_device(
            tokens[rows].pack(fill=fill, multiple=multiple), runtime.device
        )
        outputs.append(encoder(batch, runtime.dtype))
        advance(tokens.lengths[rows].sum() / len(tokens.ids))
    return torch.cat(outputs).cpu().numpy()[order.argsort()]


def count_losses(tokens: TokenTable) -> np.ndarray:
    """Count the texts: those cut short, those of unknown tokens, and all."""
    return np.array([tokens.truncated.sum(), tokens.unreadable.sum(), len(tokens)])


def warn_of_losses(counts: np.ndarray, encoder: Encoder) -> None:
    """Say how many texts the tokenizer did not keep whole, if there were any."""
    n_truncated, n_unreadable, n_texts = counts
    if n_truncated:
        warn(
            f"{n_truncated} of {n_texts} texts were truncated to "
            f"{encoder.tokenizer.max_length} tokens, which is max_length or the "
            "encoder's own limit, whichever is lower. If that is as you meant, use "
            "warnings.filterwarnings('ignore', '.*texts were truncated')."
        )
    if n_unreadable:
        warn(
            f"{n_unreadable} of {n_texts} texts are mostly unknown tokens to the "
            "encoder, which cannot tell such texts apart. If they are in another "
            f"language, fit with encoder={MULTILINGUAL!r}."
        )
