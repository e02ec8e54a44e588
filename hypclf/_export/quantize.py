"""int8 matmuls in which each token has a scale of its own.

A text's result then depends on no other text, and one large token does not cost the
others their precision.
"""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Weights take seven bits, so that sums do not overflow on a processor without VNNI. A
# folder is often served on another machine than the one that wrote it.
WEIGHT_LEVELS, INPUT_LEVELS, _INPUT_ZERO = 63, 127, 128
LEAST_SCALE = 1e-20  # for a row of zeros


class Scaler(NamedTuple):
    """A shift and a scale of each input, which the weights and a bias undo."""

    centre: np.ndarray
    spread: np.ndarray


def key_of(matrix: np.ndarray) -> bytes:
    """Return a digest by which a weight is found again in a traced graph."""
    return hashlib.sha256(np.ascontiguousarray(matrix).data).digest()


def rounded(
    values: np.ndarray, n_levels: int, axis: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return integers up to ``n_levels``, and the scales that turn them back."""
    largest = np.abs(values).max(axis=axis, keepdims=True)
    scales = largest.clip(min=LEAST_SCALE) / np.float32(n_levels)
    return np.rint(values / scales).astype(np.int8), scales


def quantize(model: onnx.ModelProto, forms: Mapping[bytes, Scaler | None]) -> None:
    """Turn these weights into int8. Any other table of tokens becomes float16."""
    graph = model.graph
    matrices = {x.name: x for x in graph.initializer if len(x.dims) == 2}
    writer, replacements = _Writer(), {}
    matmuls = defaultdict(list)  # by their input, which is rounded once for all
    for node in graph.node:
        is_lookup = node.op_type == "Gather" and node.input[0] in matrices
        if is_lookup and node.input[1] == graph.input[0].name:
            table = numpy_helper.to_array(matrices[node.input[0]])
            replacements[node.name] = writer.lookup(node, table, key_of(table) in forms)
        elif node.op_type == "MatMul" and node.input[1] in matrices:
            matrix = numpy_helper.to_array(matrices[node.input[1]])
            if (key := key_of(matrix)) in forms:
                matmuls[node.input[0], id(forms[key])].append((node, matrix))
    for group in matmuls.values():
        replacements |= writer.matmuls(group, forms[key_of(group[0][1])])

    nodes = [new for old in graph.node for new in replacements.get(old.name, [old])]
    used = {name for node in nodes for name in node.input}
    tensors = [x for x in (*graph.initializer, *writer.tensors) if x.name in used]
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors)
    )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


class _Writer:
    """Makes the nodes that replace others, and collects their constants."""

    def __init__(self) -> None:
        self.tensors: list[onnx.TensorProto] = []
        self._constants: dict[Any, str] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._n_values = 0

    def matmuls(
        self, group: list[tuple[Any, np.ndarray]], scaler: Scaler | None
    ) -> dict[str, list[onnx.NodeProto]]:
        """Replace matmuls that share an input, which the first of them rounds."""
        x, zero = group[0][0].input[0], np.uint8(_INPUT_ZERO)
        if scaler is not None:
            x = self._add("Mul", self._add("Sub", x, scaler.centre), 1 / scaler.spread)
        largest = self._add("ReduceMax", self._add("Abs", x), np.array([-1]))
        largest = self._add("Max", largest, np.float32(LEAST_SCALE))
        step = np.float32(1 / INPUT_LEVELS)
        short = self._add("QuantizeLinear", self._add("Div", x, largest), step, zero)

        replacements = {}
        for node, matrix in group:
            scaled = matrix if scaler is None else matrix * scaler.spread[:, None]
            integers, scales = rounded(scaled, WEIGHT_LEVELS, axis=0)
            arguments = short, integers, step, scales.ravel(), zero
            y = self._add("MatMulIntegerToFloat", *arguments, domain="com.microsoft")
            y = self._add("Mul", y, largest)
            if scaler is not None:
                self._add("Add", y, scaler.centre @ matrix)
            replacements[node.name] = self._in_place_of(node)
        return replacements

    def lookup(self, node: Any, table: np.ndarray, is_int8: bool) -> list[Any]:
        """Replace a look-up of rows."""
        short, scales = table.astype(np.float16), None
        if is_int8:
            short, scales = rounded(table, INPUT_LEVELS, axis=1)
        rows = self._add("Gather", short, node.input[1])
        rows = self._add("Cast", rows, to=onnx.TensorProto.FLOAT)
        if scales is not None:
            self._add("Mul", rows, self._add("Gather", scales, node.input[1]))
        return self._in_place_of(node)

    def _add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node on named values and on arrays, and name its output."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        self._n_values += 1
        output = f"int8_{self._n_values}"
        self._nodes.append(
            helper.make_node(kind, names, [output], output, **attributes)
        )
        return output

    def _constant(self, values: np.ndarray) -> str:
        # ALBERT's layers share their weights, which are then stored once.
        key = values.dtype, values.shape, values.tobytes()
        if key not in self._constants:
            self._constants[key] = name = f"int8_constant_{len(self.tensors)}"
            self.tensors.append(numpy_helper.from_array(np.asarray(values), name))
        return self._constants[key]

    def _in_place_of(self, node: Any) -> list[onnx.NodeProto]:
        """Hand over the latest nodes, of which the last gives this node's output."""
        nodes, self._nodes = self._nodes, []
        nodes[-1].output[0] = node.output[0]
        return nodes
