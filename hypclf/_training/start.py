"""The model before its first step, and the rows that it is to train on."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms
from torch import nn

from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._model.prediction import Runtime
from hypclf._nn.devices import resolve_precision
from hypclf._nn.encoder import Encoder
from hypclf._nn.heads import Head
from hypclf._nn.network import Network
from hypclf._nn.tokens import TokenTable
from hypclf._parameters import TextParameters
from hypclf._targets.targets import ClassTargets

from .batches import Examples
from .data import Data, join
from .prototypes import ROWS_PER_LABEL, Prototypes
from .warm_start import WarmPrototypes

# A class with no rows trains on its name, repeated at most this often.
_MAX_NAME_ROWS = 8
_USUAL_SHARE_OF_ZEROS = 0.05
# The start encodes this share of the rows that the steps will see, as a row costs a
# third as much there. It takes no fewer than so many in all, and so many of each label.
_SHARE_FOR_START, _FEWEST_ROWS, _FEWEST_ROWS_PER_LABEL = 0.1, 256, 10


def start_model(
    params: TextParameters,
    data: Data,
    train: Examples,
    encoder: Encoder | None,
    rule: DecisionRule,
    runtime: Runtime,
    rng: np.random.RandomState,
    build_method: Callable[..., tuple[Head, nn.Module, dict[str, Any]]],
) -> tuple[Model, nn.Module, Examples]:
    """Return the untrained model, its loss, and the rows to train on, if any."""
    if isinstance(train.inputs, TokenTable):
        # The start needs no more precision than the steps have.
        dtype = resolve_precision(params.precision, runtime.device)
        runtime = replace(runtime, dtype=dtype)
    common = train, data.phrases, encoder, runtime, rng, params.verbose
    prototypes = Prototypes(*common, _rows_per_label(params, data, train))
    support = data.earlier_support
    if data.earlier is not None:
        prototypes = WarmPrototypes(
            *common,
            earlier=data.earlier,
            known=data.known,
            support=support.clip(min=data.known >= 0),
        )
    started = params.head_init == "prototypes" or data.earlier is not None
    head, loss, relations = build_method(
        prototypes,
        n_features=encoder.width if encoder else data.columns.count,
        n_labels=len(data.labels.classes),
        dropout=float(params.dropout),
        scaling=prototypes.scaling if started else "none",
        rejects_zeros=encoder is None and _zeros_are_odd(train.inputs, data.earlier),
    )
    if head.linear is None and not data.can_train:
        raise ValueError(
            "With skip_connection=False, a warm start needs rows of nearly every known "
            "label. Add some, or fit afresh."
        )
    counts = train.targets.memberships.sum(axis=0)
    train = prototypes.training_rows() if data.can_train else train[:0]
    if len(train) and (params._classes_are_given or data.earlier is not None):
        train = _for_all_classes(train, prototypes, support, data.is_unreadable)

    if started:
        # A weight on a label's positive cases multiplies its odds.
        boosts = np.log(data.positive_weights.clip(min=1e-6))
        prototypes.start(head, train.targets.prior_logits(train.weights) + boosts)
    elif encoder and encoder.normalize:  # The rates suit features of about 1.
        head.spread.fill_(encoder.width**-0.5)
    rule = replace(rule, implied=relations.pop("implied", None))
    model = Model(data.columns, Network(encoder, head).eval(), rule, **relations)
    if data.earlier is not None:
        model = replace(
            model, history=data.earlier.history, best_epoch=data.earlier.best_epoch
        )
    return replace(model, support=support + counts.astype(np.int64)), loss, train


def _zeros_are_odd(features: Any, earlier: Model | None) -> bool:
    """Tell whether a row of zeros is an accident, and no usual value of X."""
    if earlier is not None:
        return earlier.network.head.rejects_zeros
    return bool(np.mean(row_norms(features) == 0) < _USUAL_SHARE_OF_ZEROS)


def _rows_per_label(params: TextParameters, data: Data, train: Examples) -> int:
    """Keep the start of a short fit from taking much of its time."""
    if isinstance(params.max_epochs, str) or not isinstance(train.inputs, TokenTable):
        return ROWS_PER_LABEL
    n_rows = max(_SHARE_FOR_START * params.max_epochs * len(train), _FEWEST_ROWS)
    n_each = round(n_rows / len(data.labels.classes))
    return min(max(n_each, _FEWEST_ROWS_PER_LABEL), ROWS_PER_LABEL)


def _for_all_classes(
    train: Examples, prototypes: Prototypes, support: np.ndarray, unreadable: np.ndarray
) -> Examples:
    """Keep training from teaching that a class with few or no rows here is as rare."""
    if not isinstance(train.targets, ClassTargets):
        return train
    members = train.targets.memberships
    counts = members.sum(axis=0)
    # A known class's new rows stand for its earlier ones as well.
    weights = train.weights * (1 + members @ (support / counts.clip(min=1)))
    train = replace(train, weights=(weights / weights.mean()).astype(np.float32))

    phrases, encoder = prototypes.phrases, prototypes.encoder
    if phrases is None or encoder is None:
        return train
    n_repeats = min(math.ceil(counts.mean()) or 1, _MAX_NAME_ROWS)
    codes = np.flatnonzero((counts == 0) & ~unreadable).repeat(n_repeats)
    is_tokens = isinstance(train.inputs, TokenTable)
    names: Any = encoder.tokenizer(phrases) if is_tokens else prototypes.phrase_vectors
    return replace(
        train,
        inputs=join(train.inputs, names[codes]),
        targets=train.targets.followed_by(ClassTargets(codes, len(counts))),
        weights=np.pad(train.weights, (0, len(codes)), constant_values=1),
    )
