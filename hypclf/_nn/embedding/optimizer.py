"""Fit the labels' points to their hierarchy (Eq. 4 of HypEmo).

The parameters are not the points but their midpoints with the origin. A node at
distance r has to move through angles of about ``exp(-r / 2)``, but a Riemannian step
turns it by ``exp(-r)``, so the deep nodes of a tree would freeze. At the midpoint, a
step has the right size at every depth, and geoopt can reach twice the radius.
"""

import warnings
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from hypclf._nn.ball import distance, expmap0, pairwise_distance
from hypclf._nn.embedding.layout import start_layout
from hypclf._nn.embedding.lineage import Lineage

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message=".*torch.jit.script")
    import geoopt

MAX_RADIUS = 24.0  # geoopt keeps a float64 midpoint within 12.2 of the origin.
# Divides the distances in Eq. 4. A low one makes the loss near zero once ancestors rank
# first, so points stop moving outward.
TEMPERATURE = 0.2

# The loss falls for ever as the points move out. With Adam's usual epsilon they would
# go at full speed however flat it is; with this one they stop once they are in order.
_ADAM_EPS = 0.1
_STEPS_PER_SEARCH = 5
_FIRST_SEARCHES = 2
_CHUNK_VALUES = 2**19
_SEARCH_VALUES = 2**16  # negatives times dimensions, for the nodes searched at once


def fit_points(
    lineage: Lineage,
    n_dims: int,
    *,
    learning_rates: Iterable[float],
    n_negatives: int,
    seed: int,
) -> tuple[Tensor, list[float]]:
    """Take a step for each learning rate; return the points and the mean losses."""
    device = lineage.nodes.device
    generator = torch.Generator(device).manual_seed(seed)
    ball = geoopt.PoincareBall(c=torch.ones((), dtype=torch.float64, device=device))
    radii, directions = start_layout(lineage, n_dims, MAX_RADIUS, generator)
    midpoints = geoopt.ManifoldParameter(
        _ordered_midpoints(radii, directions, lineage), manifold=ball
    )
    optimizer = geoopt.optim.RiemannianAdam([midpoints], eps=_ADAM_EPS)

    negatives = lineage.nodes[:, None].expand(-1, min(n_negatives, len(lineage)))
    losses = []
    for step, learning_rate in enumerate(learning_rates):
        points = _double(midpoints)
        if step < _FIRST_SEARCHES or step % _STEPS_PER_SEARCH == 0:
            negatives = refresh_negatives(
                points.detach(), negatives, lineage, generator
            )
        loss, gradient = loss_and_gradient(points, negatives, lineage)
        losses.append(loss / len(lineage.below))

        (midpoints.grad,) = torch.autograd.grad(points, midpoints, gradient)
        midpoints.grad[0] = 0  # The root stays at the origin.
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.step()
        with torch.no_grad():
            # The inverse of the expmap0 in _ordered_midpoints.
            radii = 4 * midpoints.norm(dim=1).atanh()
            midpoints.copy_(_ordered_midpoints(radii, normalize(midpoints), lineage))
    return _double(midpoints.detach()), losses


def loss_and_gradient(
    points: Tensor, negatives: Tensor, lineage: Lineage
) -> tuple[float, Tensor]:
    """Sum Eq. 4 over every (descendant, ancestor) pair, a few nodes at a time."""
    points = points.detach().requires_grad_()
    n_nodes, n_dims = points.shape
    # Each chunk writes a gradient for all nodes, so it should hold as many pairs.
    chunk_size = max(n_nodes, _CHUNK_VALUES // n_dims)
    total = 0.0
    for nodes, pairs in lineage.chunks(chunk_size, extra=negatives.shape[1]):
        below, above = lineage.below[pairs], lineage.above[pairs]
        to_ancestors = distance(_rows(points, below), _rows(points, above))
        to_negatives = distance(points[nodes, None], _rows(points, negatives[nodes]))
        is_empty = negatives[nodes] == lineage.nodes[nodes, None]
        logits = (-to_negatives / TEMPERATURE).masked_fill(is_empty, -torch.inf)
        # -log(p / (p + q)) = softplus(log q - log p), and q is the same for one node.
        log_q = logits.logsumexp(dim=1)[below - nodes.start]
        loss = softplus(log_q + to_ancestors / TEMPERATURE).sum()
        loss.backward()
        total += loss.item()
    assert points.grad is not None
    return total, points.grad


def _rows(points: Tensor, indices: Tensor) -> Tensor:
    """Return ``points[indices]``, with a faster, repeatable backward pass."""
    return points.index_select(0, indices.flatten()).unflatten(0, indices.shape)


def _double(midpoints: Tensor) -> Tensor:
    """Move points twice as far from the origin: the Möbius sum of each with itself."""
    return 2 * midpoints / (1 + midpoints.square().sum(dim=1, keepdim=True))


def _ordered_midpoints(radii: Tensor, directions: Tensor, lineage: Lineage) -> Tensor:
    """Place the midpoints, moving in any node that is not inside its descendants.

    Moving the descendants out instead would let a parent drive them to the rim.
    """
    margins = lineage.levels.double() / lineage.levels.max()  # from 0 to 1
    rest = (radii - margins).clamp(0, MAX_RADIUS - 1)
    rest = rest.scatter_reduce(0, lineage.above, rest[lineage.below], "amin")
    return expmap0(directions * (margins + rest)[:, None] / 4)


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
    for nodes in lineage.nodes.split(1 + _SEARCH_VALUES // (k * points.shape[1])):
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
