"""Products and look-ups whose weights' gradients go to buffers that are kept.

Autograd allocates every gradient anew at each step, and autocast every 16-bit weight.
On a CPU, the system's fresh pages then take a quarter of a base model's step.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Buffers(NamedTuple):
    """The memory that one linear layer keeps from step to step."""

    gradient: Tensor
    # In 16 bits: the weight, and its gradient before that is widened. All the layers
    # share the memory of the second, which so stays in the processor's cache.
    short_weight: Tensor | None
    short_gradient: Tensor | None


class Product(torch.autograd.Function):
    """A linear map of (n, in_features) rows, in their precision."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, buffers: Buffers
    ) -> Tensor:
        ctx.save_for_backward(rows, weight)
        ctx.buffers = buffers
        if buffers.short_weight is not None:
            weight = buffers.short_weight.copy_(weight)
        output = rows @ weight.T
        return output if bias is None else output.add_(bias.to(rows.dtype))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        kept, short_weight, short_gradient = ctx.buffers
        of_rows, of_weight, of_bias, _ = ctx.needs_input_grad
        if of_weight and weight.grad is not None:
            weight.grad.add_(torch.mm(gradient.T, rows, out=short_gradient))
        elif of_weight and short_gradient is not None:
            weight.grad = kept.copy_(torch.mm(gradient.T, rows, out=short_gradient))
        elif of_weight:
            weight.grad = torch.mm(gradient.T, rows, out=kept)
        if short_weight is not None:
            weight = short_weight
        return (
            gradient @ weight if of_rows else None,
            None,
            gradient.sum(dim=0) if of_bias else None,
            None,
        )


class Lookup(torch.autograd.Function):
    """The rows of a table at (n,) positions."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, positions: Tensor, buffer: Tensor) -> Tensor:
        ctx.save_for_backward(table, positions)
        ctx.buffer = buffer
        return table.index_select(0, positions)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, ...]:
        table, positions = ctx.saved_tensors
        if table.grad is None:
            table.grad = ctx.buffer.zero_()
        table.grad.index_add_(0, positions, gradient)
        return None, None, None
