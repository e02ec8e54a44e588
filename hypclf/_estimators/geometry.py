"""What the default HypEmo model takes from the labels' points in the ball."""

from typing import Any

import torch

from hypclf._labels.lookup import locate
from hypclf._nn import ball
from hypclf._nn.losses import MarginLoss
from hypclf._targets.space import LabelSpace

# In logits: the mean margin, and how much smaller that of the nearest class is.
_MEAN_MARGIN, _NEAREST_DISCOUNT = 3.0, 2.0
# In a flat hierarchy distances differ by less than this, and only by chance.
_LEAST_CONTRAST = 0.5
_CLASSES_FOR_SCALE = 256


def label_points(embedder: Any, labels: LabelSpace) -> torch.Tensor:
    """Return each label's point, in float64."""
    rows = locate(embedder.hierarchy_, labels.display_names)
    return torch.tensor(embedder.embedding_[rows])


def margin_loss(points: torch.Tensor) -> MarginLoss:
    """Return the loss whose margins grow with the distance between two classes.

    In many dimensions all distances are near one large number, such as 6 between
    siblings and 7 between branches. So a margin follows the difference from the mean.
    """
    rows = torch.linspace(0, len(points) - 1, min(len(points), _CLASSES_FOR_SCALE))
    distances = ball.pairwise_distance(points[rows.long()], points)
    others = distances.sort(dim=1).values[:, 1:]
    mean, nearest = others.mean().item(), others[:, 0].mean().item()
    slope = _NEAREST_DISCOUNT / max(mean - nearest, _LEAST_CONTRAST)
    return MarginLoss(points, slope, _MEAN_MARGIN - slope * mean, 2 * _MEAN_MARGIN)
