"""One training run: from an untrained model to a trained one."""

import copy
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from skorch import callbacks as stock
from torch import nn

from hypclf._label_model.statistics import Statistics
from hypclf._model.model import Model
from hypclf._nn.tokens import TokenTable
from hypclf._sklearn import HAS_CALLBACKS

from .batches import TrainingSet
from .callbacks import EpochOfWeights, EpochTasks, Progress
from .checkpoints import Resume, reserved
from .moments import Moments
from .net import Net, plain_history
from .plan import Plan
from .validation import Validation

# These hold an open writer or run, which must be shared and not copied.
_LOGGERS = (
    *(stock.MlflowLogger, stock.NeptuneLogger, stock.SacredLogger),
    *(stock.TensorBoard, stock.WandbLogger),
)


def train_model(
    model: Model,
    loss: nn.Module,
    plan: Plan,
    train: TrainingSet,
    valid: TrainingSet | None,
    X_y: tuple[Any, Any],
    checkpoint: Path | None,
) -> tuple[Model, Statistics | None]:
    """Train the network in place, and return the model with its rule and history.

    If the encoder is trained, the statistics of its final vectors come too.
    """
    params = plan.params
    validation = valid and Validation(valid, params)
    epochs, users = EpochOfWeights(), _copied(params.skorch_callbacks or [])
    own: list[Any] = [validation, epochs] if validation else [epochs]
    moments = Moments() if isinstance(train.inputs, TokenTable) else None
    if moments is not None:
        own.append(moments)
    callbacks = [*own, *users]
    if HAS_CALLBACKS:
        callbacks.append(EpochTasks(params, model, plan, *X_y))
    with ExitStack() as stack:
        encoder = model.network.encoder
        if encoder is not None and isinstance(train.inputs, TokenTable):
            stack.enter_context(encoder.training_on(torch.from_numpy(train.inputs.ids)))
        if checkpoint is not None:
            stack.enter_context(reserved(checkpoint))
            callbacks.append(Resume(checkpoint, own))
        callbacks.append(stack.enter_context(closing(Progress(params.verbose))))

        net = Net(model, loss, plan, valid, callbacks)
        # For many labels y is large, and only a user's callback can want it.
        net.train(train, train.y if users else None)
        epoch = epochs.find(net)
        rule = validation.final_rule(net, epoch) if validation else model.rule
    history = plain_history(net.history)
    model = replace(model, rule=rule, history=history, best_epoch=epoch or len(history))
    return model, moments and moments.statistics(epoch)


def _copied(callbacks: Any) -> list[Any]:
    """Copy the user's callbacks, which may each be a (name, callback) pair."""
    bare = [item[1] if isinstance(item, tuple | list) else item for item in callbacks]
    shallow = {id(c): copy.copy(c) for c in bare if isinstance(c, _LOGGERS)}
    return copy.deepcopy(list(callbacks), shallow)
