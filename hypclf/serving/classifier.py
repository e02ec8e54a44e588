"""The classifier that answers from an exported folder."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tokenizers

from .answers import Answers, logit
from .arrays import distinct, find
from .example_file import read_answerer, read_examples
from .folder import (
    EXAMPLES,
    GRAPH,
    SETTINGS,
    SHALLOW_GRAPH,
    TOKENIZER,
    read_folder,
    settings_in,
)
from .graph import Graph, Outputs, allowed_cores
from .spelling import Speller
from .suggestions import suggest, suggestion_dicts
from .texts import Text, as_cells, clean_text, text_digests
from .tokens import RowTokenizer, Tokens
from .wrappers import climb, is_above, with_abstention

# The vote takes this many texts at a time.
_TEXTS_PER_VOTE = 256


class _Texts(NamedTuple):
    """Some texts as they were given, as they are read, and as tokens."""

    texts: list[Text]
    read: list[Text]
    tokens: Tokens

    def of_rows(self, rows: np.ndarray) -> _Texts:
        texts, read = ([some[row] for row in rows] for some in (self.texts, self.read))
        return _Texts(texts, read, self.tokens.of_rows(rows))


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
    label_titles_ : list of str or None
        The first phrase of each, or None for a label that has none. Folders of
        formats 1 and 2 have neither titles nor a hierarchy.
    hierarchy_ : list of tuple or None
        The hierarchy's (parent, child) pairs, where the model had one.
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
        self._settings = settings = settings_in(self._document)
        classes = settings["classes"]
        self.classes_ = np.array(
            classes, object if isinstance(classes[0], str) else None
        )
        self.label_names_ = settings["label_names"]
        self.label_titles_ = settings["titles"]
        edges = settings["hierarchy"]
        self.hierarchy_ = edges and [tuple(edge) for edge in edges]

        backend = tokenizers.Tokenizer.from_buffer(files[TOKENIZER])
        backend.encode_special_tokens = settings["split_special_tokens"]
        self._tokenizer = RowTokenizer(
            backend,
            settings["prompt"],
            settings["max_characters"],
            settings["fair_columns"],
        )
        words = settings["words"]
        self._speller = words and Speller(words, self._tokenizer.is_one_token)
        n_allowed = allowed_cores()
        n_threads = self._n_threads or n_allowed
        # The tokenizer's pool takes all the allowed cores, or is not used.
        self._parallel = n_threads >= n_allowed > 1
        common = n_threads, settings["pad_id"]
        self._examples, known = None, None
        n_outputs, width = len(classes), 0
        if (steps := settings["steps"]) is not None:
            self._examples, known = read_examples(files[EXAMPLES])
            n_outputs, width = self._examples.n_labels, steps["width"]
        self._answerer = read_answerer(settings, self._examples, known)
        self._graph = Graph(
            files[GRAPH], settings["batches"], *common, n_outputs, width
        )
        self._shallow = None
        if cascade := settings["cascade"]:
            batches = cascade["batches"]
            self._shallow = Graph(files[SHALLOW_GRAPH], batches, *common, len(classes))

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
        return self._for_each_row(X, self._labels)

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
        return self._for_each_row(X, lambda own: self._graph(own.tokens).scores)

    def suggest(self, X: Any, k: int = 3) -> list[dict[str, Any]]:
        """Give each text's likeliest labels, with the example behind each.

        Parameters
        ----------
        X : sequence of str, or table of str
            The texts, in the form that the estimator was fitted on.
        k : int, default=3
            How many labels to give for each text.

        Returns
        -------
        list of dict
            The lines of :func:`hypclf.inspection.nearest_examples`, in JSON's values:
            ``row``, ``label``, ``title``, ``proba``, ``example``, ``kind`` and
            ``similarity``. The last three are None for a label with no example.
        """
        if not isinstance(k, int | np.integer) or k < 1:
            raise ValueError(f"k should be a whole number of 1 or more; got {k!r}.")
        names = self.label_names_
        labels = self.classes_ if names is None else np.array(names, object)
        return suggestion_dicts(self._suggestions(X, k), labels)

    def _suggestions(self, X: Any, k: int) -> np.ndarray:
        if (examples := self._examples) is None:
            raise ValueError(
                f"{self._folder} is from an earlier release, and holds no examples. "
                "Export the model again."
            )

        def compute(own: _Texts) -> np.ndarray:
            outputs = self._graph(own.tokens)
            proba = self._probabilities(own, outputs)
            titles, remap = self.label_titles_, self._answerer.remap
            return suggest(proba, outputs.vectors, k, titles, examples, remap)

        return self._for_each_row(X, compute)

    def _for_each_row(
        self, X: Any, compute: Callable[[_Texts], np.ndarray]
    ) -> np.ndarray:
        """Compute a result for each distinct row, a chunk of them at a time."""
        rows, places = self._read_rows(X), None
        if self._settings["drops_repeats"]:
            rows, places = distinct(rows)
        results, is_truncated = [], False
        size = self._settings["texts_per_chunk"]
        for start in range(0, len(rows) or 1, size):
            chunk = rows[start : start + size]
            read = self._speller(chunk) if self._speller else chunk
            tokens = self._tokenizer(read, parallel=self._parallel)
            is_truncated |= bool(tokens.truncated.any())
            results.append(compute(_Texts(chunk, read, tokens)))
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

    def _probabilities(self, own: _Texts, outputs: Outputs | None = None) -> np.ndarray:
        """Return the probabilities. ``outputs`` are the full model's, if it has run."""
        if self._shallow is None:
            return self._full_proba(own, outputs or self._graph(own.tokens))
        proba = self._shallow(own.tokens).labels
        is_sure = is_above(proba, self._settings["cascade"]["threshold"])
        if (known := self._answerer.known) is not None:  # The copy knows no text.
            is_sure[find(self._digests(own.texts), known.digests)[0]] = False
        rest = np.flatnonzero(~is_sure)
        own = own.of_rows(rest)
        outputs = outputs and Outputs(*(output[rest] for output in outputs))
        proba[rest] = self._full_proba(own, outputs or self._graph(own.tokens))
        return proba

    def _full_proba(self, own: _Texts, outputs: Outputs) -> np.ndarray:
        if not self._answerer.has_steps:
            return outputs.labels
        return self._answers(own, outputs).proba()

    def _answers(self, own: _Texts, outputs: Outputs) -> Answers:
        """Take the steps that follow the graph, a run of texts at a time."""
        answerer = self._answerer
        if not answerer.has_steps:  # The graph has given probabilities.
            return answerer(logit(outputs.labels), outputs.vectors)

        def answer(start: int) -> Answers:
            part = slice(start, start + _TEXTS_PER_VOTE)
            digests = self._digests(own.texts[part]) if answerer.known else None
            return answerer(
                outputs.labels[part], outputs.vectors[part], own.read[part], digests
            )

        parts = list(map(answer, range(0, len(own.texts) or 1, _TEXTS_PER_VOTE)))
        margins = [x.margins for x in parts if x.margins is not None]
        logits = np.concatenate([x.logits for x in parts])
        return Answers(logits, np.concatenate(margins) if margins else None)

    def _digests(self, texts: list[Text]) -> np.ndarray:
        return text_digests(texts, ignores_case=self._tokenizer.ignores_case)

    def _labels(self, own: _Texts) -> np.ndarray:
        if self._settings["backoff"]:
            return self._nodes(own)
        if self._answerer.thresholds is not None:
            margins = self._answers(own, self._graph(own.tokens)).margins
            assert margins is not None
            return (margins > 0).astype(np.int64)
        proba = self._probabilities(own)
        codes = proba.argmax(axis=1)
        if selective := self._settings["selective"]:
            answers = with_abstention(self.classes_, selective["abstain_label"])
            is_sure = is_above(proba, selective["threshold"])
            return answers[np.where(is_sure, codes, -1)]
        return self.classes_[codes]

    def _nodes(self, own: _Texts) -> np.ndarray:
        """Give a back-off's answers."""
        backoff = self._settings["backoff"]
        outputs = None if backoff["reject_below"] is None else self._graph(own.tokens)
        proba = self._probabilities(own, outputs)
        answers = np.array(backoff["class_nodes"], object)[proba.argmax(axis=1)]
        for row in np.flatnonzero(~is_above(proba, backoff["threshold"])):
            answers[row] = climb(backoff, answers[row], proba[row])
        if outputs is not None:
            answers[outputs.scores < backoff["reject_below"]] = backoff["unknown_label"]
        return answers
