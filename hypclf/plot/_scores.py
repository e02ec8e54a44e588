"""Precision, recall and threshold, label by label."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import precision_recall_fscore_support

from hypclf._sklearn import num_samples
from hypclf._targets.cells import Table, read_y
from hypclf._targets.marks import read_predictions
from hypclf._view.view import view_of

from ._canvas import FAINT, INK, open_axes
from ._lettering import lay_out_rows, name_inches, name_rows, shorten
from ._sources import as_names, check_count, read_classes


@dataclass(eq=False, repr=False)
class LabelScoreDisplay:
    """Each label's precision, recall and threshold, with the best F1 at the top.

    Build one with `from_estimator` or `from_predictions`. A label that is never
    predicted has no precision, and one that is never true has no recall: these are NaN,
    and are not drawn.

    Parameters
    ----------
    precision, recall : ndarray of shape (n_labels,)
        The scores. There are at most 500 labels.
    support : ndarray of shape (n_labels,)
        The number of rows that truly have each label.
    display_labels : ndarray of shape (n_labels,)
        The labels' names.
    thresholds : ndarray of shape (n_labels,), default=None
        The probability above which each label is predicted.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    lines_ : dict of str to matplotlib Line2D
        The markers for ``"precision"``, ``"recall"`` and, if any, ``"threshold"``.
    legend_ : matplotlib Legend
        The legend.

    Examples
    --------
    >>> from hypclf.plot import LabelScoreDisplay
    >>> display = LabelScoreDisplay.from_predictions(
    ...     [[1, 0], [1, 1]], [[1, 1], [0, 1]], display_labels=["glad", "proud"]
    ... )
    >>> display.precision, display.recall
    (array([1. , 0.5]), array([0.5, 1. ]))
    """

    precision: np.ndarray
    recall: np.ndarray
    _: KW_ONLY
    support: np.ndarray
    display_labels: np.ndarray
    thresholds: np.ndarray | None = None

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, ax: Axes | None = None
    ) -> Self:
        """Draw how well a classifier finds each label in some texts.

        Parameters
        ----------
        estimator : estimator
            Any fitted classifier. It may end a Pipeline or a search. Thresholds are
            drawn for a multi-label one that has ``threshold_``.
        X : array-like of shape (n_samples, ...)
            The texts, as ``predict`` takes them.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their true labels.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        LabelScoreDisplay
            The display, already drawn.
        """
        view, n_rows = view_of(estimator), num_samples(X)
        space = view.own_space
        if space is not None and space.multilabel:
            true, names = space.encode(y, n_rows).y, space.names
        elif isinstance(table := read_y(y, n_rows), Table):
            true, names = table.to_array(), table.names
        else:
            true = read_classes(y, n_rows, "y", view)
            predicted = read_classes(estimator.predict(X), n_rows, "predict(X)", view)
            return cls.from_predictions(true, predicted, ax=ax)
        return cls.from_predictions(
            true,
            estimator.predict(X),
            display_labels=names,
            thresholds=view.attribute("threshold_"),
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_pred: Any,
        *,
        display_labels: Any = None,
        thresholds: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw how well some predictions find each label.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_labels)
            One class a row, or 0/1 matrices.
        display_labels : array-like of shape (n_labels,), default=None
            The name of each column, or of each class in sorted order. By default, the
            column names of `y_true`, or the classes.
        thresholds : float or array-like of shape (n_labels,), default=None
            The thresholds that gave `y_pred`.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        LabelScoreDisplay
            The display, already drawn.
        """
        true, predicted, columns = read_predictions(y_true, y_pred)
        precision, recall, _, support = precision_recall_fscore_support(
            true, predicted, average=None, zero_division=np.nan
        )
        check_count(len(support))
        if display_labels is None and true.ndim == 1:
            display_labels = np.union1d(true, predicted)
        elif display_labels is None:
            display_labels = columns or range(len(support))
        if thresholds is not None and np.ndim(thresholds) == 0:
            thresholds = np.full(len(support), thresholds)
        for name, given in (
            ("display_labels", display_labels),
            ("thresholds", thresholds),
        ):
            if given is not None and len(given) != len(support):
                raise ValueError(
                    f"{name} has {len(given)} entries, but there are {len(support)} "
                    "labels. Give one for each."
                )
        return cls(
            precision,
            recall,
            support=support.astype(int),
            display_labels=as_names(display_labels),
            thresholds=None if thresholds is None else np.asarray(thresholds, float),
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw a row for each label.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure, which grows with the labels.

        Returns
        -------
        self
            The display.
        """
        p, r = np.nan_to_num([self.precision, self.recall])
        order = np.argsort(-p * r / np.where(p + r > 0, p + r, 1), stable=True)
        rows = np.arange(len(order))
        height = 1.1 + min(0.3 * len(rows), 2 + 0.09 * len(rows))
        self.ax_ = ax = open_axes(
            ax, 5 + name_inches(list(self.display_labels)), height
        )
        self.figure_ = ax.figure
        ax.set_xlim(-0.02, 1.02)
        ax.set_xlabel("Score" if self.thresholds is None else "Score or probability")
        ax.grid(color="0.94", linewidth=0.6)
        size = lay_out_rows(ax, len(rows))

        ax.hlines(rows, self.precision[order], self.recall[order], FAINT, lw=size / 4)
        series: dict[str, tuple[np.ndarray | None, dict[str, Any]]] = {
            "precision": (self.precision, {"marker": "o", "color": "tab:blue"}),
            "recall": (
                self.recall,
                {"marker": "D", "color": "tab:orange", "mfc": "none"},
            ),
            "threshold": (self.thresholds, {"marker": "|", "color": INK}),
        }
        self.lines_ = {
            name: ax.plot(
                values[order], rows, ls="", ms=0.65 * size, label=name.title(), **style
            )[0]
            for name, (values, style) in series.items()
            if values is not None
        }
        names = [shorten(name) for name in self.display_labels[order]]
        counts = [f"{n:,}" for n in self.support[order]]
        name_rows(ax, names, counts, size, "Texts with the label")
        self.legend_ = ax.legend(
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=3,
            frameon=False,
            borderaxespad=0,
            handletextpad=0,
            columnspacing=1,
        )
        return self
