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

from hypclf._nn.ball import expmap0, pairwise_distance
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
# Rows times dimensions, for the vectors that are worked on at once.
_BLOCK_VALUES = 2**16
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
    # geoopt steps one parameter at a time, so each block stays in the cache meanwhile.
    block_size = 1 + _BLOCK_VALUES // n_dims
    blocks = [
        geoopt.ManifoldParameter(block.clone(), manifold=ball)
        for block in directions.split(block_size)
    ]
    optimizer = geoopt.optim.RiemannianAdam(blocks, eps=_ADAM_EPS)
    points = torch.empty_like(directions)
    _place(blocks, _in_order(radii, lineage), points)

    negatives = lineage.nodes[:, None].expand(-1, min(n_negatives, len(lineage)))
    losses = []
    for step, learning_rate in enumerate(learning_rates):
        if step < _FIRST_SEARCHES or step % _STEPS_PER_SEARCH == 0:
            negatives = refresh_negatives(points, negatives, lineage, generator)
        loss, gradient = loss_and_gradient(points, negatives, lineage)
        losses.append(loss / lineage.attracted.shape[1])

        gradient[0] = 0  # The root stays at the origin.
        for block, by_point in zip(blocks, gradient.split(block_size), strict=True):
            (block.grad,) = torch.autograd.grad(_double(block), block, by_point)
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.step()
        # The inverse of the expmap0 in _place.
        radii = 4 * torch.cat([block.detach().norm(dim=1) for block in blocks]).atanh()
        _place(blocks, _in_order(radii, lineage), points)
    return points, losses


def loss_and_gradient(
    points: Tensor, negatives: Tensor, lineage: Lineage
) -> tuple[float, Tensor]:
    """Sum Eq. 4 over the (descendant, ancestor) pairs.

    The loss depends on the points only through their norms and each pair's chord,
    ``|x - y|``. Autograd goes back to those, and so holds no vector for each pair.
    """
    below, above = lineage.attracted
    anchors = lineage.nodes[:, None].expand_as(negatives)
    first = torch.cat([below, anchors.flatten()])
    second = torch.cat([above, negatives.flatten()])
    size = 1 + _BLOCK_VALUES // points.shape[1]
    pairs = list(zip(first.split(size), second.split(size), strict=True))

    def differences(i: Tensor, j: Tensor) -> Tensor:
        return points.index_select(0, i).sub_(points.index_select(0, j))

    chords = torch.cat([differences(i, j).norm(dim=1) for i, j in pairs])
    squared_norms = points.norm(dim=1).square()
    leaves = chords.requires_grad_(), squared_norms.requires_grad_()
    stretches = (1 - squared_norms).rsqrt()  # The rest is as in `ball.distance`.
    scales = stretches.index_select(0, first) * stretches.index_select(0, second)
    logits = -2 * torch.asinh(chords * scales) / TEMPERATURE
    of_ancestors, of_negatives = logits.split([len(below), negatives.numel()])
    of_negatives = of_negatives.view(negatives.shape)
    log_q = of_negatives.masked_fill(negatives == anchors, -torch.inf).logsumexp(dim=1)
    # -log(p / (p + q)) = softplus(log q - log p), and q is the same for one node.
    loss = softplus(log_q.index_select(0, below) - of_ancestors).sum()
    by_chord, by_squared_norm = torch.autograd.grad(loss, leaves)

    gradient = 2 * by_squared_norm[:, None] * points
    weights = (by_chord / chords.detach()).where(chords > 0, 0)
    for (i, j), weight in zip(pairs, weights[:, None].split(size), strict=True):
        pulls = differences(i, j).mul_(weight)
        gradient.index_add_(0, i, pulls).index_add_(0, j, pulls.neg_())
    return loss.item(), gradient


def _double(midpoints: Tensor) -> Tensor:
    """Move points twice as far from the origin: the Möbius sum of each with itself."""
    return 2 * midpoints / (1 + midpoints.square().sum(dim=1, keepdim=True))


def _in_order(radii: Tensor, lineage: Lineage) -> Tensor:
    """Shorten the radius of any node that is not inside its descendants.

    Moving the descendants out instead would let a parent drive them to the rim.
    """
    margins = lineage.levels.double() / lineage.levels.max()  # from 0 to 1
    rest = (radii - margins).clamp(0, MAX_RADIUS - 1)
    rest = rest.scatter_reduce(0, lineage.above, rest[lineage.below], "amin")
    return margins + rest


@torch.no_grad()
def _place(blocks: list[Tensor], radii: Tensor, points: Tensor) -> None:
    """Move the midpoints to suit these radii, and write their doubles to `points`."""
    size = len(blocks[0])
    for block, own, rows in zip(
        blocks, radii.split(size), points.split(size), strict=True
    ):
        block.copy_(expmap0(normalize(block) * own[:, None] / 4))
        rows.copy_(_double(block))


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
