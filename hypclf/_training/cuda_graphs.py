"""Forward and backward passes replayed as CUDA graphs.

On short texts a GPU finishes each kernel before Python has launched the next. A graph
launches all the kernels of a pass at once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hypclf._nn.packing import TokenBatch, length_bound

from .batches import MicroBatch

Pass = Callable[[MicroBatch], tuple[Tensor, ...]]

# Each new stream gets cuBLAS workspaces, which older torch never frees, so fits reuse
# streams. But newer torch frees them with any graph of the stream, even under others
# that still use them (pytorch/pytorch#193402), so a stream is idle only once all its
# graphs are gone.
_IDLE_STREAMS: dict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: MicroBatch
    outputs: tuple[Tensor, ...]


class CudaGraphs:
    """Run a pass through one graph for each shape of input.

    The pass must depend on its tensors' shapes alone, add to gradients that stay at
    the same addresses, and return detached tensors. The graphs share their memory.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        idle = _IDLE_STREAMS[device]
        self._stream = idle.pop() if idle else torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._recordings: dict[Any, _Recording | None] = {}

    def replay(self, run_pass: Pass, part: MicroBatch) -> tuple[Tensor, ...]:
        """Return ``run_pass(part)``. Every call must give the same pass."""
        assert isinstance(part.inputs, TokenBatch)
        key = length_bound(part.inputs), *(x.shape for x in _tensors_in(part))
        with torch.cuda.device(self._device):
            if key not in self._recordings:
                self._recordings[key] = None
                return self._warm_up(run_pass, part)
            recording = self._recordings[key] or self._record(run_pass, part)
            self._recordings[key] = recording
            for slot, x in zip(
                _tensors_in(recording.inputs), _tensors_in(part), strict=True
            ):
                slot.copy_(x)
            recording.graph.replay()
            return tuple(output.clone() for output in recording.outputs)

    def close(self) -> None:
        """Free the graphs, and leave their stream to the next fit."""
        torch.cuda.synchronize(self._device)
        for recording in filter(None, self._recordings.values()):
            recording.graph.reset()
        self._recordings.clear()
        _IDLE_STREAMS[self._device].append(self._stream)

    def _warm_up(self, run_pass: Pass, part: MicroBatch) -> tuple[Tensor, ...]:
        """Run the pass as usual, so that libraries set up outside any recording."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            outputs = run_pass(part)
        torch.cuda.current_stream().wait_stream(self._stream)
        return outputs

    def _record(self, run_pass: Pass, part: MicroBatch) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
            outputs = run_pass(part)
        return _Recording(graph, part, outputs)


def _tensors_in(value: Any) -> Iterator[Tensor]:
    """Yield the tensors in nested named tuples."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _tensors_in(item)
