"""MPNet's layers on a packed row.

Its attention has a bias for each distance between two tokens, and does not go through
transformers' attention interface. So its layers' parts are called from here.
"""

from typing import Any

from torch import Tensor

from .packing import Block, TokenBatch, attend_in_blocks


def packed_mpnet(model: Any, batch: TokenBatch, blocks: list[Block]) -> Tensor:
    """Return the last layer's states, (n_tokens, width)."""
    positions = _positions(batch, model.embeddings.padding_idx)
    states = model.embeddings(batch.ids[None], positions[None])[0]
    # It depends on the distance alone, so a shorter text uses a corner of it.
    bias = model.encoder.compute_position_bias(states[None, : max(batch.lengths)])
    for layer in model.encoder.layer:
        outer, inner = layer.attention, layer.attention.attn
        width = inner.attention_head_size
        q, k, v = (
            f(states).unflatten(1, (-1, width)) for f in (inner.q, inner.k, inner.v)
        )
        context = attend_in_blocks(q, k, v, blocks, width**-0.5, bias=bias.to(q.dtype))
        states = outer.LayerNorm(outer.dropout(inner.o(context.flatten(1))) + states)
        states = layer.output(layer.intermediate(states), states)
    return states


def _positions(batch: TokenBatch, pad_id: int) -> Tensor:
    """Count as transformers does, which skips a "<pad>" that is written in a text."""
    is_word = (batch.ids != pad_id).long()
    n_before = is_word.cumsum(dim=0) - is_word
    return (n_before - n_before[batch.offsets[batch.owners]] + 1) * is_word + pad_id
