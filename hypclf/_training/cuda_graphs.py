"""Forward and backward passes replayed as CUDA graphs.

On short texts a GPU finishes each kernel before Python has launched the next. A graph
launches all the kernels of a pass at once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hypclf._nn.packing import TokenBatch, length_bound
from hypclf._warnings import warn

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
    If one cannot be recorded, all later passes run plainly.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        idle = _IDLE_STREAMS[device]
        self._stream = idle.pop() if idle else torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._recordings: dict[Any, _Recording | None] = {}
        self._has_failed = False

    def replay(self, run_pass: Pass, part: MicroBatch) -> tuple[Tensor, ...]:
        """Return ``run_pass(part)``."""
        if self._has_failed:
            return run_pass(part)
        assert isinstance(part.inputs, TokenBatch)
        shapes = (x.shape for x in _tensors_in(part))
        key = run_pass, length_bound(part.inputs), *shapes
        with torch.cuda.device(self._device):
            if key not in self._recordings:
                self._recordings[key] = None
                return self._warm_up(run_pass, part)
            recording = self._recordings[key] or self._record(run_pass, part)
            if recording is None:
                return run_pass(part)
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
        if not self._has_failed:
            _IDLE_STREAMS[self._device].append(self._stream)

    def _warm_up(self, run_pass: Pass, part: MicroBatch) -> tuple[Tensor, ...]:
        """Run the pass as usual, so that libraries set up outside any recording."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            outputs = run_pass(part)
        torch.cuda.current_stream().wait_stream(self._stream)
        return outputs

    def _record(self, run_pass: Pass, part: MicroBatch) -> _Recording | None:
        """Record the pass, which does not run it. Return None if that fails."""
        graph = torch.cuda.CUDAGraph()
        try:
            with _capturing(graph, self._pool, self._stream):
                outputs = run_pass(part)
        except RuntimeError as error:
            self._has_failed = True
            # The random generator refuses plain passes until some capture has ended.
            stream = torch.cuda.Stream(self._device)
            with (
                suppress(RuntimeError),
                _capturing(torch.cuda.CUDAGraph(), None, stream),
            ):
                part.weights.clone()
            warn(f"Training goes on without CUDA graphs, and so more slowly: {error}")
            return None
        return _Recording(graph, part, outputs)


@contextmanager
def _capturing(graph: Any, pool: Any, stream: Any) -> Iterator[None]:
    """Capture this thread's work, and let other threads go on using the GPU."""
    # torch.cuda.graph does not restore the stream if the capture fails.
    with (
        torch.cuda.stream(torch.cuda.current_stream()),
        torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"),
    ):
        yield


def _tensors_in(value: Any) -> Iterator[Tensor]:
    """Yield the tensors in nested named tuples."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _tensors_in(item)
