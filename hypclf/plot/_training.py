"""Loss and score, epoch by epoch."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hypclf._view.view import view_of

from ._canvas import INK, open_axes

_CURVES: dict[str, dict[str, Any]] = {
    "train_loss": {"label": "Training loss", "color": "tab:blue"},
    "valid_loss": {"label": "Validation loss", "color": "tab:orange"},
    "valid_score": {"label": "Validation score", "color": "tab:green", "ls": "--"},
}
# With more epochs, their dots would hide the line.
MAX_DOTTED = 30


@dataclass(eq=False, repr=False)
class TrainingCurveDisplay:
    """The losses and the validation score of each epoch of a fit.

    Build one with `from_estimator`. A fit with no validation rows has only its training
    loss.

    Parameters
    ----------
    history : list of dict
        A classifier's ``history_``.
    best_epoch : int, default=None
        The epoch whose weights were kept.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes of the losses.
    score_ax_ : matplotlib Axes or None
        Their twin, for the score.
    figure_ : matplotlib Figure
        Their figure.
    lines_ : dict of str to matplotlib Line2D
        Whichever there are of ``"train_loss"``, ``"valid_loss"``, ``"valid_score"``
        and ``"best_epoch"``.
    legend_ : matplotlib Legend
        The legend.

    Examples
    --------
    >>> from hypclf.plot import TrainingCurveDisplay
    >>> history = [{"epoch": 1, "train_loss": 0.9}, {"epoch": 2, "train_loss": 0.4}]
    >>> list(TrainingCurveDisplay(history).plot().lines_)
    ['train_loss']
    """

    history: list[dict[str, Any]]
    _: KW_ONLY
    best_epoch: int | None = None

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw how a classifier's training went.

        Parameters
        ----------
        estimator : estimator
            A fitted `HypEmoClassifier` or `GroupedBertClassifier`. It may end a
            Pipeline or a search.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        TrainingCurveDisplay
            The display, already drawn.
        """
        view = view_of(estimator)
        expected = "a HypEmoClassifier or a GroupedBertClassifier"
        history = view.require("history_", expected)
        if not history:
            raise ValueError(
                "The model was made from names alone, so it has no epochs."
            )
        return cls(history, best_epoch=view.attribute("best_epoch_")).plot(ax)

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
        self.ax_ = ax = open_axes(ax, 5.5, 3.6)
        self.figure_ = ax.figure
        ax.set(xlabel="Epoch", ylabel="Loss")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.spines[["top", "right"]].set_visible(False)
        self.score_ax_ = None
        if "valid_score" in self.history[0]:
            self.score_ax_ = ax.twinx()
            self.score_ax_.set_ylabel("Validation score")
            self.score_ax_.spines["top"].set_visible(False)

        self.lines_ = {}
        for key, style in _CURVES.items():
            if key in self.history[0]:
                axes = self.score_ax_ if key == "valid_score" else None
                (self.lines_[key],) = (axes or ax).plot(
                    [row["epoch"] for row in self.history],
                    [row[key] for row in self.history],
                    marker="." if len(self.history) <= MAX_DOTTED else "",
                    **style,
                )
        if self.best_epoch is not None:
            self.lines_["best_epoch"] = ax.axvline(
                self.best_epoch, color=INK, ls=":", lw=1, label="Epoch kept"
            )
        self.legend_ = ax.legend(
            handles=list(self.lines_.values()),
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=2,
            frameon=False,
        )
        return self
