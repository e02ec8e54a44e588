"""Texts turned into token ids once, and kept in flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import tokenizers
import torch

from hypclf.serving import RowTokenizer, Text

from .packing import TokenBatch

# Several times any language's average. Characters past max_length tokens of this
# size are never tokenised, so a huge text costs what a long one does.
_MAX_CHARACTERS_PER_TOKEN = 32
# Tokens in Python's lists are bulky, so only those of this many texts exist at a time.
_CHUNK_SIZE = 8192


@dataclass(frozen=True)
class TokenTable:
    """The tokens of many texts, from which batches are cut."""

    ids: np.ndarray  # (n_tokens,)
    types: np.ndarray  # (n_tokens,)
    starts: np.ndarray  # (n_texts,)
    lengths: np.ndarray  # (n_texts,)
    truncated: np.ndarray  # (n_texts,) bool
    unreadable: np.ndarray  # (n_texts,) bool: mostly unknown tokens

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        """Return some of the texts, sharing the arrays of tokens."""
        by_text = self.starts, self.lengths, self.truncated, self.unreadable
        return type(self)(self.ids, self.types, *(array[rows] for array in by_text))

    def concatenate(self, other: Self) -> Self:
        """Return these texts, and then those of another table."""
        other = replace(other, starts=other.starts + len(self.ids))
        return type(self)(*map(np.append, vars(self).values(), vars(other).values()))

    def longest_first(self) -> np.ndarray:
        """Return the order in which the texts pack with the least padding."""
        return np.argsort(-self.lengths, kind="stable")

    def pack(self, *, fill: bool = False, multiple: int = 1) -> TokenBatch:
        """Lay the texts end to end.

        With ``fill``, filler texts bring the numbers of texts and of tokens up to one
        of a few sizes, as a GPU prepares its kernels anew for each shape. Otherwise
        one short filler brings the number of tokens up to a ``multiple``.
        """
        starts, lengths = self.starts, self.lengths
        n_tokens = int(lengths.sum())
        if fill:
            n_fillers = _rounded_up(len(self), 8) - len(self)
            n_more = _rounded_up(n_tokens + n_fillers - 1, 128) - n_tokens
            lengths = np.append(lengths, (n_more + np.arange(n_fillers)) // n_fillers)
            starts = np.pad(starts, (0, n_fillers))
        elif n_more := -n_tokens % multiple:
            lengths, starts = np.append(lengths, n_more), np.append(starts, 0)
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


def _rounded_up(count: int, min_step: int) -> int:
    """Return the next size above ``count``, of four sizes to each doubling."""
    step = max(min_step, (1 << count.bit_length()) // 8)
    return (count // step + 1) * step


class Tokenizer:
    """A tokenizer whose settings never change, so that threads can share it.

    Parameters
    ----------
    definition : str
        The tokenizers library's JSON.
    max_length : int
        The most tokens of a text, or of a table's row.
    prompt : str
        What is put before each text.
    truncation_side : {"right", "left"}
        The end of a long text that is cut.
    split_special_tokens : bool
        Whether "[SEP]" in a text is read as ordinary characters.
    fair_columns : bool
        Whether each column of a long row gets a share of ``max_length``, as opposed
        to each of the two segments.
    """

    def __init__(
        self,
        definition: str,
        max_length: int,
        prompt: str = "",
        truncation_side: str = "right",
        split_special_tokens: bool = False,
        fair_columns: bool = True,
    ) -> None:
        self.definition = definition
        self.max_length = max_length
        self.max_characters = max_length * _MAX_CHARACTERS_PER_TOKEN
        self.prompt = prompt
        self.truncation_side = truncation_side
        self.split_special_tokens = split_special_tokens
        self.fair_columns = fair_columns
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.encode_special_tokens = split_special_tokens
        n_special = self._backend.num_special_tokens_to_add(is_pair=True)
        if max_length < n_special + 2:
            raise ValueError(
                f"max_length={max_length} leaves no room for text beside the encoder's "
                f"special tokens. Use at least {n_special + 2}."
            )
        self._backend.no_padding()
        self._backend.enable_truncation(max_length, direction=truncation_side)
        self._tokenize = RowTokenizer(
            self._backend, prompt, self.max_characters, fair_columns
        )

    @property
    def ignores_case(self) -> bool:
        """Whether a capital letter is read as the small one."""
        return self._tokenize.ignores_case

    def is_one_token(self, word: str) -> bool:
        """Say whether a word in a text is read whole."""
        return self._tokenize.is_one_token(word)

    def has_token(self, token: str) -> bool:
        """Say whether the vocabulary has this very entry."""
        return self._backend.token_to_id(token) is not None

    def to_json(self) -> str:
        """Return the definition with this truncation, and no padding."""
        return self._backend.to_str()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __call__(self, texts: Sequence[Text]) -> TokenTable:
        chunks = [
            self._encode(texts[start : start + _CHUNK_SIZE])
            for start in range(0, len(texts) or 1, _CHUNK_SIZE)
        ]
        ids, types, lengths, *flags = map(np.concatenate, zip(*chunks, strict=True))
        return TokenTable(ids, types, lengths.cumsum() - lengths, lengths, *flags)

    def _encode(self, texts: Sequence[Text]) -> tuple[np.ndarray, ...]:
        # A worker that was given one core starts no pool of threads.
        tokens = self._tokenize(texts, parallel=torch.get_num_threads() > 1)
        owners = np.repeat(np.arange(len(texts)), tokens.lengths)
        n_unknown = np.bincount(owners[tokens.ids == self._tokenize.unknown_id])
        unreadable = np.zeros(len(texts), dtype=bool)
        for row in np.flatnonzero(n_unknown).tolist():
            counts = n_unknown[row], tokens.lengths[row]
            unreadable[row] = self._is_unreadable(texts[row], *counts)
        return *tokens, unreadable

    def _is_unreadable(self, text: Text, n_unknown: int, n_tokens: int) -> bool:
        """Tell whether most tokens are unknown, in a text that is not just symbols."""
        cells = [text] if isinstance(text, str) else text
        n_words = n_tokens - self._backend.num_special_tokens_to_add(len(cells) > 1)
        characters = chain.from_iterable(cell[: self.max_characters] for cell in cells)
        return 2 * n_unknown > n_words and any(map(str.isalpha, characters))
