"""Rows of tokens or features, cut into batches and sent to the device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from hypclf._nn.packing import TokenBatch
from hypclf._nn.tokens import TokenTable

Table: TypeAlias = TokenTable | np.ndarray | scipy.sparse.csr_array

# Enough to keep a device busy when no gradients are kept, and little memory.
_TOKENS_ON_CPU, _TOKENS_ON_GPU, _FEATURE_ROWS = 1024, 32768, 256


class Part(NamedTuple):
    """As much of a batch as goes through the module at once."""

    inputs: TokenBatch | Tensor
    targets: Tensor
    weights: Tensor  # They average 1 / batch size, so the parts' losses add up.


class Batch(NamedTuple):
    """The (X, y) that skorch's callbacks see."""

    parts: list[Part]
    targets: Tensor


@dataclass(frozen=True)
class Examples:
    """Some rows of a table, with their targets and weights."""

    table: Table
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: np.ndarray) -> Self:
        return replace(
            self,
            rows=self.rows[index],
            targets=self.targets[index],
            weights=self.weights[index],
        )

    def shuffled_batches(
        self, size: int, part_size: int, rng: np.random.Generator
    ) -> list[list[np.ndarray]]:
        """Deal the examples into random batches, each a list of parts."""
        batches = _split(rng.permutation(len(self)), size)
        return [
            _split(index[_longest_first(self.table, self.rows[index])], part_size)
            for index in batches
        ]

    def batch(
        self, parts: list[np.ndarray], device: torch.device, *, fill: bool = False
    ) -> Batch:
        """Build the batch of these examples on the device."""
        n_rows = sum(map(len, parts))
        built = []
        for index in parts:
            targets = torch.from_numpy(self.targets[index])
            part = Part(
                take(self.table, self.rows[index], fill=fill),
                targets if targets.ndim == 1 else targets.float(),
                torch.from_numpy(self.weights[index] / n_rows),
            )
            built.append(to_device(part, device))
        return Batch(built, torch.from_numpy(self.targets[np.concatenate(parts)]))


def inference_batches(
    table: Table, rows: np.ndarray, device: torch.device
) -> list[np.ndarray]:
    """Return positions in ``rows``, as batches of like length and bounded size."""
    order = _longest_first(table, rows)
    if not isinstance(table, TokenTable):
        return _split(order, _FEATURE_ROWS)
    budget = _TOKENS_ON_CPU if device.type == "cpu" else _TOKENS_ON_GPU
    batch_of_row = table.lengths[rows[order]].cumsum() // budget
    return np.split(order, np.flatnonzero(np.diff(batch_of_row)) + 1)


def take(table: Table, rows: np.ndarray, *, fill: bool = False) -> TokenBatch | Tensor:
    """Return the module's input for these rows."""
    if isinstance(table, TokenTable):
        return table.take(rows, fill=fill)
    features = table[rows]
    return torch.tensor(
        features if isinstance(features, np.ndarray) else features.toarray()
    )


def to_device(value: Any, device: torch.device) -> Any:
    """Send the tensors in nested named tuples to the device, without waiting."""
    if isinstance(value, tuple):
        return type(value)(*(to_device(item, device) for item in value))
    if not isinstance(value, Tensor):
        return value
    if device.type == "cuda":
        return value.pin_memory().to(device, non_blocking=True)
    return value.to(device)


def tensors_in(value: Any) -> Iterator[Tensor]:
    """Yield the tensors in nested named tuples."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from tensors_in(item)


def _longest_first(table: Table, rows: np.ndarray) -> np.ndarray:
    if isinstance(table, TokenTable):
        return np.argsort(-table.lengths[rows], kind="stable")
    return np.arange(len(rows))


def _split(index: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(index, range(size, len(index), size))
