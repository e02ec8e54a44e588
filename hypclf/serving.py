"""Predict from a folder that ``hypclf.export_onnx`` wrote.

This file needs only NumPy, onnxruntime and tokenizers, and every such folder has a copy
of it. That is why it repeats a little of hypclf's own handling of texts.
"""

from __future__ import annotations

import hashlib
import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

__all__ = ["OnnxClassifier"]

FORMAT_VERSION = 1
SETTINGS, GRAPH, TOKENIZER = "classifier.json", "model.onnx", "tokenizer.json"
# A subfolder of this name is a whole, checked export that supersedes the files beside
# it. It is left when an export is killed while it moves its files into place.
PENDING = ".hypclf-next"
# Texts are tokenised this many at a time, and run in batches of about this many tokens.
_TEXTS_PER_CHUNK, _TOKENS_PER_BATCH = 2048, 512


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
        self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer.encode_special_tokens = settings["split_special_tokens"]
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
            tokens = self._tokenize(rows[start : start + _TEXTS_PER_CHUNK])
            proba = np.empty((len(tokens), len(self.classes_)), np.float32)
            scores = np.empty(len(tokens), np.float32)
            order = sorted(range(len(tokens)), key=lambda row: -len(tokens[row][0]))
            while order:
                size = max(1, _TOKENS_PER_BATCH // len(tokens[order[0]][0]))
                batch, order = order[:size], order[size:]
                feed = self._pad([tokens[row] for row in batch])
                proba[batch], scores[batch] = self._session.run(None, feed)
            yield proba, scores

    def _read_rows(self, X: Any) -> list[tuple[str, ...]]:
        """Return each row as one segment, or as the two of a pair."""
        n_columns, names = self._settings["n_columns"], self._settings["column_names"]
        given = getattr(X, "columns", None)
        if names and given is not None and list(given) != names:
            raise ValueError(f"X should have the columns {names}; got {list(given)}.")
        cells = np.asarray(X, dtype=object)
        if (
            cells.ndim not in (1, 2)
            or not cells.size
            or cells.size != len(cells) * n_columns
        ):
            raise ValueError(
                f"X should be a list of one or more rows, each of {n_columns} text(s); "
                f"got a {type(X).__name__} of shape {cells.shape}."
            )
        rows: list[tuple[str, ...]] = []
        for number, row in enumerate(cells.reshape(len(cells), -1).tolist()):
            if not all(isinstance(cell, str) for cell in row):
                raise ValueError(
                    f"X should hold only strings; row {number} is {row!r:.200}."
                )
            first, *others = map(_clean, row)
            rows.append((first, " ".join(filter(None, others))) if others else (first,))
        return rows

    def _tokenize(
        self, rows: list[tuple[str, ...]]
    ) -> list[tuple[list[int], list[int]]]:
        prompt, limit = self._settings["prompt"], self._settings["max_characters"]
        cuts_end = self._settings["truncation_side"] == "right"
        kept = slice(limit) if cuts_end else slice(-limit, None)
        inputs: list[Any] = [
            ((prompt + row[0])[kept], row[1][kept])
            if row[1:]
            else (prompt + row[0])[kept]
            for row in rows
        ]
        encodings = self._tokenizer.encode_batch_fast(inputs)
        if any(encoding.overflowing for encoding in encodings):
            warnings.warn(
                "Some texts were truncated to the model's limit.", stacklevel=4
            )
        return [
            (encoding.ids or [0], encoding.type_ids or [0]) for encoding in encodings
        ]

    def _pad(self, batch: list[tuple[list[int], list[int]]]) -> dict[str, np.ndarray]:
        ids, mask, types = np.zeros((3, len(batch), len(batch[0][0])), np.int64)
        ids[:] = self._settings["pad_id"]
        for row, (own_ids, own_types) in enumerate(batch):
            own = row, slice(len(own_ids))
            ids[own], mask[own], types[own] = own_ids, 1, own_types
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


def _clean(text: str) -> str:
    if not text.isascii():  # Half an emoji is not valid in the tokenizer's strings.
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.strip().replace("\r\n", "\n")


def _read_settings(folder: Path) -> dict[str, Any]:
    try:
        document = json.loads((folder / SETTINGS).read_bytes())
        version = document["format"]
        if version <= FORMAT_VERSION:
            if document["checksums"] != checksums(folder, document["settings"]):
                raise ValueError("a file does not match its checksum")
            return document["settings"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ValueError(
            f"{folder} is damaged, or hypclf.export_onnx did not write it "
            f"({type(error).__name__}: {error}). Copy or export it again."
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
