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


class HierarchicalLoss(nn.Module):
    """Cross-entropy in which the right label must beat each other one by a margin.

    The margin is in proportion to the distance between the two in the hierarchy: the
    number of nodes that are at or above just one of them. ``n_above`` counts the nodes
    at or above each label, and ``shared``, (n_labels, n_nodes), marks those of them
    that have several labels below. No table of all pairs is needed.
    """

    n_above: Tensor
    shared: Tensor

    def __init__(self, n_above: Tensor, shared: Tensor, margin_per_node: float) -> None:
        super().__init__()
        self.register_buffer("n_above", n_above)
        self.register_buffer("shared", shared)
        self.margin_per_node = margin_per_node

    def forward(self, outputs: Outputs, targets: Tensor) -> Tensor:
        in_common = self.shared[targets] @ self.shared.T
        distances = self.n_above[targets][:, None] + self.n_above - 2 * in_common
        margins = self.margin_per_node * distances.scatter(1, targets[:, None], 0.0)
        return cross_entropy(outputs["logits"] + margins, targets)


class GroupedLoss(CrossEntropy):
    """Grouped BERT's loss: that of the labels, plus a multiple of that of the groups.

    A text is in a group when it has any of the group's labels. ``boosts`` multiplies
    each label's positive cases. That would multiply the odds that the head learns, so
    the loss multiplies them for it, and the head's own odds stay true.
    """

    groups: Tensor
    log_boosts: Tensor

    def __init__(
        self,
        positive_weights: Tensor,
        groups: Tensor,
        group_weight: float,
        boosts: Tensor,
    ) -> None:
        super().__init__(positive_weights * boosts)
        self.register_buffer("groups", groups)
        self.register_buffer("log_boosts", boosts.log())
        self.group_weight = group_weight

    def forward(self, outputs: Outputs, targets: Tensor) -> Tensor:
        group_logits = outputs["group_logits"]
        if targets.ndim == 1:
            in_group = self.groups[targets]
        else:
            counts = torch.zeros_like(group_logits).index_add(1, self.groups, targets)
            in_group = counts.clamp(max=1)
        label_loss = super().forward(
            {"logits": outputs["logits"] + self.log_boosts}, targets
        )
        return label_loss + self.group_weight * cross_entropy(group_logits, in_group)


def cross_entropy(
    logits: Tensor, targets: Tensor, positive_weights: Tensor | None = None
) -> Tensor:
    """Return the softmax cross-entropy of each row, or its mean binary one."""
    if targets.ndim == 1:
        return F.cross_entropy(logits, targets, reduction="none")
    return F.binary_cross_entropy_with_logits(
        logits, targets, pos_weight=positive_weights, reduction="none"
    ).mean(dim=1)
