"""Groups of labels, over how often the labels occur together."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse
from sklearn.utils.validation import validate_data

from hypclf._view.view import view_of

from ._canvas import INK, distinct_colors
from ._matrix import add_colorbar, draw_matrix, fit_names, outline, write_values
from ._sources import as_names, check_count


@dataclass(eq=False, repr=False)
class LabelGroupDisplay:
    """The correlations between labels, with a square round each group.

    Build one with `from_estimator`. Red cells are labels that occur together more often
    than by chance, and blue ones less. The diagonal, and a label that never varies,
    are grey.

    Parameters
    ----------
    correlations : ndarray of shape (n_labels, n_labels)
        Pearson's correlation between the labels' columns. There are at most 500.
    groups : list of list of int
        The rows of each group.
    display_labels : ndarray of shape (n_labels,)
        The name of each row.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    im_ : matplotlib AxesImage
        The matrix, ordered by group.
    colorbar_ : matplotlib Colorbar
        Its scale.
    blocks_ : list of matplotlib Rectangle
        The square of each group.
    text_ : list of matplotlib Text
        The cells' numbers, for up to 12 labels.

    Examples
    --------
    >>> from hypclf import LabelGrouper
    >>> from hypclf.plot import LabelGroupDisplay
    >>> Y = [[1, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 1], [0, 0, 0, 1]]
    >>> grouper = LabelGrouper(group_size=2, random_state=0).fit(Y)
    >>> LabelGroupDisplay.from_estimator(grouper, Y).groups
    [[0, 2], [1, 3]]
    """

    correlations: np.ndarray
    _: KW_ONLY
    groups: Sequence[Sequence[int]]
    display_labels: np.ndarray

    @classmethod
    def from_estimator(cls, estimator: Any, Y: Any, *, ax: Axes | None = None) -> Self:
        """Draw a fitted model's groups over the labels of some rows.

        Parameters
        ----------
        estimator : estimator
            A `LabelGrouper`, or a multi-label `GroupedBertClassifier`. It may end a
            Pipeline or a search.
        Y : {array-like, sparse matrix} of shape (n_samples, n_labels)
            The labels, in the form that ``fit`` was given.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        LabelGroupDisplay
            The display, already drawn.
        """
        view = view_of(estimator)
        if (groups := view.attribute("groups_")) is not None:
            Y = validate_data(view.core, Y, accept_sparse="csr", reset=False)
            columns = view.attribute("feature_names_in_")
            names = as_names(range(Y.shape[1]) if columns is None else columns)
        else:
            expected = "a GroupedBertClassifier or a LabelGrouper"
            groups = view.require("label_groups_", expected)
            assert view.own_space is not None
            Y = view.own_space.encode(Y, None, "Y").y
            names = as_names(view.labels)
        if Y.ndim == 1:
            raise ValueError(
                "The classifier was fitted on one class a row, and such classes never "
                "occur together. Pass its label_groups_ as a hierarchy to "
                "HierarchicalConfusionDisplay: dict(zip(group_names, label_groups_))."
            )
        check_count(len(names))
        row_of = {name: row for row, name in enumerate(names)}
        rows = [[row_of[name] for name in as_names(group)] for group in groups]
        return cls(_correlate(Y), groups=rows, display_labels=names).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the matrix.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure, which grows with the labels.

        Returns
        -------
        self
            The display.
        """
        order, sizes = np.concatenate(self.groups), list(map(len, self.groups))
        values = self.correlations[np.ix_(order, order)]
        np.fill_diagonal(values, np.nan)
        strongest = np.nan_to_num(np.abs(values)).max() or 1
        colors = distinct_colors(len(sizes))
        ax, self.im_ = draw_matrix(
            ax,
            values,
            list(self.display_labels[order]),
            colors.repeat(sizes, axis=0),
            cmap="RdBu_r",
            vmin=-strongest,
            vmax=strongest,
        )
        ax.set_facecolor("0.75")
        self.ax_, self.figure_ = ax, ax.figure
        self.colorbar_ = add_colorbar(ax, self.im_, "Correlation")
        self.blocks_ = [
            outline(ax, stop - size, stop, INK, 1.3)
            for size, stop in zip(sizes, np.cumsum(sizes), strict=True)
        ]
        self.text_ = write_values(ax, self.im_, "z.2f", fit_names(ax))
        return self


def _correlate(Y: Any) -> np.ndarray:
    """Give the correlations between the columns, with NaN for a constant one."""
    Y = (Y.toarray() if sparse.issparse(Y) else Y).astype(np.float64)
    Y[:, np.ptp(Y, axis=0) == 0] = np.nan
    return np.atleast_2d(np.corrcoef(Y, rowvar=False))
