"""Predict from a folder that ``hypclf.export_onnx`` wrote.

This file needs only NumPy, onnxruntime and tokenizers, and every such folder has a copy
of it. The rules that turn texts into tokens are here too, and the estimators use them.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, count, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tokenizers

__all__ = ["OnnxClassifier"]

FORMAT_VERSION = 2
SETTINGS, GRAPH, TOKENIZER = "classifier.json", "model.onnx", "tokenizer.json"
SHALLOW_GRAPH = "shallow.onnx"  # a cascade's first model
# A subfolder of this name is a whole, checked export that supersedes the files beside
# it. It is left when an export is killed while it moves its files into place.
PENDING = ".hypclf-next"
# The tokenizer's results take many bytes for each token, even for one that is cut off,
# so it is given about this many characters at a time.
_CHARACTERS_PER_CALL = 2**20
# From this many texts on, enough words recur to make it pay to tokenise each once.
_TEXTS_TO_SHARE_WORDS = 200
LONG_TEXT = 1024  # tokens, past which attention takes much memory
# Ids that no vocabulary has, which stand for the segments of a text or a pair.
_SEGMENT_MARKS = (2**32 - 2, 2**32 - 1)
# What a folder of format 1 does, where later ones have a setting. Its int8 graph is
# scaled by the batch, so its answers stay the same only while its batches do.
_FORMAT_1_SETTINGS = {
    "fair_columns": False,
    "at_least_one": False,
    "selective": None,
    "cascade": None,
    "drops_repeats": False,
    "texts_per_chunk": 2048,
    "batches": {"tokens": 512, "padded": True},
}
_CPU_QUOTA_FILES = (  # cgroups v2, and v1
    ["/sys/fs/cgroup/cpu.max"],
    ["/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"],
)

# One text, or the cells of a table's row.
Text = str | tuple[str, ...]
# The parts of each segment of a pair. Each part is cut on its own.
_Pair = tuple[list[str], list[str]]
_Items = TypeVar("_Items", str, list[int])


class OnnxClassifier:
    """A classifier that was exported. Threads can share one, and it can be pickled.

    Parameters
    ----------
    folder : str or path-like
        What ``hypclf.export_onnx`` wrote. No code in it is run.
    n_threads : int, default=None
        The threads that one call may use. By default, one for each core that this
        process is allowed.

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The classes, or 0..K-1 for a multi-label model.
    label_names_ : list of str or None
        The name of each, where the model had names.
    """

    def __init__(self, folder: str | os.PathLike, *, n_threads: int | None = None):
        if n_threads is not None and n_threads < 0:
            raise ValueError(f"n_threads should be None or 1 or more; got {n_threads}.")
        self._folder = Path(folder).expanduser().absolute()
        self._n_threads = n_threads
        self._files: dict[str, bytes] | None = None
        self._open(_read_folder(self._folder))

    def __getstate__(self) -> dict[str, Any]:
        # The files travel, as a worker may not see the folder. They are read again
        # now, so that a model that is never pickled does not hold them in memory.
        files = self._files or _read_folder(self._folder)
        if files[SETTINGS] != self._document:
            raise ValueError(
                f"{self._folder} holds another export than the one that was opened. "
                "Open it again, and pickle that."
            )
        return {"_folder": self._folder, "_n_threads": self._n_threads, "_files": files}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(state["_files"])

    def _open(self, files: dict[str, bytes]) -> None:
        if not tokenizers.__version__.startswith("0."):
            raise ImportError(
                f"tokenizers {tokenizers.__version__} has another interface. Install "
                "the folder's requirements.txt, or run pip install 'tokenizers<1'."
            )
        self._document = files[SETTINGS]
        document = json.loads(self._document)
        earlier = _FORMAT_1_SETTINGS if document["format"] == 1 else {}
        self._settings = settings = earlier | document["settings"]
        classes = settings["classes"]
        self.classes_ = np.array(
            classes, object if isinstance(classes[0], str) else None
        )
        self.label_names_ = settings["label_names"]

        backend = tokenizers.Tokenizer.from_buffer(files[TOKENIZER])
        backend.encode_special_tokens = settings["split_special_tokens"]
        self._tokenizer = RowTokenizer(
            backend,
            settings["prompt"],
            settings["max_characters"],
            settings["fair_columns"],
        )
        n_allowed = _allowed_cores()
        n_threads = self._n_threads or n_allowed
        # The tokenizer's pool takes all the allowed cores, or is not used.
        self._parallel = n_threads >= n_allowed > 1
        common = n_threads, settings["pad_id"], len(classes)
        self._graph = _Graph(files[GRAPH], settings["batches"], *common)
        self._shallow = None
        if cascade := settings["cascade"]:
            self._shallow = _Graph(files[SHALLOW_GRAPH], cascade["batches"], *common)

    def predict(self, X: Any) -> np.ndarray:
        """Answer as the exported estimator does.

        Parameters
        ----------
        X : sequence of str, or table of str
            The texts, in the form that the estimator was fitted on.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            Classes, a wrapper's answers, or for a multi-label model a 0/1 matrix.
        """
        return self._for_each_row(X, self._answers)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each label.

        Parameters
        ----------
        X : sequence of str, or table of str
            The texts, in the form that the estimator was fitted on.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            In the order of `classes_`.
        """
        return self._for_each_row(X, self._probabilities)

    def score_samples(self, X: Any) -> np.ndarray:
        """Score how much each text is like the training texts.

        Parameters
        ----------
        X : sequence of str, or table of str
            The texts, in the form that the estimator was fitted on.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher for a text that is more like them.
        """
        return self._for_each_row(X, lambda tokens: self._graph(tokens)[1])

    def _for_each_row(
        self, X: Any, compute: Callable[[Tokens], np.ndarray]
    ) -> np.ndarray:
        """Compute a result for each distinct row, a chunk of them at a time."""
        rows, places = self._read_rows(X), None
        if self._settings["drops_repeats"]:
            rows, places = _distinct(rows)
        results, is_truncated = [], False
        size = self._settings["texts_per_chunk"]
        for start in range(0, len(rows) or 1, size):
            chunk = rows[start : start + size]
            tokens = self._tokenizer(chunk, parallel=self._parallel)
            is_truncated |= bool(tokens.truncated.any())
            results.append(compute(tokens))
        if is_truncated:
            warnings.warn(
                "Some texts were truncated to the model's limit.", stacklevel=3
            )
        joined = np.concatenate(results)
        has_repeats = places is not None and len(places) > len(rows)
        return joined[places] if has_repeats else joined

    def _read_rows(self, X: Any) -> list[Any]:
        n_columns, names = self._settings["n_columns"], self._settings["column_names"]
        # Arrow and Hugging Face tables have column_names; pandas and polars, columns.
        given = getattr(X, "column_names", getattr(X, "columns", None))
        if names and given is not None and list(given) != names:
            raise ValueError(f"X should have the columns {names}; got {list(given)}.")
        if names and isinstance(X, list) and X and isinstance(X[0], dict):
            X = [[row.get(name) for name in names] for row in X]  # as JSON has them
        cells = _as_cells(X)
        if cells.ndim not in (1, 2) or cells.size != len(cells) * n_columns:
            raise ValueError(
                f"X should be a list of rows, each of {n_columns} text(s); got a "
                f"{type(X).__name__} of shape {cells.shape}."
            )
        texts = cells.ravel().tolist()
        if not all(issubclass(kind, str) for kind in set(map(type, texts))):
            row = [isinstance(text, str) for text in texts].index(False) // n_columns
            raise ValueError(
                f"X should hold only strings; row {row} is "
                f"{cells[row : row + 1].ravel().tolist()!r:.200}."
            )
        texts = list(map(clean_text, texts))
        if n_columns == 1:
            return texts
        columns = (texts[column::n_columns] for column in range(n_columns))
        return list(zip(*columns, strict=True))

    def _probabilities(self, tokens: Tokens) -> np.ndarray:
        if self._shallow is None:
            return self._graph(tokens)[0]
        proba, _ = self._shallow(tokens)
        is_sure = is_above(proba, self._settings["cascade"]["threshold"])
        rest = np.flatnonzero(~is_sure)
        proba[rest], _ = self._graph(tokens.of_rows(rest))
        return proba

    def _answers(self, tokens: Tokens) -> np.ndarray:
        if self._settings["backoff"]:
            return self._nodes(tokens)
        proba = self._probabilities(tokens)
        if self._settings["thresholds"] is not None:
            return self._flags(proba)
        codes = proba.argmax(axis=1)
        if selective := self._settings["selective"]:
            answers = with_abstention(self.classes_, selective["abstain_label"])
            is_sure = is_above(proba, selective["threshold"])
            return answers[np.where(is_sure, codes, -1)]
        return self.classes_[codes]

    def _flags(self, proba: np.ndarray) -> np.ndarray:
        """Decide on each label of a multi-label model."""
        thresholds = np.array(self._settings["thresholds"])
        flags = proba > thresholds
        if self._settings["at_least_one"]:
            rows = np.flatnonzero(~flags.any(axis=1))
            likeliest = np.where(thresholds < 1, proba[rows], -1).argmax(axis=1)
            flags[rows, likeliest] = True
        for label, ancestor in self._settings["implied"]:
            flags[:, ancestor] |= flags[:, label]
        return flags.astype(np.int64)

    def _nodes(self, tokens: Tokens) -> np.ndarray:
        """Give a back-off's answers."""
        backoff = self._settings["backoff"]
        if self._shallow is None:
            proba, scores = self._graph(tokens)
        else:
            proba = self._probabilities(tokens)
            if backoff["reject_below"] is not None:
                _, scores = self._graph(tokens)
        answers = np.array(backoff["class_nodes"], object)[proba.argmax(axis=1)]
        for row in np.flatnonzero(~is_above(proba, backoff["threshold"])):
            answers[row] = _climb(backoff, answers[row], proba[row])
        if backoff["reject_below"] is not None:
            answers[scores < backoff["reject_below"]] = backoff["unknown_label"]
        return answers


