"""A hierarchy of labels as tensors."""

import torch
from torch import Tensor

# Past this many ancestors, a node is drawn to a sample, so that depth costs no more.
MAX_ATTRACTORS = 40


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
    attracted : Tensor of shape (2, n_attracted)
        The pairs in the loss: all of a node's, or 40 evenly spaced from first to last.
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
        self.attracted = pairs[:, _evenly_spaced(self.levels, MAX_ATTRACTORS)]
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


def _evenly_spaced(lengths: Tensor, most: int) -> Tensor:
    """Index at most so many items of each run, its ends among them.

    >>> _evenly_spaced(torch.tensor([0, 1, 2, 7]), most=3)
    tensor([0, 1, 2, 3, 6, 9])
    """
    counts = lengths.clamp_max(most)
    runs = torch.repeat_interleave(counts)
    steps = (
        torch.arange(len(runs), device=runs.device) - (counts.cumsum(0) - counts)[runs]
    )
    offsets = steps * (lengths[runs] - 1) // (counts[runs] - 1).clamp_min(1)
    return (lengths.cumsum(0) - lengths)[runs] + offsets
