"""The skorch net that trains a model.

skorch runs the epochs and the callbacks, and a `Step` does the training.
Each override here says what it is for.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from skorch import NeuralNet
from skorch.callbacks import (
    Callback,
    EarlyStopping,
    EpochTimer,
    LRScheduler,
    ParamMapper,
)
from skorch.helper import predefined_split
from skorch.utils import TeeGenerator
from torch import Tensor, nn

from hypclf._model.model import Model
from hypclf._model.prediction import Runtime, infer, rows_per_chunk
from hypclf._nn.devices import to_device
from hypclf._nn.heads import Outputs

from .batches import Batch, OrderedBatches, ShuffledBatches, TrainingSet
from .plan import Plan
from .step import Step

# Reading a loss makes the host wait for a GPU, so several are read together.
_STEPS_PER_GPU_READ = 50


class _Stop(Exception):
    """Ends skorch's loop. skorch uses KeyboardInterrupt, and so swallows Ctrl-C."""


class Net(ClassifierMixin, NeuralNet):
    """A net that trains a model's network in place, and can go on from any step.

    Attributes
    ----------
    stepper_ : Step
        What takes the steps.
    stopped_ : bool
        A callback sets this to end the training after the current epoch.
    """

    def __init__(
        self,
        model: Model,
        criterion: nn.Module,
        plan: Plan,
        valid: TrainingSet | None,
        callbacks: list[Any],
    ) -> None:
        super().__init__(
            model.network,
            criterion,
            lr=plan.encoder_rate,
            max_epochs=plan.n_epochs,
            batch_size=int(plan.params.batch_size),
            iterator_train=ShuffledBatches,
            iterator_train__seed=plan.seed,
            iterator_train__by_length=not getattr(
                model.network.encoder, "packed", True
            ),
            iterator_valid=OrderedBatches,
            iterator_valid__batch_size=rows_per_chunk(model.network),
            train_split=valid and predefined_split(valid),
            device=plan.device,
            callbacks=callbacks,
            verbose=plan.params.verbose,
        )
        self.plan = plan
        self.rule_ = model.rule
        self.classes_ = np.arange(len(model.labels.classes))
        self.stopped_ = False

    def get_default_callbacks(self) -> list[Any]:
        """Time the epochs, and print nothing."""
        return [("epoch_timer", EpochTimer())]

    def initialize_optimizer(self, *args: Any) -> Self:
        """Set up the step, and show its optimiser to skorch's callbacks."""
        self.stepper_ = Step(
            self.module_,
            self.criterion_,
            self.plan,
            frozen_too=self.find(ParamMapper) != [],
            sets_rates=self.find(LRScheduler) == [],
            may_replay=all(_suits_graphs(callback) for _, callback in self.callbacks_),
        )
        self.optimizer_ = self.stepper_.optimizer
        return self

    @property
    def step_(self) -> int:
        """The number of steps taken so far, of ``plan.n_steps``."""
        return self.stepper_.count

    def find(self, kind: type) -> list[Any]:
        """Return the callbacks of a class."""
        return [
            callback for _, callback in self.callbacks_ if isinstance(callback, kind)
        ]

    def train(self, examples: TrainingSet, y: np.ndarray | None) -> None:
        """Do as skorch's ``fit``, but let Ctrl-C through, and run only what is left."""
        self.initialize()
        self.notify("on_train_begin", X=examples, y=y)  # A checkpoint sets step_ here.
        self.iterator_train__step = self.step_
        n_done = self.step_ // self.plan.steps_per_epoch
        with self.stepper_.training_on(examples), suppress(_Stop):
            self.fit_loop(examples, epochs=self.max_epochs - n_done)
        self.notify("on_train_end", X=examples, y=y)
        # No step follows the last update, to show whether it ruined the weights.
        self._check_finite(self.validation_step(Batch.of(examples[:1]))["loss"].item())
        self.module_.zero_grad()

    def notify(self, method_name: str, **kwargs: Any) -> None:
        """Call a hook of every callback, even in an epoch that EarlyStopping ends."""
        getattr(self, method_name)(self, **kwargs)
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **kwargs)
            except KeyboardInterrupt:
                if not isinstance(callback, EarlyStopping):
                    raise
                self.stopped_ = True

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Stop if asked. Start a row of history, unless a checkpoint left one open."""
        if self.stopped_:
            raise _Stop
        if self.step_ % self.plan.steps_per_epoch == 0:
            super().on_epoch_begin(net, **kwargs)

    def run_single_epoch(
        self,
        iterator: Iterable[Batch] | None,
        training: bool,
        prefix: str,
        step_fn: Callable[[Batch], dict[str, Any]],
    ) -> None:
        """Do as skorch does, without waiting for a GPU at each step."""
        if iterator is None:
            return
        loss, size = f"{prefix}_loss", f"{prefix}_batch_size"
        for count, batch in enumerate(iterator, start=1):
            self.notify("on_batch_begin", batch=batch, training=training)
            step = step_fn(batch)
            self.history.record_batch(loss, step["loss"])
            self.history.record_batch(size, len(batch.examples))
            if step["loss"].is_cpu or count % _STEPS_PER_GPU_READ == 0:
                self.read_losses()
            self.notify("on_batch_end", batch=batch, training=training, **step)
        self.read_losses()
        losses, sizes = zip(*self.history[-1, "batches", :, (loss, size)], strict=True)
        self.history.record(f"{prefix}_batch_count", len(sizes))
        self.history.record(loss, float(np.average(losses, weights=sizes)))
        *earlier, last = self.history[:, loss]
        self.history.record(f"{loss}_best", last < min(earlier, default=math.inf))

    def read_losses(self) -> None:
        """Turn the latest losses in the history from tensors into numbers."""
        unread = []
        for row in reversed(self.history[-1]["batches"]):
            key = "train_loss" if "train_loss" in row else "valid_loss"
            if not isinstance(row[key], Tensor):
                break
            unread.append((row, key))
        if not unread:
            return
        losses = torch.stack([row[key] for row, key in unread]).tolist()
        for (row, key), loss in zip(unread, losses, strict=True):
            row[key] = loss
            self._check_finite(loss)

    def train_step(self, batch: Batch) -> dict[str, Tensor]:
        """Take a step, and show its gradients to any callback that looks at them."""

        def on_gradients() -> None:
            named = TeeGenerator(self.get_all_learnable_params())
            self.notify("on_grad_computed", named_parameters=named, batch=batch)

        self._set_training(True)
        is_watched = any(
            type(callback).on_grad_computed is not Callback.on_grad_computed
            for callback in self.find(Callback)
        )
        result = self.stepper_(batch.examples, on_gradients if is_watched else None)
        self.history.record("learning_rate", self.stepper_.rate)
        return {"loss": result.loss, "y_pred": result.logits, "vectors": result.vectors}

    def validation_step(self, batch: Batch) -> dict[str, Tensor]:
        """Rate a batch that is predicted as a fitted model predicts."""
        outputs, examples = self._predict(batch), batch.examples
        targets = to_device(examples.loss_targets(), self.device)
        weights = to_device(torch.from_numpy(examples.weights), self.device)
        with torch.no_grad():
            loss = (self.criterion_(outputs, targets) * weights).mean()
        return {
            "loss": loss,
            "y_pred": outputs["logits"],
            "vectors": outputs["vectors"],
        }

    def evaluation_step(self, batch: Batch, training: bool = False) -> Tensor:
        """Give a batch's logits, for callbacks that predict."""
        return self._predict(batch)["logits"]

    def _predict(self, batch: Batch) -> Outputs:
        self._set_training(False)
        runtime = Runtime(self.device, self.plan.dtype)
        (outputs,) = infer(self.module_, batch.examples.inputs, runtime)
        return outputs

    def predict_proba(self, X: TrainingSet) -> np.ndarray:
        """Return the probabilities before calibration, for the scoring callbacks."""
        return self.rule_.predict_proba(self.forward(X).numpy())

    def predict(self, X: TrainingSet) -> np.ndarray:
        """Return the classes' positions or a 0/1 matrix, likewise."""
        return self.rule_.decide([self.forward(X).numpy()]).y

    def _check_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise FloatingPointError(
                f"The loss became {loss} by step {self.step_}. The likely cause is too "
                "high a learning rate, or precision='float16'. Lower learning_rate and "
                "head_learning_rate, or use precision='float32'."
            )


def _suits_graphs(callback: Callback) -> bool:
    """Say whether a callback is known to leave alone all that a CUDA graph records.

    A graph would not notice a layer that was frozen, a gradient that was dropped, a new
    rate of dropout or a new hook. A user's own callback may do any of that.
    """
    package = type(callback).__module__.partition(".")[0]
    return package in ("hypclf", "skorch") and not isinstance(callback, ParamMapper)


def plain_history(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the numbers and strings of some rows of history, in Python's own types."""
    return [
        {key: np.asarray(x).item() for key, x in row.items() if np.isscalar(x)}
        for row in rows
    ]
