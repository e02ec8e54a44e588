"""What an exported folder's classifier.json says. hypclf.serving reads it."""

from typing import Any

import numpy as np

from hypclf._backoff import BackoffClassifier
from hypclf._labels.ancestor_paths import AncestorPaths
from hypclf._model.model import Model
from hypclf._model.reading import speller_of
from hypclf._view.view import CELLS_PER_CHUNK, view_of
from hypclf.serving import Answerer, Thresholds

from .parts import Parts

_MAX_TEXTS_PER_CHUNK = 16384
# A batch's values should stay in the processor's cache. With no layers they are few.
_TOKENS_PER_BATCH, _TOKENS_WITH_NO_LAYERS = 1024, 2048


def settings_of(parts: Parts, precision: str, steps: Answerer) -> dict[str, Any]:
    """Describe, in JSON's values, all that the graphs and the tokenizer do not."""
    model, selective, cascade = parts.model, parts.selective, parts.cascade
    rule, tokenizer, names = model.rule, parts.encoder.tokenizer, model.columns.names
    hierarchy = view_of(parts.backoff or parts.classifier).find_hierarchy()
    speller = speller_of(model)
    rows_in_memory = 1 + CELLS_PER_CHUNK // len(rule.classes_)
    settings = {
        "classes": rule.classes_.tolist(),
        "label_names": rule.labels.names,
        "titles": model.titles,
        "hierarchy": hierarchy and hierarchy.edges,
        **_threshold_settings(steps.thresholds),
        "steps": _step_settings(steps, parts.encoder.width),
        "backoff": parts.backoff and _backoff_settings(parts.backoff),
        "selective": None,
        "cascade": None,
        "n_columns": model.columns.count,
        "column_names": None if names is None else names.tolist(),
        "prompt": tokenizer.prompt,
        "max_characters": tokenizer.max_characters,
        "truncation_side": tokenizer.truncation_side,
        "split_special_tokens": tokenizer.split_special_tokens,
        "fair_columns": tokenizer.fair_columns,
        "words": speller and speller.words,
        "pad_id": parts.encoder.pad_id,
        "drops_repeats": True,
        "texts_per_chunk": min(_MAX_TEXTS_PER_CHUNK, rows_in_memory),
        "batches": _batches(model, precision),
    }
    if selective is not None:
        settings["selective"] = {
            "threshold": finite(selective.threshold_),
            "abstain_label": _plain("abstain_label", selective.abstain_label_),
        }
    if cascade is not None:
        settings["cascade"] = {
            "threshold": finite(cascade.threshold_),
            "batches": _batches(cascade.shallow_._model_, precision),
        }
    return settings


def _step_settings(steps: Answerer, width: int) -> dict[str, Any]:
    remap = steps.remap and {
        "starts": steps.remap.parts.indptr.tolist(),
        "parts": steps.remap.parts.indices.tolist(),
        **_threshold_settings(steps.remap.thresholds),
    }
    return {
        "width": width,
        "blend": steps.vote and steps.vote.blend._asdict(),
        # A graph that nothing follows applies the temperature itself.
        "temperature": steps.temperature if steps.has_steps else 1.0,
        "remap": remap,
    }


def _threshold_settings(thresholds: Thresholds | None) -> dict[str, Any]:
    if thresholds is None:
        return {"thresholds": None, "implied": [], "at_least_one": False}
    return {
        "thresholds": thresholds.values.tolist(),
        "implied": thresholds.implied.T.tolist(),
        "at_least_one": thresholds.at_least_one,
    }


def finite(threshold: float) -> float:
    """Replace infinity, which JSON lacks, by a number that no probability passes."""
    return min(threshold, 2.0)


def _batches(model: Model, precision: str) -> dict[str, Any]:
    assert model.network.encoder is not None
    if model.network.encoder.depth == 0:
        return {"tokens": _TOKENS_WITH_NO_LAYERS, "padded": True}
    return {"tokens": _TOKENS_PER_BATCH, "padded": precision == "float32"}


def _plain(name: str, label: Any) -> Any:
    if isinstance(label, np.generic):
        label = label.item()
    if not isinstance(label, str | int | float | None):
        raise TypeError(
            f"{name} is a {type(label).__name__}, which JSON cannot hold. Set it to a "
            "string, a number or None, and fit the wrapper again."
        )
    return label


def _backoff_settings(backoff: BackoffClassifier) -> dict[str, Any]:
    hierarchy = backoff.hierarchy_
    view = view_of(backoff)
    class_nodes = view.locate(view.classes, hierarchy)
    paths = AncestorPaths(hierarchy, class_nodes)
    names = [hierarchy.nodes[node] for node in paths.nodes]
    members = dict(zip(names, paths.below.T.tolil().rows, strict=True))
    return {
        "abstain_label": _plain("abstain_label", backoff.abstain_label_),
        "unknown_label": _plain("unknown_label", backoff.unknown_label_),
        "threshold": backoff.threshold_,
        "reject_below": backoff.reject_threshold_,
        "class_nodes": [hierarchy.nodes[node] for node in class_nodes],
        "nodes": {
            name: {
                "classes": classes,
                "parents": [up for up in hierarchy.parents(name) if up in members],
            }
            for name, classes in members.items()
        },
    }
