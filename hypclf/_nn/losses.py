"""The losses. Each takes a head's outputs and the targets, and gives one value a row.

Targets are class indices, (n_texts,), or 0/1 floats, (n_texts, n_labels).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import ball
from .heads import Outputs


class CrossEntropy(nn.Module):
    """Eq. 5 of HypEmo for one label a text; for several, its mean binary form."""

    positive_weights: Tensor

    def __init__(self, positive_weights: Tensor) -> None:
        super().__init__()
        self.register_buffer("positive_weights", positive_weights)

    def forward(self, outputs: Outputs, targets: Tensor) -> Tensor:
        return cross_entropy(outputs["logits"], targets, self.positive_weights)


class DistanceWeightedLoss(CrossEntropy):
    """Eq. 7 of HypEmo: cross-entropy times the distance from the text to its label.

    With several labels the distance is their mean, and with none it is 1.
    """

    label_points: Tensor

    def __init__(
        self, positive_weights: Tensor, label_points: Tensor, *, hyperbolic: bool
    ) -> None:
        super().__init__(positive_weights)
        self.register_buffer("label_points", label_points)
        self.distances = ball.pairwise_distance if hyperbolic else torch.cdist

    def forward(self, outputs: Outputs, targets: Tensor) -> Tensor:
        distances = self.distances(outputs["points"], self.label_points)
        if targets.ndim == 1:
            weights = distances.gather(1, targets[:, None]).squeeze(1)
        else:
            counts = targets.sum(dim=1)
            means = (distances * targets).sum(dim=1) / counts.clamp(min=1)
            weights = means.where(counts > 0, 1)
        return weights * super().forward(outputs, targets)


class HierarchicalLoss(CrossEntropy):
    """Cross-entropy on the labels, and on the inner nodes that their scores imply.

    ``below`` is (n_labels, n_nodes): 1 where the label is at or below the node. A
    node's probability is that of any label below it, so a mistake costs more the
    higher in the hierarchy it leaves the right path.
    """

    below: Tensor
    node_weights: Tensor

    def __init__(
        self, positive_weights: Tensor, below: Tensor, node_weights: Tensor
    ) -> None:
        super().__init__(positive_weights)
        self.register_buffer("below", below)
        self.register_buffer("node_weights", node_weights)

    def forward(self, outputs: Outputs, targets: Tensor) -> Tensor:
        logits, tiny = outputs["logits"], torch.finfo(torch.float32).tiny
        if targets.ndim == 1:
            log_proba = (logits.softmax(dim=1) @ self.below).clamp(min=tiny).log()
            at_nodes = -log_proba * self.below[targets]
        else:  # Each node is one more binary label, and counts as one.
            if_absent = F.softplus(logits) @ self.below
            if_present = -(-torch.expm1(-if_absent)).clamp(min=tiny).log()
            at_nodes = if_present.where(targets @ self.below > 0, if_absent)
            at_nodes = at_nodes / logits.shape[1]
        return super().forward(outputs, targets) + at_nodes @ self.node_weights


class GroupedLoss(CrossEntropy):
    """Grouped BERT's loss: that of the labels, plus a multiple of that of the groups.

    A text is in a group when it has any of the group's labels.
    """

    groups: Tensor

    def __init__(
        self, positive_weights: Tensor, groups: Tensor, group_weight: float
    ) -> None:
        super().__init__(positive_weights)
        self.register_buffer("groups", groups)
        self.group_weight = group_weight

    def forward(self, outputs: Outputs, targets: Tensor) -> Tensor:
        group_logits = outputs["group_logits"]
        if targets.ndim == 1:
            in_group = self.groups[targets]
        else:
            counts = torch.zeros_like(group_logits).index_add(1, self.groups, targets)
            in_group = counts.clamp(max=1)
        group_loss = cross_entropy(group_logits, in_group)
        return super().forward(outputs, targets) + self.group_weight * group_loss


def cross_entropy(
    logits: Tensor, targets: Tensor, positive_weights: Tensor | None = None
) -> Tensor:
    """Return the softmax cross-entropy of each row, or its mean binary one."""
    if targets.ndim == 1:
        return F.cross_entropy(logits, targets, reduction="none")
    return F.binary_cross_entropy_with_logits(
        logits, targets, pos_weight=positive_weights, reduction="none"
    ).mean(dim=1)
