"""AdamW's parameter groups, and the learning rate at each step."""

import math
from collections import defaultdict
from typing import Any

from torch import nn

from hypclf._nn.layers import ActiveRows
from hypclf._nn.module import TextModule


def parameter_groups(
    module: TextModule,
    *,
    encoder_rate: float,
    head_rate: float,
    layer_decay: float,
    weight_decay: float,
) -> list[dict[str, Any]]:
    """Group the trained parameters by peak rate and weight decay, the head's last.

    Each layer learns at ``layer_decay`` times the rate of the one above it. Biases,
    norms and embeddings are not decayed.
    """
    rates: dict[nn.Parameter, float] = {}
    if module.encoder is not None:
        layers = module.encoder.layers
        lowest = encoder_rate * layer_decay ** len(layers)
        rates = dict.fromkeys(module.encoder.parameters(), lowest)
        for depth, layer in enumerate(reversed(layers)):
            rates |= dict.fromkeys(
                layer.parameters(), encoder_rate * layer_decay**depth
            )
    rates |= dict.fromkeys(module.head.parameters(), head_rate)

    groups = defaultdict(list)
    for layer in module.modules():
        for name, parameter in layer.named_parameters(recurse=False):
            if parameter.requires_grad:
                decays = (
                    parameter.ndim > 1
                    and name != "bias"
                    and not isinstance(layer, nn.Embedding | ActiveRows)
                )
                groups[rates[parameter], weight_decay * decays].append(parameter)
    return [
        {"params": parameters, "lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in groups.items()
    ]


def rate_factor(step: int, n_steps: int, warmup_fraction: float, shape: str) -> float:
    """Return the share of the peak learning rate that ``step`` (from 0) uses."""
    n_warmup = round(warmup_fraction * n_steps)
    if step < n_warmup:
        return (step + 1) / n_warmup
    if shape == "constant":
        return 1.0
    done = (step - n_warmup) / (n_steps - n_warmup)
    return 1 - done if shape == "linear" else (1 + math.cos(math.pi * done)) / 2
