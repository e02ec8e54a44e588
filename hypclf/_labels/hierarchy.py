"""The graph of labels."""

import html
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np

from hypclf._inputs.tables import show_some
from hypclf._labels.codes import read_codes
from hypclf._labels.graph import Graph, build_graph
from hypclf._labels.node_names import as_name, describe_unknown
from hypclf._labels.paths import read_labels
from hypclf._labels.sources import read_edges, read_tree

MAX_NODES_DRAWN = 500


class LabelHierarchy:
    """An immutable directed acyclic graph of labels.

    Every ``hierarchy`` argument in hypclf takes one, or anything that this
    constructor takes. There may be several roots, a node may have several parents,
    and a class may be an inner node.

    Parameters
    ----------
    source : array-like of shape (n_edges, 2), DataFrame, mapping, DiGraph or str
        One of:

        - (parent, child) pairs: direct edges, or their transitive closure. A
          DataFrame has columns named parent and child, or two columns, parent first.
        - A mapping or a Series from parent to children, nested or not.
        - A networkx ``DiGraph`` whose edges point from parent to child.
        - ``"parrott"``, ``"goemotions"``, ``"empathetic_dialogues"`` or
          ``"schwartz"``.

        Names are strings, without surrounding spaces: 3, 3.0 and ``"3"`` are one
        node. If some node has no edge at all, a node named ``"root"`` is put above
        it and the other roots.

    Examples
    --------
    >>> from hypclf import LabelHierarchy
    >>> hierarchy = LabelHierarchy({"fear": ["afraid", "terrified"], "joy": ["proud"]})
    >>> print(hierarchy)
    fear
    ├── afraid
    └── terrified
    joy
    └── proud
    >>> hierarchy.distance("afraid", "terrified"), hierarchy.distance("afraid", "proud")
    (2, 4)
    """

    _graph: Graph

    def __init__(self, source: Any) -> None:
        if isinstance(source, LabelHierarchy):
            vars(self).update(vars(source))
            return
        vars(self)["_graph"] = read_edges(source)

    @classmethod
    def from_paths(cls, paths: Any, sep: str | None = None) -> Self:
        """Build a hierarchy from rows that each run from a root to a leaf.

        Parameters
        ----------
        paths : array-like of shape (n_paths, n_levels), DataFrame or mapping
            Rows may repeat, differ in length or end in empty cells. Empty cells at
            the start of a row stand for those of the row above, as in a staircase or
            under merged cells. A word that follows itself is one node. With `sep`, a
            row may also be one string, such as ``"billing/other"``, and the numbers
            of ``"1.1.2"`` stay apart.
        sep : str, default=None
            If given, each node is named by its whole path, joined by `sep`.
            Otherwise a name that stands in two places is refused.

        Returns
        -------
        LabelHierarchy
            The tree of the paths.

        Examples
        --------
        >>> paths = [["billing", "other"], ["login", "other"]]
        >>> LabelHierarchy.from_paths(paths, sep="/").leaves
        ('billing/other', 'login/other')
        """
        hierarchy = cls.__new__(cls)
        vars(hierarchy)["_graph"] = read_tree(paths, sep)
        return hierarchy

    @classmethod
    def from_codes(cls, codes: Any, sep: str | None = None) -> Self:
        """Build a hierarchy from a list that has the codes of every level.

        A code's parent is the longest other code that it begins with, or else a range
        such as ``"31-33"`` that holds its start.

        Parameters
        ----------
        codes : array-like of shape (n_codes,)
            In any order. Empty cells and repeats are ignored.
        sep : str, default=None
            The mark between a code's parts, if only whole parts count: with ``"."``,
            ``"1.10"`` is not under ``"1.1"``. With ``""``, every character counts. By
            default, a list on which the two readings differ is refused.

        Returns
        -------
        LabelHierarchy
            The tree of the codes.

        Examples
        --------
        >>> print(LabelHierarchy.from_codes(["31-33", "311", "3111", "332"]))
        31-33
        ├── 311
        │   └── 3111
        └── 332
        """
        hierarchy = cls.__new__(cls)
        vars(hierarchy)["_graph"] = read_codes(codes, sep)
        return hierarchy

    @staticmethod
    def labels_from_paths(paths: Any, sep: str | None = None) -> np.ndarray:
        """Name the node at the end of each path, as `from_paths` does.

        Parameters
        ----------
        paths : array-like of shape (n_samples, n_levels) or DataFrame
            One path for each sample. No name is taken from another sample's row, so
            with `sep` a path may have empty cells only at its end.
        sep : str, default=None
            The value that was given to `from_paths`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels, to use as ``y``.

        Examples
        --------
        >>> LabelHierarchy.labels_from_paths([["billing", "other"], ["login"]], sep="/")
        array(['billing/other', 'login'], dtype=object)
        """
        return np.array(read_labels(paths, sep), dtype=object)

    @property
    def nodes(self) -> tuple[str, ...]:
        """Every node, by depth and then by name, so parents come before children."""
        return self._graph.nodes

    @cached_property
    def edges(self) -> tuple[tuple[str, str], ...]:
        """The direct (parent, child) pairs, from which the hierarchy can be rebuilt."""
        return tuple(
            (parent, child)
            for parent, rows in zip(self.nodes, self._graph.children, strict=True)
            for child in self._names(rows)
        )

    @cached_property
    def roots(self) -> tuple[str, ...]:
        """The nodes with no parent."""
        return self.nodes[: self._graph.depths.count(0)]

    @cached_property
    def leaves(self) -> tuple[str, ...]:
        """The nodes with no child."""
        children = self._graph.children
        return self._names(row for row, below in enumerate(children) if not below)

    def parents(self, node: Any) -> tuple[str, ...]:
        """Give the nodes directly above a node.

        Parameters
        ----------
        node : str
            A node's name.

        Returns
        -------
        tuple of str
            In the order of `nodes`.
        """
        return self._names(self._graph.parents[self._row(node)])

    def children(self, node: Any) -> tuple[str, ...]:
        """Give the nodes directly below a node.

        Parameters
        ----------
        node : str
            A node's name.

        Returns
        -------
        tuple of str
            In the order of `nodes`.
        """
        return self._names(self._graph.children[self._row(node)])

    def ancestors(self, node: Any) -> tuple[str, ...]:
        """Give all the nodes above a node.

        Parameters
        ----------
        node : str
            A node's name.

        Returns
        -------
        tuple of str
            In the order of `nodes`, so from the top down, without `node` itself.
        """
        matrix, row = self._graph.ancestors, self._row(node)
        return self._names(matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]])

    def depth(self, node: Any = None) -> int:
        """Count the edges on the longest path from a root to a node.

        Parameters
        ----------
        node : str, default=None
            A node's name. By default, the deepest node.

        Returns
        -------
        int
            0 for a root.
        """
        return self._graph.depths[-1 if node is None else self._row(node)]

    def distance(self, a: Any, b: Any) -> int:
        """Count the edges on the shortest path up from one node and down to another.

        Parameters
        ----------
        a, b : str
            Two nodes' names.

        Returns
        -------
        int
            2 for siblings. Several roots count as children of one common root.
        """
        from_a, from_b = self._steps_up(a), self._steps_up(b)
        return min(from_a[row] + from_b[row] for row in from_a.keys() & from_b.keys())

    def _steps_up(self, node: Any) -> dict[int, int]:
        """Find the fewest steps to each ancestor, row -1 being the common root."""
        queue = [self._row(node)]
        steps = {queue[0]: 0}
        for row in queue:
            for parent in self._graph.parents[row]:
                if parent not in steps:
                    steps[parent] = steps[row] + 1
                    queue.append(parent)
        steps[-1] = 1 + min(steps[row] for row in queue if row < len(self.roots))
        return steps

    def _names(self, rows: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.nodes[row] for row in rows)

    def _row(self, node: Any) -> int:
        name = as_name(node)
        if name not in self._graph.row_of:
            raise ValueError(describe_unknown([name], self.nodes))
        return self._graph.row_of[name]

    def __len__(self) -> int:
        return len(self.nodes)

    def __contains__(self, node: object) -> bool:
        try:
            return as_name(node) in self._graph.row_of
        except TypeError:
            return False

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LabelHierarchy):
            return NotImplemented
        return self.edges == other.edges

    def __hash__(self) -> int:
        return hash(self.edges)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A LabelHierarchy is immutable; build another from edges.")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {"edges": self.edges}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self)["_graph"] = build_graph(state["edges"])

    def __repr__(self) -> str:
        return (
            f"<LabelHierarchy of {len(self):,} nodes, {len(self.leaves):,} leaves, "
            f"depth {self.depth()}>"
        )

    def __str__(self) -> str:
        return _draw_tree(self._graph)

    def _repr_html_(self) -> str:
        return (
            f"<details open><summary>{html.escape(repr(self)[1:-1])}</summary>"
            '<pre style="max-height: 30em; overflow: auto; line-height: 1.2">'
            f"{html.escape(str(self))}</pre></details>"
        )


