"""The search for each label's nearest non-ancestors."""

import torch
from torch import Tensor

from hypclf._nn.ball import pairwise_distance
from hypclf._nn.label_lineage import Lineage

_CHUNK_VALUES = 2**16  # negatives times dimensions, for the nodes searched at once


def refresh_negatives(
    points: Tensor, negatives: Tensor, lineage: Lineage, generator: torch.Generator
) -> Tensor:
    """Swap each node's negatives, (n, k), for nearer ones where it finds them.

    An exact search would take quadratic time. This one tries a few candidates for each
    node, so it improves with every call. Where it has found fewer than k, the node's
    own index fills the empty places.
    """
    k = negatives.shape[1]
    inmost_first = points.norm(dim=1).argsort(stable=True)
    found = []
    for nodes in lineage.nodes.split(1 + _CHUNK_VALUES // (k * points.shape[1])):
        candidates = _candidates(nodes, negatives, inmost_first, lineage, generator)
        anchors = nodes[:, None]
        unfit = lineage.descends(anchors, candidates) | (candidates == anchors)
        unfit[:, 1:] |= candidates[:, 1:] == candidates[:, :-1]
        distances = pairwise_distance(points[anchors], points[candidates]).squeeze(1)
        distances[unfit] = torch.inf
        nearest = distances.topk(k, largest=False).indices
        found.append(anchors.where(unfit, candidates).gather(1, nearest))
    return torch.cat(found)


def _candidates(
    nodes: Tensor,
    negatives: Tensor,
    inmost_first: Tensor,
    lineage: Lineage,
    generator: torch.Generator,
) -> Tensor:
    """List, in order, nodes that may be near each of `nodes`: (m,) -> (m, 7 k)."""
    current, parents = negatives[nodes], lineage.parents[nodes]
    n_nodes, k = negatives.shape
    draws = torch.empty_like(current, dtype=torch.float64).uniform_(generator=generator)
    groups = [
        current,
        negatives[parents],
        negatives[current, (draws * k).long()],
        lineage.parents[current],
        lineage.pick_children(parents[:, None], draws),
        lineage.pick_children(nodes[:, None], draws),
        # Any node, but mostly those near the origin, which are near to many.
        inmost_first[(n_nodes**draws).long()],
    ]
    return torch.cat(groups, dim=1).sort().values
