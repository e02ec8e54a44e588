"""Every operator passes through here, below autograd, as it would go to a kernel."""

from functools import cache, partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from . import attention
from .memory import CPU, device_of, is_pinned, new_tensors, on_gpu, place, tensors_in

aten = torch.ops.aten
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_MATMULS = {aten.mm, aten.bmm, aten.addmm, aten.linear, aten.matmul}
# The host needs the values of these operators' inputs, for a number or for a shape.
_READS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_UNTAGGED_READS = {aten.item, aten.is_nonzero}
_ON_ANY_DEVICES = {aten.set_, aten._has_compatible_shallow_copy_type}
_TF32_DROPPED_BITS = 13


class Operators(TorchDispatchMode):
    """Check each operator as CUDA would, run it, and say where its results are."""

    def __init__(self, machine):
        super().__init__()
        self.machine = machine

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, machine = kwargs or {}, self.machine
        with torch._C.DisableTorchFunction():
            inputs = tensors_in(args, kwargs)
            device = self._device_for(operator, args, inputs)
            if device.type != "cuda":
                return operator(*args, **kwargs)
            kernel = self._kernel(operator)
            if machine.graph is None:
                results = kernel(*args, **kwargs)
            else:
                results = machine.graph.record(operator, kernel, args, kwargs)
            for tensor in new_tensors(results, inputs):
                place(tensor, device)
            return results

    def _device_for(self, operator, args, inputs):
        """Return where an operator runs, or refuse it."""
        machine, name = self.machine, operator.overloadpacket
        if name is aten.copy_:
            self._check_copy(*args)
            return device_of(args[0])
        if machine.destination is not None:
            return machine.destination
        if not inputs:
            return machine.default_device
        if not any(map(on_gpu, inputs)) or name in _ON_ANY_DEVICES:
            return CPU

        if name in _INDEXING and on_gpu(args[0]):
            # The host's indices are copied over, and a mask's cells are counted.
            indices = tensors_in(args[1])
            if any(not on_gpu(x) or x.dtype == torch.bool for x in indices):
                machine.wait(operator)
            inputs = tensors_in(args[0], args[2:], list(filter(on_gpu, indices)))
        elif name in _UNTAGGED_READS or _READS.intersection(operator.tags):
            machine.wait(operator)
        if name is aten.to_mkldnn:
            raise RuntimeError("dense_to_mkldnn expects CPU tensor input")

        # A single number on the host goes with any device, unless it is written to.
        devices = {device_of(x) for x in inputs if x.ndim or on_gpu(x)}
        if name.__name__.endswith("_"):
            devices.add(device_of(inputs[0]))
        if len(devices) > 1:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {operator} found "
                f"{' and '.join(sorted(map(str, devices)))}"
            )
        return devices.pop()

    def _check_copy(self, target, source, non_blocking=False):
        if on_gpu(target) == on_gpu(source):
            return
        if not (non_blocking and (is_pinned(source) or is_pinned(target))):
            self.machine.wait("a copy to or from the host")

    def _kernel(self, operator):
        """Return what computes an operator's results on the GPU."""
        if operator.overloadpacket in _MATMULS:
            return partial(_matmul, operator)
        if torch.Tag.nondeterministic_seeded in operator.tags:
            return self.machine.drawing()(operator)
        return _attention_kernel(operator) or operator


_attention_kernel = cache(attention.kernel_for)


def _matmul(operator, *args, **kwargs):
    types = {x.dtype for x in args if torch.is_tensor(x)}
    if types in ({torch.float16}, {torch.bfloat16}) and not kwargs:
        # A GPU adds in float32, which many CPUs also do far more quickly.
        wide = (x.float() if torch.is_tensor(x) else x for x in args)
        return operator(*wide).to(*types)
    if types == {torch.float32} and torch.backends.cuda.matmul.fp32_precision == "tf32":
        args = (_as_tf32(x) if torch.is_tensor(x) else x for x in args)
    return operator(*args, **kwargs)


def _as_tf32(x):
    bits = x.view(torch.int32) >> _TF32_DROPPED_BITS << _TF32_DROPPED_BITS
    return bits.view(torch.float32)
