"""Turn texts and rows into tokens. The estimators use the same rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tokenizers

from .arrays import distinct, runs
from .texts import Text

# The tokenizer's results take many bytes for each token, even for one that is cut off,
# so it is given about this many characters at a time.
_CHARACTERS_PER_CALL = 2**20
# From this many texts on, enough words recur to make it pay to tokenise each once.
_TEXTS_TO_SHARE_WORDS = 200
# Ids that no vocabulary has, which stand for the segments of a text or a pair.
_SEGMENT_MARKS = (2**32 - 2, 2**32 - 1)

# The parts of each segment of a pair. Each part is cut on its own.
_Pair = tuple[list[str], list[str]]
_Items = TypeVar("_Items", str, list[int])


class _RowTokens(NamedTuple):
    """What an encoder is given of one text or row, and whether some was cut off."""

    ids: list[int]
    types: list[int]
    truncated: bool


class Tokens(NamedTuple):
    """The tokens of several texts or rows, end to end."""

    ids: np.ndarray  # (n_tokens,)
    types: np.ndarray  # (n_tokens,)
    lengths: np.ndarray  # (n_texts,)
    truncated: np.ndarray  # (n_texts,) whether some of the text was cut off

    @property
    def starts(self) -> np.ndarray:
        """The place of each text's first token."""
        return self.lengths.cumsum() - self.lengths

    def of_rows(self, rows: np.ndarray) -> Tokens:
        """Return the tokens of some of the texts."""
        lengths = self.lengths[rows]
        places = runs(self.starts[rows], lengths)
        return Tokens(
            self.ids[places], self.types[places], lengths, self.truncated[rows]
        )


def _end_to_end(rows: list[_RowTokens]) -> Tokens:
    return Tokens(
        np.fromiter(chain.from_iterable(row.ids for row in rows), np.int32),
        np.fromiter(chain.from_iterable(row.types for row in rows), np.int8),
        np.array([len(row.ids) for row in rows], np.int64),
        np.array([row.truncated for row in rows], bool),
    )


