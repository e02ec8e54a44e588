"""Products and look-ups whose weights' gradients go to buffers that are kept.

Autograd allocates every gradient anew at each step. On a CPU, the system's fresh pages
then take a quarter of a base model's step.
"""

from typing import Any

import torch
from torch import Tensor, nn


class Product(torch.autograd.Function):
    """A linear map of (n, in_features) rows, in their precision.

    It casts the weight in each direction, where autocast would hold a 16-bit copy of
    every weight until the backward pass.
    """

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, buffer: Tensor
    ) -> Tensor:
        ctx.save_for_backward(rows, weight)
        ctx.buffer = buffer
        return nn.functional.linear(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        of_rows, of_weight, of_bias, _ = ctx.needs_input_grad
        if of_weight and weight.grad is not None:
            weight.grad.add_(gradient.T @ rows)
        elif of_weight and rows.dtype == weight.dtype:
            weight.grad = torch.mm(gradient.T, rows, out=ctx.buffer)
        elif of_weight:
            weight.grad = ctx.buffer.copy_(gradient.T @ rows)
        return (
            gradient @ weight.to(rows.dtype) if of_rows else None,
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
