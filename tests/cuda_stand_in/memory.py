"""Which device a tensor is on. Its storage says, so that all its views agree."""

import torch
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def storage_of(tensor):
    """Return the one object that stands for a tensor's memory; None if it is sparse."""
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.layout == torch.strided else None


def device_of(tensor):
    return getattr(storage_of(tensor), "stand_in_device", CPU)


def on_gpu(tensor):
    return device_of(tensor) != CPU


def place(tensor, device):
    """Declare a new tensor's memory to be this device's."""
    if device.type == "cuda":
        storage_of(tensor).stand_in_device = device
    return tensor


def pin(tensor):
    storage_of(tensor).stand_in_pinned = True
    return tensor


def is_pinned(tensor):
    return hasattr(storage_of(tensor), "stand_in_pinned")


def new_tensors(results, inputs):
    """Return those of an operator's results that are no views of its inputs."""
    known = [storage_of(tensor) for tensor in inputs]
    return [
        tensor
        for tensor in tensors_in(results)
        if not any(storage_of(tensor) is storage for storage in known)
    ]
