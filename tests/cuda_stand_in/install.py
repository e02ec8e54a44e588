"""``torch.cuda`` for the stand-in, and the context that puts it in place."""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch

# These look at torch.cuda as they are imported, and would remember the stand-in's.
import torch._dynamo
import transformers.modeling_utils

from .functions import Functions
from .graphs import Graph
from .machine import Machine
from .memory import device_of, on_gpu
from .operators import Operators


class CudaStandIn:
    """Within this context, torch finds GPUs of this compute capability."""

    def __init__(self, capability=(9, 0), n_gpus=2):
        self.machine = Machine(capability, n_gpus)
        self._stack = ExitStack()

    def __enter__(self):
        machine = self.machine
        cuda = _cuda_module(machine)
        replacements = {
            torch: {"Generator": _generator_class(machine)},
            torch.cuda: cuda,
            torch.accelerator: {
                "current_accelerator": lambda check_available=False: torch.device(
                    "cuda"
                ),
                "device_count": cuda["device_count"],
                "current_stream": cuda["current_stream"],
            },
            torch.backends.cuda: {"is_flash_attention_available": lambda: True},
            torch._C: {"_group_tensors_by_device_and_dtype": _group_tensors},
            torch.serialization: {"_package_registry": _storage_locations(machine)},
            torch.onnx: {"export": self._traced_on_the_host(torch.onnx.export)},
        }
        for module, attributes in replacements.items():
            self._stack.enter_context(mock.patch.multiple(module, **attributes))
        self._stack.callback(_forget_cached_answers)
        self._stack.enter_context(Functions(machine))
        self._stack.enter_context(Operators(machine))
        return self

    def __exit__(self, *error):
        self._stack.close()

    def _traced_on_the_host(self, export):
        """The tracer has modes of its own, so the stand-in steps aside for it."""

        def export_plainly(module, *args, **kwargs):
            if any(map(on_gpu, [*module.parameters(), *module.buffers()])):
                raise RuntimeError("The stand-in cannot trace a module on a GPU.")
            self.__exit__()
            try:
                return export(module, *args, **kwargs)
            finally:
                self.__enter__()

        return export_plainly


def _forget_cached_answers():
    for name, function in vars(transformers.utils.import_utils).items():
        if "cuda" in name and hasattr(function, "cache_clear"):
            function.cache_clear()


def _cuda_module(machine):
    class Stream:
        """Each kernel ends before the next starts, so one stream is like another."""

        def __init__(self, device=None):
            pass

        def wait_stream(self, other):
            pass

        def is_capturing(self):
            return machine.graph is not None

    class Device(ExitStack):
        def __init__(self, device):
            super().__init__()
            self.index = machine.resolve(device).index

        def __enter__(self):
            self.enter_context(machine.with_state(current_gpu=self.index))

    @contextmanager
    def capture(graph, pool=None, stream=None, capture_error_mode="global"):
        random_state = machine.generator.get_state()
        try:
            with machine.with_state(graph=graph):
                yield
        finally:
            graph.end_capture()
            machine.generator.set_state(random_state)

    return {
        "is_available": lambda: True,
        "is_bf16_supported": lambda including_emulation=True: True,
        "device_count": lambda: machine.n_gpus,
        "current_device": lambda: machine.current_gpu,
        "device": Device,
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90"],
        "get_device_capability": lambda device=None: machine.capability,
        "get_rng_state": lambda device=None: machine.generator.get_state(),
        "set_rng_state": lambda state, device=None: machine.generator.set_state(state),
        "synchronize": lambda device=None: machine.wait("synchronize"),
        "set_sync_debug_mode": lambda mode: setattr(machine, "sync_debug_mode", mode),
        "Stream": Stream,
        "current_stream": Stream,
        "stream": nullcontext,
        "CUDAGraph": Graph,
        "graph": capture,
        "graph_pool_handle": object,
        "is_current_stream_capturing": Stream().is_capturing,
    }


def _generator_class(machine):
    class Generator(torch.Generator):
        device = None  # Hides the real one's, which cannot be set.

        def __new__(cls, device="cpu"):
            return super().__new__(cls)

        def __init__(self, device="cpu"):
            self.device = machine.resolve(device)

    return Generator


def _storage_locations(machine):
    """Have ``torch.save`` and pickles name a tensor's GPU, and load it back there."""

    def name(storage):
        device = getattr(storage, "stand_in_device", None)
        return device and str(device)

    def restore(storage, location):
        if not location.startswith("cuda"):
            return None
        getattr(storage, "_untyped_storage", storage).stand_in_device = machine.resolve(
            location
        )
        return storage

    return [(0, name, restore), *torch.serialization._package_registry]


def _group_tensors(*args, group=torch._C._group_tensors_by_device_and_dtype):
    """Optimisers group their tensors in C++, where every one is on the CPU."""
    return {
        (device_of(lists[0][0]), dtype): (lists, indices)
        for (_, dtype), (lists, indices) in group(*args).items()
    }
