"""AdamW's parameter groups, and the learning rate at each step."""

import math
from collections import defaultdict
from typing import Any

from torch import nn

from hypclf._nn.layers import ActiveRows
from hypclf._nn.module import TextModule


def parameter_groups(
    module: TextModule, *, encoder_rate: float, head_rate: float, weight_decay: float
) -> list[dict[str, Any]]:
    """Group the trained parameters. Biases, norms and embeddings are not decayed."""
    groups = defaultdict(list)
    in_head = set(module.head.modules())
    for layer in module.modules():
        rate = head_rate if layer in in_head else encoder_rate
        is_table = isinstance(layer, nn.Embedding | ActiveRows)
        for name, parameter in layer.named_parameters(recurse=False):
            if parameter.requires_grad:
                decays = parameter.ndim > 1 and name != "bias" and not is_table
                groups[rate, weight_decay * decays].append(parameter)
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
