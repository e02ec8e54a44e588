"""A folder that serves a classifier without torch."""

import json
import os
import shutil
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hypclf import serving
from hypclf._backoff import BackoffClassifier
from hypclf._inputs.texts import read_texts
from hypclf._labels.ancestor_paths import AncestorPaths
from hypclf._model.model import Model
from hypclf._nn.encoder import Encoder
from hypclf._sklearn import StrOptions, validate_params
from hypclf._view.view import view_of

from .folders import find_classifier, staged
from .graph import write_graph

_TOLERANCE = 1e-4
_N_LABELS_TO_CHECK = 64


@validate_params(
    {"folder": [str, os.PathLike], "precision": [StrOptions({"float32", "int8"})]},
    prefer_skip_nested_validation=True,
)
def export_onnx(
    estimator: Any,
    folder: str | os.PathLike,
    *,
    precision: str = "float32",
    X_check: Any = None,
) -> dict[str, float]:
    """Write a folder that predicts with NumPy, onnxruntime and tokenizers alone.

    It needs the ``onnx`` extra. What was written is run beside the estimator before it
    is put in place, so a failed export leaves an earlier one whole.

    Parameters
    ----------
    estimator : estimator
        A fitted ``HypEmoClassifier`` or ``GroupedBertClassifier``, or a
        ``BackoffClassifier`` around one.
    folder : str or path-like
        A new folder, or an earlier export.
    precision : {"float32", "int8"}, default="float32"
        ``"int8"`` is faster and a quarter of the size, and changes a few answers.
    X_check : sequence of str, or table of str, default=None
        The texts to compare on. By default, the labels' names and a few odd texts.
        For ``"int8"``, pass some hundreds of real ones.

    Returns
    -------
    dict
        ``agreement``, the share of texts with the same answer, and ``max_difference``,
        the largest in any probability.

    Raises
    ------
    ValueError
        If the model cannot be exported, or if float32 differs by more than 1e-4.

    See Also
    --------
    hypclf.serving.OnnxClassifier : Predict from the folder.
    """
    classifier, encoder, backoff = find_classifier(estimator)
    if absent := [m for m in ("onnx", "onnxruntime", "onnxscript") if not find_spec(m)]:
        raise ImportError(
            f"export_onnx needs hypclf's `onnx` extra: pip install {' '.join(absent)}"
        )
    serving.disable_telemetry()
    model = classifier._model_
    settings = _settings(model, encoder, backoff)
    X = _own_texts(model, encoder) if X_check is None else X_check
    model.columns.check(read_texts(X, "X_check")[1], "X_check")

    with staged(folder, serving.SETTINGS) as draft:
        write_graph(model, encoder, draft / serving.GRAPH, precision)
        (draft / serving.TOKENIZER).write_bytes(encoder.tokenizer.to_json().encode())
        document = {
            "format": serving.FORMAT_VERSION,
            "settings": settings,
            "checksums": serving.checksums(draft, settings),
        }
        (draft / serving.SETTINGS).write_text(json.dumps(document, indent=1))
        (draft / "requirements.txt").write_text(_requirements())
        shutil.copyfile(serving.__file__, draft / "serving.py")
        return _compare(draft, classifier, backoff, X, exact=precision == "float32")


def _settings(
    model: Model, encoder: Encoder, backoff: BackoffClassifier | None
) -> dict[str, Any]:
    rule, tokenizer, names = model.rule, encoder.tokenizer, model.columns.names
    thresholds = rule.thresholds
    if thresholds is not None:  # A user may have assigned one number.
        thresholds = np.broadcast_to(thresholds, rule.classes_.shape).tolist()
    return {
        "classes": rule.classes_.tolist(),
        "label_names": rule.labels.names,
        "thresholds": thresholds,
        "implied": [] if rule.implied is None else rule.implied.T.tolist(),
        "at_least_one": rule.at_least_one,
        "backoff": backoff and _backoff_settings(backoff),
        "n_columns": model.columns.count,
        "column_names": None if names is None else names.tolist(),
        "prompt": tokenizer.prompt,
        "max_characters": tokenizer.max_characters,
        "truncation_side": tokenizer.truncation_side,
        "split_special_tokens": tokenizer.split_special_tokens,
        "fair_columns": tokenizer.fair_columns,
        "pad_id": encoder.pad_id,
    }


def _backoff_settings(backoff: BackoffClassifier) -> dict[str, Any]:
    answers = {
        "abstain_label": backoff.abstain_label_,
        "unknown_label": backoff.unknown_label_,
    }
    for name, value in answers.items():
        if not isinstance(value, str | int | float | None):
            raise TypeError(
                f"{name} is a {type(value).__name__}, which JSON cannot hold. Set it "
                "to a string, a number or None, and fit the back-off again."
            )
    hierarchy = backoff.hierarchy_
    view = view_of(backoff)
    class_nodes = view.locate(view.classes, hierarchy)
    paths = AncestorPaths(hierarchy, class_nodes)
    names = [hierarchy.nodes[node] for node in paths.nodes]
    members = dict(zip(names, paths.below.T.tolil().rows, strict=True))
    return {
        **answers,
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


def _own_texts(model: Model, encoder: Encoder) -> pd.DataFrame:
    """Return texts of many lengths, with an empty one and one that is cut short."""
    names = (model.labels.phrases(None) or ["a text"])[:_N_LABELS_TO_CHECK]
    long = "one more word " * min(encoder.tokenizer.max_length, 200)
    texts = [*names, " and ".join(names[:5]), "", "Déjà vu? 😀", long]
    count = model.columns.count
    return pd.DataFrame([[text] * count for text in texts], columns=model.columns.names)


def _requirements() -> str:
    import onnxruntime
    import tokenizers

    # These are what the folder was checked with. tokenizers 1.0 has another interface.
    return (
        "numpy>=1.23\n"
        f"onnxruntime>={onnxruntime.__version__},<2\n"
        f"tokenizers>={tokenizers.__version__},<1\n"
    )


def _compare(
    folder: Path, classifier: Any, backoff: Any, X: Any, *, exact: bool
) -> dict[str, float]:
    reference = object.__new__(type(classifier))
    vars(reference).update(vars(classifier), inference_precision="float32", memory=None)
    with warnings.catch_warnings(action="ignore"):  # of the odd texts
        try:
            served = serving.OnnxClassifier(folder)
            proba, answers = served.predict_proba(X), served.predict(X)
        except Exception as error:  # onnxruntime's errors share no base class.
            raise ValueError(f"The exported graph does not run: {error}") from error
        difference = float(np.abs(proba - reference.predict_proba(X)).max())
        expected = (backoff or reference).predict(X)
    if not difference <= (_TOLERANCE if exact else 1):
        raise ValueError(
            f"The exported graph's probabilities differ from the estimator's by "
            f"{difference:.2g}, so nothing was written. This encoder does not survive "
            "the export; serve it with hypclf.load."
        )
    same = (answers == expected).reshape(len(answers), -1).all(axis=1)
    return {"agreement": float(same.mean()), "max_difference": difference}
