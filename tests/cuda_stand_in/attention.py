"""The two operators of ``varlen_attn``, in plain products, with their real limits."""

import torch


def kernel_for(operator):
    """Return the stand-in for an operator, or None if it is not one of the two."""
    kernel = _KERNELS.get(operator._schema.name)
    if kernel is None:
        return None
    # Releases of torch differ in the parameters that they add.
    parameters = operator._schema.arguments
    defaults = {parameter.name: parameter.default_value for parameter in parameters}

    def by_name(*args, **kwargs):
        with torch.autocast("cpu", enabled=False):
            return kernel(**defaults | dict(zip(defaults, args, strict=False)) | kwargs)

    return by_name


def _forward(query, key, value, **layout):
    weights, _ = _attention_weights(query, key, value, **layout)
    output = _by_token(weights @ _by_head(value), query.dtype)
    # Only the real backward pass reads these: each row's log-sum-exp, and a seed.
    return output, torch.zeros(weights.shape[:2]), torch.zeros(2, dtype=torch.uint64)


def _backward(grad_out, query, key, value, **layout):
    weights, scale = _attention_weights(query, key, value, **layout)
    gradient, q, k, v = map(_by_head, (grad_out, query, key, value))
    of_weights = gradient @ v.mT
    of_scores = scale * torch._softmax_backward_data(
        of_weights, weights, -1, torch.float32
    )
    gradients = of_scores @ k, of_scores.mT @ q, weights.mT @ gradient
    return tuple(_by_token(x, query.dtype) for x in gradients)


def _attention_weights(
    query, key, value, *, cu_seq_q, max_q, is_causal, scale, window_size, **unused
):
    """Return the (n_heads, n_tokens, n_tokens) weights, and the scores' scale."""
    lengths = cu_seq_q.diff()
    _require(
        {x.dtype for x in (query, key, value)} in ({torch.float16}, {torch.bfloat16}),
        "inputs of one 16-bit type",
    )
    _require(query.shape[-1] % 8 == 0, "a head's width to be a multiple of 8")
    _require(all(x.stride(-1) == 1 for x in (query, key, value)), "contiguous heads")
    _require(cu_seq_q.dtype == torch.int32, "offsets in int32")
    # The real kernel checks neither of these, and gives wrong values.
    _require(lengths.sum() == len(query), "offsets that cover the tokens")
    _require(lengths.max() <= max_q, "max_q to be no less than the longest text")

    text = torch.repeat_interleave(lengths)
    visible = text[:, None] == text
    before, after = window_size or (-1, -1)
    if before >= 0:
        visible = visible.triu(-before)
    if after >= 0 or is_causal:
        visible = visible.tril(0 if is_causal else after)
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    scores = scale * _by_head(query) @ _by_head(key).mT
    return scores.masked_fill_(~visible, -torch.inf).softmax(dim=-1), scale


def _require(condition, what):
    if not condition:
        raise RuntimeError(f"FlashAttention needs {what}.")


def _by_head(x):
    return x.transpose(0, 1).float()


def _by_token(x, dtype):
    return x.transpose(0, 1).to(dtype).contiguous()


_KERNELS = {
    "torch_attn::_varlen_attn": _forward,
    "torch_attn::_varlen_attn_backward": _backward,
}
