"""Callbacks that watch a ``Net``: validation, progress and scikit-learn's own."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from skorch.callbacks import Callback
from torch import Tensor
from tqdm import tqdm

from .net import Net
from .runtime import worker_number

# A fit that ends sooner than this many seconds shows no bar.
_BAR_DELAY = 1.0
_SECONDS_BETWEEN_REDRAWS = 0.5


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


class Progress(Callback):
    """Show one bar for a whole fit, and from ``verbose=2`` a line for each epoch.

    The bar is plain text, which needs no notebook extension. It is cleared at the end
    and hidden in worker processes, so that a search does not flood the screen.
    """

    def __init__(self, verbose: int) -> None:
        self.verbose = verbose
        self.bar_: tqdm[Any] | None = None

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        stream = sys.stdout if in_notebook else sys.stderr
        watched = in_notebook or (stream is not None and stream.isatty())
        self.loss_, self.score_ = math.nan, ""
        self.bar_ = tqdm(
            total=net.n_steps_,
            initial=net.step_,
            file=stream,
            disable=not (self.verbose and watched) or worker_number() > 0,
            leave=False,
            delay=_BAR_DELAY,
            mininterval=_SECONDS_BETWEEN_REDRAWS,
            smoothing=0.02,
            bar_format="{desc} {percentage:3.0f}%|{bar:20}| {remaining} left{postfix}",
        )

    def on_batch_end(self, net: Net, training: bool, **kwargs: Any) -> None:
        if self.bar_ is None or self.bar_.disable or not training:
            return
        if (loss := net.history[-1]["batches"][-1].get("train_loss")) is not None:
            smoothed = 0.9 * self.loss_ + 0.1 * loss
            self.loss_ = loss if math.isnan(smoothed) else smoothed
            self.bar_.set_postfix_str(f"loss {self.loss_:.3f}{self.score_}", False)
        self.bar_.set_description_str(
            f"epoch {len(net.history)}/{net.max_epochs}", False
        )
        self.bar_.update()

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        row = net.history[-1]
        if "valid_score" in row:
            self.score_ = f", score {row['valid_score']:.3f}"
        if self.verbose > 1:
            tqdm.write(
                f"epoch {row['epoch']}/{net.max_epochs}: loss {row['train_loss']:.3f}"
                f"{self.score_}, {row['dur']:.1f} s"
            )

    def close(self) -> None:
        """Clear the bar, whether or not the fit succeeded."""
        if self.bar_ is not None:
            self.bar_.close()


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
