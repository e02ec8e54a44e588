"""Predict from a folder that ``hypclf.export_onnx`` wrote.

This file needs only NumPy, onnxruntime and tokenizers, and every such folder has a copy
of it. The rules that turn texts into tokens are here too, and the estimators use them.
"""

from __future__ import annotations

import hashlib
import json
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tokenizers

__all__ = ["OnnxClassifier"]

FORMAT_VERSION = 2
SETTINGS, GRAPH, TOKENIZER = "classifier.json", "model.onnx", "tokenizer.json"
# A subfolder of this name is a whole, checked export that supersedes the files beside
# it. It is left when an export is killed while it moves its files into place.
PENDING = ".hypclf-next"
# Texts are tokenised this many at a time, and run in batches of about this many tokens.
_TEXTS_PER_CHUNK, _TOKENS_PER_BATCH = 2048, 512
# The tokenizer's results take many bytes for each token, even for one that is cut off,
# so it is given at most this many characters at a time.
_CHARACTERS_PER_CALL = 2**20
# Ids that no vocabulary has, which stand for the two segments of a pair.
_SEGMENT_MARKS = (2**32 - 2, 2**32 - 1)
# What a folder of format 1 does, where later ones have a setting.
_FORMAT_1_SETTINGS = {"fair_columns": False}

# One text, or the cells of a table's row.
Text = str | tuple[str, ...]
# The parts of each segment of a pair. Each part is cut on its own.
_Pair = tuple[list[str], list[str]]
_Items = TypeVar("_Items", str, list[int])


