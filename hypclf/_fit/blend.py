"""Decide whether the nearest examples vote, and fit how much their vote counts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hypclf._label_model.folds import Fold
from hypclf._label_model.regression import cross_entropy
from hypclf._label_model.vectors import Matrix
from hypclf._model.examples import index_examples, narrowed
from hypclf._model.model import Model
from hypclf._model.prediction import logit_chunks
from hypclf._model.rows import Role, Rows
from hypclf._training.batches import TrainingSet
from hypclf._training.calibration import can_calibrate
from hypclf.serving import Blend, ExampleIndex, neighbour_term

from .context import FitContext
from .holdout import encoded_validation, with_class_weights
from .scaler import logit_scale

# Blends of calibrated logits, as held-out rows fit them on several data sets. Where
# there are no such rows they are used as they are, and otherwise as a prior's mean.
_WITHOUT_ROWS, _WITH_ROWS = Blend(0.6, 0.65, 4.5), Blend(0.64, 1.45, 1.8)
_TAGS_WITHOUT_ROWS, _HEAD_ALONE = Blend(1.0, 1.0, 14.0), Blend(1.0, 0.0, 0.0)
_PRIOR_DEVIATIONS = np.array([0.2, 0.7, 2.0])
# A head that is less sure than this has noisy labels, of which neighbours know less.
_CLEAR_LOGIT_SCALE = 20.0
# Few phrases cannot show which n-grams are common. With this many, those count half.
_PHRASES_FOR_NGRAMS = 2000
_MAX_LOGITS = 2**20


class Trial(NamedTuple):
    """Rows that neither the head nor the voters have seen, with each term for them."""

    logits: np.ndarray
    neighbours: np.ndarray
    ngrams: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def with_blend(context: FitContext, model: Model, folds: list[Fold]) -> Model:
    """Return the model with a vote, if rows or phrases are to have one."""
    has_rows = model.n_labelled_rows > 0
    if not (model.rows_vote or model.lists_phrases or not has_rows):
        return model
    rows = model.rows if model.rows_vote else None
    if not len(index_examples(model.phrases, rows)):
        return model

    has_texts = bool(model.rows and model.rows.has_text.any())
    uses_ngrams = has_texts and model.rows_vote
    uses_ngrams |= model.phrases.vectors is not None and (
        model.lists_phrases or not has_rows
    )
    usual = _usual_blend(context, model, has_rows)
    usual = usual._replace(ngrams=usual.ngrams * uses_ngrams)
    blend, trials = usual, _trials(context, model, folds, uses_ngrams)
    if trials:
        blend = _fit(
            Trial(*map(np.concatenate, zip(*trials, strict=True))), usual, model
        )
    # It is applied before the temperature, so that a new one changes no class.
    head, neighbours, ngrams = map(float, blend)
    temperature = model.rule.temperature
    return replace(
        model, blend=Blend(head, neighbours * temperature, ngrams * temperature)
    )


def _usual_blend(context: FitContext, model: Model, has_rows: bool) -> Blend:
    multilabel, earlier = model.labels.multilabel, context.kept_head
    if not has_rows:
        return _blend_of_phrases(model)
    # Rows with unjudged tags do not vote, so the parts would lose every vote.
    if context.call.splits_a_tag:
        return _HEAD_ALONE
    if (
        earlier
        and earlier.blend
        and earlier.n_labelled_rows
        and earlier.rows_vote == model.rows_vote
    ):
        head, neighbours, ngrams = earlier.blend
        temperature = earlier.rule.temperature
        return Blend(head, neighbours / temperature, ngrams / temperature)
    if multilabel:
        return _HEAD_ALONE
    scale = logit_scale(model.network.head, model.rule.temperature)
    share = min(scale / _CLEAR_LOGIT_SCALE, 1) * (1 if model.rows_vote else 0.5)
    head = 1 + share * (_WITH_ROWS.head - 1)
    return Blend(head, share * _WITH_ROWS.neighbours, _WITH_ROWS.ngrams)


def _blend_of_phrases(model: Model) -> Blend:
    """Trust the vote as far as the codebook is more than a short list of names."""
    full = _TAGS_WITHOUT_ROWS if model.labels.multilabel else _WITHOUT_ROWS
    size = len(model.phrases) / (len(model.phrases) + _PHRASES_FOR_NGRAMS)
    # A label's only phrase tells a neighbour nothing that the head does not know.
    depth = 1 - 1 / model.phrases.n_per_label
    head = 1 + size * depth * (full.head - 1)
    return Blend(head, depth * full.neighbours, size * full.ngrams)


def _trials(
    context: FitContext, model: Model, folds: list[Fold], uses_ngrams: bool
) -> list[Trial]:
    """Try X_val, or else the held-out rows, or else the label model's own folds."""
    rows, call = model.rows, context.call
    n_rows = 1 + _MAX_LOGITS // len(model.labels)
    if can_calibrate(call.validation):
        given = encoded_validation(context)[:n_rows]
        texts = call.validation.inputs[:n_rows] if uses_ngrams else None
        voters = index_examples(model.phrases, rows if model.rows_vote else None)
        return [_trial(voters, given, texts, _logits(context, model, given.inputs))]
    if not rows or (context.kept_head and context.kept_head.blend):
        return []

    is_usable = rows.has_vector & rows.has_weight & rows.targets.is_exact
    held = np.flatnonzero((rows.roles == Role.HELD_OUT) & is_usable)[:n_rows]
    if can_calibrate(_training_set(context, rows[held])):
        folds = [Fold(held, _logits(context, model, rows[held].matrix()))]
    else:
        n_each = n_rows // max(len(folds), 1) + 1
        spaced = (slice(None, None, 1 + len(fold.rows) // n_each) for fold in folds)
        folds = [
            Fold(x.rows[at], x.logits[at]) for x, at in zip(folds, spaced, strict=True)
        ]
    trials = []
    for fold in folds:
        own = rows[fold.rows]
        is_other = ~(
            np.isin(rows.digests, own.digests) | np.isin(rows.groups, own.groups)
        )
        others = rows[np.flatnonzero(is_other)] if model.rows_vote else None
        if len(voters := index_examples(model.phrases, others)):
            texts = own.texts.tolist() if uses_ngrams and own.has_text.all() else None
            trials.append(
                _trial(voters, _training_set(context, own), texts, fold.logits)
            )
    return trials


def _training_set(context: FitContext, rows: Rows) -> TrainingSet:
    weights = with_class_weights(context, rows.targets, rows.weights)
    return TrainingSet(rows.matrix(), rows.targets, weights)


def _logits(context: FitContext, model: Model, vectors: Matrix) -> np.ndarray:
    chunks = logit_chunks(model.network, vectors, context.runtime)
    return np.vstack(list(chunks)) / np.float32(model.rule.temperature)


def _trial(
    voters: ExampleIndex, rows: TrainingSet, texts: list | None, logits: np.ndarray
) -> Trial:
    neighbours = neighbour_term(voters, narrowed(rows.inputs))
    ngrams = np.zeros_like(logits) if texts is None else voters.ngram_cosines(texts)
    weights = rows.weights * rows.targets.is_possible
    return Trial(logits, neighbours, ngrams, rows.targets.wanted_proba(logits), weights)


def _fit(trial: Trial, usual: Blend, model: Model) -> Blend:
    """Return the likeliest blend, given the trial's labels and the prior."""
    weights = trial.weights / (trial.weights.mean() or 1)

    def objective(steps: np.ndarray) -> float:
        blend = Blend(*(usual + _PRIOR_DEVIATIONS * steps).tolist())
        logits = blend(trial.logits, trial.neighbours, trial.ngrams)
        losses, _ = cross_entropy(
            logits, trial.targets, multilabel=model.labels.multilabel
        )
        return float(losses.astype(np.float64) @ weights + steps @ steps / 2)

    lowest = -np.array(usual) / _PRIOR_DEVIATIONS  # No term may count against a label.
    best = minimize(
        objective,
        np.zeros(len(usual)),
        bounds=[(low, None) for low in lowest],
        options={"eps": 1e-3, "ftol": 1e-5},
    )
    steps = best.x * [1, 1, trial.ngrams.any()]
    return Blend(*(usual + _PRIOR_DEVIATIONS * steps).clip(min=0).tolist())
