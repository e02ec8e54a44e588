"""The losses. Each takes a head's outputs and a batch's targets, and rates each row.

A batch's targets are one of `FORMS`. The form knows its own cross-entropy, so a loss
that is written against it serves every kind of y.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import ball
from .heads import Outputs


class OneClass(NamedTuple):
    """The class of each row."""

    codes: Tensor  # (n_texts,)

    def cross_entropy(self, logits: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return Eq. 5 of HypEmo. A class's weight is already in those of its rows."""
        return F.cross_entropy(logits, self.codes, reduction="none")

    def mean_over_labels(self, values: Tensor) -> Tensor:
        """Pick each row's own entry of an (n_texts, n_labels) table."""
        return values.gather(1, self.codes[:, None]).squeeze(1)

    def grouped(self, groups: Tensor, n_groups: int) -> "OneClass":
        """Return the targets with each label replaced by its group."""
        return OneClass(groups[self.codes])


class SeveralLabels(NamedTuple):
    """The labels of each row. Its methods are those of `OneClass`."""

    flags: Tensor  # (n_texts, n_labels), 0 or 1

    def cross_entropy(self, logits: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return the mean binary form, with ``weights`` on the positive cases."""
        return F.binary_cross_entropy_with_logits(
            logits, self.flags, pos_weight=weights, reduction="none"
        ).mean(dim=1)

    def mean_over_labels(self, values: Tensor) -> Tensor:
        """Average each row's own entries. A row with no label gives 1."""
        counts = self.flags.sum(dim=1)
        means = (values * self.flags).sum(dim=1) / counts.clamp(min=1)
        return means.where(counts > 0, 1)

    def grouped(self, groups: Tensor, n_groups: int) -> "SeveralLabels":
        """Put a row in each group of which it has any label."""
        counts = self.flags.new_zeros(len(self.flags), n_groups)
        return SeveralLabels(counts.index_add(1, groups, self.flags).clamp(max=1))


Form = OneClass | SeveralLabels
FORMS: dict[str, type[Form]] = {"one_class": OneClass, "several_labels": SeveralLabels}


class CrossEntropy(nn.Module):
    """Cross-entropy, with a weight for each label's positive cases."""

    positive_weights: Tensor

    def __init__(self, positive_weights: Tensor) -> None:
        super().__init__()
        self.register_buffer("positive_weights", positive_weights)

    def forward(self, outputs: Outputs, targets: Form) -> Tensor:
        return targets.cross_entropy(outputs["logits"], self.positive_weights)


class DistanceWeightedLoss(CrossEntropy):
    """Eq. 7 of HypEmo: cross-entropy times the distance from the text to its label."""

    label_points: Tensor

    def __init__(
        self, positive_weights: Tensor, label_points: Tensor, *, hyperbolic: bool
    ) -> None:
        super().__init__(positive_weights)
        self.register_buffer("label_points", label_points)
        self.distances = ball.pairwise_distance if hyperbolic else torch.cdist

    def forward(self, outputs: Outputs, targets: Form) -> Tensor:
        distances = self.distances(outputs["points"], self.label_points)
        return targets.mean_over_labels(distances) * super().forward(outputs, targets)


class MarginLoss(nn.Module):
    """Cross-entropy in which the right class must beat each other one by a margin.

    The margin is in proportion to the distance between the two in the hierarchy: the
    number of nodes that are at or above just one of them. ``above``, (n_labels, depth),
    lists the nodes at or above each label, numbered from 1 and padded with 0.
    """

    above: Tensor
    n_above: Tensor

    def __init__(self, above: Tensor, margin_per_node: float) -> None:
        super().__init__()
        self.register_buffer("above", above)
        self.register_buffer("n_above", above.count_nonzero(dim=1).float())
        self.n_nodes = int(above.max()) + 1
        self.margin_per_node = margin_per_node

    def forward(self, outputs: Outputs, targets: OneClass) -> Tensor:
        own = self.above[targets.codes].T  # (depth, n_texts)
        marks = self.n_above.new_zeros(self.n_nodes, len(targets.codes))
        marks.scatter_(0, own, (own > 0).float())
        # Each label sums the marks of its own nodes, so time follows labels x depth.
        shared = F.embedding_bag(self.above, marks, mode="sum").T
        distances = self.n_above[targets.codes, None] + self.n_above - 2 * shared
        logits = outputs["logits"].add(distances, alpha=self.margin_per_node)
        return targets.cross_entropy(logits)


class GroupedLoss(CrossEntropy):
    """Grouped BERT's loss: that of the labels, plus a multiple of that of the groups.

    ``boosts`` is a further weight on each label's positive cases. A weight of b would
    make the head overstate that label's odds b times. Adding log b to the logit here,
    inside the loss, lets the head itself learn the true odds.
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

    def forward(self, outputs: Outputs, targets: Form) -> Tensor:
        boosted = {"logits": outputs["logits"] + self.log_boosts}
        group_logits = outputs["group_logits"]
        in_group = targets.grouped(self.groups, group_logits.shape[1])
        group_loss = in_group.cross_entropy(group_logits)
        return super().forward(boosted, targets) + self.group_weight * group_loss
