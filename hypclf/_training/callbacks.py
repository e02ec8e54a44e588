"""Callbacks that watch a fit: the progress bar, and scikit-learn's own callbacks."""

import math
import sys
from typing import Any

import torch
from skorch.callbacks import Callback
from tqdm import tqdm

from hypclf._model.model import Model
from hypclf._nn.devices import worker_number

from .net import Net
from .plan import Plan

# Work that ends sooner than this many seconds shows no bar.
_BAR_DELAY = 1.0
_SECONDS_BETWEEN_REDRAWS = 0.5


def progress_bar(verbose: int, **settings: Any) -> tqdm:
    """Return a bar that shows only in a terminal or a notebook.

    It is plain text, which needs no notebook extension. It is cleared at the end and
    hidden in worker processes, so that a search does not flood the screen.
    """
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    stream = sys.stdout if in_notebook else sys.stderr
    watched = in_notebook or (stream is not None and stream.isatty())
    return tqdm(
        file=stream,
        disable=not (verbose and watched) or worker_number() > 0,
        leave=False,
        delay=_BAR_DELAY,
        mininterval=_SECONDS_BETWEEN_REDRAWS,
        smoothing=0.02,
        bar_format="{desc} {percentage:3.0f}%|{bar:20}| {remaining} left{postfix}",
        **settings,
    )


class Progress(Callback):
    """Show one bar for a whole fit, and from ``verbose=2`` a line for each epoch."""

    def __init__(self, verbose: int) -> None:
        self.verbose = verbose
        self.bar_: tqdm[Any] | None = None

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self.loss_, self.score_ = math.nan, ""
        self.bar_ = progress_bar(
            self.verbose, total=net.plan.n_steps, initial=net.step_
        )

    def on_batch_end(self, net: Net, training: bool, **kwargs: Any) -> None:
        if self.bar_ is None or self.bar_.disable or not training:
            return
        loss = net.history[-1]["batches"][-1]["train_loss"]
        if isinstance(loss, float):  # On a GPU, most are not read yet.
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

    def __init__(
        self, estimator: Any, model: Model, plan: Plan, X: Any, y: Any
    ) -> None:
        self.context = estimator._init_callback_context(max_subtasks=plan.n_epochs)
        self.hook_arguments = {
            "estimator": estimator,
            "X": X,
            "y": y,
            "reconstruction_attributes": {"_model_": model},
        }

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


class EpochOfWeights(Callback):
    """Tell which epoch the final weights are from, whichever callback restored them."""

    def __init__(self) -> None:
        self.state_: dict[int, list[float]] = {}

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        self.state_[len(net.history)] = self._norms(net)

    def find(self, net: Net) -> int | None:
        """Return the last epoch that ended with the net's weights, if any did."""
        norms = self._norms(net)
        return max(
            (n for n, past in self.state_.items() if past == norms), default=None
        )

    @staticmethod
    def _norms(net: Net) -> list[float]:
        norms = [p.detach().norm() for p in net.stepper_.parameters]
        return torch.stack(norms).tolist()
