"""One step of training: the passes, the clipping, AdamW and its schedule."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hypclf._nn.layers import kept_buffers
from hypclf._nn.losses import MarginLoss
from hypclf._nn.network import Network
from hypclf._nn.tokens import TokenTable

from .adversarial import adversarial_passes
from .batches import MicroBatch, TrainingSet
from .cuda_graphs import CudaGraphs
from .plan import LASTING_MARGINS, Plan

# Whether a GPU replays the clipping and AdamW too, and not the passes alone. This stays
# off until the GPU tests and speed.py, which both try it, have run on one.
REPLAYS_WHOLE_STEP = False


class Result(NamedTuple):
    """What the passes over some rows give. None of it has a gradient."""

    loss: Tensor
    logits: Tensor
    vectors: Tensor


class Step:
    """Trains a network in place, one batch for each call.

    Nothing here reads a tensor's value, and the rates are tensors. So the host never
    waits for a GPU, and a GPU can replay a step as a graph.

    Parameters
    ----------
    frozen_too : bool
        Whether parameters may be frozen or unfrozen along the way.
    sets_rates : bool
        If not, the rates are plain numbers that start at their peaks, for someone
        else's scheduler.
    may_replay : bool
        Whether only the weights' values change between steps, so that a GPU can replay
        what it has recorded.

    Attributes
    ----------
    count : int
        The number of steps taken so far, of ``plan.n_steps``.
    rate : float
        The first group's learning rate in the latest step.
    """

    def __init__(
        self,
        network: Network,
        criterion: nn.Module,
        plan: Plan,
        *,
        frozen_too: bool = False,
        sets_rates: bool = True,
        may_replay: bool = True,
    ) -> None:
        self.network, self.criterion, self.plan = network, criterion, plan
        groups = plan.parameter_groups(network, frozen_too)
        self.parameters = [p for group in groups for p in group["params"]]
        self.optimizer: Any = torch.optim.AdamW(groups, fused=True)
        self.scaler = torch.amp.GradScaler(
            plan.device.type, enabled=plan.dtype == torch.float16
        )
        self.count, self.rate = 0, groups[0]["lr"]

        self._sets_rates, self._may_replay = sets_rates, may_replay
        self._peaks = [group["lr"] for group in groups]
        self._rates = [torch.tensor(peak, device=plan.device) for peak in self._peaks]
        self._margins_fade = (
            isinstance(criterion, MarginLoss)
            and plan.margin_strength(plan.n_steps) < LASTING_MARGINS
        )
        self._graphs: CudaGraphs | None = None

    @contextmanager
    def training_on(self, examples: TrainingSet) -> Iterator[None]:
        """Keep what makes the steps on these rows quick, until the block ends."""
        encoder, device, dtype = self.network.encoder, self.plan.device, self.plan.dtype
        with ExitStack() as stack:
            if encoder is not None and isinstance(examples.inputs, TokenTable):
                stack.enter_context(kept_buffers(encoder, dtype))
                if self._may_replay and encoder.uses_flash_attention(device, dtype):
                    self._graphs = stack.enter_context(closing(CudaGraphs(device)))
            yield

    def __call__(
        self, batch: TrainingSet, on_gradients: Callable[[], None] | None = None
    ) -> Result:
        """Take a step. ``on_gradients`` may read or change them before it is taken."""
        self._follow_schedule()
        parts = list(self._micro_batches(batch))
        is_plain = len(parts) == 1 and not (on_gradients or self.scaler.is_enabled())
        if self._graphs and REPLAYS_WHOLE_STEP and is_plain and self._sets_rates:
            result = Result(*self._graphs.replay(self._whole_step, parts[0]))
        else:
            result = self._gradients(parts)
            if on_gradients is not None:
                on_gradients()
            self._update()
        self.count += 1
        return result

    def _follow_schedule(self) -> None:
        groups = self.optimizer.param_groups
        if self._sets_rates:
            factor = self.plan.rate_factor(self.count)
            for group, rate, peak in zip(groups, self._rates, self._peaks, strict=True):
                group["lr"] = rate.fill_(peak * factor)
            self.rate = self._peaks[0] * factor
        else:
            self.rate = float(groups[0]["lr"])
        if isinstance(self.criterion, MarginLoss):
            self.criterion.strength.fill_(self.plan.margin_strength(self.count))

    def _micro_batches(self, batch: TrainingSet) -> Iterator[MicroBatch]:
        plan, encoder = self.plan, self.network.encoder
        return batch.micro_batches(
            plan.params.micro_batch_size or len(batch),
            plan.device,
            fill=self._graphs is not None,
            multiple=encoder.token_multiple(plan.device, plan.dtype) if encoder else 1,
        )

    def _whole_step(self, part: MicroBatch) -> tuple[Tensor, ...]:
        for group in self.optimizer.param_groups:
            group["capturable"] = True
        self.optimizer.zero_grad(set_to_none=False)
        result = self._passes(part)
        self._update()
        return result

    def _gradients(self, parts: list[MicroBatch]) -> Result:
        """Add up the gradients of a batch's micro-batches."""
        run: Callable[[MicroBatch], tuple[Tensor, ...]] = self._passes
        if self._graphs is not None:
            run = partial(self._graphs.replay, self._passes)
        # A CUDA graph writes its gradients to the addresses that it recorded.
        self.optimizer.zero_grad(set_to_none=self._graphs is None)
        losses, logits, vectors = zip(*map(run, parts), strict=True)
        self.scaler.unscale_(self.optimizer)
        return Result(torch.stack(losses).sum(), torch.cat(logits), torch.cat(vectors))

    def _passes(self, part: MicroBatch) -> tuple[Tensor, ...]:
        epsilon, encoder = self.plan.params.adversarial_epsilon, self.network.encoder
        if epsilon == 0 or encoder is None or isinstance(part.inputs, Tensor):
            return self._one_pass(part)
        half_pass = partial(self._one_pass, part._replace(weights=part.weights / 2))
        return adversarial_passes(half_pass, encoder, float(epsilon))

    def _one_pass(self, part: MicroBatch) -> Result:
        """Go forward and backward."""
        vectors = self.network.embed(part.inputs, self.plan.dtype)
        are_apart = self._margins_fade and vectors.requires_grad
        features = vectors.detach().requires_grad_() if are_apart else vectors
        outputs = self.network.head(features)
        loss = self.criterion(outputs, part.targets) @ part.weights
        if are_apart:
            # The margins fade for the head, so that its probabilities end up true. The
            # encoder keeps some, and learns to hold the classes further apart.
            lasting = self.criterion(outputs, part.targets, LASTING_MARGINS)
            scaled = self.scaler.scale(lasting @ part.weights)
            vectors.backward(*torch.autograd.grad(scaled, features, retain_graph=True))
        self.scaler.scale(loss).backward()
        return Result(loss.detach(), outputs["logits"].detach(), vectors.detach())

    def _update(self) -> None:
        """Clip the gradients, and move the parameters."""
        if (limit := self.plan.max_gradient_norm) is not None:
            gradients = [p.grad for p in self.parameters if p.grad is not None]
            norm = nn.utils.get_total_norm(gradients)
            if self.scaler.is_enabled():  # It has its own use for grad_scale.
                nn.utils.clip_grads_with_norm_(self.parameters, limit, norm)
            else:  # Fused AdamW divides by this as it reads them, which saves a pass.
                self.optimizer.grad_scale = (norm / limit).clamp(min=1)
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def state_dict(self) -> dict[str, Any]:
        """Return all of its own that the remaining steps depend on."""
        return {
            "count": self.count,
            "parameters": self.copy_parameters(),
            "trainable": [p.requires_grad for p in self.parameters],
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self.count = state["count"]
        self.restore_parameters(state["parameters"])
        for p, is_trainable in zip(self.parameters, state["trainable"], strict=True):
            p.requires_grad_(is_trainable)
        self.optimizer.load_state_dict(state["optimizer"])
        self.scaler.load_state_dict(state["scaler"])

    def copy_parameters(self) -> list[Tensor]:
        """Return the trained parameters, copied to the CPU."""
        return [p.detach().to("cpu", copy=True) for p in self.parameters]

    def restore_parameters(self, values: list[Tensor]) -> None:
        """Set the trained parameters to an earlier copy."""
        for parameter, value in zip(self.parameters, values, strict=True):
            parameter.detach().copy_(value)
