"""A model as one ONNX graph, from padded tokens to probabilities and scores."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from hypclf._model.model import Model
from hypclf._nn.encoder import Encoder
from hypclf.serving import LONG_TEXT

from .parts import plain_model

# protobuf's limit on one file, with room for the graph itself.
_MAX_BYTES = 2**31 - 2**25
# What the oldest onnxruntime of the folder's requirements reads.
_OPSET, _IR_VERSION = 20, 10
_HEAD_BY_HEAD = "hypclf_head_by_head"
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
# An encoder's largest values come at special tokens and punctuation, in any text. So
# these few show them, and no text of the user's leaves a trace in the graph.
_TRIAL_TEXTS = (
    "Why was I charged $25.50 twice on March 3rd? I only paid once!",
    "please remind me to call my sister when i get home tomorrow",
    "The committee, which met in Geneva, postponed its decision (again).",
    "Wholesale of frozen fish, shellfish and other seafood; except canned",
    "I can't believe it... that's the best news we've had all year :)",
    "We study how proteins fold, and give a faster method.\nResults follow.",
    "Das Paket ist noch nicht angekommen. ¿Dónde está mi pedido?",
    "Terrible. It broke after two days, and nobody answers the phone",
    "How do I reset the password of my account?",
    'He said: "They should ban it, because it harms children."',
    "ERROR 404 - file not found",
    "thanks",
)
_TRIAL_LENGTH = 32


class _PaddedModel(nn.Module):
    """The model as it is traced: on a rectangle of tokens, with a mask."""

    def __init__(self, model: Model, encoder: Encoder, outputs: list[str]) -> None:
        super().__init__()
        self.outputs = outputs
        self.transformer = plain_model(encoder)
        is_long = encoder.tokenizer.max_length > LONG_TEXT
        self.head_by_head = is_long and encoder.takes_our_attention
        AttentionInterface.register(_HEAD_BY_HEAD, _attend_head_by_head)
        self.transformer.set_attn_implementation(
            _HEAD_BY_HEAD if self.head_by_head else "eager"
        )
        self.head = copy.deepcopy(model.network.head).cpu()
        self.pooling = encoder.pooling
        self.finish = copy.deepcopy(encoder.finish).cpu()
        self.takes_types = encoder.takes_types
        explicit = encoder.takes_our_attention
        self.first_position = encoder.first_position if explicit else None
        self.temperature = float(model.rule.temperature)
        self.multilabel = model.labels.multilabel

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor) -> tuple[Tensor, ...]:
        more: dict[str, Any] = {"token_type_ids": types} if self.takes_types else {}
        if self.first_position is not None:
            more["position_ids"] = (
                torch.arange(ids.shape[1])[None] + self.first_position
            )
        if self.head_by_head:
            more["is_token"] = mask == 1
        else:
            more["attention_mask"] = mask
        states = self.transformer(ids, **more)[0]
        vectors = self.finish(self._pool(states, mask[..., None]))
        outputs = self.head(vectors)
        scaled = outputs["logits"] / self.temperature
        proba = scaled.sigmoid() if self.multilabel else scaled.softmax(dim=1)
        outputs |= {
            "probabilities": proba,
            "score_samples": self.head.familiarity(vectors, outputs["scores"]),
            "vectors": vectors,
        }
        return tuple(outputs[name] for name in self.outputs)

    def _pool(self, states: Tensor, mask: Tensor) -> Tensor:
        if self.pooling == "cls":
            return states[:, 0]
        if self.pooling == "max":
            return states.masked_fill(mask == 0, -torch.inf).amax(dim=1)
        if self.pooling == "last":
            mask = mask * (mask.cumsum(dim=1) == mask.sum(dim=1, keepdim=True))
        shares = mask / mask.sum(dim=1, keepdim=True)
        return (shares.mT @ states).squeeze(1)


def _attend_head_by_head(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    is_token: Tensor,
    sliding_window: int | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """Attend as transformers' eager form does, but hold one head's scores at a time.

    The inputs are (n_texts, n_heads, n_tokens, width).
    """
    visible = is_token[:, None, :]
    if sliding_window is not None:  # transformers counts the token itself in it.
        position = torch.arange(query.shape[2])
        is_near = (position[:, None] - sliding_window < position) & (
            position < position[:, None] + sliding_window
        )
        visible = visible & is_near
    added = torch.where(visible, 0.0, torch.finfo(query.dtype).min)
    outputs: list[Tensor] = []
    for head in range(query.shape[1]):
        q = query[:, head] * scaling
        if outputs:
            # This adds 0. It keeps onnxruntime from starting on every head at once.
            q = q + 0 * outputs[-1]
        outputs.append((q @ key[:, head].mT + added).softmax(dim=-1) @ value[:, head])
    return torch.stack(outputs, dim=2), None


def write_graph(model: Model, path: Path, precision: str, outputs: list[str]) -> None:
    """Trace the model, and with ``"int8"`` quantise its encoder."""
    import onnx

    from .mixed_precision import choose_forms
    from .quantize import quantize

    encoder = model.network.encoder
    assert encoder is not None
    size = sum(x.nbytes for x in model.network.state_dict().values())
    if size > _MAX_BYTES:
        raise ValueError(
            f"The model has {size / 1e9:.1f} GB of weights, and one ONNX file holds at "
            "most 2 GB. Choose a smaller encoder, or serve it with hypclf.load."
        )
    padded = _PaddedModel(model, encoder, outputs).eval()
    # No two sizes are alike, or the tracer would take them for the same.
    ids, mask, types = (torch.full((3, 5), value) for value in (0, 1, 0))
    axes = {0: "texts", 1: "tokens"}
    try:
        with _quietly(), torch.no_grad():
            program = torch.onnx.export(
                padded,
                (ids, mask, types),
                input_names=list(_INPUTS),
                output_names=outputs,
                dynamic_shapes=(axes, axes, axes),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.errors.OnnxExporterError as error:
        raise ValueError(
            f"torch cannot export a {type(encoder.model).__name__} to ONNX: "
            f"{str(error.__cause__ or error)[:300]}"
        ) from error
    assert program is not None
    graph = program.model_proto
    graph.ir_version = _IR_VERSION
    if precision == "int8":
        trial, padded.outputs = _trial_batch(model, encoder), ["probabilities"]
        quantize(graph, choose_forms(padded, padded.transformer, trial))
    for part in graph.graph, *graph.graph.node, *graph.graph.initializer:
        del part.metadata_props[:]  # These name the source files of this machine.
    del graph.graph.value_info[:]
    onnx.save(graph, path)


def _trial_batch(model: Model, encoder: Encoder) -> tuple[Tensor, ...]:
    """Return the padded tokens on which each matmul is tried in int8."""
    names = model.labels.titles(None) or []
    texts = [*_TRIAL_TEXTS, *names[:: 1 + len(names) // len(_TRIAL_TEXTS)]]
    tokens = encoder.tokenizer(texts)
    positions = np.arange(min(tokens.lengths.max(), _TRIAL_LENGTH))
    mask = positions < tokens.lengths[:, None]
    cells = (tokens.starts[:, None] + positions) * mask
    inputs = tokens.ids[cells], mask, tokens.types[cells]
    return tuple(torch.from_numpy(x).long() for x in inputs)


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the exporters' remarks on their own workings."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    # onnxruntime logs through the root logger, which would then set itself up.
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(handler)
        logging.disable(level)
