"""Which of a model's examples and known texts an exported folder holds."""

import numpy as np
import torch

from hypclf._model.answering import answerer_of
from hypclf._model.examples import index_examples, known_texts, present_rows
from hypclf._model.lookups import encoded_phrases
from hypclf._model.model import Model
from hypclf._model.prediction import Runtime, infer
from hypclf._model.rows import Rows
from hypclf._targets.targets import MultiLabelTargets
from hypclf.serving import ExampleIndex, KnownTexts, logit

from .parts import Parts

# A label counts as missed unless it leads by this many logits. Rounding, and int8's
# above all, could cost it a smaller margin.
_SAFE_MARGIN = {"float32": 0.1, "int8": 2.0}


def examples_to_export(
    parts: Parts, precision: str
) -> tuple[ExampleIndex, KnownTexts | None]:
    """Return the examples that vote or are cited, and the texts that need their label.

    Rows that are kept only for updates leave nothing but the digests of those texts.
    """
    model, runtime = parts.model, parts.classifier._placed()
    phrases = encoded_phrases(model, runtime)
    examples = index_examples(phrases, model.rows if model.rows_vote else None)
    if not (rows := present_rows(model)):
        return examples, known_texts(model, None)
    rows = rows.distinct()
    # What a cascade's copy or the n-grams make of a row depends on its text.
    if not (model.rows_vote or parts.cascade or model.blend):
        can_tell = np.flatnonzero(rows.has_vector & ~rows.is_carried)
        is_needed = np.ones(len(rows), dtype=bool)
        margins = _margins(model, rows[can_tell], runtime)
        is_needed[can_tell] = margins < _SAFE_MARGIN[precision]
        rows = rows[np.flatnonzero(is_needed)]
    return examples, known_texts(model, rows)


def _margins(model: Model, rows: Rows, runtime: Runtime) -> np.ndarray:
    """Return how far each row is from getting a wrong label, if it were not known."""
    answerer, margins = answerer_of(model), [np.empty(0)]
    start, runtime = 0, Runtime(runtime.device, torch.float32)
    for outputs in infer(model.network, rows.matrix(), runtime):
        answers = answerer(outputs["logits"].cpu().numpy(), np.empty(0))
        targets = rows.targets[start : start + len(answers.logits)]
        start += len(targets)
        if isinstance(targets, MultiLabelTargets):
            assert answers.margins is not None
            assert answerer.thresholds is not None
            # A known text's probabilities are put past their thresholds too.
            above = answers.logits - logit(answerer.thresholds.values)
            signs = 2 * targets.loss_input() - 1
            least = np.minimum(signs * answers.margins, signs * above)
            margins.append(np.nanmin(least, axis=1))
        else:
            allowed = targets.loss_input()
            own = np.where(allowed, answers.logits, -np.inf).max(axis=1)
            margins.append(own - np.where(allowed, -np.inf, answers.logits).max(axis=1))
    return np.concatenate(margins)
