"""A model as one ONNX graph, from padded tokens to probabilities and scores."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from hypclf._model.model import Model
from hypclf._nn.encoder import Encoder

from .folders import plain_model

# protobuf's limit on one file, with room for the graph itself.
_MAX_BYTES = 2**31 - 2**25


class _PaddedModel(nn.Module):
    """The model as it is traced: on a rectangle of tokens, with a mask."""

    def __init__(self, model: Model, encoder: Encoder) -> None:
        super().__init__()
        self.transformer = plain_model(encoder)
        self.transformer.set_attn_implementation("eager")
        self.head = copy.deepcopy(model.network.head).cpu()
        self.pooling = encoder.pooling
        self.finish = copy.deepcopy(encoder.finish).cpu()
        self.takes_types = encoder.takes_types
        explicit = encoder.takes_our_attention
        self.first_position = encoder.first_position if explicit else None
        self.temperature = float(model.rule.temperature)
        self.multilabel = model.labels.multilabel

    def forward(
        self, ids: Tensor, mask: Tensor, types: Tensor
    ) -> tuple[Tensor, Tensor]:
        more = {"token_type_ids": types} if self.takes_types else {}
        if self.first_position is not None:
            more["position_ids"] = (
                torch.arange(ids.shape[1])[None] + self.first_position
            )
        states = self.transformer(ids, attention_mask=mask, **more)[0]
        vectors = self.finish(self._pool(states, mask[..., None]))
        outputs = self.head(vectors)
        scaled = outputs["logits"] / self.temperature
        proba = scaled.sigmoid() if self.multilabel else scaled.softmax(dim=1)
        return proba, self.head.familiarity(vectors, outputs["scores"])

    def _pool(self, states: Tensor, mask: Tensor) -> Tensor:
        if self.pooling == "cls":
            return states[:, 0]
        if self.pooling == "max":
            return states.masked_fill(mask == 0, -torch.inf).amax(dim=1)
        if self.pooling == "last":
            mask = mask * (mask.cumsum(dim=1) == mask.sum(dim=1, keepdim=True))
        return (states * mask).sum(dim=1) / mask.sum(dim=1)


def write_graph(model: Model, encoder: Encoder, path: Path, precision: str) -> None:
    """Trace the model, and with ``"int8"`` quantise its encoder."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    if (
        size := sum(x.nbytes for x in model.network.state_dict().values())
    ) > _MAX_BYTES:
        raise ValueError(
            f"The model has {size / 1e9:.1f} GB of weights, and one ONNX file holds at "
            "most 2 GB. Choose a smaller encoder, or serve it with hypclf.load."
        )
    # No two sizes are alike, or the tracer would take them for the same.
    ids, mask, types = (torch.full((3, 5), value) for value in (0, 1, 0))
    axes = {0: "texts", 1: "tokens"}
    try:
        with _quietly(), torch.no_grad():
            program = torch.onnx.export(
                _PaddedModel(model, encoder).eval(),
                (ids, mask, types),
                input_names=["input_ids", "attention_mask", "token_type_ids"],
                output_names=["probabilities", "score_samples"],
                dynamic_shapes=(axes, axes, axes),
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
    # The head is small, and its errors would reach the answers undamped.
    head = [
        node.name for node in graph.graph.node if "'head" in str(node.metadata_props)
    ]
    for part in graph.graph, *graph.graph.node, *graph.graph.initializer:
        del part.metadata_props[:]  # These name the source files of this machine.
    del graph.graph.value_info[:]
    if precision == "float32":
        onnx.save(graph, path)
        return
    with _quietly():
        # With 7 bits, sums do not overflow on a processor without VNNI, and a folder is
        # often served on another machine than the one that wrote it.
        quantize_dynamic(
            graph,
            path,
            op_types_to_quantize=["MatMul", "Gather"],
            per_channel=True,
            reduce_range=True,
            nodes_to_exclude=head,
        )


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
