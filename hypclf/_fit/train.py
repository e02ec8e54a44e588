"""Make a new head from the table, and train it, with the encoder or without."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms
from torch import nn

from hypclf._label_model.folds import Fold
from hypclf._label_model.statistics import Statistics
from hypclf._label_model.unlabelled import worth_of_clusters
from hypclf._model.baseline import Baseline
from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._model.rows import Role, Rows
from hypclf._nn.devices import resolve_precision
from hypclf._nn.heads import Head
from hypclf._nn.network import Network
from hypclf._training.batches import TrainingSet
from hypclf._training.checkpoints import checkpoint_path
from hypclf._training.plan import make_plan
from hypclf._training.train import train_model
from hypclf._training.validation import calibrated

from .calibrate import allow_for_memorising, mean_margin, with_expected_thresholds
from .carry_over import carry_over
from .context import FitContext, Mode
from .holdout import TrainingData, training_data
from .initialise import find_start
from .method import LabelSummary
from .scaler import Scaler
from .update import fit_correction_in_place

# A row of zeros is a usual value of the features if this share of the rows are.
_USUAL_SHARE_OF_ZEROS = 0.05


class Untrained(NamedTuple):
    """A model before its first step."""

    model: Model
    loss: nn.Module | None  # None if there is nothing to train on
    train: TrainingSet  # with any pseudo-labels
    # Of the label model, if it gave the head its start. The rest is too large to keep.
    statistics: Statistics | None
    folds: list[Fold]


def train(
    context: FitContext, rule: DecisionRule, rows: Rows, old_baseline: Baseline | None
) -> tuple[Model, list[Fold]]:
    """Return the model, and any rows of its table that a frozen start held out.

    ``old_baseline`` is the one that a new fine-tuning replaces.
    """
    fine_tunes = context.mode is Mode.FINE_TUNE
    rng = np.random.RandomState(context.seed)
    data = training_data(context, rows, rng)
    before = context
    if fine_tunes:  # Vectors that are about to change need only training's precision.
        dtype = resolve_precision(context.params.precision, context.runtime.device)
        before = replace(context, runtime=replace(context.runtime, dtype=dtype))
    before = before.with_encoded_phrases()
    is_memorised = (rows.roles[data.trained] == Role.TRAINED) & (
        old_baseline is not None
    )
    model, loss, train, first, folds = _untrained(
        before, rule, data.train, is_memorised, rng
    )

    roles = np.full(len(rows), Role.NEW, np.int8)
    roles[data.trained], roles[data.held] = Role.TRAINED, Role.HELD_OUT
    rows = replace(rows, roles=roles)
    if loss is None:
        if data.validation is not None:
            model = calibrated(model, data.validation, context.runtime)
        return replace(model, rows=rows), []

    model, statistics = _run(before, model, loss, train, data, first)
    context = context.with_encoded_phrases() if fine_tunes else before
    baseline = _baseline(context, rows, train, statistics)
    model = replace(
        model,
        phrases=context.phrases,
        ancestor_phrases=context.ancestors.phrases,
        baseline=baseline,
    )
    if fine_tunes and (context.needs_row_vectors or context.earlier is not None):
        model = carry_over(context, model, rows, old_baseline)
        return fit_correction_in_place(context, model), []

    # This places the labels that had no rows.
    model = fit_correction_in_place(context, model)
    if not context.needs_row_vectors:
        return model, []
    folds = [Fold(data.trained[fold.rows], fold.logits) for fold in folds]
    # Every row is kept, so the next update can start afresh.
    return replace(model, rows=rows, baseline=None), folds


def _untrained(
    context: FitContext,
    rule: DecisionRule,
    train: TrainingSet,
    is_memorised: np.ndarray,
    rng: np.random.RandomState,
) -> Untrained:
    params, encoder = context.params, context.encoder
    from_start = params.head_init == "prototypes"
    start = None
    if (
        from_start
        or context.method.structure is None
        or not train.targets.is_exact.all()
    ):
        start = find_start(context, train, is_memorised, rng)
    means = None if start is None else start.label_model.means
    summary = LabelSummary(means, train.targets, train.weights)
    relations = context.method.relate(context, summary)

    settings: dict[str, Any] = {
        "n_features": context.width,
        "n_labels": len(context.labels),
        "dropout": float(params.dropout),
        "scaling": start.scaler.scaling if start and from_start else "none",
        "rejects_zeros": encoder is None and _zeros_are_odd(train),
        "competes": from_start and context.labels.multilabel,
    }
    if len(train if start is None else start.train):
        head, loss = context.method.build(context, summary, relations, settings)
    else:  # A method's further layers would add nothing to the start.
        head, loss = Head(**settings), None
    if start is not None and from_start:
        start.write_to(head, context.positive_weights)
        rule = with_expected_thresholds(rule, [fold.logits for fold in start.folds])
    elif encoder is not None and encoder.normalize:  # The rates suit features of 1.
        head.spread.fill_(encoder.width**-0.5)

    network = Network(encoder, head.to(context.runtime.device)).eval()
    phrases = context.phrases, context.ancestors.phrases
    model = Model(context.columns, network, rule, relations, *phrases)
    if start is None:
        return Untrained(model, loss, train, None, [])
    statistics = start.statistics if from_start else None
    return Untrained(model, loss, start.train, statistics, start.folds)


def _run(
    context: FitContext,
    model: Model,
    loss: nn.Module,
    train: TrainingSet,
    data: TrainingData,
    first: Statistics | None,
) -> tuple[Model, Statistics]:
    """Train the model, and return it with its rows' statistics under its encoder."""
    params, head = context.params, model.network.head
    is_warm = context.earlier is not None and context.earlier.is_fine_tuned
    device = context.runtime.device
    plan = make_plan(params, model, train, loss, device, context.seed, is_warm, first)
    first_margin = mean_margin(model, first)
    stem = context.checkpoint_stem
    checkpoint = stem and checkpoint_path(stem, context.encoder, plan)
    model, last = train_model(
        model, loss, plan, train, data.validation, context.X_y, checkpoint
    )
    trained = "encoder" if context.mode is Mode.FINE_TUNE else "head"
    for epoch in model.history:
        epoch.update(update=context.n_updates, trained=trained)

    if last is not None:
        statistics = _with_true_counts(last, train, data.train)
    elif first is not None:
        statistics = first
    else:
        statistics = Statistics.of(
            Scaler.of(head).transform(train.inputs), train.shares
        )
    margins = first_margin, mean_margin(model, statistics)
    is_plain = context.encoder is not None and context.encoder.is_plain
    starts_plain = is_plain and context.mode is Mode.FINE_TUNE and not is_warm
    model = allow_for_memorising(
        model, *margins, plan, train, data.validation, starts_plain=starts_plain
    )
    return model, statistics


