"""One training run, with all that has to be set up and taken down around it."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch

from hypclf._nn.module import TextModule
from hypclf._nn.tokens import TokenTable

from .batches import Examples
from .callbacks import Validation
from .checkpoints import Checkpoint, reserved
from .history import plain_history
from .net import Net, Plan
from .progress import Progress


def run_training(
    module: TextModule,
    loss: torch.nn.Module,
    plan: Plan,
    train: Examples,
    valid: Examples | None,
    *,
    monitor: Validation,
    callbacks: list[Any],
    checkpoint: Path | None,
    verbose: int,
) -> list[dict[str, Any]]:
    """Train the module in place, and return a row of history for each epoch."""
    callbacks = [monitor, *callbacks] if valid is not None else list(callbacks)
    with ExitStack() as stack:
        if module.encoder is not None and isinstance(train.table, TokenTable):
            tokens = torch.from_numpy(train.table.ids)
            stack.enter_context(module.encoder.training_on(tokens))
        if checkpoint is not None:
            stack.enter_context(reserved(checkpoint))
            callbacks.append(Checkpoint(checkpoint, monitor))
        callbacks.append(stack.enter_context(closing(Progress(verbose))))
        net = Net(module, loss, plan, callbacks)
        # A skorch net refers to itself, so its optimizer would wait for the collector.
        stack.callback(net.__dict__.clear)
        net.train(train, valid)
        module.zero_grad()
        return plain_history(net.history, batches=False)
