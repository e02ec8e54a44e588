"""torch's Python functions pass through here. Only they are ever told of "cuda"."""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .memory import CPU, device_of, is_pinned, on_gpu, pin, place, tensors_in

_GPU_PROPERTIES = {
    Tensor.device.__get__: device_of,
    Tensor.is_cuda.__get__: lambda tensor: True,
    Tensor.is_cpu.__get__: lambda tensor: False,
}
# These read or set what describes a tensor, or parse a device's name.
_LEFT_ALONE = {"__get__", "__set__", "device", "_parse_to"}
_FROM_HOST_DATA = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor}


class Functions(TorchFunctionMode):
    """Report the marked tensors as a GPU's, and turn a device argument into a mark."""

    def __init__(self, machine):
        super().__init__()
        self.machine = machine
        self._special = {
            Tensor.to: self._to,
            Tensor.type_as: self._to,
            Tensor.cpu: lambda x: self._to(x, CPU),
            Tensor.cuda: lambda x, device=None: self._to(x, device or "cuda"),
            Tensor.pin_memory: self._pin_memory,
        }

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in _GPU_PROPERTIES and on_gpu(args[0]):
            return _GPU_PROPERTIES[function](args[0])
        if getattr(function, "__name__", None) in _LEFT_ALONE:
            return function(*args, **kwargs)
        if function in self._special:
            return self._special[function](*args, **kwargs)

        device = next(map(device_of, filter(on_gpu, tensors_in(args, kwargs))), CPU)
        destination = None
        if kwargs.get("device") is not None:
            device = destination = self.machine.resolve(kwargs["device"])
        if device.type == "cuda":
            return self._on_gpu(function, args, kwargs, device, destination)
        with self.machine.with_state(default_device=CPU, destination=destination):
            return function(*args, **kwargs)

    def _on_gpu(self, function, args, kwargs, device, destination):
        if destination is not None:
            kwargs["device"] = CPU
        if function in (Tensor.numpy, Tensor.__array__):
            raise TypeError(f"can't convert {device} device type tensor to numpy.")
        if function is Tensor.tolist:
            self.machine.wait("tolist")
        if function is Tensor.__deepcopy__:  # It copies the storage, with no operator.
            with self.machine.with_state(destination=device):
                return place(function(*args, **kwargs), device)
        if function in _FROM_HOST_DATA:
            requires_grad = kwargs.pop("requires_grad", False)
            made = self._to(function(*args, **kwargs), device)
            return made.requires_grad_() if requires_grad else made
        generator = kwargs.get("generator")
        if generator is not None and generator.device.type != "cuda":
            raise RuntimeError("Expected a 'cuda' device type for generator")
        state = self.machine.with_state(default_device=device, destination=destination)
        with state, _autocast_of_the_gpu():
            return function(*args, **kwargs)

    def _to(self, x, *args, copy=False, **kwargs):
        if args and torch.is_tensor(args[0]):
            args = device_of(args[0]), args[0].dtype
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        source = device_of(x)
        target = source if device is None else self.machine.resolve(device)
        if "cuda" not in (source.type, target.type):
            return x.to(*args, copy=copy, **kwargs)
        if CPU in (source, target) and not (non_blocking and is_pinned(x)):
            self.machine.wait("a copy to or from the host")
        if source != target:
            x, copy = _Move.apply(x, self.machine, target), False
        return x.to(dtype or x.dtype, copy=copy)

    def _pin_memory(self, x):
        if on_gpu(x):
            raise RuntimeError("cannot pin a CUDA tensor: only CPU tensors can be")
        return pin(x.clone())


class _Move(torch.autograd.Function):
    """Copy a tensor to another device, and its gradient back."""

    @staticmethod
    def forward(ctx, x, machine, target):
        ctx.machine, ctx.source = machine, device_of(x)
        with machine.with_state(destination=target):
            return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        ctx.machine.default_device = ctx.source  # for the rest of this backward pass
        return _Move.apply(gradient, ctx.machine, ctx.source), None, None


@contextmanager
def _autocast_of_the_gpu():
    """Give the CPU's autocast, which is the one that acts, the settings of CUDA's."""

    def settings(kind):
        return torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)

    def apply(enabled, dtype):
        torch.set_autocast_enabled("cpu", enabled)
        torch.set_autocast_dtype("cpu", dtype)

    own = settings("cpu")
    apply(*settings("cuda"))
    try:
        yield
    finally:
        apply(*own)