class RowTokenizer:
    """Turns texts, and the rows of a table, into tokens. Threads can share one.

    A row's first column is the first segment of a pair, and the others, joined by
    spaces, are the second.

    Parameters
    ----------
    backend : tokenizers.Tokenizer
        With its truncation set, and no padding.
    prompt : str
        What is put before each text or row.
    max_characters : int
        The most that are read of one text.
    fair_columns : bool
        Whether, in a row that is too long, the prompt and each column get a share of
        the length. Otherwise each segment gets one, and whole columns can be lost.
    """

    def __init__(
        self,
        backend: tokenizers.Tokenizer,
        prompt: str,
        max_characters: int,
        fair_columns: bool,
    ) -> None:
        self._backend = backend
        self.unknown_id = _unknown_id(backend)
        self._prompt = prompt
        self._max_characters = max_characters
        self._fair_columns = fair_columns
        truncation = backend.truncation
        assert truncation is not None
        self._cuts_start = truncation["direction"] == "left"
        n_special = backend.num_special_tokens_to_add(is_pair=True)
        self._room_in_pair = truncation["max_length"] - n_special
        self._max_length = truncation["max_length"]
        self._template = _template(backend, n_segments=2)
        self._text_template = _template(backend, n_segments=1)
        has_special_tokens = len(self._text_template) > 1
        self._shares_words = has_special_tokens and _reads_words_alone(backend)

    @property
    def ignores_case(self) -> bool:
        """Whether a capital letter is read as the small one."""
        normalizer = self._backend.normalizer
        return normalizer is not None and "a" in normalizer.normalize_str("A")

    def is_one_token(self, word: str) -> bool:
        """Say whether the vocabulary has a word whole."""
        # Some tokenizers make one token of a word and the space before it.
        ids = self._backend.encode(f" {word}", add_special_tokens=False).ids
        return len(ids) == 1 and ids[0] != self.unknown_id

    def __call__(self, texts: Sequence[Any], *, parallel: bool = True) -> Tokens:
        """Return the tokens of each. ``parallel`` allows a pool of threads."""
        parallel = parallel and len(texts) > 1
        has_rows = not all(issubclass(kind, str) for kind in set(map(type, texts)))
        if has_rows or not self._shares_words or len(texts) < _TEXTS_TO_SHARE_WORDS:
            return self._text_by_text(texts, parallel)
        if self._prompt:
            texts = [self._prompt + text for text in texts]
        parts = [self._word_by_word(some) for some in self._portions(texts)]
        return Tokens(*map(np.concatenate, zip(*parts, strict=True)))

    def _text_by_text(self, texts: Sequence[Text], parallel: bool) -> Tokens:
        singles = [text for text in texts if isinstance(text, str)]
        rows = [text for text in texts if not isinstance(text, str)]
        of_singles = self._tokenize_singles(singles, parallel)
        of_rows = self._tokenize_rows(rows, parallel)
        found = (next(of_singles if isinstance(t, str) else of_rows) for t in texts)
        # A tokenizer that adds no special tokens leaves an empty text with none.
        return _end_to_end(
            [own if own.ids else _RowTokens([0], [0], own.truncated) for own in found]
        )

    def _word_by_word(self, texts: Sequence[str]) -> Tokens:
        """Do as `_text_by_text`, but tokenise each distinct word once."""
        is_clipped = np.fromiter(map(len, texts), int) > self._max_characters
        if is_clipped.any():
            texts = [self._cut(text, self._max_characters) for text in texts]
        words, places = distinct(" ".join(texts).split(" "))
        encodings = self._encode(words, parallel=False, add_special_tokens=False)
        pieces = [encoding.ids for encoding in encodings]
        sizes = np.fromiter(map(len, pieces), np.int64)
        all_pieces = np.fromiter(chain.from_iterable(pieces), np.int32)
        ids = all_pieces[runs((sizes.cumsum() - sizes)[places], sizes[places])]
        n_words = np.array([text.count(" ") + 1 for text in texts])
        lengths = np.add.reduceat(sizes[places], n_words.cumsum() - n_words)

        # The template's mark stands for as many tokens as each text keeps.
        template, template_types = np.transpose(self._text_template)
        is_mark = template == _SEGMENT_MARKS[0]
        kept = lengths.clip(max=self._max_length - len(template) + 1)
        firsts = lengths.cumsum() - (kept if self._cuts_start else lengths)
        repeats = np.where(is_mark, kept[:, None], 1)  # (n_texts, len(template))
        slots = np.tile(np.arange(len(template)), len(texts)).repeat(repeats.ravel())
        filled = template[slots]
        filled[is_mark[slots]] = ids[runs(firsts, kept)]
        return Tokens(
            filled.astype(np.int32),
            template_types.astype(np.int8)[slots],
            repeats.sum(axis=1),
            is_clipped | (kept < lengths),
        )

    def _portions(self, texts: Sequence[str]) -> Iterator[Sequence[str]]:
        """Yield runs of texts that are not too many characters to tokenise at once."""
        sizes = np.fromiter(map(len, texts), int).clip(max=self._max_characters)
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // _CHARACTERS_PER_CALL)) + 1
        for start, stop in pairwise([0, *cuts, len(texts)]):
            yield texts[start:stop]

    def _tokenize_singles(
        self, texts: list[str], parallel: bool
    ) -> Iterator[_RowTokens]:
        texts = [self._prompt + text for text in texts]
        encodings = self._encode(texts, parallel, add_special_tokens=True)
        for text, encoding in zip(texts, encodings, strict=True):
            truncated = len(text) > self._max_characters or bool(encoding.overflowing)
            yield _RowTokens(encoding.ids, encoding.type_ids, truncated)

    def _tokenize_rows(
        self, rows: list[tuple[str, ...]], parallel: bool
    ) -> Iterator[_RowTokens]:
        joined = [self._joined(row) for row in rows]
        found = list(self._tokenize_pairs(joined, parallel))
        if self._fair_columns:
            cut = [number for number, own in enumerate(found) if own.truncated]
            apart = {number: self._apart(rows[number]) for number in cut}
            again = [number for number in cut if apart[number] != joined[number]]
            shared = self._tokenize_pairs([apart[number] for number in again], parallel)
            for number, tokens in zip(again, shared, strict=True):
                found[number] = tokens
        yield from found

    def _joined(self, row: tuple[str, ...]) -> _Pair:
        return [self._prompt + row[0]], [" ".join(filter(None, row[1:]))]

    def _apart(self, row: tuple[str, ...]) -> _Pair:
        """Return the text of `_joined`, with a part for the prompt and each column."""
        # A space goes with the next word, as many tokenizers make one token of both.
        first = [row[0]]
        if prompt := self._prompt.rstrip(" "):
            first = [prompt, self._prompt.removeprefix(prompt) + row[0]]
        cells = list(filter(None, row[1:])) or [""]
        return first, [cells[0], *(f" {cell}" for cell in cells[1:])]

    def _tokenize_pairs(
        self, pairs: list[_Pair], parallel: bool
    ) -> Iterator[_RowTokens]:
        # Given two long texts at once, the backend would build every pair of the
        # pieces that it cuts off. So it is given each part alone.
        parts = [part for first, second in pairs for part in first + second]
        encodings = self._encode(parts, parallel, add_special_tokens=False)
        for first, second in pairs:
            ids, lengths = [], []
            for _, encoding in zip(first + second, encodings, strict=False):
                ids.append(encoding.ids)
                lengths.append(len(encoding) + sum(map(len, encoding.overflowing)))
            shares = _fair_shares(lengths, self._room_in_pair)
            kept = list(map(self._cut, ids, shares))
            is_clipped = max(map(len, first + second)) > self._max_characters
            truncated = is_clipped or shares != lengths
            yield self._fill_template(kept[: len(first)], kept[len(first) :], truncated)

    def _fill_template(
        self, first: list[list[int]], second: list[list[int]], truncated: bool
    ) -> _RowTokens:
        segments = dict(zip(_SEGMENT_MARKS, (first, second), strict=True))
        ids: list[int] = []
        types: list[int] = []
        for token, token_type in self._template:
            for part in segments.get(token, [[token]]):
                ids += part
                types += [token_type] * len(part)
        return _RowTokens(ids, types, truncated)

    def _encode(
        self, texts: list[str], parallel: bool, *, add_special_tokens: bool
    ) -> Iterator[tokenizers.Encoding]:
        clipped = [self._cut(text, self._max_characters) for text in texts]
        if not parallel:
            for text in clipped:
                yield self._backend.encode(text, add_special_tokens=add_special_tokens)
            return
        for some in self._portions(clipped):
            yield from self._backend.encode_batch_fast(
                some, add_special_tokens=add_special_tokens
            )

    def _cut(self, items: _Items, count: int) -> _Items:
        """Keep ``count`` characters or tokens, by dropping the others at one end."""
        if len(items) <= count:
            return items
        if self._cuts_start:
            return items[len(items) - count :]
        return items[:count]


