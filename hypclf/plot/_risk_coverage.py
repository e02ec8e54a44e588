"""The error among a classifier's answers, against the share that it answers."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hypclf._selective import SelectiveClassifier
from hypclf._targets.split import find_groups
from hypclf._view.view import view_of
from hypclf._warnings import one_call
from hypclf._wrappers.calibration import held_out_rows

from ._canvas import FAINT, INK, LITERAL, distinct_colors, open_axes

# Below this share of the rows, one error makes a spike that would set the scale.
_SHARE_THAT_SETS_THE_SCALE = 0.05


@dataclass(eq=False, repr=False)
class RiskCoverageDisplay:
    """The error among the answers, as ever less likely classes are given.

    Build one with `from_estimator`. A lower curve is better. It shows what happened on
    these rows, and a :class:`~hypclf.SelectiveClassifier` stops short of it, to be sure
    of new ones.

    Parameters
    ----------
    answer_rates : dict of str to ndarray
        For each classifier's name, the share of rows above each threshold.
    error_rates : dict of str to ndarray
        The share of wrong classes among those rows.
    thresholds : dict of str to ndarray, default=None
        Those thresholds.
    chosen : dict of str to int, default=None
        For each selective classifier, the point at which its threshold lies.
    max_error : float, default=None
        An error to mark with a line.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    lines_ : dict of str to matplotlib Line2D
        The curve of each classifier.
    legend_ : matplotlib Legend
        The legend.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from hypclf.plot import RiskCoverageDisplay
    >>> clf = LogisticRegression().fit([[-1], [1]], ["sad", "glad"])
    >>> X, y = [[-4], [3], [2], [1]], ["sad", "glad", "glad", "sad"]
    >>> RiskCoverageDisplay.from_estimator(clf, X, y).error_rates
    {'LogisticRegression': array([0.  , 0.  , 0.  , 0.25])}
    """

    answer_rates: dict[str, np.ndarray]
    error_rates: dict[str, np.ndarray]
    _: KW_ONLY
    thresholds: dict[str, np.ndarray] | None = None
    chosen: dict[str, int] | None = None
    max_error: float | None = None

    @classmethod
    @one_call()
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        max_error: float | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the curve of one classifier, or of several.

        Parameters
        ----------
        estimator : estimator, or a list or mapping of them
            Fitted single-label classifiers with ``predict_proba``. A mapping's keys
            name the curves. A selective classifier's threshold is marked with a dot.
        X : array-like of shape (n_samples, ...)
            Rows that they did not train on. Identical ones count once, but the error is
            that of all the rows where that is higher, as a selective classifier has it.
        y : array-like of shape (n_samples,)
            The true classes.
        max_error : float, default=None
            An error to mark with a line.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        RiskCoverageDisplay
            The display, already drawn.
        """
        groups = find_groups(X)
        answer_rates, error_rates, thresholds, chosen = {}, {}, {}, {}
        for name, one in _by_name(estimator).items():
            rows = held_out_rows(view_of(one), X, y, groups)
            curve = rows.error_curve()
            answer_rates[name] = curve.n_rows / curve.n_rows[-1]
            error_rates[name] = np.maximum(
                curve.n_errors / curve.n_rows, curve.error_by_row
            )
            thresholds[name] = curve.thresholds
            if isinstance(one, SelectiveClassifier) and one.answer_rate_:
                chosen[name] = int(np.abs(curve.thresholds - one.threshold_).argmin())
        return cls(
            answer_rates,
            error_rates,
            thresholds=thresholds,
            chosen=chosen,
            max_error=max_error,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        self
            The display.
        """
        self.ax_ = ax = open_axes(ax, 5.5, 3.8)
        self.figure_ = ax.figure
        self.lines_, highest = {}, self.max_error or 0.01
        colors = distinct_colors(len(self.answer_rates))
        for name, color in zip(self.answer_rates, colors, strict=True):
            answered, wrong = self.answer_rates[name], self.error_rates[name]
            marker = "." if len(answered) == 1 else ""
            (self.lines_[name],) = ax.plot(answered, wrong, color=color, marker=marker)
            if (point := (self.chosen or {}).get(name)) is not None:
                ax.plot(answered[point], wrong[point], "o", color=color, clip_on=False)
            highest = wrong[answered >= _SHARE_THAT_SETS_THE_SCALE].max(initial=highest)
        if self.max_error is not None:
            ax.axhline(self.max_error, color=INK, ls=":", lw=1)

        ax.set(xlabel="Rows answered", xlim=(0, 1))
        ax.set(ylabel="Wrong among the answers", ylim=(0, 1.1 * highest))
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_formatter(PercentFormatter(1))
        ax.grid(color=FAINT, lw=0.5)
        ax.spines[["top", "right"]].set_visible(False)
        # The names are set afterwards, as matplotlib leaves out any that starts with _.
        lines = list(self.lines_.values())
        self.legend_ = ax.legend(lines, [" "] * len(lines), loc="upper left")
        for text, name in zip(self.legend_.get_texts(), self.lines_, strict=True):
            text.set(text=name, **LITERAL)
        return self


def _by_name(estimators: Any) -> dict[str, Any]:
    """Name each by its key, or else by its class, with a number where two are alike."""
    if isinstance(estimators, Mapping):
        named = {str(name): one for name, one in estimators.items()}
    else:
        listed = estimators if isinstance(estimators, list | tuple) else [estimators]
        names = [type(view_of(one).core).__name__ for one in listed]
        if len(set(names)) < len(names):
            names = [f"{name} {number}" for number, name in enumerate(names, start=1)]
        named = dict(zip(names, listed, strict=True))
    if not named:
        raise ValueError("estimator is empty. Pass at least one fitted classifier.")
    return named
