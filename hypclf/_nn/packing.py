"""Batches of texts laid end to end, and attention that keeps the texts apart."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention

# FlashAttention's limits on the width of a head.
_FLASH_MULTIPLE, _FLASH_MAX_WIDTH = 8, 256
# Up to this length, plain products beat the CPU's fused attention in training.
_SHORT_TEXT = 128


class TokenBatch(NamedTuple):
    """The tokens of several texts with no padding between them, longest text first.

    Texts past ``n_texts`` are filler, which rounds the batch up to a common size.
    """

    ids: Tensor  # (n_tokens,)
    types: Tensor  # (n_tokens,) the segment of a pair
    positions: Tensor  # (n_tokens,) counted from the start of each text
    owners: Tensor  # (n_tokens,) the text of each token
    offsets: Tensor  # (len(lengths) + 1,) int32: where each text starts
    lengths: list[int]  # on the host, so that reading them never waits for a GPU
    n_texts: int


class Block(NamedTuple):
    """Texts of like length, as the rows of a padded rectangle."""

    tokens: Tensor  # (n_rows, width) the token in each cell; padding repeats a token
    mask: Tensor  # (n_rows, width) false in the padding
    cells: Tensor  # (n_block_tokens,) the flat cell of each token
    span: slice | None  # the tokens, where the texts are of one length


def split_into_blocks(batch: TokenBatch, max_padding: int) -> list[Block]:
    """Cover the batch with rectangles that each waste ``max_padding`` cells at most.

    One long text so gets a block of its own, and does not widen the short ones.
    """
    blocks, first_token = [], 0
    for start, stop in _runs_of_like_length(batch.lengths, max_padding):
        width, n_tokens = batch.lengths[start], sum(batch.lengths[start:stop])
        starts = batch.offsets[start:stop, None]
        ends = batch.offsets[start + 1 : stop + 1, None]
        grid = starts + torch.arange(width, device=starts.device)
        own = slice(first_token, first_token + n_tokens)
        cells = (batch.owners[own] - start) * width + batch.positions[own]
        span = own if n_tokens == (stop - start) * width else None
        blocks.append(Block(grid.minimum(ends - 1), grid < ends, cells, span))
        first_token += n_tokens
    return blocks


def _runs_of_like_length(
    lengths: list[int], max_padding: int
) -> Iterator[tuple[int, int]]:
    start = padding = 0
    for row, length in enumerate(lengths):
        padding += lengths[start] - length
        if padding > max_padding or length > lengths[start]:
            yield start, row
            start, padding = row, 0
    yield start, len(lengths)


def has_flash_attention(device: torch.device, dtype: torch.dtype, width: int) -> bool:
    """Say whether variable-length FlashAttention runs on heads of this width."""
    return (
        device.type == "cuda"
        and dtype in (torch.bfloat16, torch.float16)
        and width % _FLASH_MULTIPLE == 0
        and width <= _FLASH_MAX_WIDTH
        and torch.backends.cuda.is_flash_attention_available()  # Not on Windows.
        and (
            _flash_attention_runs(device, dtype, width)
            if torch.version.hip  # On ROCm, only trying tells which cards have it.
            else torch.cuda.get_device_capability(device)[0] >= 8
        )
    )


@cache
def _flash_attention_runs(device: torch.device, dtype: torch.dtype, width: int) -> bool:
    try:
        x = torch.zeros(2, 1, width, dtype=dtype, device=device)
        offsets = torch.tensor([0, 2], dtype=torch.int32, device=device)
        varlen_attn(x, x, x, offsets, offsets, 2, 2)
    except RuntimeError:
        return False
    return True


def length_bound(batch: TokenBatch) -> int:
    """Return a power of two, shared by many batches, that no text is longer than."""
    # Above 128, newer torch turns to cuDNN, which is slow to plan for each shape.
    return max(128, 1 << (max(batch.lengths) - 1).bit_length())


def packed_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    packed_batch: TokenBatch,
    packed_blocks: list[Block] | None,
    sliding_window: int | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """Attend within each text of a packed row, as transformers' attention interface.

    The inputs are (1, n_heads, n_tokens, width), and the output is (1, n_tokens,
    n_heads, width). Without blocks it uses FlashAttention, which has no dropout, so
    for the same model on every device, attention weights are never dropped.
    """
    q, k, v = (
        x.squeeze(0).transpose(0, 1).to(value.dtype) for x in (query, key, value)
    )
    # transformers counts the token itself in its window.
    reach = None if sliding_window is None else sliding_window - 1
    if packed_blocks is None:
        offsets, bound = packed_batch.offsets, length_bound(packed_batch)
        window = (-1, -1) if reach is None else (reach, reach)
        output: Any = varlen_attn(
            q, k, v, offsets, offsets, bound, bound, scale=scaling, window_size=window
        )
    else:
        output = attend_in_blocks(q, k, v, packed_blocks, scaling, reach=reach)
    return output.unsqueeze(0), None


def attend_in_blocks(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    blocks: list[Block],
    scale: float,
    *,
    reach: int | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Attend within each text. Inputs and output are (n_tokens, n_heads, width).

    A token sees those up to ``reach`` away. ``bias``, (1, n_heads, length, length) for
    the longest text, is added to the scores.
    """
    parts = [_attend(q, k, v, block, scale, reach, bias) for block in blocks]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    block: Block,
    scale: float,
    reach: int | None,
    bias: Tensor | None,
) -> Tensor:
    n_rows, width = block.tokens.shape
    bias = None if bias is None else bias[..., :width, :width]
    if block.span and not q.requires_grad and (reach is None or width <= reach):
        # With no padding there is nothing to gather or to mask.
        q, k, v = (
            x[block.span].unflatten(0, (n_rows, width)).transpose(1, 2)
            for x in (q, k, v)
        )
        output = scaled_dot_product_attention(q, k, v, bias, scale=scale)
        return output.transpose(1, 2).flatten(0, 1)
    q, k, v = (  # (n_rows, n_heads, width, head width)
        x.index_select(0, block.tokens.flatten())
        .unflatten(0, (n_rows, width))
        .transpose(1, 2)
        for x in (q, k, v)
    )
    visible = block.mask[:, None, None, :]
    if reach is not None:
        position = torch.arange(width, device=q.device)
        near = (position[:, None] - position).abs() <= reach
        # Padding may look anywhere: a row that saw nothing would be NaN.
        visible = visible & (near | ~block.mask[:, None, :, None])
    added = torch.where(visible, q.new_zeros(()) if bias is None else bias, -torch.inf)

    if q.is_cpu and q.requires_grad and width <= _SHORT_TEXT:
        # Each product would otherwise copy them, and again on the way back.
        q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
        output = added.add(q @ k.mT, alpha=scale).softmax(dim=-1) @ v
    else:
        output = scaled_dot_product_attention(q, k, v, added, scale=scale)
    return output.transpose(1, 2).flatten(0, 1).index_select(0, block.cells)
