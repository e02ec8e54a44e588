"""A first layout of the labels, built from the root down.

Seen from the origin, the points that are nearer to a node at distance r than to the
root fill a cap of the sphere, with an angle of about ``2 exp(-r / 2)``. A node ranks
its ancestors first if it lies in their caps and in no other. So each child gets a cap
inside its parent's, with an area in proportion to the size of its subtree.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hypclf._nn.embedding.lineage import Lineage

# How much farther out a child starts than its share of the parent's cap requires.
_SLACK = 0.8


def start_layout(
    lineage: Lineage, n_dims: int, max_radius: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Return each node's distance from the origin, (n,), and its direction, (n, d)."""
    # A cap's area goes as its angle to the power of d - 1.
    shrinkage = (len(lineage) / lineage.sizes.double()).log() / (n_dims - 1)
    depths = torch.zeros_like(shrinkage)
    for nodes in _by_level(lineage):
        depths[nodes] = depths[lineage.parents[nodes]] + 1
    radii = 2 * shrinkage + _SLACK * depths
    radii *= (max_radius / radii.max()).clamp_max(1)
    if n_dims == 2:
        return radii, _wedges(lineage)
    return radii, _nested_caps(lineage, radii, n_dims, generator)


def _nested_caps(
    lineage: Lineage, radii: Tensor, n_dims: int, generator: torch.Generator
) -> Tensor:
    """Move each child from its parent's direction to the rim of its cap, at random."""
    caps = 2 * torch.exp(-radii / 2)[:, None]
    directions = radii.new_zeros(len(lineage), n_dims)
    for nodes in _by_level(lineage):
        parents = lineage.parents[nodes]
        axis = directions[parents]
        noise = torch.empty_like(axis).normal_(generator=generator)
        sideways = normalize(noise - torch.linalg.vecdot(noise, axis)[:, None] * axis)
        directions[nodes] = normalize(axis + (caps[parents] - caps[nodes]) * sideways)
    return directions


def _wedges(lineage: Lineage) -> Tensor:
    """Divide each node's arc among its children: in a plane, random caps collide."""
    # Unlike lineage.sizes, these count a node under one parent only.
    sizes = torch.ones_like(lineage.nodes, dtype=torch.float64)
    for nodes in reversed(_by_level(lineage)):
        sizes.index_add_(0, lineage.parents[nodes], sizes[nodes])
    sizes[0] = 0  # The root is no sibling of its children.
    totals = torch.zeros_like(sizes).index_add(0, lineage.parents, sizes)
    middles = torch.empty_like(sizes)  # measured from the middle of the siblings
    middles[lineage.by_parent] = sizes[lineage.by_parent].cumsum(0)
    middles -= sizes / 2 + (totals.cumsum(0) - totals / 2)[lineage.parents]

    angles, arcs = torch.zeros_like(sizes), torch.full_like(sizes, 2 * math.pi)
    for nodes in _by_level(lineage):
        parents = lineage.parents[nodes]
        unit = arcs[parents] / totals[parents]
        angles[nodes] = angles[parents] + unit * middles[nodes]
        arcs[nodes] = unit * sizes[nodes]
    return torch.stack([angles.cos(), angles.sin()], dim=1)


def _by_level(lineage: Lineage) -> tuple[Tensor, ...]:
    """Group the nodes below the root so that parents come in earlier groups."""
    _, counts = lineage.levels.unique(return_counts=True)
    return lineage.levels.argsort(stable=True).split(counts.tolist())[1:]
