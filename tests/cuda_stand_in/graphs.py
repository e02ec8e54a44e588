"""CUDA graphs: a list of kernels, with the addresses that they read and write."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from .memory import new_tensors, on_gpu, storage_of, tensors_in


class Launch(NamedTuple):
    kernel: Callable
    args: tuple
    kwargs: dict
    # The memory for each result, by its position among them. Views need none.
    outputs: dict[int, torch.Tensor]


class Graph:
    """Stands in for ``torch.cuda.CUDAGraph``. No Python code runs in a replay."""

    def __init__(self):
        self._launches = []
        self._before_capture = {}

    def record(self, operator, kernel, args, kwargs):
        """Add a kernel to the graph. It runs too, for the shapes of its results."""
        written = _written_by(operator, args, kwargs)
        for storage in map(storage_of, written):
            if storage not in self._before_capture:
                self._before_capture[storage] = storage.clone()
        frozen = tree_map_only(torch.Tensor, _as_recorded, (args, kwargs))
        results = kernel(*args, **kwargs)
        new = new_tensors(results, tensors_in(args, kwargs))
        outputs = {
            position: result.detach()
            for position, result in enumerate(tensors_in(results))
            if any(result is tensor for tensor in new)
        }
        if outputs or (written and torch.Tag.inplace_view not in operator.tags):
            self._launches.append(Launch(kernel, *frozen, outputs))
        return results

    def end_capture(self):
        """Undo what the kernels did, since a GPU runs none while it records them."""
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            for storage, content in self._before_capture.items():
                storage.copy_(content)
            for launch in self._launches:
                for output in launch.outputs.values():
                    storage_of(output).fill_(0xFF)  # NaN, or -1
        self._before_capture.clear()

    def replay(self):
        if self._launches is None:
            raise RuntimeError("Called CUDAGraph::replay without a preceding capture.")
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            for kernel, args, kwargs, outputs in self._launches:
                results = kernel(*args, **kwargs)
                results = [results] if torch.is_tensor(results) else tensors_in(results)
                for position, output in outputs.items():
                    output.copy_(results[position])

    def reset(self):
        self._launches = None


def _written_by(operator, args, kwargs):
    """Return the tensors that an operator changes in place."""
    parameters = operator._schema.arguments
    values = dict(zip((p.name for p in parameters), args, strict=False)) | kwargs
    names = [p.name for p in parameters if p.alias_info and p.alias_info.is_write]
    return tensors_in([values.get(name) for name in names])


def _as_recorded(tensor):
    """A graph keeps the address of a GPU's tensor, but the value of the host's."""
    return tensor.data if on_gpu(tensor) else tensor.data.clone()