class _Graph:
    """One ONNX graph, and the batches in which it runs.

    Without padding, a text meets the same arithmetic in any batch. int8 needs that,
    since a difference in the last bit can make a number round the other way.
    """

    def __init__(
        self,
        content: bytes,
        batches: dict[str, Any],
        n_threads: int,
        pad_id: int,
        n_labels: int,
    ) -> None:
        # Threads that each take a batch are far faster than threads that share one.
        # They share only where there are too few batches, or each needs much memory.
        self._alone = self._shared = _session(content, 1)
        if n_threads > 1:
            self._shared = _session(content, n_threads)
        self._n_threads = n_threads
        self._input_names = [node.name for node in self._alone.get_inputs()]
        self._tokens_per_batch, self._is_padded = batches["tokens"], batches["padded"]
        self._pad_id, self._n_labels = pad_id, n_labels

    def __call__(self, tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
        """Return each text's probabilities, and its score."""
        lengths, starts = tokens.lengths, tokens.starts
        proba = np.empty((len(lengths), self._n_labels), np.float32)
        scores = np.empty(len(lengths), np.float32)

        def run(session: Any, rows: np.ndarray) -> None:
            positions = np.arange(lengths[rows[0]])
            mask = positions < lengths[rows, None]
            cells = (starts[rows, None] + positions) * mask
            inputs = {
                "input_ids": np.where(mask, tokens.ids[cells], self._pad_id),
                "attention_mask": mask,
                "token_type_ids": tokens.types[cells] * mask,
            }
            feed = {name: inputs[name].astype(np.int64) for name in self._input_names}
            proba[rows], scores[rows] = session.run(None, feed)

        batches = list(self._batches(lengths))
        n_shared = sum(lengths[rows[0]] > LONG_TEXT for rows in batches)
        if self._n_threads == 1 or len(batches) - n_shared < self._n_threads:
            n_shared = len(batches)
        for rows in batches[:n_shared]:
            run(self._shared, rows)
        if others := batches[n_shared:]:
            with ThreadPoolExecutor(self._n_threads) as pool:
                list(pool.map(partial(run, self._alone), others))
        return proba, scores

    def _batches(self, lengths: np.ndarray) -> Iterator[np.ndarray]:
        """Yield rows of like length, the longest first."""
        order = np.argsort(-lengths, kind="stable")
        while len(order):
            longest = lengths[order[0]]
            rows = order[: max(1, self._tokens_per_batch // longest)]
            if not self._is_padded:
                rows = rows[lengths[rows] == longest]
            yield rows
            order = order[len(rows) :]


def _session(content: bytes, n_threads: int) -> Any:
    disable_telemetry()
    import onnxruntime  # Here, so that hypclf imports without its onnx extra.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = n_threads
    session = onnxruntime.InferenceSession(
        content, options, providers=["CPUExecutionProvider"]
    )
    # It keeps the file only in order to fall back on another provider.
    session.disable_fallback()
    session._model_bytes = None
    return session


def is_above(proba: np.ndarray, threshold: float) -> np.ndarray:
    """Mark the rows whose highest probability is above a threshold in float64."""
    return proba.max(axis=1).astype(float) > threshold


def with_abstention(classes: np.ndarray, abstain_label: Any) -> np.ndarray:
    """Return the classes and then that label: as integers if all are, or as objects."""
    answers = [*classes.tolist(), abstain_label]
    if classes.dtype.kind in "iu" and isinstance(abstain_label, int | np.integer):
        return np.array(answers)
    return np.fromiter(answers, dtype=object)


def _climb(backoff: dict[str, Any], start: str, proba: np.ndarray) -> Any:
    """Go up from a class, by the likeliest parents, to a node that is sure."""
    nodes, options = backoff["nodes"], [start]
    while options:
        masses = [proba[nodes[name]["classes"]].sum(dtype=float) for name in options]
        best = options[masses.index(max(masses))]
        if max(masses) > backoff["threshold"]:
            return best
        options = nodes[best]["parents"]
    return backoff["abstain_label"]


def _distinct(items: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """Return the distinct items, and the place of each item among them."""
    place_of: dict[Any, int] = defaultdict(count().__next__)
    places = np.fromiter(map(place_of.__getitem__, items), np.int64, len(items))
    return list(place_of), places


def _allowed_cores() -> int:
    """Count the cores that the process's affinity and its container's quota allow."""
    n_cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        n_cores = len(os.sched_getaffinity(0))
    for files in _CPU_QUOTA_FILES:
        if all(os.access(file, os.R_OK) for file in files):
            quota, period = " ".join(Path(file).read_text() for file in files).split()
            if quota.isdecimal():  # No quota is written "max" or -1.
                n_cores = min(n_cores, math.ceil(int(quota) / int(period)))
    return n_cores


def disable_telemetry() -> None:
    """Keep onnxruntime from reporting to its makers. Call this before importing it."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def _as_cells(X: Any) -> np.ndarray:
    if hasattr(X, "column_names"):
        return np.column_stack([_as_cells(X[name]) for name in X.column_names])
    if hasattr(X, "to_pylist"):  # NumPy would put a category in Arrow's missing cells.
        X = X.to_pylist()
    return np.asarray(X, dtype=object)


def clean_text(text: str) -> str:
    """Return a text as valid Unicode, with Unix line ends and no space around it."""
    if not text.isascii():
        # Half an emoji, as left by cutting UTF-16 short, is not valid in a Rust
        # string. The round trip joins halves that meet, and replaces the others.
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.strip().replace("\r\n", "\n")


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


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Join the ranges that have these starts and lengths.

    >>> runs(np.array([7, 2]), np.array([2, 3]))
    array([7, 8, 2, 3, 4])
    """
    shifts = starts - (lengths.cumsum() - lengths)
    return np.repeat(shifts, lengths) + np.arange(lengths.sum())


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
        words, places = _distinct(" ".join(texts).split(" "))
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


def _read_folder(folder: Path) -> dict[str, bytes]:
    """Return the content of each of an export's files, if they are whole."""
    if (folder / PENDING).is_dir():
        folder = folder / PENDING
    try:
        content = (folder / SETTINGS).read_bytes()
        document = json.loads(content)
        version = document["format"]
        if version <= FORMAT_VERSION:
            files = model_files(folder, document["settings"])
            if document["checksums"] != checksums(document["settings"], files):
                raise ValueError("a file does not match its checksum")
            return files | {SETTINGS: content}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ValueError(
            f"{folder} is damaged, or hypclf.export_onnx did not write it "
            f"({type(error).__name__}: {error}). Copy it again, or export to a "
            "new folder."
        ) from error
    raise ValueError(
        f"{folder} is in format {version}, and this code reads formats up to "
        f"{FORMAT_VERSION}. Upgrade hypclf, or use the serving.py in that folder."
    )


def model_files(folder: Path, settings: dict[str, Any]) -> dict[str, bytes]:
    """Read the graphs and the tokenizer."""
    names = [GRAPH, TOKENIZER]
    if dict(settings).get("cascade"):
        names.append(SHALLOW_GRAPH)
    return {name: (folder / name).read_bytes() for name in names}


def checksums(settings: dict[str, Any], files: dict[str, bytes]) -> dict[str, str]:
    """Return the SHA-256 of the settings, and of each file."""
    contents = {"settings": json.dumps(settings, sort_keys=True).encode(), **files}
    return {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