def _unknown_id(backend: tokenizers.Tokenizer) -> int:
    """Return the id of the token for what the vocabulary lacks, or -1."""
    # A unigram model does not expose its own, which is "<unk>" by convention.
    found = backend.token_to_id(getattr(backend.model, "unk_token", None) or "<unk>")
    return -1 if found is None else found


def _template(backend: tokenizers.Tokenizer, n_segments: int) -> list[tuple[int, int]]:
    """Return the ids and types of a text or a pair, with a mark for each segment."""
    segments = []
    for token_type, mark in enumerate(_SEGMENT_MARKS[:n_segments]):
        segment = tokenizers.Encoding.merge([])
        segment.pad(1, pad_id=mark, pad_type_id=token_type)
        segments.append(segment)
    whole = backend.post_process(segments[0], segments[1] if n_segments > 1 else None)
    return list(zip(whole.ids, whole.type_ids, strict=True))


def _reads_words_alone(backend: tokenizers.Tokenizer) -> bool:
    """Say whether nothing beyond a space can change a word's tokens, as with BERT's."""
    added = backend.get_added_tokens_decoder().values()
    return (
        isinstance(backend.normalizer, tokenizers.normalizers.BertNormalizer)
        and isinstance(
            backend.pre_tokenizer, tokenizers.pre_tokenizers.BertPreTokenizer
        )
        and all(token.content.split() == [token.content] for token in added)
    )


def _fair_shares(lengths: list[int], room: int) -> list[int]:
    """Share the room equally, but give what a short part leaves to the longer ones.

    >>> _fair_shares([50, 2, 90], room=21)
    [9, 2, 10]
    """
    shares = [0] * len(lengths)
    shortest_first = sorted(range(len(lengths)), key=lengths.__getitem__)
    for n_served, part in enumerate(shortest_first):
        shares[part] = min(lengths[part], room // (len(lengths) - n_served))
        room -= shares[part]
    return shares
