"""The part of a hierarchy that ``depth`` and ``under`` choose."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from hypclf._inputs.tables import show
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import locate
from hypclf._labels.node_names import unused_name

from ._lettering import shorten

OUTSIDE = -1


@dataclass(frozen=True)
class Part:
    """Some of the nodes of `whole`, as a `hierarchy` of their own."""

    whole: LabelHierarchy
    hierarchy: LabelHierarchy
    stand_ins: np.ndarray  # for each node of the whole, the one drawn, or OUTSIDE
    caption: str

    def locate(self, names: Any) -> np.ndarray:
        """Give the index of the drawn node that stands for each name, or OUTSIDE."""
        return self.stand_ins[locate(self.whole, names)]

    def rename(self, names: Any, outside: str | None = None) -> np.ndarray:
        """Replace each name by that of the drawn node that stands for it."""
        return np.array([*self.hierarchy.nodes, outside], object)[self.locate(names)]

    def rows_inside(self, names: Any) -> np.ndarray:
        """Give the positions of the names that are drawn, refusing to find none."""
        rows = np.flatnonzero(self.locate(names) != OUTSIDE)
        if not len(rows):
            raise ValueError(
                f"No row has a label under {show(self.hierarchy.nodes[0])}. Choose "
                "another node, or other rows."
            )
        return rows


def choose_part(whole: LabelHierarchy, depth: int | None, under: Any) -> Part:
    """Keep the nodes at or below `under`, down to `depth`."""
    if depth is None and under is None:
        return Part(whole, whole, np.arange(len(whole)), "")
    graph, depths = whole._graph, np.array(whole._graph.depths)
    inside, limits = np.ones(len(whole), dtype=bool), []
    if under is not None:
        [top] = locate(whole, [under])
        inside = graph.ancestors[:, [top]].toarray().ravel()
        inside[top] = True
        limits.append(f"under {shorten(whole.nodes[top])}")
    kept = inside
    if depth is not None:
        check_scalar(depth, "depth", Integral, min_val=0)
        kept = inside & (depths <= depth)
        limits.append(f"down to depth {depth}")
    if kept.sum() < 2:
        raise ValueError(
            f"The hierarchy has fewer than two nodes {' and '.join(limits)}. Depths "
            "count from its roots, at 0, and `under` must have nodes below it."
        )

    # A node that is paired with itself is a root.
    edges = [
        (whole.nodes[parent], whole.nodes[node])
        for node in np.flatnonzero(kept).tolist()
        for parent in [up for up in graph.parents[node] if kept[up]] or [node]
    ]
    if len(whole.roots) == kept.sum() and under is None:
        edges = [(unused_name("all", whole), root) for root in whole.roots]
    hierarchy = LabelHierarchy(edges)
    stand_ins = np.full(len(whole), OUTSIDE)
    stand_ins[kept] = locate(hierarchy, np.array(whole.nodes, dtype=object)[kept])
    for node in np.flatnonzero(inside & ~kept):  # Parents come before their children.
        stand_ins[node] = stand_ins[next(p for p in graph.parents[node] if inside[p])]
    caption = f"{kept.sum():,} of {len(whole):,} nodes: those {' and '.join(limits)}."
    return Part(whole, hierarchy, stand_ins, "" if kept.all() else caption)