def _draw_tree(graph: Graph) -> str:
    """Draw each node once, under its first parent.

    Nodes are in order of depth, so a large hierarchy shows its upper levels.
    """
    n_drawn = min(len(graph.nodes), MAX_NODES_DRAWN)
    roots: list[int] = []
    below: list[list[int]] = [[] for _ in range(n_drawn)]
    for node, parents in enumerate(graph.parents[:n_drawn]):
        (below[parents[0]] if parents else roots).append(node)

    lines = []
    stack = [(root, "", "") for root in reversed(roots)]
    while stack:
        node, branch, indent = stack.pop()
        lines.append(branch + _caption(graph, node, n_drawn))
        for position, child in enumerate(reversed(below[node])):
            fork, trunk = ("├── ", "│   ") if position else ("└── ", "    ")
            stack.append((child, indent + fork, indent + trunk))
    if n_drawn < len(graph.nodes):
        lines.append(f"... and {len(graph.nodes) - n_drawn:,} more nodes")
    return "\n".join(lines)


def _caption(graph: Graph, node: int, n_drawn: int) -> str:
    name = graph.nodes[node]
    caption = name if name.isprintable() else repr(name)
    if others := [graph.nodes[parent] for parent in graph.parents[node][1:]]:
        caption += f" (also under {show_some(others)})"
    if n_hidden := sum(child >= n_drawn for child in graph.children[node]):
        caption += f" (+{n_hidden:,})"
    return caption
