"""A stand-in for CUDA, under which code for a GPU runs on a CPU.

Every tensor stays in the host's memory, and real kernels compute its values. But some
memory is marked as a GPU's, and torch is made to treat it as CUDA would: it refuses to
mix devices, has a random generator and an autocast of its own, says when the host
waits, and records and replays graphs. It shows nothing of speed, of memory, of CUDA's
own kernels, or of races between streams. It acts only in the thread that entered it.

=============  ========================================================
memory.py      Which device a tensor is on
machine.py     What the driver knows: the GPUs, their generator, waits
functions.py   torch's Python functions: ``x.device``, ``x.to``, ...
operators.py   The operators below those, and the rules that they check
attention.py   FlashAttention, in plain products
graphs.py      Recording and replaying
install.py     ``torch.cuda``, and the context that puts it all in place
=============  ========================================================
"""

from .install import CudaStandIn

__all__ = ["CudaStandIn"]
