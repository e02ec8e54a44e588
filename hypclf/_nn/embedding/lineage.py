"""A hierarchy of labels as tensors."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor


class Lineage:
    """Who descends from whom, in a hierarchy whose one root is node 0.

    Parameters
    ----------
    pairs : Tensor of shape (2, n_pairs)
        Every (descendant, ancestor) pair, in lexicographic order.

    Attributes
    ----------
    below, above : Tensor of shape (n_pairs,)
        The descendant and the ancestor of each pair.
    nodes : Tensor of shape (n_nodes,)
        0, 1, 2 and so on.
    levels : Tensor of shape (n_nodes,)
        Each node's number of ancestors, which in a tree is its depth.
    sizes : Tensor of shape (n_nodes,)
        Each node's number of descendants, itself included.
    parents : Tensor of shape (n_nodes,)
        The parent with the most ancestors. The root stands for its own.
    by_parent : Tensor of shape (n_nodes,)
        The nodes, ordered so that siblings are adjacent.
    """

    def __init__(self, pairs: Tensor) -> None:
        self.below, self.above = pairs
        self.levels = torch.bincount(self.below)
        n_nodes = len(self.levels)
        self.nodes = torch.arange(n_nodes, device=pairs.device)
        self.sizes = 1 + torch.bincount(self.above, minlength=n_nodes)
        ranks = self.levels[self.above] * n_nodes + self.above  # by level, then index
        best = torch.zeros_like(self.nodes).scatter_reduce(0, self.below, ranks, "amax")
        self.parents = best % n_nodes
        self.by_parent = self.parents.argsort(stable=True)
        self._keys = self.below * n_nodes + self.above
        self._n_children = torch.bincount(self.parents, minlength=n_nodes)
        self._first_child = self._n_children.cumsum(0) - self._n_children

    def __len__(self) -> int:
        return len(self.nodes)

    def descends(self, nodes: Tensor, others: Tensor) -> Tensor:
        """Tell, with broadcasting, whether each node descends from the other."""
        keys = nodes * len(self) + others
        places = torch.searchsorted(self._keys, keys).clamp_max(len(self._keys) - 1)
        return self._keys[places] == keys

    def pick_children(self, nodes: Tensor, draws: Tensor) -> Tensor:
        """Pick a child of each node by draws in [0, 1). A leaf gives any node."""
        places = self._first_child[nodes] + (draws * self._n_children[nodes]).long()
        return self.by_parent[places.clamp_max(len(self) - 1)]

    def chunks(self, size: int, extra: int) -> Iterator[tuple[slice, slice]]:
        """Yield runs of nodes and their pairs, each with about `size` pairs in all.

        Every node counts for `extra` pairs beside its own.
        """
        _, lengths = ((self.levels + extra).cumsum(0) // size).unique(
            return_counts=True
        )
        ends = lengths.cumsum(0)
        pair_ends = self.levels.cumsum(0)[ends - 1]
        for nodes, pairs in zip(
            pairwise([0, *ends.tolist()]),
            pairwise([0, *pair_ends.tolist()]),
            strict=True,
        ):
            yield slice(*nodes), slice(*pairs)
