"""The skorch net that trains a text module."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, EpochTimer
from skorch.history import History
from skorch.utils import TeeGenerator
from torch import Tensor, nn

from hypclf._nn.module import TextModule
from hypclf._nn.tokens import TokenTable

from .batches import Batch, Examples, Part, inference_batches
from .graphs import GraphedPass
from .history import plain_history
from .optimizer import parameter_groups, rate_factor

_MAX_GRADIENT_NORM = 1.0
# Reading a loss makes the host wait for a GPU, so several are read together.
_STEPS_PER_GPU_READ = 50


@dataclass(frozen=True)
class Plan:
    """How to train, with nothing left on ``"auto"``."""

    n_epochs: int
    batch_size: int
    micro_batch_size: int
    encoder_rate: float
    head_rate: float
    weight_decay: float
    warmup_fraction: float
    lr_schedule: str
    device: torch.device
    dtype: torch.dtype
    seed: int


class Net(NeuralNet):
    """A net that trains on ``Examples``, and can go on from any step.

    It keeps skorch's history and callbacks. Its loop differs in that Ctrl-C is raised
    to the caller, a GPU is not waited for at each step, and the order of the rows and
    the learning rate are functions of ``step_`` alone. A callback ends the training by
    setting ``stopped_``.
    """

    def __init__(
        self, module: TextModule, criterion: nn.Module, plan: Plan, callbacks: list[Any]
    ) -> None:
        super().__init__(
            module,
            criterion,
            max_epochs=plan.n_epochs,
            batch_size=plan.batch_size,
            callbacks=callbacks,
            predict_nonlinearity=None,
            verbose=0,
            device=plan.device,
        )
        self.plan = plan

    def get_default_callbacks(self) -> list[Any]:
        """Time the epochs, and print nothing."""
        return [("epoch_timer", EpochTimer())]

    def initialize_optimizer(self, *args: Any) -> "Net":
        """Set up fused AdamW, and the loss scaling that float16 needs."""
        plan = self.plan
        groups = parameter_groups(
            self.module_,
            encoder_rate=plan.encoder_rate,
            head_rate=plan.head_rate,
            weight_decay=plan.weight_decay,
        )
        self.optimizer_ = torch.optim.AdamW(groups, fused=True)
        self.peak_rates_ = [group["lr"] for group in groups]
        self.trained_ = [p for group in groups for p in group["params"]]
        self.scaler_ = torch.amp.GradScaler(
            plan.device.type, enabled=plan.dtype == torch.float16
        )
        return self

    def train(self, examples: Examples, validation: Examples | None) -> None:
        """Run all the epochs that are left after the callbacks' ``on_train_begin``."""
        self.initialize()
        self.steps_per_epoch_ = math.ceil(len(examples) / self.plan.batch_size)
        self.n_steps_ = self.steps_per_epoch_ * self.plan.n_epochs
        self.step_, self.stopped_ = 0, False
        self._unread: list[tuple[dict[str, Any], str, Tensor]] = []
        graphed = isinstance(examples.table, TokenTable) and (
            self.module_.encoder.uses_flash_attention(self.device, self.plan.dtype)
        )
        run_pass: Callable[[Part], tuple[Tensor, ...]] = self._forward_backward
        if graphed:
            run_pass = GraphedPass(run_pass, self.device)

        datasets = {"dataset_train": examples, "dataset_valid": validation}
        self.notify("on_train_begin", X=examples, y=examples.targets)
        while self.step_ < self.n_steps_ and not self.stopped_:
            self.notify("on_epoch_begin", **datasets)
            self._train_epoch(examples, run_pass, graphed)
            if validation is not None:
                self._validate(validation)
            self.notify("on_epoch_end", **datasets)
        self.notify("on_train_end", X=examples, y=examples.targets)
        # No step follows the last update, to show whether it ruined the weights.
        self.module_.eval()
        with torch.no_grad():
            (part,) = examples.batch([np.arange(1)], self.device).parts
            self._check_finite(self._forward(part)[0].item())

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Start a row of the history, unless a checkpoint left one half done."""
        if self.step_ % self.steps_per_epoch_ == 0:
            super().on_epoch_begin(net, **kwargs)

    def notify(self, method_name: str, **kwargs: Any) -> None:
        """Call a hook of every callback. skorch's EarlyStopping only stops the loop."""
        getattr(self, method_name)(self, **kwargs)
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **kwargs)
            except KeyboardInterrupt:
                if not isinstance(callback, EarlyStopping):
                    raise
                self.stopped_ = True

    def predict(self, X: Examples) -> np.ndarray:
        """Return class indices or a 0/1 matrix, for skorch's scoring callbacks."""
        logits = self.predict_proba(X)
        return logits.argmax(axis=1) if X.targets.ndim == 1 else logits > 0

    def state_dict(self) -> dict[str, Any]:
        """Return all that the remaining steps depend on."""
        self._read_losses()
        on_cpu = self.device.type == "cpu"
        accelerator = None if on_cpu else torch.get_device_module(self.device)
        return {
            "step": self.step_,
            "stopped": self.stopped_,
            "history": plain_history(self.history),
            "parameters": self.copy_parameters(),
            "optimizer": self.optimizer_.state_dict(),
            "scaler": self.scaler_.state_dict(),
            "cpu_generator": torch.get_rng_state(),
            "generator": accelerator and accelerator.get_rng_state(self.device),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go back to where ``state_dict`` was called."""
        self.step_, self.stopped_ = state["step"], state["stopped"]
        self.history = History(state["history"])
        self.restore_parameters(state["parameters"])
        self.optimizer_.load_state_dict(state["optimizer"])
        self.scaler_.load_state_dict(state["scaler"])
        torch.set_rng_state(state["cpu_generator"])
        if state["generator"] is not None:
            accelerator = torch.get_device_module(self.device)
            accelerator.set_rng_state(state["generator"], self.device)

    def copy_parameters(self) -> list[Tensor]:
        """Return the trained parameters, copied to the CPU."""
        return [p.detach().to("cpu", copy=True) for p in self.trained_]

    def restore_parameters(self, values: list[Tensor]) -> None:
        """Set the trained parameters to an earlier copy."""
        for parameter, value in zip(self.trained_, values, strict=True):
            parameter.detach().copy_(value)

    def _train_epoch(self, examples: Examples, run_pass: Any, graphed: bool) -> None:
        plan = self.plan
        epoch, n_done = divmod(self.step_, self.steps_per_epoch_)
        rng = np.random.default_rng([plan.seed, epoch])
        batches = examples.shuffled_batches(plan.batch_size, plan.micro_batch_size, rng)
        self.module_.train()
        for parts in batches[n_done:]:
            batch = examples.batch(parts, self.device, fill=graphed)
            self.notify("on_batch_begin", batch=batch, training=True)
            losses, logits = zip(*map(run_pass, batch.parts), strict=True)
            self._update(batch)
            # A graph writes its gradients to the addresses that it recorded.
            self.optimizer_.zero_grad(set_to_none=not graphed)
            self._end_batch(
                batch, "train", torch.stack(losses).sum(), torch.cat(logits)
            )
        self._end_pass("train")

    def _forward_backward(self, part: Part) -> tuple[Tensor, ...]:
        loss, logits = self._forward(part)
        self.scaler_.scale(loss).backward()
        return loss.detach(), logits.detach()

    def _forward(self, part: Part) -> tuple[Tensor, Tensor]:
        outputs = self.module_(part.inputs, self.plan.dtype)
        loss = (self.criterion_(outputs, part.targets) * part.weights).sum()
        return loss, outputs["logits"]

    def _update(self, batch: Batch) -> None:
        plan = self.plan
        factor = rate_factor(
            self.step_, self.n_steps_, plan.warmup_fraction, plan.lr_schedule
        )
        for group, peak in zip(
            self.optimizer_.param_groups, self.peak_rates_, strict=True
        ):
            group["lr"] = peak * factor
        self.history.record("learning_rate", plan.encoder_rate * factor)
        self.scaler_.unscale_(self.optimizer_)
        parameters = TeeGenerator(self.get_all_learnable_params())
        self.notify(
            "on_grad_computed", named_parameters=parameters, batch=batch, training=True
        )
        nn.utils.clip_grad_norm_(self.trained_, _MAX_GRADIENT_NORM)
        self.scaler_.step(self.optimizer_)
        self.scaler_.update()
        self.step_ += 1

    @torch.no_grad()
    def _validate(self, examples: Examples) -> None:
        self.module_.eval()
        logits = np.empty((len(examples), self.module_.head.settings["n_labels"]))
        for index in inference_batches(examples.table, examples.rows, self.device):
            batch = examples.batch([index], self.device)
            self.notify("on_batch_begin", batch=batch, training=False)
            loss, batch_logits = self._forward(batch.parts[0])
            logits[index] = batch_logits.cpu().numpy()
            self._end_batch(batch, "valid", loss, batch_logits)
        self._end_pass("valid")
        self.valid_logits_ = logits

    def _end_batch(self, batch: Batch, kind: str, loss: Tensor, logits: Tensor) -> None:
        row = self.history[-1]["batches"][-1]
        row[f"{kind}_batch_size"] = len(batch.targets)
        self._unread.append((row, f"{kind}_loss", loss))
        if loss.is_cpu or len(self._unread) == _STEPS_PER_GPU_READ:
            self._read_losses()
        self.notify(
            "on_batch_end",
            batch=batch,
            training=kind == "train",
            loss=loss,
            y_pred=logits,
        )

    def _read_losses(self) -> None:
        for row, key, loss in self._unread:
            row[key] = loss.item()
            self._check_finite(row[key])
        self._unread.clear()

    def _check_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise FloatingPointError(
                f"The loss became {loss} by step {self.step_}. The likely cause is too "
                "high a learning rate, or precision='float16'. Lower learning_rate and "
                "head_learning_rate, or use precision='float32'."
            )

    def _end_pass(self, kind: str) -> None:
        self._read_losses()
        size, loss = f"{kind}_batch_size", f"{kind}_loss"
        rows = [row for row in self.history[-1]["batches"] if size in row]
        mean = np.average([row[loss] for row in rows], weights=[r[size] for r in rows])
        self.history.record(loss, float(mean))
        self.history.record(f"{kind}_batch_count", len(rows))
