"""The classifier that answers from an exported folder."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from .arrays import distinct
from .folder import (
    FORMAT_1_SETTINGS,
    GRAPH,
    SETTINGS,
    SHALLOW_GRAPH,
    TOKENIZER,
    read_folder,
)
from .graph import Graph, allowed_cores
from .texts import as_cells, clean_text
from .tokens import RowTokenizer, Tokens
from .wrappers import climb, is_above, with_abstention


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
        self._open(read_folder(self._folder))

    def __getstate__(self) -> dict[str, Any]:
        # The files travel, as a worker may not see the folder. They are read again
        # now, so that a model that is never pickled does not hold them in memory.
        files = self._files or read_folder(self._folder)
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
        earlier = FORMAT_1_SETTINGS if document["format"] == 1 else {}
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
        n_allowed = allowed_cores()
        n_threads = self._n_threads or n_allowed
        # The tokenizer's pool takes all the allowed cores, or is not used.
        self._parallel = n_threads >= n_allowed > 1
        common = n_threads, settings["pad_id"], len(classes)
        self._graph = Graph(files[GRAPH], settings["batches"], *common)
        self._shallow = None
        if cascade := settings["cascade"]:
            self._shallow = Graph(files[SHALLOW_GRAPH], cascade["batches"], *common)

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
            rows, places = distinct(rows)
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
        cells = as_cells(X)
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
            answers[row] = climb(backoff, answers[row], proba[row])
        if backoff["reject_below"] is not None:
            answers[scores < backoff["reject_below"]] = backoff["unknown_label"]
        return answers
