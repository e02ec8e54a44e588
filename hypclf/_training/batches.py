"""The rows of a fit, and the batches that skorch iterates over."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from skorch.dataset import Dataset
from torch import Tensor

from hypclf._label_model import vectors
from hypclf._model.prediction import Inputs, dense
from hypclf._nn.devices import to_device
from hypclf._nn.losses import FORMS, Form
from hypclf._nn.packing import TokenBatch
from hypclf._nn.tokens import TokenTable
from hypclf._targets.targets import Targets

_BATCHES_SORTED_TOGETHER = 32


class MicroBatch(NamedTuple):
    """As much of a batch as goes through the network at once, on the device."""

    inputs: TokenBatch | Tensor
    targets: Form
    weights: Tensor  # They average 1 / batch size, so the micro-batches' losses add up.


@dataclass(frozen=True, eq=False)
class TrainingSet(Dataset):
    """Texts, tokens or vectors, with targets and weights: the X of skorch's hooks."""

    inputs: Inputs
    targets: Targets
    weights: np.ndarray
    is_mostly_pseudo_labelled: bool = False  # most rows came with no exact label

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        if isinstance(self.inputs, list) and not isinstance(rows, slice):
            inputs = [self.inputs[row] for row in np.arange(len(self))[rows]]
        else:
            inputs = self.inputs[rows]
        return type(self)(inputs, self.targets[rows], self.weights[rows])

    def concatenate(self, other: Self) -> Self:
        """Return these rows, and then the other's."""
        return type(self)(
            concatenate(self.inputs, other.inputs),
            self.targets.concatenate(other.targets),
            np.append(self.weights, other.weights),
        )

    @property
    def counts(self) -> np.ndarray:
        """How much each row counts as evidence: its weight, but for at most one row."""
        return self.weights.clip(max=1)

    @property
    def shares(self) -> sparse.csr_array:
        """The targets' shares, times `counts`."""
        return sparse.csr_array(self.targets.shares.multiply(self.counts[:, None]))

    @property
    def label_shares(self) -> sparse.csr_array:
        """Those of the labels alone, without the column for rows that have none."""
        return self.shares[:, :-1]

    def normalised(self) -> Self:
        """Return the rows with weights whose mean is 1."""
        if not self.weights.any():
            return self
        return replace(self, weights=self.weights / self.weights.mean())

    @property
    def X(self) -> Self:
        """The rows, as skorch's scoring callbacks look them up."""
        return self

    @property
    def y(self) -> np.ndarray:
        """Their targets, likewise."""
        return self.targets.y

    def loss_targets(self) -> Form:
        """Return the targets in the form that a loss takes."""
        form = FORMS[self.targets.loss_form]
        return form(torch.from_numpy(self.targets.loss_input()))

    def micro_batches(
        self, size: int, device: torch.device, *, fill: bool = False, multiple: int = 1
    ) -> Iterator[MicroBatch]:
        """Send these rows, which are one batch, to the device ``size`` at a time."""
        for start in range(0, len(self), size):
            part = self[start : start + size] if size < len(self) else self
            if isinstance(part.inputs, TokenTable):
                inputs: TokenBatch | Tensor = part.inputs.pack(
                    fill=fill, multiple=multiple
                )
            else:
                inputs = dense(part.inputs)
            weights = torch.from_numpy(part.weights / len(self))
            yield to_device(MicroBatch(inputs, part.loss_targets(), weights), device)


def concatenate(first: Inputs, second: Inputs) -> Inputs:
    """Return the rows of both."""
    if isinstance(first, TokenTable):
        return first.concatenate(second)
    if isinstance(first, list):
        return first + second
    return vectors.concatenate(first, second)


class Batch(NamedTuple):
    """The (X, y) of one step."""

    examples: TrainingSet
    targets: Tensor

    @classmethod
    def of(cls, examples: TrainingSet) -> Self:
        """Pair the rows with their targets."""
        return cls(examples, torch.from_numpy(examples.y))


@dataclass
class OrderedBatches:
    """The rows in their own order, for validation and prediction."""

    examples: TrainingSet
    batch_size: int

    def __iter__(self) -> Iterator[Batch]:
        for start in range(0, len(self.examples), self.batch_size):
            yield Batch.of(self.examples[start : start + self.batch_size])


@dataclass
class ShuffledBatches:
    """Random batches that depend only on the seed and the step, so a fit can resume.

    Each iteration runs from ``step`` to the end of its epoch. With ``by_length``, a
    batch has texts of like length, for an encoder that pays for padding.
    """

    examples: TrainingSet
    batch_size: int
    seed: int
    step: int
    by_length: bool = False

    def __iter__(self) -> Iterator[Batch]:
        inputs, n_rows = self.examples.inputs, len(self.examples)
        starts = np.arange(0, n_rows, self.batch_size)
        epoch, n_done = divmod(self.step, len(starts))
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(n_rows)
        if self.by_length and isinstance(inputs, TokenTable):
            pools = np.arange(n_rows) // (_BATCHES_SORTED_TOGETHER * self.batch_size)
            order = order[np.lexsort((inputs.lengths[order], pools))]
            rng.shuffle(starts)
        for start in starts[n_done:]:
            rows = order[start : start + self.batch_size]
            if isinstance(inputs, TokenTable):
                rows = rows[inputs[rows].longest_first()]
            self.step += 1
            yield Batch.of(self.examples[rows])
