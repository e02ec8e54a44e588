"""The label tree on the Poincaré disk."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle
from sklearn.utils import check_array

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import first_parents, locate
from hypclf._view.view import view_of

from ._canvas import open_axes
from ._disk_layout import as_xy, geodesics, lay_out, midpoints, name_rim, rim_nodes
from ._lettering import (
    LINE_HEIGHT,
    fitting_size,
    name_inches,
    name_points,
    open_caption,
    say_left_out,
)
from ._part import choose_part
from ._sources import as_names, check_count, read_classes
from ._tree import branch_colors

MAX_NODES = 10_000


@dataclass(eq=False, repr=False)
class PoincareDiskDisplay:
    """The label tree on the Poincaré disk, with texts among the labels.

    Build one with `from_estimator` or `from_hierarchy`.

    A plane cannot hold the distances of a ball of many dimensions, and learned points
    crowd at its rim. So this is a drawing of the tree, and no projection. It keeps each
    node's branch, as a sector and a colour, and how far out it lies: its radius on the
    page is in proportion to its hyperbolic distance from the origin. It does **not**
    keep directions or other distances, even for an embedding in two dimensions: leaves
    are spaced evenly and siblings go by name, so two nodes that are neighbours here
    need not be near in the embedding.

    A text lies at the hyperbolic mean of the drawn labels, weighted by their predicted
    probabilities: on a label if the model is sure, towards the parent if it is torn
    between siblings, and near the centre if it is torn between branches.

    Parameters
    ----------
    hierarchy : LabelHierarchy
        The tree, of at most 10,000 nodes.
    node_points : ndarray of shape (n_nodes, 2)
        The place of each of ``hierarchy.nodes`` on the disk.
    text_points : ndarray of shape (n_samples, 2), default=None
        The place of each text.
    text_labels : ndarray of shape (n_samples,), default=None
        The node whose branch colours each text. It goes with `text_points`.
    caption : str, default=""
        What to say under the picture of the part that is drawn.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    caption_ : matplotlib Text
        What was left out, if anything.
    rim_ : matplotlib Circle
        The unit circle.
    edges_ : matplotlib LineCollection
        A geodesic for each of ``hierarchy.edges``, dashed to a second parent.
    nodes_ : matplotlib PathCollection
        The nodes' dots.
    names_ : dict of str to matplotlib Text
        The name of each node for which there was room.
    scatter_ : matplotlib PathCollection or None
        The texts' dots.

    Examples
    --------
    >>> from hypclf.plot import PoincareDiskDisplay
    >>> display = PoincareDiskDisplay.from_hierarchy({"fear": ["afraid", "terrified"]})
    >>> sorted(display.names_)
    ['afraid', 'fear', 'terrified']
    """

    hierarchy: LabelHierarchy
    node_points: np.ndarray
    _: KW_ONLY
    text_points: np.ndarray | None = None
    text_labels: np.ndarray | None = None
    caption: str = ""

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        hierarchy: Any = None,
        depth: int | None = None,
        under: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted model's tree, and where it puts some texts.

        Parameters
        ----------
        estimator : estimator
            A `PoincareLabelEmbedder`, a `HypEmoClassifier`, or with `hierarchy` any
            classifier. It may end a Pipeline or a search.
        X : array-like of shape (n_samples, ...), default=None
            Texts to draw, as ``predict_proba`` takes them.
        y : array-like of shape (n_samples,), default=None
            Their true classes, to colour them by. By default, their likeliest labels.
        hierarchy : LabelHierarchy or anything that it takes, default=None
            By default, the estimator's. Where the estimator has not embedded it, a
            node's radius follows its depth.
        depth : int, default=None
            Draw the nodes down to this depth. A deeper label counts as its ancestor.
        under : str, default=None
            Draw only this node and those below it, with their texts.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        PoincareDiskDisplay
            The display, already drawn.
        """
        view = view_of(estimator)
        part = choose_part(view.hierarchy(hierarchy), depth, under)
        check_count(len(part.hierarchy), MAX_NODES, "nodes")
        embedder = view.attribute("embedder_") or view.core
        # A part is drawn by depth, since its nodes may all lie near the rim.
        embedded = getattr(embedder, "hierarchy_", None) == part.hierarchy
        embedding = getattr(embedder, "embedding_", None) if embedded else None
        points = lay_out(part.hierarchy, embedding)
        display = cls(part.hierarchy, as_xy(points), caption=part.caption)
        if X is None:
            if y is not None:
                raise ValueError("y colours the texts in X, but X is None. Pass both.")
            return display.plot(ax)

        view.require("predict_proba", "a classifier that gives probabilities")
        names = as_names(view.labels)
        # A class that is not drawn pulls its texts towards the centre.
        targets = np.append(points, 0)[part.locate(names)]
        proba = check_array(estimator.predict_proba(X), input_name="probabilities")
        if y is None:
            labels = names[proba.argmax(axis=1)]
        else:
            labels = read_classes(y, len(proba), "y", view)
        rows = part.rows_inside(labels)
        display.text_points = as_xy(midpoints(proba[rows], targets))
        display.text_labels = part.rename(labels[rows])
        return display.plot(ax)

    @classmethod
    def from_hierarchy(
        cls,
        hierarchy: Any,
        *,
        depth: int | None = None,
        under: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a tree with no model, so that a node's radius follows its depth.

        Parameters
        ----------
        hierarchy : LabelHierarchy or anything that it takes
            The tree.
        depth : int, default=None
            Draw the nodes down to this depth. A deeper label counts as its ancestor.
        under : str, default=None
            Draw only this node and those below it, with their texts.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        PoincareDiskDisplay
            The display, already drawn.
        """
        part = choose_part(LabelHierarchy(hierarchy), depth, under)
        check_count(len(part.hierarchy), MAX_NODES, "nodes")
        points = as_xy(lay_out(part.hierarchy, None))
        return cls(part.hierarchy, points, caption=part.caption).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the disk, with names sized to fit the axes as they are now.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure, which grows with the leaves.

        Returns
        -------
        self
            The display.
        """
        colors, leaves = branch_colors(self.hierarchy), rim_nodes(self.hierarchy)
        inches = np.clip(np.sqrt(len(leaves)), 3.2, 8)
        inches += 1.6 * name_inches(self.hierarchy.nodes)
        self.ax_ = ax = open_axes(ax, inches, inches)
        self.figure_ = ax.figure
        ax.set(aspect="equal", xlim=(-1, 1), ylim=(-1, 1))
        ax.set_axis_off()
        self.caption_ = open_caption(ax)
        size, self.names_ = name_rim(ax, self.hierarchy, self.node_points, colors)

        self.rim_ = ax.add_patch(Circle((0, 0), 1, fc="0.985", ec="0.6", zorder=0))
        self.edges_ = self._edges(colors, size)
        ax.add_collection(self.edges_)
        is_inner = ~np.isin(np.arange(len(colors)), leaves)
        inner_size = fitting_size(LINE_HEIGHT * max(size, 7))
        self.nodes_ = ax.scatter(
            self.node_points[:, 0],
            self.node_points[:, 1],
            s=np.where(is_inner, 0.55 * inner_size, 0.5 * size) ** 2,
            # Hollow, so as not to be taken for the texts that lie on them.
            facecolors=colors if self.text_points is None else "white",
            edgecolors=colors.tolist(),
            linewidths=size / 12,
            zorder=2.5,
        )
        self.scatter_ = None
        if self.text_points is not None and self.text_labels is not None:
            self.scatter_ = ax.scatter(
                self.text_points[:, 0],
                self.text_points[:, 1],
                s=np.clip(8000 / len(self.text_points), 4, 14),
                c=colors[locate(self.hierarchy, self.text_labels)],
                alpha=0.5,
                linewidths=0,
                zorder=2.6,
            )
        self.names_ |= name_points(
            ax,
            self.node_points[is_inner],
            np.array(self.hierarchy.nodes, dtype=object)[is_inner].tolist(),
            colors[is_inner],
            size=0.85 * inner_size,
            obstacles=self.node_points,
            avoid=np.concatenate(self.edges_.get_segments()),
            radius=1,
        )
        say_left_out(self.caption_, self.caption, len(self.names_), len(colors))
        return self

    def _edges(self, colors: np.ndarray, size: float) -> LineCollection:
        points = self.node_points @ [1, 1j]
        above, below = (
            locate(self.hierarchy, ends)
            for ends in zip(*self.hierarchy.edges, strict=True)
        )
        is_first = first_parents(self.hierarchy)[below] == above
        return LineCollection(
            list(as_xy(geodesics(points[above], points[below]))),
            colors=colors[below],
            linewidths=max(size / 9, 0.3),
            linestyles=["-" if first else "--" for first in is_first],
            alpha=0.8,
        )