class OnnxClassifier:
    """A classifier that was exported. Threads can share one.

    Parameters
    ----------
    folder : str or path-like
        What ``hypclf.export_onnx`` wrote. No code in it is run.
    n_threads : int, default=None
        The threads that one call may use. By default, one for each core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The classes, or 0..K-1 for a multi-label model.
    label_names_ : list of str or None
        The name of each, where the model had names.
    """

    def __init__(self, folder: str | os.PathLike, *, n_threads: int | None = None):
        disable_telemetry()
        import onnxruntime  # Here, so that hypclf imports without its onnx extra.

        if not tokenizers.__version__.startswith("0."):
            raise ImportError(
                f"tokenizers {tokenizers.__version__} has another interface. Install "
                "the folder's requirements.txt, or run pip install 'tokenizers<1'."
            )
        folder = Path(folder).expanduser()
        if (folder / PENDING).is_dir():
            folder = folder / PENDING
        self._settings = settings = _read_settings(folder)
        classes = settings["classes"]
        self.classes_ = np.array(
            classes, object if isinstance(classes[0], str) else None
        )
        self.label_names_ = settings["label_names"]
        backend = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
        backend.encode_special_tokens = settings["split_special_tokens"]
        self._tokenizer = RowTokenizer(
            backend,
            settings["prompt"],
            settings["max_characters"],
            settings["fair_columns"],
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = n_threads or 0
        self._session = onnxruntime.InferenceSession(
            str(folder / GRAPH), options, providers=["CPUExecutionProvider"]
        )
        self._input_names = [node.name for node in self._session.get_inputs()]

    def predict(self, X: Any) -> np.ndarray:
        """Answer as the exported estimator does.

        Parameters
        ----------
        X : sequence of str, or table of str
            The texts, in the form that the estimator was fitted on.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            Classes, a back-off's nodes, or for a multi-label model a 0/1 matrix.
        """
        return np.concatenate([self._decide(*chunk) for chunk in self._run(X)])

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
        return np.concatenate([proba for proba, _ in self._run(X)])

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
        return np.concatenate([scores for _, scores in self._run(X)])

    def _run(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the probabilities and the scores of each chunk of rows, in order."""
        rows = self._read_rows(X)
        for start in range(0, len(rows), _TEXTS_PER_CHUNK):
            tokens = self._tokenizer(rows[start : start + _TEXTS_PER_CHUNK])
            if any(own.truncated for own in tokens):
                warnings.warn(
                    "Some texts were truncated to the model's limit.", stacklevel=3
                )
            proba = np.empty((len(tokens), len(self.classes_)), np.float32)
            scores = np.empty(len(tokens), np.float32)
            order = sorted(range(len(tokens)), key=lambda row: -len(tokens[row].ids))
            while order:
                size = max(1, _TOKENS_PER_BATCH // len(tokens[order[0]].ids))
                batch, order = order[:size], order[size:]
                feed = self._pad([tokens[row] for row in batch])
                proba[batch], scores[batch] = self._session.run(None, feed)
            yield proba, scores

    def _read_rows(self, X: Any) -> list[Text]:
        n_columns, names = self._settings["n_columns"], self._settings["column_names"]
        # Arrow and Hugging Face tables have column_names; pandas and polars, columns.
        given = getattr(X, "column_names", getattr(X, "columns", None))
        if names and given is not None and list(given) != names:
            raise ValueError(f"X should have the columns {names}; got {list(given)}.")
        cells = _as_cells(X)
        if (
            cells.ndim not in (1, 2)
            or not cells.size
            or cells.size != len(cells) * n_columns
        ):
            raise ValueError(
                f"X should be a list of one or more rows, each of {n_columns} text(s); "
                f"got a {type(X).__name__} of shape {cells.shape}."
            )
        rows: list[Text] = []
        for number, row in enumerate(cells.reshape(len(cells), -1).tolist()):
            if not all(isinstance(cell, str) for cell in row):
                raise ValueError(
                    f"X should hold only strings; row {number} is {row!r:.200}."
                )
            texts = tuple(map(clean_text, row))
            rows.append(texts if n_columns > 1 else texts[0])
        return rows

    def _pad(self, batch: list[Tokens]) -> dict[str, np.ndarray]:
        ids, mask, types = np.zeros((3, len(batch), len(batch[0].ids)), np.int64)
        ids[:] = self._settings["pad_id"]
        for row, tokens in enumerate(batch):
            own = row, slice(len(tokens.ids))
            ids[own], mask[own], types[own] = tokens.ids, 1, tokens.types
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        return {name: feed[name] for name in self._input_names}

    def _decide(self, proba: np.ndarray, scores: np.ndarray) -> np.ndarray:
        thresholds, backoff = self._settings["thresholds"], self._settings["backoff"]
        if backoff is not None:
            answers = (_climb(backoff, *row) for row in zip(proba, scores, strict=True))
            return np.fromiter(answers, dtype=object)
        if thresholds is None:
            return self.classes_[proba.argmax(axis=1)]
        flags = proba > thresholds
        if self._settings.get("at_least_one"):  # Format 1 has no such setting.
            rows = np.flatnonzero(~flags.any(axis=1))
            flags[rows, np.where(np.less(thresholds, 1), proba[rows], -1).argmax(1)] = (
                True
            )
        for label, ancestor in self._settings["implied"]:
            flags[:, ancestor] |= flags[:, label]
        return flags.astype(np.int64)


def _climb(backoff: dict[str, Any], proba: np.ndarray, score: float) -> Any:
    """Go up from the likeliest class, by likeliest parents, to a node that is sure."""
    if backoff["reject_below"] is not None and score < backoff["reject_below"]:
        return backoff["unknown_label"]
    nodes, options = backoff["nodes"], [backoff["class_nodes"][proba.argmax()]]
    while options:
        masses = [proba[nodes[name]["classes"]].sum(dtype=float) for name in options]
        best = options[int(np.argmax(masses))]
        if max(masses) > backoff["threshold"]:
            return best
        options = nodes[best]["parents"]
    return backoff["abstain_label"]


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


class Tokens(NamedTuple):
    """What an encoder is given of one text or row, and whether some was cut off."""

    ids: list[int]
    types: list[int]
    truncated: bool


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
        self._template = _pair_template(backend)

    def __call__(self, texts: Sequence[Text], *, parallel: bool = True) -> list[Tokens]:
        """Return the tokens of each. ``parallel`` allows a pool of threads."""
        singles = [text for text in texts if isinstance(text, str)]
        rows = [text for text in texts if not isinstance(text, str)]
        of_singles = self._tokenize_singles(singles, parallel)
        of_rows = self._tokenize_rows(rows, parallel)
        found = (next(of_singles if isinstance(t, str) else of_rows) for t in texts)
        # A tokenizer that adds no special tokens leaves an empty text with none.
        return [own if own.ids else Tokens([0], [0], own.truncated) for own in found]

    def _tokenize_singles(self, texts: list[str], parallel: bool) -> Iterator[Tokens]:
        texts = [self._prompt + text for text in texts]
        encodings = self._encode(texts, parallel, add_special_tokens=True)
        for text, encoding in zip(texts, encodings, strict=True):
            truncated = len(text) > self._max_characters or bool(encoding.overflowing)
            yield Tokens(encoding.ids, encoding.type_ids, truncated)

    def _tokenize_rows(
        self, rows: list[tuple[str, ...]], parallel: bool
    ) -> Iterator[Tokens]:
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

    def _tokenize_pairs(self, pairs: list[_Pair], parallel: bool) -> Iterator[Tokens]:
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
    ) -> Tokens:
        segments = dict(zip(_SEGMENT_MARKS, (first, second), strict=True))
        ids: list[int] = []
        types: list[int] = []
        for token, token_type in self._template:
            for part in segments.get(token, [[token]]):
                ids += part
                types += [token_type] * len(part)
        return Tokens(ids, types, truncated)

    def _encode(
        self, texts: list[str], parallel: bool, *, add_special_tokens: bool
    ) -> Iterator[tokenizers.Encoding]:
        clipped = [self._cut(text, self._max_characters) for text in texts]
        if not parallel:
            for text in clipped:
                yield self._backend.encode(text, add_special_tokens=add_special_tokens)
            return
        longest = max(map(len, clipped), default=0)
        size = max(1, _CHARACTERS_PER_CALL // (longest + 1))
        for start in range(0, len(clipped), size):
            yield from self._backend.encode_batch_fast(
                clipped[start : start + size], add_special_tokens=add_special_tokens
            )

    def _cut(self, items: _Items, count: int) -> _Items:
        """Keep ``count`` characters or tokens, by dropping the others at one end."""
        if len(items) <= count:
            return items
        if self._cuts_start:
            return items[len(items) - count :]
        return items[:count]


def _pair_template(backend: tokenizers.Tokenizer) -> list[tuple[int, int]]:
    """Return the ids and types of a pair, with one mark in place of each segment."""
    segments = []
    for token_type, mark in enumerate(_SEGMENT_MARKS):
        segment = tokenizers.Encoding.merge([])
        segment.pad(1, pad_id=mark, pad_type_id=token_type)
        segments.append(segment)
    pair = backend.post_process(segments[0], segments[1])
    return list(zip(pair.ids, pair.type_ids, strict=True))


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


def _read_settings(folder: Path) -> dict[str, Any]:
    try:
        document = json.loads((folder / SETTINGS).read_bytes())
        version = document["format"]
        if version <= FORMAT_VERSION:
            if document["checksums"] != checksums(folder, document["settings"]):
                raise ValueError("a file does not match its checksum")
            if version == 1:
                return _FORMAT_1_SETTINGS | document["settings"]
            return document["settings"]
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


def checksums(folder: Path, settings: dict[str, Any]) -> dict[str, str]:
    """Return the SHA-256 of the settings, the graph and the tokenizer."""
    digests = {
        "settings": hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    }
    for name in GRAPH, TOKENIZER:
        digests[name] = hashlib.sha256()
        with (folder / name).open("rb") as file:
            while block := file.read(2**20):
                digests[name].update(block)
    return {name: digest.hexdigest() for name, digest in digests.items()}
