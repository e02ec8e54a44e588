"""What the default HypEmo model takes from the labels' points in the ball."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from hypclf._labels.lookup import ancestor_matrix, lineage_matrix, locate
from hypclf._nn import ball
from hypclf._nn.losses import MarginLoss
from hypclf._targets.space import LabelSpace

# In logits: the mean margin, and how much smaller that of the nearest class is.
_MEAN_MARGIN, _NEAREST_DISCOUNT = 3.0, 2.0
# In a flat hierarchy distances differ by less than this, and only by chance.
_LEAST_CONTRAST = 0.5
_CLASSES_FOR_SCALE = 256
# An ancestor's share of what a class borrows falls by e over this distance.
_BORROWING_DISTANCE = 2.0


class Ancestry(NamedTuple):
    """The nodes from which classes borrow."""

    names: list[str]
    members: csr_array  # (n_nodes, n_labels): 1 for the classes at or below the node
    shares: csr_array  # (n_labels, n_nodes): a row sums to 1, or is empty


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


def ancestry(embedder: Any, labels: LabelSpace) -> Ancestry:
    """Weigh each class's ancestors by how near they are in the ball."""
    hierarchy = embedder.hierarchy_
    rows = locate(hierarchy, labels.display_names)
    below, above = lineage_matrix(hierarchy)[rows], ancestor_matrix(hierarchy)[rows]
    # A node above every class tells none from another.
    nodes = np.flatnonzero((above.sum(axis=0) > 0) & (below.sum(axis=0) < len(rows)))
    classes, columns = above[:, nodes].nonzero()
    points = torch.tensor(embedder.embedding_)
    pairs = torch.tensor(np.c_[rows[classes], nodes[columns]]).split(2**14)
    distances = torch.cat([ball.distance(*points[part.T]) for part in pairs]).numpy()
    nearness = np.exp(-distances / _BORROWING_DISTANCE).astype(np.float32)
    shares = csr_array((nearness, (classes, columns)), shape=(len(rows), len(nodes)))
    return Ancestry(
        names=[hierarchy.nodes[node] for node in nodes],
        members=below[:, nodes].T.tocsr().astype(np.float32),
        shares=normalize(shares, "l1") if len(nodes) else shares,
    )
