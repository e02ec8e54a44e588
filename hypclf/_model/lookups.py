"""Look texts up among a model's examples: for reasons, and for honest calibration."""

from dataclasses import replace

import numpy as np

from hypclf._view.roles import EarlierAnswers
from hypclf.serving import ExampleIndex, find, suggest

from .answering import answer, answerer_of, voters_of
from .examples import digests_of, index_examples, narrowed, present_rows
from .model import Model
from .phrases import Phrases
from .prediction import Inputs, Runtime, encode_texts
from .rows import N_EARLIER_CLASSES


def nearest_examples(
    model: Model, inputs: Inputs, runtime: Runtime, k: int, proba: np.ndarray | None
) -> np.ndarray:
    """Return each text's ``k`` likeliest labels, with their nearest phrase or row.

    ``proba``, if given, ranks the labels in place of the model's own probabilities.
    """
    examples, remap = _all_examples(model, runtime), answerer_of(model).remap
    parts, start = [], 0
    for answers, vectors in answer(model, inputs, runtime):
        own = answers.proba() if proba is None else proba[start : start + len(vectors)]
        parts.append(suggest(own, narrowed(vectors), k, model.titles, examples, remap))
        start += len(vectors)
    return np.concatenate(parts)


def _all_examples(model: Model, runtime: Runtime) -> ExampleIndex:
    """Return the phrases and all the kept rows, whether or not they vote."""
    if model.blend is not None and (model.rows_vote or not model.rows):
        return voters_of(model)
    if "examples" not in model.derived:
        phrases = encoded_phrases(model, runtime)
        model.derived["examples"] = index_examples(phrases, model.rows)
    return model.derived["examples"]


def encoded_phrases(model: Model, runtime: Runtime) -> Phrases:
    """Return the phrases with vectors, which a file of an earlier format lacks."""
    encoder, runtime = model.network.encoder, replace(runtime, cache=None)
    if encoder is None or model.phrases.vectors is not None:
        return model.phrases
    return model.phrases.encoded(lambda texts: encode_texts(encoder, texts, runtime)[0])


def earlier_answers(model: Model, inputs: Inputs) -> EarlierAnswers:
    """Say which texts are kept with a label, and what was said of them before that."""
    rows = present_rows(model)
    assert rows is not None
    rows = rows[
        np.flatnonzero(rows.has_weight & rows.targets.is_labelled & (rows.digests != 0))
    ]
    rows = rows[rows.digests.argsort(stable=True)]
    digests = digests_of(inputs, model.network.encoder)
    texts, places = find(digests, rows.digests)
    shape = len(digests), N_EARLIER_CLASSES
    found = EarlierAnswers(
        np.zeros(len(digests), bool), np.full(shape, -1), np.zeros(shape)
    )
    found.is_kept[texts] = True
    found.classes[texts] = rows.earlier_classes[places]
    found.proba[texts] = rows.earlier_proba[places]
    return found
