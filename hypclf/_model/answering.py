"""The one way from inputs to a model's answers: the head, the vote, known texts."""

from collections.abc import Iterator

import numpy as np

from hypclf._label_model.vectors import Matrix
from hypclf._nn.tokens import TokenTable
from hypclf.serving import Answerer, Answers, ExampleIndex, Remap, Sets, Vote

from .decision import MultiLabelRule
from .examples import digests_of, index_examples, known_texts, narrowed, present_rows
from .model import Model
from .prediction import Inputs, Runtime, infer
from .reading import as_read


def answer(
    model: Model, inputs: Inputs, runtime: Runtime, encoded: Matrix | None = None
) -> Iterator[tuple[Answers, np.ndarray]]:
    """Yield the answers and the vectors of the rows in order, a chunk at a time.

    ``encoded`` has their vectors, if those are at hand. Bare tokens are no known text.
    """
    answerer, encoder = answerer_of(model), model.network.encoder
    can_be_known, start = not isinstance(inputs, TokenTable), 0
    read = as_read(model, inputs)  # A text is known by what was given, not by this.
    if encoded is None or (model.words is not None and read != inputs):
        encoded = read
    for outputs in infer(model.network, encoded, runtime):
        logits, vectors = (
            outputs[name].cpu().numpy() for name in ("logits", "vectors")
        )
        own = inputs[start : start + len(logits)]
        texts = read[start : start + len(logits)] if isinstance(own, list) else None
        start += len(logits)
        digests = digests_of(own, encoder) if answerer.known and can_be_known else None
        compared = narrowed(vectors) if answerer.vote else vectors
        yield answerer(logits, compared, texts, digests), vectors


def answerer_of(model: Model) -> Answerer:
    """Return the steps that follow the model's head."""
    if "known" not in model.derived:
        rows = present_rows(model)
        model.derived["known"] = known_texts(model, rows.distinct() if rows else None)
    return Answerer(
        vote=None if model.blend is None else Vote(voters_of(model), model.blend),
        temperature=model.rule.temperature,
        remap=_remap(model),
        thresholds=model.rule.tag_thresholds,
        known=model.derived["known"],
    )


def voters_of(model: Model) -> ExampleIndex:
    """Return the phrases, and the rows if they vote."""
    if "voters" not in model.derived:
        rows = model.rows if model.rows_vote else None
        model.derived["voters"] = index_examples(model.phrases, rows)
    return model.derived["voters"]


def _remap(model: Model) -> Remap | None:
    if model.remapping is None:
        return None
    parts, rule = model.lineage.tocsc(), model.rule
    thresholds = model.remapping.fitted_rule.tag_thresholds
    if isinstance(rule, MultiLabelRule) and thresholds is not None:
        carried = np.minimum.reduceat(
            thresholds.values[parts.indices], parts.indptr[:-1]
        )
        is_as_it_was = rule.at_least_one == thresholds.at_least_one
        if not (is_as_it_was and np.array_equal(rule.thresholds, carried)):
            thresholds = None
    return Remap(Sets(parts.indptr, parts.indices), thresholds)
