"""The rows that a new head trains on, and those that validate it."""

from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from hypclf._model.prediction import Inputs, count_losses, warn_of_losses
from hypclf._model.rows import Rows
from hypclf._targets.split import hold_out, link_rows
from hypclf._targets.targets import Targets, has_few_positives
from hypclf._targets.weights import class_weighted
from hypclf._training.batches import TrainingSet

from .context import FitContext, Mode
from .table import raised_weights

# Above this, early_stopping="auto" holds rows out, as scikit-learn's boosting does.
_MANY_ROWS, _FEW_DISTINCT_ROWS = 10_000, 10


class TrainingData(NamedTuple):
    """Rows that are ready for the network, each with weights whose mean is 1."""

    train: TrainingSet
    validation: TrainingSet | None
    # Their positions in the table. None are held out where the user gave X_val.
    trained: np.ndarray
    held: np.ndarray


def training_data(
    context: FitContext, rows: Rows, rng: np.random.RandomState
) -> TrainingData:
    """Split the table. Texts are tokenised here, once, if the encoder is to train."""
    fine_tunes = context.mode is Mode.FINE_TUNE
    weights = rows.weights * rows.has_weight if fine_tunes else raised_weights(rows)
    weights = with_class_weights(context, rows.targets, weights)
    is_usable = (weights > 0) & (rows.has_text if fine_tunes else rows.has_vector)
    if context.labels.multilabel:
        is_usable &= rows.targets.is_labelled
    usable = np.flatnonzero(is_usable)
    rows, targets = rows[usable], rows.targets[usable].for_training()
    trained, held = _split(context, rows, targets, rng)

    if fine_tunes:
        assert context.encoder is not None
        texts = rows.texts.tolist() + context.call.validation.inputs
        tokens = context.encoder.tokenizer(texts)
        warn_of_losses(count_losses(tokens), context.encoder)
        inputs: list[Inputs] = [tokens[trained], tokens[held]]
        given = replace(given_validation(context), inputs=tokens[len(rows) :])
    else:
        inputs = [rows[trained].matrix(), rows[held].matrix()]
        given = encoded_validation(context)
    train, validation = (
        TrainingSet(own, targets[part], weights[usable[part]])
        for own, part in zip(inputs, (trained, held), strict=True)
    )
    validation = given if len(given) else validation
    return TrainingData(
        train.normalised(),
        validation.normalised() if validation.weights.any() else None,
        usable[trained],
        usable[held],
    )


def with_class_weights(
    context: FitContext, targets: Targets, weights: np.ndarray
) -> np.ndarray:
    """Multiply each row's weight by its class's. Tags are weighted in the loss."""
    if context.labels.multilabel:
        return weights
    return class_weighted(targets, weights, context.class_weights).astype(np.float32)


def given_validation(context: FitContext) -> TrainingSet:
    """Return the rows of ``X_val``, with their classes' weights."""
    rows = context.call.validation
    return replace(
        rows, weights=with_class_weights(context, rows.targets, rows.weights)
    )


def encoded_validation(context: FitContext) -> TrainingSet:
    """Do as `given_validation`, with vectors in place of texts."""
    rows = given_validation(context)
    if context.encoder is None:
        return rows
    return replace(rows, inputs=context.encode(rows.inputs, are_rows=True))


def _split(
    context: FitContext, rows: Rows, targets: Targets, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Hold rows out, if early stopping or thresholds need some and have none."""
    everything = np.arange(len(rows))
    fraction = context.params.validation_fraction
    if fraction is None or not _wants_validation(context, targets, fraction):
        return everything, everything[:0]
    groups = link_rows(rows.digests, rows.groups)
    trained, held, _ = hold_out(targets, groups, fraction, rng)
    # Where X takes only a few values, training needs each, and a few say nothing.
    n_distinct = len(np.unique(groups[held]))
    has_groups = (rows.groups != rows.digests).any()
    if not has_groups and n_distinct < _FEW_DISTINCT_ROWS < len(held) / 2:
        return everything, everything[:0]
    return trained, held


def _wants_validation(context: FitContext, targets: Targets, fraction: float) -> bool:
    params = context.params
    if len(context.call.validation) or not len(targets):
        return False
    if context.labels.multilabel and isinstance(params.threshold, str):
        share = fraction / len(targets) if isinstance(fraction, Integral) else fraction
        has_own = params.head_init == "prototypes"  # thresholds, from its start
        if not (has_own and has_few_positives(targets, share)):
            return True
    if params.early_stopping == "auto":
        return bool(targets.is_exact.sum() > _MANY_ROWS)
    return bool(params.early_stopping)
