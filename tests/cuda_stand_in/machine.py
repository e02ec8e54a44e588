"""What CUDA's driver would know."""

import warnings
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from .graphs import Graph
from .memory import CPU


@dataclass
class Machine:
    capability: tuple[int, int]
    n_gpus: int
    current_gpu: int = 0
    # One generator serves all the GPUs.
    generator: torch.Generator = field(default_factory=torch.Generator)
    sync_debug_mode: str = "default"
    # The graph that is being recorded.
    graph: Graph | None = None
    # Where the running Python function makes tensors out of nothing, as `zeros` does.
    default_device: torch.device = CPU
    # Where it was told to put its result, whatever device its inputs are on.
    destination: torch.device | None = None

    @contextmanager
    def with_state(self, **values):
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(before)

    def resolve(self, device):
        """Return a name, an index or a device as a device, with a GPU's index."""
        if isinstance(device, int):
            device = f"cuda:{device}"
        device = torch.device(device)
        if device.type != "cuda":
            return device
        index = self.current_gpu if device.index is None else device.index
        if index >= self.n_gpus:
            raise RuntimeError("CUDA error: invalid device ordinal")
        return torch.device("cuda", index)

    def wait(self, reason):
        """Note that the host waits for a GPU, which it must not do in a recording."""
        if self.graph is not None:
            raise RuntimeError(
                f"operation not permitted when stream is capturing: {reason}"
            )
        if self.sync_debug_mode == "warn":
            message = f"called a synchronizing CUDA operation: {reason}"
            warnings.warn(message, stacklevel=2)
        elif self.sync_debug_mode == "error":
            raise RuntimeError(f"called a synchronizing CUDA operation: {reason}")

    @contextmanager
    def drawing(self):
        """Let the CPU's kernels draw from the GPUs' generator."""
        hosts_state = torch.get_rng_state()
        torch.set_rng_state(self.generator.get_state())
        try:
            yield
        finally:
            self.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(hosts_state)
