"""Callbacks that watch a ``Net``: its validation, and scikit-learn's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from skorch.callbacks import Callback
from torch import Tensor

from .net import Net


class Validation(Callback):
    """Score each epoch on the validation rows, and keep the logits of the one chosen.

    With ``patience``, that is the best epoch: its weights are restored at the end, and
    training stops after ``patience`` epochs without a gain above ``tol``.
    """

    def __init__(
        self,
        score: Callable[[np.ndarray], float] | None,
        *,
        patience: int | None,
        tol: float,
    ) -> None:
        self.score = score
        self.patience = patience
        self.tol = tol
        self.epoch_ = 0
        self.logits_: Tensor | None = None
        self.parameters_: list[Tensor] | None = None

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        if self.score is None:
            score = -net.history[-1, "valid_loss"]
        else:
            score = float(self.score(net.valid_logits_))
        net.history.record("valid_score", score)
        scores = np.nan_to_num(net.history[:, "valid_score"], nan=-np.inf)

        # Of equal epochs the later is kept, as it ended at a lower learning rate.
        if self.patience is None or scores[-1] == scores.max():
            self.epoch_, self.logits_ = len(scores), Tensor(net.valid_logits_)
            self.parameters_ = None
            if self.patience is not None and net.step_ < net.n_steps_:
                self.parameters_ = net.copy_parameters()
        if self.patience is not None and len(scores) > self.patience:
            earlier, recent = np.split(scores, [-self.patience])
            net.stopped_ |= bool(recent.max() <= earlier.max() + self.tol)

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        if self.parameters_ is not None:
            net.restore_parameters(self.parameters_)
            self.parameters_ = None

    def state_dict(self) -> dict[str, Any]:
        """Return the chosen epoch so far, for a checkpoint."""
        return {key: getattr(self, key) for key in ("epoch_", "logits_", "parameters_")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go back to where ``state_dict`` was called."""
        self.__dict__.update(state)


class EpochTasks(Callback):
    """Report each epoch to the callbacks given to scikit-learn's ``set_callbacks``."""

    def __init__(self, context: Any, **hook_arguments: Any) -> None:
        self.context = context
        self.hook_arguments = hook_arguments

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self.context.call_on_fit_task_begin(**self.hook_arguments)

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        self.context.call_on_fit_task_end(**self.hook_arguments)

    def on_epoch_begin(self, net: Net, **kwargs: Any) -> None:
        self.task_ = self.context.subcontext(task_name="epoch")
        self.task_.call_on_fit_task_begin(**self.hook_arguments)

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        net.module_.eval()
        net.stopped_ |= bool(self.task_.call_on_fit_task_end(**self.hook_arguments))
