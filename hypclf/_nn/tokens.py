"""Texts turned into token ids once, and kept in flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import tokenizers
import torch

from .packing import TokenBatch

Text = str | tuple[str, str]

# Several times any language's average. Characters past max_length tokens of this
# size are never tokenised, so a huge text costs what a long one does.
_MAX_CHARACTERS_PER_TOKEN = 32
# The tokenizer's own results are bulky, so only this many exist at a time.
_CHUNK_SIZE = 2048


@dataclass(frozen=True)
class TokenTable:
    """The tokens of many texts, from which batches are cut."""

    ids: np.ndarray  # (n_tokens,)
    types: np.ndarray  # (n_tokens,)
    starts: np.ndarray  # (n_texts,)
    lengths: np.ndarray  # (n_texts,)
    truncated: np.ndarray  # (n_texts,) bool

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        """Return some of the texts, sharing the arrays of tokens."""
        parts = self.starts[rows], self.lengths[rows], self.truncated[rows]
        return type(self)(self.ids, self.types, *parts)

    def longest_first(self) -> np.ndarray:
        """Return the order in which the texts pack with the least padding."""
        return np.argsort(-self.lengths, kind="stable")

    def pack(self, *, fill: bool = False) -> TokenBatch:
        """Lay the texts end to end; with ``fill``, up to one of a few sizes."""
        starts, lengths = self.starts, self.lengths
        n_tokens = int(lengths.sum())
        if fill:
            lengths = np.append(lengths, _rounded_up(n_tokens) - n_tokens)
            starts = np.append(starts, 0)
        offsets = np.concatenate([[0], lengths.cumsum()])
        owners = np.repeat(np.arange(len(lengths)), lengths)
        positions = np.arange(len(owners)) - offsets[owners]
        positions[n_tokens:] = 0  # The filler repeats the table's first token.
        source = starts[owners] + positions
        return TokenBatch(
            ids=torch.from_numpy(self.ids[source]).long(),
            types=torch.from_numpy(self.types[source]).long(),
            positions=torch.from_numpy(positions),
            owners=torch.from_numpy(owners),
            offsets=torch.from_numpy(offsets).int(),
            lengths=lengths.tolist(),
            n_texts=len(self),
        )


def _rounded_up(n_tokens: int) -> int:
    """Return the next size above ``n_tokens``, of four sizes to each doubling."""
    step = 1 << max(7, n_tokens.bit_length() - 3)
    return (n_tokens // step + 1) * step


class Tokenizer:
    """A tokenizer whose settings never change, so that threads can share it."""

    def __init__(self, definition: str, max_length: int) -> None:
        self.definition = definition
        self.max_length = max_length
        self._backend = tokenizers.Tokenizer.from_str(definition)
        n_special = self._backend.num_special_tokens_to_add(is_pair=True)
        if max_length < n_special + 2:
            raise ValueError(
                f"max_length={max_length} leaves no room for text beside the encoder's "
                f"special tokens. Use at least {n_special + 2}."
            )
        self._backend.no_padding()
        self._backend.enable_truncation(max_length)

    def __call__(self, texts: Sequence[Text]) -> TokenTable:
        chunks = [
            self._encode(texts[start : start + _CHUNK_SIZE])
            for start in range(0, len(texts), _CHUNK_SIZE)
        ]
        ids, types, lengths, truncated = map(np.concatenate, zip(*chunks, strict=True))
        return TokenTable(ids, types, lengths.cumsum() - lengths, lengths, truncated)

    def _encode(self, texts: Sequence[Text]) -> tuple[np.ndarray, ...]:
        limit = self.max_length * _MAX_CHARACTERS_PER_TOKEN
        clipped = [
            text[:limit]
            if isinstance(text, str)
            else (text[0][:limit], text[1][:limit])
            for text in texts
        ]
        if torch.get_num_threads() > 1:
            encodings = self._backend.encode_batch_fast(clipped)
        else:  # A worker that was given one core starts no pool of threads.
            encodings = [
                self._backend.encode(*([text] if isinstance(text, str) else text))
                for text in clipped
            ]
        # A tokenizer that adds no special tokens leaves an empty text with none.
        ids = [encoding.ids or [0] for encoding in encodings]
        types = (encoding.type_ids or [0] for encoding in encodings)
        truncated = [
            bool(encoding.overflowing) or short != text
            for encoding, short, text in zip(encodings, clipped, texts, strict=True)
        ]
        return (
            np.fromiter(chain.from_iterable(ids), np.int32),
            np.fromiter(chain.from_iterable(types), np.int8),
            np.fromiter(map(len, ids), np.int64),
            np.array(truncated),
        )
