"""Quicker stand-ins for torch's layers, which compute the same functions."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_INT16_VALUES = 2**16


class Dropout(nn.Dropout):
    """Dropout that gets four decisions from each random number on a CPU.

    torch draws one number a cell on a single core, which takes a tenth of a step.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        words = torch.empty(-(-input.numel() // 4), dtype=torch.int64)
        draws = words.random_(-(2**63), None).view(torch.int16)[: input.numel()]
        keep = draws.view(input.shape) >= int((self.p - 0.5) * _INT16_VALUES)
        return torch.where(keep, input, 0).mul_(1 / (1 - self.p))


class Linear(nn.Linear):
    """A linear layer that predicts through oneDNN where that is the faster library."""

    def forward(self, input: Tensor) -> Tensor:
        if (
            input.is_cpu
            and not torch.is_grad_enabled()
            and not torch.is_autocast_enabled("cpu")
            and prefers_onednn()
        ):
            return super().forward(input.to_mkldnn()).to_dense()
        return super().forward(input)


@cache
def prefers_onednn() -> bool:
    """Say whether this is an AMD processor with AVX-512, which MKL leaves unused."""
    cpu = torch.cpu.get_capabilities()
    return (
        torch.backends.mkldnn.is_available()
        and "AMD" in cpu.get("cpu_name", "")
        and cpu.get("avx512_f", False)
    )


def use_quick_layers(model: nn.Module, *, dropout_only: bool = False) -> None:
    """Change the model's dropout and linear layers into the ones above, in place."""
    quick: dict[type, type] = {nn.Dropout: Dropout}
    if not dropout_only:
        quick[nn.Linear] = Linear
    for layer in model.modules():
        layer.__class__ = quick.get(type(layer), type(layer))


class ActiveRows(nn.Module):
    """An embedding table of which only the rows of some tokens are trained.

    A token that no training text holds never has a gradient, so Adam would never move
    it. Leaving those rows out saves their gradients, their moments and their updates.
    """

    slots: Tensor
    table: Tensor

    def __init__(self, table: Tensor, tokens: Tensor) -> None:
        super().__init__()
        self.tokens = tokens
        self.weight = nn.Parameter(table[tokens])
        slots = tokens.new_full((len(table),), -1)
        slots[tokens] = torch.arange(len(tokens), device=tokens.device)
        self.register_buffer("slots", slots, persistent=False)
        self.register_buffer("table", table, persistent=False)

    def forward(self, ids: Tensor) -> Tensor:
        slots = self.slots[ids]
        trained = self.weight.index_select(0, slots.clamp(min=0).flatten())
        trained = trained.unflatten(0, ids.shape)
        return torch.where(slots[..., None] >= 0, trained, self.table[ids])

    def write_back(self) -> Tensor:
        """Copy the trained rows into the whole table, and return that."""
        return self.table.index_copy_(0, self.tokens, self.weight.detach())

    # Its state is that of a plain embedding, so that weights which a callback saves
    # during training load into the fitted model, and the reverse.
    def _save_to_state_dict(self, state: dict, prefix: str, keep_vars: bool) -> None:
        state[f"{prefix}weight"] = self.write_back()

    def _load_from_state_dict(self, state: dict, prefix: str, *unused: Any) -> None:
        self.table.copy_(state[f"{prefix}weight"])
        self.weight.detach().copy_(self.table[self.tokens])
