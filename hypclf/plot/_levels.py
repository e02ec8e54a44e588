"""The accuracy and the share answered, by depth or by branch."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hypclf._targets.marks import ABSTENTIONS
from hypclf._view.view import view_of
from hypclf.metrics import level_report

from ._canvas import FAINT, open_axes
from ._lettering import lay_out_rows, name_inches, name_rows, shorten
from ._sources import check_count, read_classes


@dataclass(eq=False, repr=False)
class LevelReportDisplay:
    """A bar for the share answered, and a dot with its interval for the accuracy.

    Build one with `from_estimator` or `from_predictions`, or from a report.

    Parameters
    ----------
    report : DataFrame
        What :func:`hypclf.metrics.level_report` returns, with at most 500 lines. They
        are drawn in their order, so sort or rename them as you like.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    bars_ : matplotlib BarContainer
        The shares answered.
    errorbar_ : matplotlib ErrorbarContainer
        The accuracies and their intervals.
    legend_ : matplotlib Legend
        The legend.

    Examples
    --------
    >>> from hypclf.plot import LevelReportDisplay
    >>> tree = {"fear": ["afraid", "terrified"], "joy": ["proud"]}
    >>> display = LevelReportDisplay.from_predictions(
    ...     ["afraid", "proud"], ["fear", "proud"], hierarchy=tree
    ... )
    >>> display.report["answered"].tolist()
    [1.0, 0.5]
    """

    report: pd.DataFrame

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        hierarchy: Any = None,
        by: int | None = None,
        confidence: float = 0.95,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the report on a classifier's answers to some texts.

        Parameters
        ----------
        estimator : estimator
            Any fitted single-label classifier, such as a selective one or a back-off.
            It may end a Pipeline or a search.
        X : array-like of shape (n_samples, ...)
            Texts that it was neither trained nor calibrated on.
        y : array-like of shape (n_samples,)
            Their true classes.
        hierarchy : LabelHierarchy or anything that it takes, default=None
            By default, the classifier's.
        by : int, default=None
            A depth, to draw a line for each node there in place of each depth.
        confidence : float, default=0.95
            The level of the intervals.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        LevelReportDisplay
            The display, already drawn.
        """
        view = view_of(estimator)
        hierarchy, answers = view.hierarchy(hierarchy), estimator.predict(X)
        return cls.from_predictions(
            read_classes(y, len(answers), "y", view),
            view.rename(answers),
            hierarchy=hierarchy,
            by=by,
            confidence=confidence,
            abstain_label=[*ABSTENTIONS, *view.other_answers],
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls, y_true: Any, y_pred: Any, *, ax: Axes | None = None, **options: Any
    ) -> Self:
        """Draw the report on some answers.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,)
            One label a row, which may be an inner node or an abstention.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **options : dict
            The ``hierarchy``, and any other argument of
            :func:`hypclf.metrics.level_report`.

        Returns
        -------
        LevelReportDisplay
            The display, already drawn.
        """
        return cls(level_report(y_true, y_pred, **options)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw a row for each line of the report.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure, which grows with the lines.

        Returns
        -------
        self
            The display.
        """
        report, rows = self.report, np.arange(len(self.report))
        check_count(len(rows), what="lines")
        prefix = "Depth " if report.index.name == "depth" else ""
        names = [shorten(f"{prefix}{name}") for name in report.index]
        height = 1.1 + min(0.3 * len(rows), 3 + 0.09 * len(rows))
        self.ax_ = ax = open_axes(ax, 6 + name_inches(names), height)
        self.figure_ = ax.figure
        ax.set_xlim(0, 1.02)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.grid(axis="x", color="0.94", linewidth=0.6)
        size = lay_out_rows(ax, len(rows))

        accuracy = report["accuracy"]
        self.bars_ = ax.barh(rows, report["answered"], 0.7, color=FAINT)
        self.errorbar_ = ax.errorbar(
            accuracy,
            rows,
            xerr=[accuracy - report["low"], report["high"] - accuracy],
            fmt="o",
            ms=0.5 * size,
            color="tab:blue",
        )
        pairs = zip(report["wrong"], report["answers"], strict=True)
        name_rows(ax, names, [f"{k:,} of {n:,} wrong" for k, n in pairs], size)
        self.legend_ = ax.legend(
            [self.bars_, self.errorbar_],
            ["Rows answered", "Accuracy of the answers"],
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=2,
            frameon=False,
            borderaxespad=0,
        )
        return self
