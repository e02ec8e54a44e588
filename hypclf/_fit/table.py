"""The table of rows that a fit is made from: those that were kept, and the new ones."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hypclf._model.answering import answer
from hypclf._model.examples import digests_of, relabelled, successors
from hypclf._model.model import Model
from hypclf._model.rows import N_EARLIER_CLASSES, NO_VECTOR, Role, Rows, is_weighty
from hypclf._nn.encoder import Encoder
from hypclf._targets.revise import fill_gaps
from hypclf._targets.split import strata
from hypclf._targets.targets import ClassTargets, MultiLabelTargets
from hypclf.serving import find

from .arguments import NO_GROUP, Call
from .context import FitContext

# Past this many rows, only a sample of the largest classes keeps its vectors.
MAX_VECTORS = 100_000


def join_rows(call: Call, earlier: Model | None, encoder: Encoder | None) -> Rows:
    """Return all the rows, in an order that does not depend on how they arrived."""
    rows = _new_rows(call, encoder, 0 if earlier is None else earlier.n_updates + 1)
    if earlier is not None:
        rows = _without_negligible_weights(rows, earlier)
    if earlier is not None and earlier.rows:
        lineage = earlier.lineage @ call.lineage
        rows = _replacing(
            relabelled(earlier.rows, earlier.fitted_labels, lineage), rows
        )
    targets = rows.targets
    keys = (
        targets.codes
        if isinstance(targets, ClassTargets)
        else targets.memberships.sum(1)
    )
    return rows[np.lexsort((rows.weights, keys, rows.digests))]


def _new_rows(call: Call, encoder: Encoder | None, update: int) -> Rows:
    given, n_rows = call.rows, len(call.rows)
    digests = digests_of(given.inputs, encoder)
    texts = np.full(n_rows, None)
    if encoder is None:
        slots, vectors = np.arange(n_rows), given.inputs
    else:
        texts = np.fromiter(given.inputs, object, n_rows)
        slots = np.full(n_rows, NO_VECTOR)
        vectors = np.empty((0, encoder.width), np.float16)
    targets = given.targets
    from_lists = isinstance(targets, MultiLabelTargets) and targets.from_lists
    return Rows(
        targets=targets.as_sets() if isinstance(targets, ClassTargets) else targets,
        digests=digests,
        groups=np.where(call.groups == NO_GROUP, digests, call.groups),
        weights=given.weights,
        texts=texts,
        is_list=np.full(n_rows, from_lists),
        updates=np.full(n_rows, update, np.int32),
        indices=call.indices,
        roles=np.full(n_rows, Role.NEW, np.int8),
        earlier_classes=np.full((n_rows, N_EARLIER_CLASSES), -1, np.int32),
        earlier_proba=np.zeros((n_rows, N_EARLIER_CLASSES), np.float32),
        is_carried=np.zeros(n_rows, dtype=bool),
        slots=slots,
        vectors=vectors,
    )


def _without_negligible_weights(new: Rows, earlier: Model) -> Rows:
    """Set to zero the weights that are nothing beside those of the earlier rows."""
    weights = [new.weights]
    if earlier.rows:
        weights.append(earlier.rows.weights)
    if (baseline := earlier.baseline) is not None:
        weights.append(np.full(baseline.n_rows, baseline.mean_weight, np.float32))
    counts = is_weighty(np.concatenate(weights))[: len(new)]
    return replace(new, weights=new.weights * counts)


def _replacing(kept: Rows, new: Rows) -> Rows:
    """Join the rows. The cells that a new row judges replace its text's others."""
    replaces = (new.weights > 0) & new.targets.is_labelled & (new.digests != 0)
    is_repeat = np.isin(new.digests, kept.digests) & (new.digests != 0)
    new = new[np.flatnonzero(replaces | ~is_repeat)]
    is_replaced = np.isin(kept.digests, new.digests[new.digests != 0])

    # The model has known such a text since it first came.
    known = kept[np.flatnonzero(is_replaced)].distinct()
    rows, places = find(new.digests, known.digests)
    new = replace(new, targets=fill_gaps(new.targets, rows, known.targets[places]))
    new.earlier_classes[rows] = known.earlier_classes[places]
    new.earlier_proba[rows] = known.earlier_proba[places]
    return kept[np.flatnonzero(~is_replaced)].concatenate(new)


def with_vectors(context: FitContext, rows: Rows, is_wanted: np.ndarray) -> Rows:
    """Encode those of some rows that have a text and no vector."""
    lacking = np.flatnonzero(is_wanted & rows.has_text & ~rows.has_vector)
    if not len(lacking):
        return rows
    vectors = context.encode(rows.texts[lacking].tolist(), are_rows=True)
    return rows.with_vectors(lacking, vectors)


def with_earlier_answers(context: FitContext, rows: Rows) -> Rows:
    """Record what the earlier model makes of each text that this update teaches it."""
    assert context.earlier is not None
    is_new = (rows.updates == context.n_updates) & rows.targets.is_labelled
    if context.earlier.rows:
        is_new &= ~np.isin(rows.digests, context.earlier.rows.distinct().digests)
    if not len(new := np.flatnonzero(is_new)):
        return rows
    classes, proba = rows.earlier_classes.copy(), rows.earlier_proba.copy()
    vectors = rows[new].matrix()
    inputs = vectors if context.encoder is None else rows.texts[new].tolist()
    n_classes, start = min(N_EARLIER_CLASSES, len(context.earlier.labels)), 0
    for answers, _ in answer(context.earlier, inputs, context.runtime, vectors):
        found = answers.proba()
        likeliest = np.argpartition(-found, n_classes - 1, axis=1)[:, :n_classes]
        own = new[start : start + len(found)]
        classes[own, :n_classes] = successors(context.call.lineage)[likeliest]
        proba[own, :n_classes] = np.take_along_axis(found, likeliest, axis=1)
        start += len(found)
    return replace(rows, earlier_classes=classes, earlier_proba=proba)


def in_sample(rows: Rows) -> np.ndarray:
    """Mark the rows that are to keep their vectors: in each class, the lowest digests.

    Every class keeps the same number, or all that it has.
    """
    if len(rows) <= MAX_VECTORS:
        return np.ones(len(rows), dtype=bool)
    classes = strata(rows.targets, np.arange(len(rows)))
    turns = pd.Series(classes).groupby(classes).cumcount().to_numpy()
    n_turns = np.searchsorted(np.bincount(turns).cumsum(), MAX_VECTORS, "right")
    return turns < max(n_turns, 1)


def thinned(rows: Rows) -> Rows:
    """Drop the vectors of the rows that are not in the sample. Their labels stay."""
    return replace(rows, slots=np.where(in_sample(rows), rows.slots, NO_VECTOR))


def raised_weights(rows: Rows) -> np.ndarray:
    """Return weights under which the rows with vectors stand for all of their class."""
    weights = rows.weights * rows.has_weight
    if rows.has_vector.all():
        return weights
    classes = strata(rows.targets, np.arange(len(rows)))
    totals, sampled = (np.bincount(classes, weights * x) for x in (1, rows.has_vector))
    factors = np.divide(totals, sampled, out=np.zeros(len(totals)), where=sampled > 0)
    return (weights * rows.has_vector * factors[classes]).astype(np.float32)
