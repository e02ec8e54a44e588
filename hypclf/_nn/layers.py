"""Quicker stand-ins for torch's layers, which compute the same functions."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from .gradients import Buffers, Lookup, Product

# The cells of the mask that is drawn once, and the most of them that one window takes.
_MASK_CELLS, _WINDOW_CELLS = 2**22, 2**21


class Dropout(nn.Dropout):
    """Dropout that, on a CPU, takes its mask from a random place in one long mask.

    torch draws one number a cell on a single core, which takes a tenth of a step.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1 and input.numel()):
            return super().forward(input)
        long, n_cells = _long_mask(self.p, input.dtype), input.numel()
        starts = torch.randint(
            _MASK_CELLS - _WINDOW_CELLS, [-(-n_cells // _WINDOW_CELLS)]
        )
        windows = [long[start : start + _WINDOW_CELLS] for start in starts.tolist()]
        mask = windows[0] if len(windows) == 1 else torch.cat(windows)
        return input * mask[:n_cells].view(input.shape)


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _long_mask(p: float, dtype: torch.dtype) -> Tensor:
    """Return cells that are 0 or about 1 / (1 - p), and that average 1."""
    scale = torch.tensor(1 / (1 - p), dtype=dtype)
    draws = torch.rand(_MASK_CELLS, generator=torch.Generator().manual_seed(0))
    return (draws < 1 / scale.item()) * scale


class Linear(nn.Linear):
    """A linear layer that is quicker on a CPU.

    It predicts through oneDNN where that is the faster library. While it has
    ``kept`` buffers, it trains without taking new memory for each step.
    """

    kept: Buffers | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.kept is not None and torch.is_grad_enabled():
            if self.kept.short_weight is not None:
                input = input.to(self.kept.short_weight.dtype)
            rows = input.flatten(0, -2)
            output = Product.apply(rows, self.weight, self.bias, self.kept)
            return output.unflatten(0, input.shape[:-1])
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

    gradient: Tensor | None = None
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
        positions = slots.clamp(min=0).flatten()
        if self.gradient is None:
            trained = self.weight.index_select(0, positions)
        else:
            trained = Lookup.apply(self.weight, positions, self.gradient)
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


@contextmanager
def kept_buffers(model: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """Give the trained layers on a CPU their buffers, until the block ends."""
    trained = [
        layer
        for layer in model.modules()
        if isinstance(layer, Linear | ActiveRows)
        and layer.weight.is_cpu
        and layer.weight.requires_grad
    ]
    tables = [layer for layer in trained if isinstance(layer, ActiveRows)]
    linears = [layer for layer in trained if isinstance(layer, Linear)]
    for table in tables:
        table.gradient = torch.empty_like(table.weight)
    largest = max((linear.weight.numel() for linear in linears), default=0)
    shared = torch.empty(largest, dtype=dtype)
    for linear in linears:
        weight = linear.weight.detach()
        linear.kept = Buffers(torch.empty_like(weight), None, None)
        if dtype != weight.dtype:
            linear.kept = linear.kept._replace(
                short_weight=torch.empty_like(weight, dtype=dtype),
                short_gradient=shared[: weight.numel()].view_as(weight),
            )
    try:
        yield
    finally:
        for table in tables:
            table.gradient = None
        for linear in linears:
            linear.kept = None
