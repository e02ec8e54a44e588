"""Where a model runs, in what precision, and on which random numbers."""

import multiprocessing
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from hypclf._warnings import warn

# Dropout draws from torch's global generator, so two fits in one process take turns.
_GLOBAL_GENERATOR_LOCK = threading.RLock()


def resolve_device(name: str) -> torch.device:
    """Return the device that ``name`` stands for, or say why it cannot be used.

    With ``"auto"``, worker processes take in turn the GPUs that torch supports.
    """
    if name == "auto":
        return _automatic_device()
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise ValueError(
            f"device={name!r} is not a torch device. Expected 'auto', 'cpu', or a name "
            "such as 'cuda' or 'cuda:1'."
        ) from error
    if not _is_present(device):
        raise ValueError(
            f"device={name!r} is not available on this machine. Pass device='auto' to "
            "use a GPU where there is one, and the CPU otherwise."
        )
    return device


def _automatic_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    usable = list(filter(_has_kernels, range(torch.cuda.device_count())))
    if not usable:
        warn(
            f"This build of torch, {torch.__version__}, does not support the GPU, so "
            "the CPU is used. Install a build that does, or pass device='cpu'."
        )
        return torch.device("cpu")
    return torch.device("cuda", usable[worker_number() % len(usable)])


def _has_kernels(index: int) -> bool:
    """Say whether this build of torch has code that an NVIDIA GPU can run."""
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not builds:  # ROCm names its builds otherwise.
        return True
    own = torch.cuda.get_device_capability(index)
    # Machine code (sm) runs within one major version, and PTX on any later one too.
    return any(
        (int(major), int(minor)) <= own and (kind == "compute" or int(major) == own[0])
        for kind, major, minor in builds
    )


def device_or_cpu(name: str) -> torch.device:
    """Return the device for a fitted model, which may come from another machine."""
    if name != "auto" and not _is_present(torch.device(name)):
        return torch.device("cpu")
    return resolve_device(name)


def _is_present(device: torch.device) -> bool:
    if device.type == "cpu":
        return True
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return (
        accelerator is not None
        and accelerator.type == device.type
        and (device.index or 0) < torch.accelerator.device_count()
    )


def worker_number() -> int:
    """Return 0 in the main process, and 1, 2, ... in joblib's or Dask's workers."""
    identity = multiprocessing.current_process()._identity
    return identity[-1] if identity else 0


def resolve_precision(name: str, device: torch.device) -> torch.dtype:
    """Return the type for the encoder's products; ``"auto"`` is the fastest."""
    if name == "float16" and device.type == "cpu":
        raise ValueError(
            "The precision 'float16' needs a GPU, but the device is the CPU. Use "
            "'auto', 'float32' or 'bfloat16'."
        )
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16
    # Without these instructions bfloat16 is emulated, and far slower than float32.
    cpu = torch.cpu.get_capabilities()
    native = device.type == "cpu" and (cpu.get("avx512_bf16") or cpu.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def to_device(value: Any, device: torch.device) -> Any:
    """Send the tensors in nested named tuples to the device, without waiting."""
    if isinstance(value, tuple):
        return type(value)(*(to_device(item, device) for item in value))
    if not isinstance(value, torch.Tensor):
        return value
    if device.type == "cuda" and value.is_cpu:
        return value.pin_memory().to(device, non_blocking=True)
    return value.to(device)


def no_autocast(device: torch.device) -> torch.autocast:
    """Turn off any autocast that the caller has on."""
    return torch.autocast(device.type, enabled=False)


@contextmanager
def full_float32() -> Iterator[None]:
    """Compute float32 in full, even where the user allows TF32 or bfloat16 for it."""
    backends: Any = torch.backends
    kernels = [backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul]
    with ExitStack() as stack:
        for kernel in kernels:
            stack.callback(setattr, kernel, "fp32_precision", kernel.fp32_precision)
            kernel.fp32_precision = "ieee"
        yield


@contextmanager
def isolated(seed: int, device: torch.device) -> Iterator[None]:
    """Give the block a seed and torch's usual settings, and then restore the user's."""
    on_cpu = device.type == "cpu"
    with (
        _GLOBAL_GENERATOR_LOCK,
        torch.random.fork_rng([] if on_cpu else [device], device_type=device.type),
        torch.inference_mode(False),
        torch.enable_grad(),
        no_autocast(device),
    ):
        torch.default_generator.manual_seed(seed)
        if not on_cpu:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        dtype = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


@contextmanager
def explain_out_of_memory() -> Iterator[None]:
    """Turn torch's failure to allocate into an error that says what to lower."""
    try:
        yield
    except RuntimeError as error:
        # The CPU allocator raises a plain RuntimeError.
        on_cpu = "DefaultCPUAllocator" in str(error)
        if not (on_cpu or isinstance(error, torch.OutOfMemoryError)):
            raise
        raise MemoryError(
            "The model ran out of memory. Set micro_batch_size below batch_size (the "
            "gradients are accumulated, so the batch stays the same), or lower "
            "max_length or n_trainable_layers, or choose a smaller encoder."
        ) from error
