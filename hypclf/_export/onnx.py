"""A folder that serves a classifier without torch."""

import copy
import json
import math
import os
import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from hypclf import serving
from hypclf._inputs.texts import read_texts
from hypclf._model.answering import answerer_of
from hypclf._nn.devices import full_float32
from hypclf._selective import SelectiveClassifier, certify
from hypclf._sklearn import StrOptions, num_samples, validate_params
from hypclf._targets.split import find_groups, read_groups
from hypclf._view.view import view_of
from hypclf._wrappers.calibration import Calibration, held_out_rows
from hypclf._wrappers.risk import certified_threshold

from .examples import examples_to_export
from .folders import staged
from .graph import write_graph
from .layouts import copy_serving_code
from .parts import Parts, find_parts
from .settings import finite, settings_of

_TOLERANCE, _LEAST_AGREEMENT = 1e-4, 0.9
# The same rows give a threshold within this of the last, in other batches or elsewhere.
_THRESHOLD_TOLERANCE = 1e-3
_N_LABELS_TO_CHECK = 64
# The oldest versions that serve a folder. tokenizers 1.0 has another interface.
_REQUIREMENTS = "numpy>=1.23\nonnxruntime>=1.19,<2\ntokenizers>=0.20,<1\n"


class _Run(NamedTuple):
    """What a model gives for the texts that check an export."""

    proba: np.ndarray
    answers: np.ndarray

    def abstaining(self, threshold: float) -> Self:
        """Answer as a selective classifier does: a class's position, or else -1."""
        is_sure = serving.is_above(self.proba, threshold)
        return self._replace(answers=np.where(is_sure, self.proba.argmax(axis=1), -1))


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
    y_check: Any = None,
    groups_check: Any = None,
) -> dict[str, float]:
    """Write a folder that predicts with NumPy, onnxruntime and tokenizers alone.

    It needs the ``onnx`` extra. What was written is run beside the estimator before it
    is put in place, so a failed export leaves an earlier one whole.

    Parameters
    ----------
    estimator : estimator
        A fitted ``HypEmoClassifier`` or ``GroupedBertClassifier``, alone or in a
        ``BackoffClassifier``, ``SelectiveClassifier`` or ``CascadeClassifier``.
    folder : str or path-like
        A new folder, or an earlier export.
    precision : {"float32", "int8"}, default="float32"
        ``"int8"`` is faster and a quarter of the size, and changes a few answers.
    X_check : sequence of str, or table of str, default=None
        The texts to compare on. By default, the labels' names and a few odd texts.
        For ``"int8"``, pass some hundreds of real ones. A model from names alone is
        exported for the columns that these have.
    y_check : array-like of shape (n_samples,), default=None
        Their classes, on which a ``SelectiveClassifier`` in ``"int8"`` is calibrated
        again. Pass the rows that calibrated it. No other export uses them.
    groups_check : array-like of shape (n_samples,), default=None
        Their groups, if the ``SelectiveClassifier`` was fitted with ``groups``.

    Returns
    -------
    dict
        ``agreement``, the share of texts with the same answer, and ``max_difference``,
        the largest in any probability. Both are NaN for ``"int8"`` with no `X_check`.
        An export that was calibrated again also gives its ``answer_rate``.

    Raises
    ------
    ValueError
        If the model cannot be exported, if float32 differs by more than 1e-4, or if
        int8 changes more than a tenth of the answers on `X_check`. Also if a
        ``SelectiveClassifier`` would be less strict for lack of `groups_check`.

    See Also
    --------
    hypclf.serving.OnnxClassifier : Predict from the folder.
    """
    parts = find_parts(estimator)
    if absent := [m for m in ("onnx", "onnxruntime", "onnxscript") if not find_spec(m)]:
        raise ImportError(
            f"export_onnx needs hypclf's `onnx` extra: pip install {' '.join(absent)}"
        )
    serving.disable_telemetry()
    X = _own_texts(parts) if X_check is None else X_check
    parts = _with_columns_of(X, parts)
    examples, known = examples_to_export(parts, precision)
    steps = answerer_of(parts.model)._replace(known=known)
    settings = settings_of(parts, precision, steps)
    rows = None
    if parts.selective is not None and precision == "int8":
        rows = _calibration_rows(parts.selective, X_check, y_check, groups_check)

    with staged(folder, serving.SETTINGS) as draft:
        _write_files(parts, draft, precision, gives_logits=steps.has_steps)
        (draft / serving.EXAMPLES).write_bytes(serving.write_examples(examples, known))
        served = _with_settings(draft, settings)
        found, expected = _run_both(served, parts, X)
        report = _compare(found, expected)
        if precision == "float32":
            _check_exact(report)
        elif X_check is None:  # Made-up texts say nothing of how often int8 differs.
            return dict.fromkeys(report, math.nan)
        else:
            _check_near(report)
        if parts.selective is None or rows is None:
            return report

        # The view's core still says which of the rows the model has learned.
        threshold, answer_rate = certify(
            replace(rows, view=replace(rows.view, estimator=served)),
            parts.selective.max_error_,
            parts.selective.confidence_,
        )
        settings["selective"]["threshold"] = finite(threshold)
        _with_settings(draft, settings)
        report = _compare(found.abstaining(threshold), expected)
        return report | {"answer_rate": answer_rate}


def _with_columns_of(X: Any, parts: Parts) -> Parts:
    """Check the columns of X. A model that takes any is exported for those."""
    columns = read_texts(X, "X_check")[1]
    if not parts.model.takes_any_columns:
        parts.model.columns.check(columns, "X_check")
        return parts
    model = replace(parts.model, columns=columns)
    return replace(parts, classifier=parts.classifier._with(_model_=model))


