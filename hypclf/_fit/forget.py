"""Take rows out of a model: some of them altogether, or all into the statistics."""

from dataclasses import replace

import numpy as np

from hypclf._inputs.tables import show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._model.baseline import Baseline
from hypclf._model.examples import digests_of
from hypclf._model.model import Model
from hypclf._model.phrases import Phrases
from hypclf._model.prediction import Inputs
from hypclf._model.rows import Rows
from hypclf._parameters import TextParameters
from hypclf.serving import find

from .arguments import Call, Keep, read_call
from .row_statistics import statistics_of_all, usual_weight, with_statistics
from .words import without_words_of


def without_texts(model: Model, inputs: Inputs) -> Model:
    """Return the model with these texts out of its table. It is yet to be refitted."""
    if model.rows is None:
        raise ValueError(
            "The model has kept no rows, so it cannot forget a text. Fit it again "
            "without that text, with warm_start=True or keep_rows to keep the others."
        )
    digests = digests_of(inputs, model.network.encoder)
    if len(strange := np.flatnonzero(~np.isin(digests, model.rows.digests))):
        raise ValueError(
            f"X has {len(strange):,} text(s) that the model has not kept, in the rows "
            f"{show_some(strange.tolist())} (counting from 0). Nothing was forgotten. "
            "Pass each text as fit was given it."
        )
    rows = model.rows[np.flatnonzero(~np.isin(model.rows.digests, digests))]
    words = without_words_of(model, inputs, digests)
    return replace(model, rows=rows.compact(), words=words)


def refit_call(
    params: TextParameters,
    hierarchy: LabelHierarchy | None,
    before: Model,
    after: Model,
) -> Call:
    """Return a call with no rows, which drops any label that only those texts had."""
    assert before.rows is not None
    labels = before.labels
    is_lost = (before.label_counts > 0) & (after.label_counts == 0)
    is_lost &= not params._classes_are_given
    is_lost &= not labels.multilabel or before.rows.is_list.all()
    if np.sum(~is_lost) < 2 or (params._precomputed and not after.n_labelled_rows):
        raise ValueError(
            "Without those texts the model would have fewer than two labels, so "
            "nothing was forgotten. Delete the model, or give it other rows first."
        )
    lost = {labels.keys[label]: None for label in np.flatnonzero(is_lost)}
    call = read_call(params, hierarchy, before, [], [], crosswalk=lost or None)
    # No label was retired, and the model keeps of its rows what it did.
    past = {
        name: getattr(labels, name) for name in ("retired", "crosswalk_fingerprint")
    }
    keep = Keep.TEXTS if before.rows.has_text.any() else Keep.VECTORS
    return replace(
        call,
        labels=replace(call.labels, **past),
        keep=keep if before.rows_vote else Keep.FOR_UPDATES,
        may_remap=False,
    )


def summarise_rows(model: Model) -> Model:
    """Move every kept row into the statistics. The head stays as it is."""
    rows = model.rows
    vote = None if model.rows_vote and not model.lists_phrases else model.blend
    model = replace(
        model, rows=None, rows_vote=False, blend=vote if rows else model.blend
    )
    if not rows or not rows.has_weight.any():
        return model

    head, phrases = model.network.head, model.phrases
    folded = Baseline.of_head(head, model.fitted_fingerprints)
    earlier = with_statistics(head, model.baseline or folded, rows)
    labelled = rows[np.flatnonzero(rows.has_weight & rows.targets.is_labelled)]
    counts = earlier.label_counts + labelled.targets.memberships.sum(axis=0)
    # A label with no rows is placed afresh at each update, unless it was trained.
    is_trained = counts > 0
    if model.baseline is not None or head.correction is None or not is_trained.any():
        is_trained |= earlier.has_trained_source
    baseline = replace(
        folded,
        is_trained=is_trained,
        counts=counts,
        n_rows=earlier.n_rows + len(labelled),
        mean_weight=usual_weight(earlier, rows),
        statistics=statistics_of_all(head, earlier, rows),
        n_fine_tuned=earlier.n_fine_tuned,
    )
    if phrases.vectors is not None:
        is_overruled = phrases.is_overruled | _overruled(model, phrases, rows)
        phrases = replace(phrases, is_overruled=is_overruled)
    return replace(model, baseline=baseline, phrases=phrases)


def _overruled(model: Model, phrases: Phrases, rows: Rows) -> np.ndarray:
    """Mark the phrases whose text a row has, without their label."""
    rows = rows.distinct()
    digests = digests_of(phrases.texts, model.network.encoder)
    found, places = find(digests, rows.digests)
    is_overruled = np.zeros(len(phrases), dtype=bool)
    for phrase, row in zip(found, places, strict=True):
        cells = rows.targets[row : row + 1].loss_input()
        is_overruled[phrase] = cells[0, phrases.labels[phrase]] == 0
    return is_overruled
