"""Run an ONNX graph, in batches and on threads."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .tokens import Tokens

LONG_TEXT = 1024  # tokens, past which attention takes much memory
_CPU_QUOTA_FILES = (  # cgroups v2, and v1
    ["/sys/fs/cgroup/cpu.max"],
    ["/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"],
)


class Outputs(NamedTuple):
    """What a graph gives for some texts."""

    # Probabilities, or logits if further steps follow: (n_texts, n_labels).
    labels: np.ndarray
    scores: np.ndarray  # (n_texts,): how much each is like the training texts
    vectors: np.ndarray  # (n_texts, width). Graphs of formats 1 and 2 have no width.


class Graph:
    """One ONNX graph, and the batches in which it runs.

    Without padding, a text meets the same arithmetic in any batch. int8 needs that,
    since a difference in the last bit can make a number round the other way.
    """

    def __init__(
        self,
        content: bytes,
        batches: dict[str, Any],
        n_threads: int,
        pad_id: int,
        n_labels: int,
        width: int = 0,
    ) -> None:
        # Threads that each take a batch are far faster than threads that share one.
        # They share only where there are too few batches, or each needs much memory.
        self._alone = self._shared = _session(content, 1)
        if n_threads > 1:
            self._shared = _session(content, n_threads)
        self._n_threads = n_threads
        self._input_names = [node.name for node in self._alone.get_inputs()]
        self._tokens_per_batch, self._is_padded = batches["tokens"], batches["padded"]
        self._pad_id, self._shapes = pad_id, [(n_labels,), (), (width,)]

    def __call__(self, tokens: Tokens) -> Outputs:
        """Run the graph on each text."""
        lengths, starts = tokens.lengths, tokens.starts
        outputs = [
            np.empty((len(lengths), *shape), np.float32) for shape in self._shapes
        ]

        def run(session: Any, rows: np.ndarray) -> None:
            positions = np.arange(lengths[rows[0]])
            mask = positions < lengths[rows, None]
            cells = (starts[rows, None] + positions) * mask
            inputs = {
                "input_ids": np.where(mask, tokens.ids[cells], self._pad_id),
                "attention_mask": mask,
                "token_type_ids": tokens.types[cells] * mask,
            }
            feed = {name: inputs[name].astype(np.int64) for name in self._input_names}
            for output, values in zip(outputs, session.run(None, feed), strict=False):
                output[rows] = values

        batches = list(self._batches(lengths))
        n_shared = sum(lengths[rows[0]] > LONG_TEXT for rows in batches)
        if self._n_threads == 1 or len(batches) - n_shared < self._n_threads:
            n_shared = len(batches)
        for rows in batches[:n_shared]:
            run(self._shared, rows)
        if others := batches[n_shared:]:
            with ThreadPoolExecutor(self._n_threads) as pool:
                list(pool.map(partial(run, self._alone), others))
        return Outputs(*outputs)

    def _batches(self, lengths: np.ndarray) -> Iterator[np.ndarray]:
        """Yield rows of like length, the longest first."""
        order = np.argsort(-lengths, kind="stable")
        while len(order):
            longest = lengths[order[0]]
            rows = order[: max(1, self._tokens_per_batch // longest)]
            if not self._is_padded:
                rows = rows[lengths[rows] == longest]
            yield rows
            order = order[len(rows) :]


def _session(content: bytes, n_threads: int) -> Any:
    disable_telemetry()
    import onnxruntime  # Here, so that hypclf imports without its onnx extra.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = n_threads
    session = onnxruntime.InferenceSession(
        content, options, providers=["CPUExecutionProvider"]
    )
    # It keeps the file only in order to fall back on another provider.
    session.disable_fallback()
    session._model_bytes = None
    return session


def allowed_cores() -> int:
    """Count the cores that the process's affinity and its container's quota allow."""
    n_cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        n_cores = len(os.sched_getaffinity(0))
    for files in _CPU_QUOTA_FILES:
        if all(os.access(file, os.R_OK) for file in files):
            quota, period = " ".join(Path(file).read_text() for file in files).split()
            if quota.isdecimal():  # No quota is written "max" or -1.
                n_cores = min(n_cores, math.ceil(int(quota) / int(period)))
    return n_cores


def disable_telemetry() -> None:
    """Keep onnxruntime from reporting to its makers. Call this before importing it."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
