"""How long and how fast to train: what each ``"auto"`` comes to."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from hypclf._label_model.statistics import Statistics
from hypclf._model.model import Model
from hypclf._nn.devices import resolve_precision
from hypclf._nn.encoder import Encoder
from hypclf._nn.heads import GroupedHead
from hypclf._nn.layers import ActiveRows
from hypclf._nn.losses import CrossEntropy
from hypclf._nn.network import Network
from hypclf._nn.tokens import TokenTable
from hypclf._parameters import TextParameters

from .batches import TrainingSet

# With few rows, "auto" trains MiniLM for 40 steps, a base model for 110, and a head
# alone for 300. A head that starts at random gets three times as many.
_MIN_STEPS_TIMES_RATE, _MIN_HEAD_STEPS, _MAX_AUTO_EPOCHS = 4e-3, 300.0, 30
# A base model gains from MiniLM's rate, which is three times its own, in a training of
# up to 200 steps. From there "auto" falls as 1 / steps, to its own rate at about 570.
_SMALL_RATE, _MAX_RATE_BOOST, _MAX_BOOSTED_STEPS_TIMES_RATE = 1e-4, 3.0, 0.02
# A token's vector is in few batches, and has no layers above it to upset.
_TABLE_RATE = 1e-3
# Margins help while rows are few, but bias the probabilities in a way that no
# temperature undoes. So they fade out between these numbers of rows seen of each class,
# and the head of a longer training ends as plain cross-entropy leaves it.
_MARGINS_FADE = (50, 150)
# The share of the margins that never fades from the encoder's own gradients.
LASTING_MARGINS = 0.5
# Where the classes' means stand out less from their noise than this, the label model's
# head is nearly the best that the rows allow, and large steps would only fit the noise.
_CLEAR_SIGNAL = 10
# Grouped BERT's tree would learn fewer rows than this by heart, so its output lags.
_ROWS_FOR_TREE = 5000


@dataclass(frozen=True)
class Plan:
    """The parameters of a fit, and what those left on ``"auto"`` came to."""

    params: TextParameters
    n_epochs: int
    steps_per_epoch: int
    rows_per_class: float
    encoder_rate: float
    head_rate: float
    tree_share: float  # of that rate, for the last layer of Grouped BERT's tree
    max_gradient_norm: float | None
    device: torch.device
    dtype: torch.dtype
    seed: int

    @property
    def n_steps(self) -> int:
        """The number of steps, unless the training stops early."""
        return self.n_epochs * self.steps_per_epoch

    def rate_factor(self, step: int) -> float:
        """Return the share of the peak learning rate that ``step`` (from 0) uses."""
        n_warmup = round(self.params.warmup_fraction * self.n_steps)
        if step < n_warmup:
            return (step + 1) / n_warmup
        if self.params.lr_schedule == "constant":
            return 1.0
        done = (step - n_warmup) / (self.n_steps - n_warmup)
        linear = self.params.lr_schedule == "linear"
        return 1 - done if linear else (1 + math.cos(math.pi * done)) / 2

    def margin_strength(self, step: Any) -> Any:
        """Return the share of the margins that a step uses, or each of an array."""
        n_seen = step / self.steps_per_epoch * self.rows_per_class
        return np.interp(n_seen, _MARGINS_FADE, [1, 0])

    def parameter_groups(
        self, network: Network, frozen_too: bool
    ) -> list[dict[str, Any]]:
        """Group the parameters for AdamW. Biases, norms and embeddings do not decay."""
        groups, head = defaultdict(list), network.head
        in_head = set(head.modules())
        for layer in network.modules():
            rate = self.head_rate if layer in in_head else self.encoder_rate
            if isinstance(head, GroupedHead) and layer is head.label_output:
                rate *= self.tree_share
            is_table = isinstance(layer, nn.Embedding | ActiveRows)
            for name, parameter in layer.named_parameters(recurse=False):
                if parameter.requires_grad or frozen_too:
                    decays = parameter.ndim > 1 and name != "bias" and not is_table
                    groups[rate, float(self.params.weight_decay) * decays].append(
                        parameter
                    )
        return [
            {"params": parameters, "lr": rate, "weight_decay": decay}
            for (rate, decay), parameters in groups.items()
        ]


def make_plan(
    params: TextParameters,
    model: Model,
    train: TrainingSet,
    loss: nn.Module,
    device: torch.device,
    seed: int,
    is_warm: bool = False,
    statistics: Statistics | None = None,
) -> Plan:
    """Decide how to train the network. ``statistics`` are those that gave its start."""
    network = model.network
    trained = network.encoder if isinstance(train.inputs, TokenTable) else None
    steps_per_epoch = math.ceil(len(train) / params.batch_size)
    n_epochs = int(
        _chosen(
            params.max_epochs, _auto_epochs(params, trained, train, steps_per_epoch)
        )
    )
    # 1e-3 for 400 features, and less for more, as their updates add up.
    head_rate = 0.02 / math.sqrt(len(network.head.center))
    rows_per_class = len(train) / network.head.settings["n_labels"]
    tree_share = 1.0
    if statistics is not None and network.head.linear is not None:
        tree_share = min(len(train) / _ROWS_FOR_TREE, 1) ** 2
        head_rate *= np.clip(statistics.signal_to_noise() / _CLEAR_SIGNAL, 0.1, 1)
    if trained is None:
        # If the encoder might have been trained, learning_rate was meant for it.
        given = None if params._is_frozen else params.head_learning_rate
        rate = head_rate = _chosen(given or params.learning_rate, head_rate)
    else:
        rate = _rate_for_size(trained)
        if not is_warm:  # Larger steps would undo more of the earlier training.
            rate = _rate_for_steps(rate, n_epochs * steps_per_epoch)
        rate = _chosen(params.learning_rate, rate)
        head_rate = _chosen(params.head_learning_rate or rate, head_rate)
    return Plan(
        params=params,
        n_epochs=n_epochs,
        steps_per_epoch=steps_per_epoch,
        rows_per_class=rows_per_class,
        encoder_rate=rate,
        head_rate=head_rate,
        tree_share=tree_share,
        max_gradient_norm=_clip_at(params, train, loss) if trained else None,
        device=device,
        dtype=resolve_precision(params.precision, device),
        seed=seed,
    )


def _clip_at(params: TextParameters, train: TrainingSet, loss: nn.Module) -> float:
    """Return the gradient norm that guards an encoder against a rare, huge step.

    It is 1, times the ratio of the weights. A fixed limit would cut down just those
    batches that hold heavy rows, and so undo their weights. A head alone needs none.
    """
    weights = train.weights[train.weights > 0]
    ratio = float(weights.max() / weights.min())
    if params.class_weight is not None and isinstance(loss, CrossEntropy):
        ratio *= max(loss.positive_weights.max().item(), 1)
    return ratio


def _auto_epochs(
    params: TextParameters,
    trained: Encoder | None,
    train: TrainingSet,
    epoch_steps: int,
) -> int:
    """Return the usual epochs for so many rows, or more if their steps are too few."""
    usual = 4 if len(train) <= 10_000 else 3 if len(train) <= 100_000 else 2
    # More epochs would only repeat the pseudo-labels.
    if train.is_mostly_pseudo_labelled:
        usual = 2
    min_steps = _MIN_HEAD_STEPS
    if trained is not None and trained.depth == 0:
        usual *= 2
    elif trained is not None:
        min_steps = _MIN_STEPS_TIMES_RATE / _rate_for_size(trained)
    if params.head_init == "random":
        min_steps *= 3
    return min(max(usual, round(min_steps / epoch_steps)), _MAX_AUTO_EPOCHS)


def _rate_for_size(encoder: Encoder) -> float:
    """Return 1e-4 for MiniLM-L6, 3.5e-5 for a base model and 1.7e-5 for a large one."""
    if encoder.depth == 0:
        return _TABLE_RATE
    size = encoder.model.config.hidden_size * encoder.depth / (384 * 6)
    return min(_SMALL_RATE * size**-0.75, 1e-3)


def _rate_for_steps(rate: float, n_steps: int) -> float:
    """Raise a larger encoder's rate toward MiniLM's, if the training is short."""
    limit = min(_SMALL_RATE, _MAX_RATE_BOOST * rate)
    return max(rate, min(limit, _MAX_BOOSTED_STEPS_TIMES_RATE / n_steps))


def _chosen(value: Any, auto: float) -> float:
    return float(auto if value == "auto" else value)
