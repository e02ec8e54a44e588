"""A confusion matrix in the order of the hierarchy."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from sklearn.metrics import confusion_matrix

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import NO_PARENT, first_parents, locate, top_branches
from hypclf._labels.node_names import unused_name
from hypclf._sklearn import num_samples
from hypclf._view.rows import take
from hypclf._view.view import view_of

from ._canvas import LITERAL, for_text
from ._lettering import (
    LINE_HEIGHT,
    MIN_FONT_SIZE,
    fitting_size,
    measure,
    open_caption,
    say_left_out,
    shorten,
)
from ._matrix import add_colorbar, draw_matrix, fit_names, outline, write_values
from ._part import Part, choose_part
from ._sources import check_count, read_classes
from ._tree import branch_colors, sort_labels, spans

SHARE_TICKS = (0, 0.05, 0.25, 0.5, 1)
MAX_FAMILY_SHARE = 0.25  # of the matrix's side, for an upright name


@dataclass(eq=False, repr=False)
class HierarchicalConfusionDisplay:
    """A confusion matrix in which related classes are neighbours.

    Build one with `from_estimator` or `from_predictions`. A square encloses the classes
    under each inner node, so a mistake outside every square has left its branch. The
    shade follows the square root of the value, which keeps rare mistakes visible.

    Parameters
    ----------
    confusion_matrix : ndarray of shape (n_labels, n_labels)
        The counts, with a row for each true class. There are at most 500.
    display_labels : ndarray of shape (n_labels,)
        The node of each row and column, with each subtree's nodes together.
    hierarchy : LabelHierarchy
        The tree. A node with several parents stands under the first.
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
    im_ : matplotlib AxesImage
        The matrix.
    colorbar_ : matplotlib Colorbar
        Its scale.
    blocks_ : dict of str to matplotlib Rectangle
        The square of each inner node that covers several classes, but not all.
    text_ : list of matplotlib Text
        The cells' numbers, for up to 12 classes.

    Examples
    --------
    >>> from hypclf.plot import HierarchicalConfusionDisplay
    >>> display = HierarchicalConfusionDisplay.from_predictions(
    ...     ["afraid", "proud", "terrified"],
    ...     ["terrified", "proud", "terrified"],
    ...     hierarchy={"fear": ["afraid", "terrified"], "joy": ["proud"]},
    ... )
    >>> display.display_labels.tolist(), list(display.blocks_)
    (['afraid', 'terrified', 'proud'], ['fear'])
    """

    confusion_matrix: np.ndarray
    _: KW_ONLY
    display_labels: np.ndarray
    hierarchy: LabelHierarchy
    caption: str = ""

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        hierarchy: Any = None,
        normalize: bool = True,
        depth: int | None = None,
        under: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the mistakes that a classifier makes on some texts.

        Parameters
        ----------
        estimator : estimator
            Any fitted single-label classifier. It may end a Pipeline or a search.
            The abstentions of a `BackoffClassifier` get a column of their own.
        X : array-like of shape (n_samples, ...)
            The texts, as ``predict`` takes them.
        y : array-like of shape (n_samples,)
            Their true classes.
        hierarchy : LabelHierarchy or anything that it takes, default=None
            By default, the estimator's.
        normalize : bool, default=True
            Whether to show each cell's share of its row, in place of its count.
        depth : int, default=None
            Draw the nodes down to this depth. A deeper label counts as its ancestor.
        under : str, default=None
            Draw only this node and those below it, with their rows. Predictions
            outside it share the column "elsewhere".
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        HierarchicalConfusionDisplay
            The display, already drawn.
        """
        view = view_of(estimator)
        hierarchy = view.hierarchy(hierarchy)
        for answer in view.other_answers:
            hierarchy = _with_branch(hierarchy, answer)
        true = read_classes(y, num_samples(X), "y", view)
        part = choose_part(hierarchy, depth, under)
        rows = part.rows_inside(true)
        check_count(len(set(part.locate(true[rows]))))
        predicted = estimator.predict(take(X, rows) if len(rows) < len(true) else X)
        predicted = read_classes(predicted, len(rows), "predict(X)", view)
        return cls._count(true[rows], predicted, part).plot(ax, normalize=normalize)

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_pred: Any,
        *,
        hierarchy: Any,
        normalize: bool = True,
        depth: int | None = None,
        under: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the mistakes among some predictions.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,)
            Nodes of the hierarchy. Those that occur in neither are not drawn.
        hierarchy : LabelHierarchy or anything that it takes
            The tree.
        normalize : bool, default=True
            Whether to show each cell's share of its row, in place of its count.
        depth : int, default=None
            Draw the nodes down to this depth. A deeper label counts as its ancestor.
        under : str, default=None
            Draw only this node and those below it, with their rows. Predictions
            outside it share the column "elsewhere".
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        HierarchicalConfusionDisplay
            The display, already drawn.
        """
        part = choose_part(LabelHierarchy(hierarchy), depth, under)
        true = read_classes(y_true, num_samples(y_pred), "y_true")
        predicted = read_classes(y_pred, len(true), "y_pred")
        rows = part.rows_inside(true)
        display = cls._count(true[rows], predicted[rows], part)
        return display.plot(ax, normalize=normalize)

    @classmethod
    def _count(cls, true: np.ndarray, predicted: np.ndarray, part: Part) -> Self:
        hierarchy, elsewhere = part.hierarchy, unused_name("elsewhere", part.whole)
        true, predicted = part.rename(true), part.rename(predicted, elsewhere)
        if elsewhere in predicted:
            hierarchy = _with_branch(hierarchy, elsewhere)
        labels = sort_labels(hierarchy, np.concatenate([true, predicted]))
        check_count(len(labels))
        counts = confusion_matrix(true, predicted, labels=labels)
        return cls(
            counts, display_labels=labels, hierarchy=hierarchy, caption=part.caption
        )

    def plot(self, ax: Axes | None = None, *, normalize: bool = True) -> Self:
        """Draw the matrix.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure, which grows with the classes.
        normalize : bool, default=True
            Whether to show each cell's share of its row, in place of its count.

        Returns
        -------
        self
            The display.
        """
        if not isinstance(normalize, bool | np.bool_):
            raise TypeError(
                f"normalize should be True, for shares of each row, or False, for "
                f"counts; got {normalize!r}."
            )
        values = self.confusion_matrix
        if normalize:
            values = values / values.sum(axis=1, keepdims=True).clip(min=1)
        nodes = locate(self.hierarchy, self.display_labels)
        colors = branch_colors(self.hierarchy)
        norm = PowerNorm(0.5, vmin=0, vmax=1 if normalize else values.max())
        ax, self.im_ = draw_matrix(
            ax,
            values,
            list(self.display_labels),
            colors[nodes],
            cmap="Greys",
            norm=norm,
        )
        self.ax_, self.figure_ = ax, ax.figure
        ax.set(xlabel="Predicted label", ylabel="True label")
        self.caption_ = open_caption(ax)
        self.colorbar_ = add_colorbar(
            ax, self.im_, "Share of the true label" if normalize else "Texts"
        )
        if normalize:
            self.colorbar_.set_ticks(SHARE_TICKS, labels=list(map(str, SHARE_TICKS)))
        branches = top_branches(self.hierarchy)
        self.blocks_ = {
            self.hierarchy.nodes[node]: outline(
                ax, start, stop, colors[node], 1.6 if branches[node] == node else 0.8
            )
            for node, (start, stop) in enumerate(spans(self.hierarchy, nodes))
            if 1 < stop - start < len(nodes)
        }
        self._name_families(nodes, colors, fit_names(ax))
        pitch = fit_names(ax)
        self.text_ = write_values(ax, self.im_, ".2f" if normalize else ".0f", pitch)
        is_named = fitting_size(pitch) >= MIN_FONT_SIZE
        ax.tick_params(labelleft=is_named, labelbottom=is_named)
        say_left_out(self.caption_, self.caption, is_named * len(nodes), len(nodes))
        return self

    def _name_families(
        self, nodes: np.ndarray, colors: np.ndarray, pitch: float
    ) -> None:
        """Write each parent's name above the columns of its classes."""
        parents = first_parents(self.hierarchy)
        # A class that has children heads its own family.
        families = np.where(np.isin(nodes, parents), nodes, parents[nodes])
        starts = np.flatnonzero(np.diff(families, prepend=NO_PARENT))
        if len(starts) == 1:
            return
        families, sizes = families[starts], np.diff(starts, append=len(nodes))
        names = [self.hierarchy.nodes[family] for family in families]
        middles = starts + (sizes - 1) / 2
        widths = measure(names, "bold") + 0.5
        room = pitch * np.diff(middles)  # between neighbours, in points
        level_size = (room / (widths[1:] + widths[:-1]) * 2).min()
        level_size = fitting_size(LINE_HEIGHT * level_size)
        tallest = MAX_FAMILY_SHARE * pitch * len(nodes) / widths.max()
        upright_size = min(fitting_size(0.85 * room.min()), tallest)
        if max(level_size, upright_size) < MIN_FONT_SIZE:
            return
        is_level = level_size >= 0.65 * upright_size
        top = self.ax_.secondary_xaxis("top")
        top.spines[:].set_visible(False)
        top.tick_params(length=0)
        top.set_ticks(
            middles,
            [shorten(name) for name in names],
            size=level_size if is_level else upright_size,
            rotation=0 if is_level else 90,
            weight="bold",
            **LITERAL,
        )
        for text, family in zip(top.get_xticklabels(), families, strict=True):
            text.set(color=for_text(colors[family]))


def _with_branch(hierarchy: LabelHierarchy, name: str) -> LabelHierarchy:
    """Add a node at the level of the top branches, unless it is there."""
    if name in hierarchy:
        return hierarchy
    # A node that is paired with itself is put beside the roots.
    parent = hierarchy.roots[0] if len(hierarchy.roots) == 1 else name
    return LabelHierarchy([*hierarchy.edges, (parent, name)])
