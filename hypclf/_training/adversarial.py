"""Adversarial training on the tokens' embeddings (Miyato, Dai and Goodfellow 2017)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hypclf._nn.encoder import Encoder

# Keeps a gradient of 0, as filler has, from 0 / 0, and is below any real one.
_LEAST_NORM = 1e-30


def adversarial_passes(
    run_pass: Callable[[], tuple[Tensor, ...]], encoder: Encoder, epsilon: float
) -> tuple[Tensor, ...]:
    """Run a pass, and run it again with each token moved to raise the loss.

    ``run_pass`` goes forward and backward, and returns its loss and outputs. The
    result is the sum of the two losses, and the outputs for the unmoved tokens.
    """
    layer = _embedding_layer(encoder.model)
    blocks: list[tuple[Tensor, Tensor]] = []  # An encoder that pads runs several.

    def watch(layer: nn.Module, inputs: Any, embeddings: Tensor) -> Tensor:
        # A zero that is added has the embeddings' gradient, even if they are frozen.
        zero = torch.zeros_like(embeddings, requires_grad=True)
        if torch.is_grad_enabled():  # The encoder's trial of a precision has none.
            blocks.append((zero, embeddings.detach().norm(dim=-1).mean()))
        return embeddings + zero

    with layer.register_forward_hook(watch):
        loss, *outputs = run_pass()
    if not blocks:
        raise ValueError(
            f"adversarial_epsilon={epsilon} moves the tokens' embeddings, but those of "
            f"{type(encoder.model).__name__} cannot be reached. Set it to 0."
        )
    moves = (epsilon * length * _direction(zero.grad) for zero, length in blocks)
    with layer.register_forward_hook(lambda layer, inputs, x: x + next(moves)):
        moved_loss, *_ = run_pass()
    return loss + moved_loss, *outputs


def _embedding_layer(model: Any) -> nn.Module:
    """Return the embedding block of BERT and its kin, or else the table of tokens."""
    return getattr(model, "embeddings", None) or model.get_input_embeddings()


def _direction(gradient: Any) -> Tensor:
    """Scale each token's gradient to length 1, or to 0 where float16 overflowed."""
    return nn.functional.normalize(gradient, dim=-1, eps=_LEAST_NORM).nan_to_num()
