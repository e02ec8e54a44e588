"""Text embeddings by class, in t-SNE."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import KDTree
from sklearn.manifold import TSNE
from sklearn.utils import check_array, check_scalar, resample

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._sklearn import num_samples
from hypclf._view.rows import take
from hypclf._view.view import view_of

from ._canvas import apply_layout, distinct_colors, open_axes
from ._lettering import (
    fitting_size,
    name_points,
    open_caption,
    say_left_out,
)
from ._part import Part, choose_part
from ._sources import check_count, read_classes
from ._tree import sort_labels

PERPLEXITY = 30
MIN_SAMPLES = 4


@dataclass(eq=False, repr=False)
class TextEmbeddingDisplay:
    """Texts in two dimensions, coloured by class, as in Figure 4 of HypEmo.

    Build one with `from_estimator` or `from_embeddings`. t-SNE, by cosine distance,
    keeps which texts are neighbours, but neither the sizes of clusters nor the
    distances between them. Each class is named where its texts are densest.

    Parameters
    ----------
    points : ndarray of shape (n_samples, 2)
        The place of each text.
    labels : ndarray of shape (n_samples,)
        The name of each text's class. There are at most 500 classes.
    hierarchy : LabelHierarchy, default=None
        If given, and there are more than ten classes, related ones get related hues.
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
    scatter_ : matplotlib PathCollection
        The texts' dots.
    names_ : dict of str to matplotlib Text
        The name of each class for which there was room.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from hypclf.plot import TextEmbeddingDisplay
    >>> vectors, y = make_blobs(20, n_features=5, random_state=0)
    >>> TextEmbeddingDisplay.from_embeddings(vectors, y).points.shape
    (20, 2)
    """

    points: np.ndarray
    labels: np.ndarray
    _: KW_ONLY
    hierarchy: LabelHierarchy | None = None
    caption: str = ""

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        hierarchy: Any = None,
        max_samples: int = 3000,
        random_state: Any = 0,
        depth: int | None = None,
        under: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the vectors that a classifier sees for some texts.

        Parameters
        ----------
        estimator : estimator
            A fitted classifier or transformer, whose ``transform`` gives the vectors.
            It may end a Pipeline or a search. Where the last step of a Pipeline has no
            ``transform``, its input is drawn.
        X : array-like of shape (n_samples, ...)
            The texts.
        y : array-like of shape (n_samples,)
            Their classes.
        hierarchy : LabelHierarchy or anything that it takes, default=None
            By default, the estimator's, if it has one.
        max_samples : int, default=3000
            Of more texts, this many are drawn at random, and only they are encoded.
        random_state : int, RandomState instance or None, default=0
            Seeds that draw, and t-SNE.
        depth : int, default=None
            Draw the nodes down to this depth. A deeper label counts as its ancestor.
        under : str, default=None
            Draw only this node and those below it, with their texts.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        TextEmbeddingDisplay
            The display, already drawn.
        """
        view = view_of(estimator)
        labels = read_classes(y, num_samples(X), "y", view)
        part = _choose(view.find_hierarchy(hierarchy), depth, under)
        X, labels = _sample(X, labels, part, max_samples, random_state)
        return cls._project(view.vectors(X), labels, part, random_state).plot(ax)

    @classmethod
    def from_embeddings(
        cls,
        embeddings: Any,
        y: Any,
        *,
        hierarchy: Any = None,
        max_samples: int = 3000,
        random_state: Any = 0,
        depth: int | None = None,
        under: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw any vectors by class.

        Parameters
        ----------
        embeddings : {array-like, sparse matrix} of shape (n_samples, n_features)
            A vector for each text.
        y : array-like of shape (n_samples,)
            Their classes.
        hierarchy : LabelHierarchy or anything that it takes, default=None
            If given, it orders the colours.
        max_samples : int, default=3000
            Of more texts, this many are drawn at random.
        random_state : int, RandomState instance or None, default=0
            Seeds that draw, and t-SNE.
        depth : int, default=None
            Draw the nodes down to this depth. A deeper label counts as its ancestor.
        under : str, default=None
            Draw only this node and those below it, with their texts.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        TextEmbeddingDisplay
            The display, already drawn.
        """
        labels = read_classes(y, num_samples(embeddings), "y")
        part = _choose(hierarchy, depth, under)
        vectors, labels = _sample(embeddings, labels, part, max_samples, random_state)
        return cls._project(vectors, labels, part, random_state).plot(ax)

    @classmethod
    def _project(
        cls, vectors: Any, labels: np.ndarray, part: Part | None, random_state: Any
    ) -> Self:
        vectors = check_array(
            vectors,
            accept_sparse="csr",
            ensure_min_samples=MIN_SAMPLES,
            input_name="embeddings",
        )
        hierarchy, caption = (part.hierarchy, part.caption) if part else (None, "")
        check_count(len(_list_classes(labels, hierarchy)))
        tsne = TSNE(
            perplexity=min(PERPLEXITY, (len(labels) - 1) / 3),
            metric="cosine",
            init="random",  # The default, PCA, does not take a sparse matrix.
            random_state=random_state,
        )
        points = tsne.fit_transform(vectors)
        return cls(points, labels, hierarchy=hierarchy, caption=caption)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the texts, with names placed to fit the axes as they are now.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure, which grows with the classes.

        Returns
        -------
        self
            The display.
        """
        classes = _list_classes(self.labels, self.hierarchy)
        members = self.labels[:, None] == classes  # (n_samples, n_classes)
        colors = distinct_colors(len(classes))
        inches = float(np.clip(1.25 * np.sqrt(len(classes)), 4.5, 11))
        self.ax_ = ax = open_axes(ax, inches, inches)
        self.figure_ = ax.figure
        self.scatter_ = ax.scatter(
            self.points[:, 0],
            self.points[:, 1],
            s=np.clip(20_000 / len(self.points), 8, 22),
            c=colors[members.argmax(axis=1)],
            alpha=0.7,
            linewidths=0,
        )
        ax.set(xticks=[], yticks=[])
        self.caption_ = open_caption(ax)
        ax.margins(0.07)
        ax.autoscale_view()
        ax.spines[:].set_color("0.7")
        anchors = np.array([_densest(self.points[rows]) for rows in members.T])
        self.names_ = name_points(
            ax,
            anchors,
            classes.tolist(),
            colors,
            size=fitting_size(apply_layout(ax).min() / (8 * np.sqrt(len(classes)))),
            avoid=self.points,
        )
        say_left_out(self.caption_, self.caption, len(self.names_), len(classes))
        return self


def _list_classes(labels: np.ndarray, hierarchy: LabelHierarchy | None) -> np.ndarray:
    return np.unique(labels) if hierarchy is None else sort_labels(hierarchy, labels)


def _choose(hierarchy: Any, depth: int | None, under: Any) -> Part | None:
    if hierarchy is not None:
        return choose_part(LabelHierarchy(hierarchy), depth, under)
    if depth is not None or under is not None:
        raise ValueError("depth and under choose a part of a tree. Pass hierarchy=.")
    return None


def _sample(
    X: Any, labels: np.ndarray, part: Part | None, max_samples: int, random_state: Any
) -> tuple[Any, np.ndarray]:
    """Give the rows to draw, and the drawn label of each."""
    check_scalar(max_samples, "max_samples", Integral, min_val=MIN_SAMPLES)
    rows = part.rows_inside(labels) if part else np.arange(len(labels))
    if len(rows) > max_samples:
        rows = resample(
            rows, n_samples=max_samples, replace=False, random_state=random_state
        )
    if len(rows) < len(labels):
        X, labels = take(X, rows), labels[rows]
    return X, part.rename(labels) if part else labels


def _densest(points: np.ndarray) -> np.ndarray:
    """Find the point that is nearest to a third of them. A mean could fall in a gap."""
    reaches, _ = KDTree(points).query(points, k=[len(points) // 3 + 1])
    return points[reaches.argmin()]
