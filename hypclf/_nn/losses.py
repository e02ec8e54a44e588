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


class ClassSets(NamedTuple):
    """The classes that each row may have. Its methods are those of `OneClass`."""

    possible: Tensor  # (n_texts, n_labels) bool

    @property
    def codes(self) -> Tensor:
        """The first class that each row may have."""
        return self.possible.byte().argmax(dim=1)

    def cross_entropy(self, logits: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return minus the log of the probability of all the possible classes."""
        inside = logits.masked_fill(~self.possible, -torch.inf)
        return logits.logsumexp(dim=1) - inside.logsumexp(dim=1)

    def mean_over_labels(self, values: Tensor) -> Tensor:
        """Average the entries of each row's possible classes."""
        return MultiLabel(self.possible.float()).mean_over_labels(values)

    def grouped(self, groups: Tensor, n_groups: int) -> "ClassSets":
        """Return the groups that each row may have."""
        flags = MultiLabel(self.possible.float()).grouped(groups, n_groups).flags
        return ClassSets(flags > 0)


class MultiLabel(NamedTuple):
    """The labels of each row. Its methods are those of `OneClass`."""

    flags: Tensor  # (n_texts, n_labels): 0, 1, or NaN where nobody judged

    def cross_entropy(self, logits: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return the mean binary form, with ``weights`` on the positive cases."""
        return self.cell_losses(logits, weights).mean(dim=1)

    def cell_losses(self, logits: Tensor, weights: Tensor | None) -> Tensor:
        """Return each label's binary cross-entropy, which is 0 if it was not judged."""
        losses = F.binary_cross_entropy_with_logits(
            logits, self.flags.nan_to_num(), pos_weight=weights, reduction="none"
        )
        return losses.masked_fill(self.flags.isnan(), 0)

    def mean_over_labels(self, values: Tensor) -> Tensor:
        """Average each row's own entries. A row with no label gives 1."""
        flags = self.flags.nan_to_num()
        counts = flags.sum(dim=1)
        means = (values * flags).sum(dim=1) / counts.clamp(min=1)
        return means.where(counts > 0, 1)

    def grouped(self, groups: Tensor, n_groups: int) -> "MultiLabel":
        """Put a row in each group of which it has any label. A gap leaves that open."""
        zeros = self.flags.new_zeros(len(self.flags), n_groups)
        has_any = zeros.index_add(1, groups, self.flags.nan_to_num()) > 0
        return MultiLabel(
            zeros.index_add(1, groups, self.flags).masked_fill(has_any, 1)
        )


Form = OneClass | ClassSets | MultiLabel
FORMS: dict[str, type[Form]] = {
    "one_class": OneClass,
    "class_sets": ClassSets,
    "multilabel": MultiLabel,
}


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

    The margin is ``slope * distance + offset``, kept from 0 to ``limit``, where the
    distance is that between the two classes' points in the ball.
    """

    points: Tensor
    scales: Tensor
    strength: Tensor  # multiplies the margins; the training loop takes it from 1 to 0

    def __init__(self, points: Tensor, slope: float, offset: float, limit: float):
        super().__init__()
        # 1 - |x|² needs the float64 that the points come in. The rest does not.
        scales = 1 / (1 - points.square().sum(dim=1))
        self.register_buffer("points", points.float())
        self.register_buffer("scales", scales.float())
        self.register_buffer("strength", torch.ones(()), persistent=False)
        self.slope, self.offset, self.limit = slope, offset, limit

    def forward(
        self, outputs: Outputs, targets: OneClass | ClassSets, min_strength: float = 0
    ) -> Tensor:
        margins = self.margins(targets.codes)
        if isinstance(targets, ClassSets):  # A branch has no point to measure from.
            margins *= targets.possible.sum(dim=1, keepdim=True) == 1
        strength = self.strength.clamp(min=min_strength)
        return targets.cross_entropy(outputs["logits"].addcmul(margins, strength))

    def margins(self, codes: Tensor) -> Tensor:
        """Return the margins of some classes over every class: (n, n_labels)."""
        # Eq. 6 again. ball.pairwise_distance would take 1 - |x|² in float32, which
        # cannot hold it near the rim, and would copy a table as wide as the classes.
        squares = 1 - 1 / self.scales
        gaps = torch.addmm(squares, self.points[codes], self.points.T, alpha=-2)
        gaps.add_(squares[codes, None]).clamp_(min=0)
        u = gaps.mul_(self.scales).mul_(2 * self.scales[codes, None]).clamp_(max=1e18)
        distances = (u + 2).mul_(u).sqrt_().add_(u).add_(1).log_()
        margins = distances.mul_(self.slope).add_(self.offset).clamp_(0, self.limit)
        return margins.scatter_(1, codes[:, None], 0.0)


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
        label_loss = self.of_labels(outputs["logits"] + self.log_boosts, targets)
        group_logits = outputs["group_logits"]
        in_group = targets.grouped(self.groups, group_logits.shape[1])
        return label_loss + self.group_weight * in_group.cross_entropy(group_logits)

    def of_labels(self, logits: Tensor, targets: Form) -> Tensor:
        """Return what the paper calls the local loss."""
        return targets.cross_entropy(logits, self.positive_weights)


class SummedGroupedLoss(GroupedLoss):
    """The paper's form, whose local loss is the sum of each group's own mean."""

    def of_labels(self, logits: Tensor, targets: Form) -> Tensor:
        """Sum over the groups. Single labels compete across them, so have one term."""
        if not isinstance(targets, MultiLabel):
            return super().of_labels(logits, targets)
        cells = targets.cell_losses(logits, self.positive_weights)
        ones = torch.ones_like(self.groups)
        sizes = torch.zeros_like(ones).index_add(0, self.groups, ones)
        return (cells / sizes[self.groups]).sum(dim=1)
