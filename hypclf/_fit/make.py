"""From checked arguments to a fitted model.

The new rows join any that were kept, and the model is made from that table in one of
four modes. A first fit fine-tunes the encoder, or trains a head alone. An update does
the same if it has what that takes, and otherwise corrects the trained head for all the
rows since. A crosswalk with no rows only remaps the answers.
"""

from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from hypclf._label_model.folds import Fold
from hypclf._model.baseline import Baseline
from hypclf._model.model import Model
from hypclf._model.phrases import Phrases
from hypclf._model.reading import warn_of_other_languages
from hypclf._model.rows import Role, Rows
from hypclf._nn.devices import explain_out_of_memory, isolated
from hypclf._parameters import TextParameters
from hypclf._targets.weights import label_weights

from . import table
from .arguments import Call, Keep
from .blend import with_blend
from .calibrate import check_threshold, first_rule, kept_if_tuned_on_x_val
from .context import FitContext, Mode, no_ancestors
from .encoders import encoder_to_start_from, encoder_to_use
from .forget import summarise_rows
from .method import Method
from .mode import choose_mode
from .remap import carried_baseline, remap
from .train import train
from .update import correct_earlier_head
from .words import with_validation_corrected, words_of_table


def make_model(
    params: TextParameters,
    call: Call,
    method: Method,
    earlier: Model | None,
    seed: int,
    checkpoint_stem: Path | None,
    X_y: tuple[Any, Any],
) -> Model:
    """Return the fitted model. The earlier one, if any, is left as it is."""
    check_threshold(params.threshold, call.labels)
    device = params._training_device()
    if earlier is not None:
        earlier = _with_baseline_if_tags_split(earlier, call)
    with explain_out_of_memory(), isolated(seed, device):
        encoder, name = encoder_to_start_from(params, call, earlier, device)
    if earlier is not None and name != earlier.encoder_name:  # It had no rows to lose.
        earlier, call = None, replace(call, lineage=call.lineage[:0])

    rows = table.join_rows(call, earlier, encoder)
    baseline = None if earlier is None else carried_baseline(earlier, call)
    mode = choose_mode(params, call, earlier, baseline, rows)
    words = words_of_table(params, mode, earlier, rows)
    if earlier is not None and params.verbose > 1:
        tqdm.write(f"{mode.value}, with {len(rows):,} rows in the table.")

    # The seed is set again, so that it does not matter whether an encoder was loaded.
    with explain_out_of_memory(), isolated(seed, device):
        encoder, fingerprint = encoder_to_use(params, mode, encoder, earlier)
        context = FitContext(
            params=params,
            call=call,
            method=method,
            mode=mode,
            earlier=earlier,
            encoder=encoder,
            runtime=params._runtime(device, fingerprint),
            seed=seed,
            phrases=_still_overruled(
                method.with_inherited_phrases(call.phrases), earlier
            ),
            ancestors=method.ancestors() or no_ancestors(len(call.labels)),
            class_weights=_class_weights(params, call, rows, baseline),
            checkpoint_stem=checkpoint_stem,
            X_y=X_y,
        )
        context = with_validation_corrected(context, words)
        if mode is Mode.REMAP:
            model = remap(context, rows)
        else:
            model = _fit_to_table(context, rows, baseline)
    model = replace(model, encoder_name=name, words=words, fingerprint=fingerprint)
    model = replace(model, seed=seed, n_updates=context.n_updates)
    warn_of_other_languages(model, call.rows.inputs)
    return model


def _fit_to_table(context: FitContext, rows: Rows, baseline: Baseline | None) -> Model:
    keep = context.call.keep
    if context.earlier is not None:
        rows = _with_new_rows_read(context, rows)
    elif context.mode is Mode.TRAIN_HEAD:
        is_wanted = table.in_sample(rows) | (keep is Keep.NOTHING)
        rows = table.with_vectors(context, rows, is_wanted)
    if keep is not Keep.NOTHING:
        rows = table.thinned(rows)

    rule = first_rule(context, rows, baseline)
    folds: list[Fold] = []
    if context.mode is Mode.CORRECT:
        assert baseline is not None
        context = context.with_encoded_phrases()
        model = correct_earlier_head(context, rule, rows, baseline)
    else:
        model, folds = train(context, rule, rows, baseline)
    model = replace(model, rule=kept_if_tuned_on_x_val(context, model.rule))

    if model.rows is not None and keep in (Keep.FOR_UPDATES, Keep.VECTORS):
        model = replace(model, rows=replace(model.rows, texts=np.full(len(rows), None)))
    model = replace(
        model, rows_vote=keep.votes, lists_phrases=context.call.lists_phrases
    )
    model = with_blend(context, model, folds)
    if model.rows is None or keep is Keep.NOTHING:
        return summarise_rows(model)
    return replace(model, rows=model.rows.compact())


def _with_new_rows_read(context: FitContext, rows: Rows) -> Rows:
    """Give the new rows the earlier model's vectors, and its answers."""
    assert context.earlier is not None
    before = replace(context, encoder=context.earlier.network.encoder)
    rows = table.with_vectors(before, rows, rows.updates == context.n_updates)
    if context.labels.multilabel:  # No guarantee is given for several labels.
        return rows
    return table.with_earlier_answers(before, rows)


def _still_overruled(phrases: Phrases, earlier: Model | None) -> Phrases:
    """Mark the phrases that rows which are now gone have overruled."""
    if earlier is None:
        return phrases
    overruled = set(compress(earlier.phrases.texts, earlier.phrases.is_overruled))
    marks = np.array([text in overruled for text in phrases.texts], dtype=bool)
    return replace(phrases, is_overruled=marks)


def _with_baseline_if_tags_split(earlier: Model, call: Call) -> Model:
    """Keep the head where a tag is split, since no row says which part it has."""
    if not (call.splits_a_tag and earlier.rows) or earlier.baseline:
        return earlier
    roles = np.full(len(earlier.rows), Role.TRAINED, np.int8)
    baseline = Baseline.of_head(earlier.network.head, earlier.fitted_fingerprints)
    return replace(earlier, rows=replace(earlier.rows, roles=roles), baseline=baseline)


def _class_weights(
    params: TextParameters, call: Call, rows: Rows, baseline: Baseline | None
) -> np.ndarray:
    """Apply ``class_weight`` afresh, to all the rows that the model has had."""
    weights = rows.weights.astype(np.float64)
    totals = weights @ rows.targets.memberships
    judged = rows.targets.judged_weights(weights)
    if baseline is not None:
        totals = totals + baseline.mean_weight * baseline.label_counts
        judged = judged + baseline.mean_weight * baseline.n_rows
    return label_weights(call.labels, params.class_weight, totals, judged)
