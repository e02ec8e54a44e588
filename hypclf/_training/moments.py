"""The statistics of the training rows, from the vectors that training makes anyway."""

import math
from typing import Any

import numpy as np
import torch
from scipy import sparse
from skorch.callbacks import Callback
from torch import Tensor

from hypclf._label_model.statistics import Statistics
from hypclf._nn.devices import to_device

from .batches import Batch
from .net import Net


class Moments(Callback):
    """Add up each epoch's vectors, and keep the latest and the best epoch's sums."""

    def __init__(self) -> None:
        self.state_: dict[int, dict[str, Tensor]] = {}

    def on_batch_end(self, net: Net, batch: Batch, training: bool, **step: Any) -> None:
        if not training:
            return
        head = net.module_.head
        width = len(head.center)
        vectors = head.scale(step["vectors"]) / math.sqrt(width)
        shares = sparse.coo_array(batch.examples.shares)
        moments = self._of_this_epoch(net, shares.shape[1], width)

        cells = shares.row.astype(np.int64), shares.col.astype(np.int64), shares.data
        rows, groups, weights = (
            to_device(torch.from_numpy(x), net.device) for x in cells
        )
        weighted = weights[:, None] * vectors[rows]
        moments["counts"].index_add_(0, groups, weights)
        moments["sums"].index_add_(0, groups, weighted)
        moments["products"].addmm_(weighted.T, vectors[rows])

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        best = [row["epoch"] for row in net.history if row.get("valid_score_best")]
        kept = {len(net.history), *best[-1:]}
        self.state_ = {
            epoch: sums for epoch, sums in self.state_.items() if epoch in kept
        }

    def statistics(self, epoch: int | None) -> Statistics:
        """Return this epoch's statistics if they were kept, or else the last's."""
        moments = self.state_[epoch if epoch in self.state_ else max(self.state_)]
        arrays = {name: x.cpu().double().numpy() for name, x in moments.items()}
        return Statistics.from_moments(**arrays)

    def _of_this_epoch(self, net: Net, n_groups: int, width: int) -> dict[str, Tensor]:
        epoch = len(net.history)
        if epoch not in self.state_:
            self.state_[epoch] = {
                "counts": torch.zeros(n_groups),
                "sums": torch.zeros(n_groups, width),
                "products": torch.zeros(width, width),
            }
        # New sums, and those from a checkpoint, are on the CPU.
        moments = {name: x.to(net.device) for name, x in self.state_[epoch].items()}
        self.state_[epoch] = moments
        return moments