def _baseline(
    context: FitContext, rows: Rows, train: TrainingSet, statistics: Statistics
) -> Baseline:
    """Describe the training as if none of its rows were to be kept."""
    labelled = rows[np.flatnonzero(rows.has_weight & rows.targets.is_labelled)]
    is_trained = train.targets.memberships.sum(axis=0) > 0
    # A class whose rows were given no weight is not wanted, and is not placed again.
    is_unwanted = (rows.targets.memberships.sum(axis=0) > 0) & (
        (context.class_weights == 0) | (labelled.targets.memberships.sum(axis=0) == 0)
    )
    fine_tunes = context.mode is Mode.FINE_TUNE
    return Baseline(
        lineage=sparse.eye_array(len(context.labels), dtype=bool, format="csr"),
        is_trained=is_trained | is_unwanted | (context.params.head_init == "random"),
        counts=labelled.targets.memberships.sum(axis=0).astype(np.float64),
        n_rows=len(labelled),
        mean_weight=float(labelled.weights.mean()) if len(labelled) else 1.0,
        statistics=statistics,
        phrases=context.phrases.fingerprints(context.labels.keys),
        n_fine_tuned=max(len(labelled), 1) if fine_tunes else 0,
    )


def _with_true_counts(
    statistics: Statistics, train: TrainingSet, given: TrainingSet
) -> Statistics:
    """Count a labelled row once, and pseudo-labels as the clusters they are from."""
    n_labelled = given.shares.sum(axis=0)
    n_others = statistics.counts - n_labelled * (1 + train.is_mostly_pseudo_labelled)
    return replace(
        statistics, counts=n_labelled + worth_of_clusters(n_others.clip(min=0))
    )


def _zeros_are_odd(train: TrainingSet) -> bool:
    return bool(np.mean(row_norms(train.inputs) == 0) < _USUAL_SHARE_OF_ZEROS)
