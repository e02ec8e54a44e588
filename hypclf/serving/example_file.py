"""How an exported folder holds its examples, and the steps that follow its graph."""

from __future__ import annotations

import io
import json
from typing import Any

import numpy as np

from .answers import Answerer, KnownTexts, Remap, Thresholds
from .arrays import Sets
from .examples import ExampleIndex
from .vote import Blend, Vote


def write_examples(examples: ExampleIndex, known: KnownTexts | None) -> bytes:
    """Return the content of the file, in NumPy's format for several arrays."""
    arrays: dict[str, Any] = {
        "vectors": examples.vectors,
        "label_starts": examples.labels.indptr,
        "labels": examples.labels.indices,
        "is_exact": examples.is_exact,
        "weights": examples.weights,
        "texts": np.frombuffer(json.dumps(examples.texts).encode(), np.uint8),
        "indices": examples.indices,
        "sizes": np.array([examples.n_phrases, examples.n_labels]),
    }
    if known is not None:
        arrays |= {
            "known_digests": known.digests,
            "set_starts": known.sets.indptr,
            "set_labels": known.sets.indices,
            "known_labels": known.labels,
            "known_unjudged": known.unjudged,
        }
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def read_examples(content: bytes) -> tuple[ExampleIndex, KnownTexts | None]:
    """Undo `write_examples`."""
    arrays = np.load(io.BytesIO(content), allow_pickle=False)
    texts = json.loads(arrays["texts"].tobytes())
    examples = ExampleIndex(
        arrays["vectors"],
        Sets(arrays["label_starts"], arrays["labels"]),
        arrays["is_exact"],
        arrays["weights"],
        [tuple(text) if isinstance(text, list) else text for text in texts],
        arrays["indices"],
        *arrays["sizes"].tolist(),
    )
    if "known_digests" not in arrays:
        return examples, None
    return examples, KnownTexts(
        arrays["known_digests"],
        Sets(arrays["set_starts"], arrays["set_labels"]),
        arrays["known_labels"],
        arrays["known_unjudged"],
    )


def read_answerer(
    settings: dict[str, Any], examples: ExampleIndex | None, known: KnownTexts | None
) -> Answerer:
    """Return the steps that follow a folder's graph."""
    steps = settings["steps"] or {"blend": None, "temperature": 1.0, "remap": None}
    vote = remap = None
    if steps["blend"] is not None and examples is not None:
        vote = Vote(examples, Blend(**steps["blend"]))
    if (saved := steps["remap"]) is not None:
        parts = Sets(np.array(saved["starts"]), np.array(saved["parts"]))
        remap = Remap(parts, _thresholds(saved))
    return Answerer(vote, steps["temperature"], remap, _thresholds(settings), known)


def _thresholds(settings: dict[str, Any]) -> Thresholds | None:
    if settings["thresholds"] is None:
        return None
    implied = np.array(settings["implied"], np.int64).reshape(-1, 2).T
    return Thresholds(
        np.array(settings["thresholds"]), implied, settings["at_least_one"]
    )