def _calibration_rows(
    selective: SelectiveClassifier, X: Any, y: Any, groups: Any
) -> Calibration:
    if X is None or y is None:
        raise ValueError(
            "int8 changes some answers, so a SelectiveClassifier must be calibrated "
            "again on what is written. Pass rows that the model did not train on as "
            "X_check and y_check, or export in float32."
        )
    given = read_groups(groups, num_samples(X))
    rows = held_out_rows(view_of(selective.estimator_), X, y, find_groups(X, given))
    if groups is None:
        _refuse_lost_groups(selective, rows)
    return rows


def _refuse_lost_groups(selective: SelectiveClassifier, rows: Calibration) -> None:
    """Refuse rows that, before any rounding, certify more than those of `fit` did.

    The classifier keeps no record of its groups, but that is the sign of their absence.
    """
    threshold = certified_threshold(
        rows.error_curve(), selective.max_error_, selective.confidence_
    )
    if threshold < selective.threshold_ - _THRESHOLD_TOLERANCE:
        raise ValueError(
            f"X_check and y_check certify a threshold of {threshold:.3g}, where fit "
            f"found {selective.threshold_:.3g}, so the export could promise less than "
            "the SelectiveClassifier does. If fit was given groups, pass those of "
            "these rows as groups_check. If each row stands alone, pass "
            "groups_check=range(len(X_check))."
        )


def _own_texts(parts: Parts) -> pd.DataFrame:
    """Return texts of many lengths, with an empty one and one that is cut short."""
    names = (parts.model.labels.titles(None) or ["a text"])[:_N_LABELS_TO_CHECK]
    long = "one more word " * min(parts.encoder.tokenizer.max_length, 200)
    texts = [*names, " and ".join(names[:5]), "", "Déjà vu? 😀", long]
    columns = parts.model.columns
    rows = [[text] * columns.count for text in texts]
    return pd.DataFrame(rows, columns=columns.names)


def _write_files(
    parts: Parts, draft: Path, precision: str, *, gives_logits: bool
) -> None:
    first = "logits" if gives_logits else "probabilities"
    outputs = [first, "score_samples", "vectors"]
    write_graph(parts.model, draft / serving.GRAPH, precision, outputs)
    if parts.cascade is not None:
        shallow = parts.cascade.shallow_._model_
        write_graph(
            shallow,
            draft / serving.SHALLOW_GRAPH,
            precision,
            ["probabilities", "score_samples"],
        )
    (draft / serving.TOKENIZER).write_bytes(parts.encoder.tokenizer.to_json().encode())
    (draft / "requirements.txt").write_text(_REQUIREMENTS)
    copy_serving_code(draft)


def _with_settings(draft: Path, settings: dict[str, Any]) -> serving.OnnxClassifier:
    """Complete the folder, and open it."""
    document = {
        "format": serving.FORMAT_VERSION,
        "settings": settings,
        "checksums": serving.checksums(settings, serving.model_files(draft, settings)),
    }
    (draft / serving.SETTINGS).write_text(json.dumps(document, indent=1))
    try:
        return serving.OnnxClassifier(draft)
    except Exception as error:  # onnxruntime's errors share no base class.
        raise ValueError(f"The exported graph does not load: {error}") from error


def _run_both(
    served: serving.OnnxClassifier, parts: Parts, X: Any
) -> tuple[_Run, _Run]:
    """Run the folder, and then the estimator."""
    with warnings.catch_warnings(action="ignore"):  # of the odd texts
        try:
            found = _run(served, parts, X)
        except Exception as error:
            raise ValueError(f"The exported graph does not run: {error}") from error
        with full_float32():
            return found, _run(_in_float32(parts), parts, X)


def _run(model: Any, parts: Parts, X: Any) -> _Run:
    """Encode the texts a second time only where the probabilities do not decide."""
    proba = model.predict_proba(X)
    if parts.backoff is not None or parts.model.labels.multilabel:
        return _Run(proba, model.predict(X))
    run = _Run(proba, proba.argmax(axis=1))
    return run.abstaining(parts.selective.threshold_) if parts.selective else run


def _compare(found: _Run, expected: _Run) -> dict[str, float]:
    difference = float(np.abs(found.proba - expected.proba).max())
    if math.isnan(difference):
        raise ValueError("The exported graph gives NaN, so nothing was written.")
    same = (found.answers == expected.answers).reshape(len(found.proba), -1).all(axis=1)
    return {"agreement": float(same.mean()), "max_difference": difference}


def _in_float32(parts: Parts) -> Any:
    """Return the estimator as it answers in float32, whatever it is set to."""
    estimator: Any = parts.classifier._with(inference_precision="float32", memory=None)
    for wrapper in parts.cascade, parts.backoff, parts.selective:
        if wrapper is not None:
            inner, estimator = estimator, copy.copy(wrapper)
            estimator.estimator_ = inner
    return estimator


def _check_exact(report: dict[str, float]) -> None:
    if report["max_difference"] > _TOLERANCE:
        raise ValueError(
            f"The exported graph's probabilities differ from the estimator's by "
            f"{report['max_difference']:.2g}, so nothing was written. This encoder "
            "does not survive the export; serve it with hypclf.load."
        )


def _check_near(report: dict[str, float]) -> None:
    if report["agreement"] < _LEAST_AGREEMENT:
        raise ValueError(
            f"In int8 only {report['agreement']:.0%} of the answers on X_check stay "
            "the same, so nothing was written. Export in float32."
        )
