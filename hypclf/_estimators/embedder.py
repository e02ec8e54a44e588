"""Points in the Poincaré ball for the nodes of a label hierarchy."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from hypclf._inputs.tables import is_collection
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import ancestor_matrix, locate
from hypclf._labels.poincare import check_points, distance_table, separations
from hypclf._labels.reconstruction import reconstruction_ranks
from hypclf._nn.devices import resolve_device
from hypclf._nn.embedding.lineage import Lineage
from hypclf._saving.state import PlainStateMixin
from hypclf._sklearn import Interval, fit_context, get_output_config

MAX_DISTANCE_LABELS = 10_000  # a table of 800 MB


@dataclass(eq=False, repr=False)
class PoincareLabelEmbedder(
    PlainStateMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Embed a hierarchy of labels in the Poincaré ball.

    Each node is drawn to all its ancestors and away from the nearest other nodes, by
    Eq. 4 of HypEmo [1]_ and Riemannian Adam. The root is at the origin, and every node
    lies farther out than its parents. Several roots surround an empty origin.

    A ``HypEmoClassifier`` fits one for you. Choose it alone where you want vectors for
    labels, or the distances between them.

    Parameters
    ----------
    n_components : int, default=100
        The dimension of the ball, at least 2. Ten hold a large taxonomy; two can be
        drawn.
    max_iter : int, default=100
        The number of steps. Each draws every node to its ancestors, or to 40 of them.
    learning_rate : float, default=0.1
        The step size, at most 1. It falls to 0 over the second half of the fit.
    n_negatives : int, default=5
        How many of its nearest non-ancestors each node is pushed away from.
    device : str, default="cpu"
        A torch device that has float64, or ``"auto"``. A GPU has little to do unless
        there are many thousands of nodes.
    verbose : int, default=0
        If positive, show a progress bar.
    random_state : int, RandomState instance or None, default=None
        Seeds the first layout and the search for negatives. An integer gives the same
        points in every fit on a CPU.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_nodes, n_components)
        One point for each node, in float64, strictly inside the unit ball.
    nodes_ : ndarray of shape (n_nodes,)
        The name of each row's node.
    hierarchy_ : LabelHierarchy
        The hierarchy that was embedded.
    loss_curve_ : list of float
        The mean loss before each step. It can rise when nearer negatives are found.
    n_iter_ : int
        The number of steps taken.

    See Also
    --------
    HypEmoClassifier : A classifier that trains with these distances.
    hypclf.plot.PoincareDiskDisplay : Draw the hierarchy.

    References
    ----------
    .. [1] Chen et al., "Label-Aware Hyperbolic Embeddings for Fine-grained Emotion
       Classification", ACL 2023.

    Examples
    --------
    >>> from hypclf import PoincareLabelEmbedder
    >>> edges = [("joy", "proud"), ("joy", "glad"), ("fear", "afraid")]
    >>> embedder = PoincareLabelEmbedder(2, random_state=0).fit(edges)
    >>> embedder.transform(["glad", "afraid"]).shape
    (2, 2)
    >>> embedder.score(edges)
    1.0
    """

    _fitted_attributes = (
        *("embedding_", "nodes_", "hierarchy_", "loss_curve_", "n_iter_"),
    )
    _parameter_constraints = {
        "n_components": [Interval(Integral, 2, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "learning_rate": [Interval(Real, 0, 1, closed="right")],
        "n_negatives": [Interval(Integral, 1, None, closed="left")],
        "device": [str],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
    }

    n_components: int = 100
    _: KW_ONLY
    max_iter: int = 100
    learning_rate: float = 0.1
    n_negatives: int = 5
    device: str = "cpu"
    verbose: int = 0
    random_state: int | np.random.RandomState | None = None

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: None = None) -> Self:
        """Find a point for every node.

        Parameters
        ----------
        X : LabelHierarchy, or anything that it takes
            Usually (parent, child) pairs.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted embedder.
        """
        # Imported here, so that a process that only predicts never loads geoopt.
        from hypclf._nn.embedding.optimizer import fit_points

        device = resolve_device(self.device)
        hierarchy = LabelHierarchy(X)
        decay = np.linspace(2, 0, self.max_iter, endpoint=False).clip(max=1)
        rates = self.learning_rate * decay
        with torch.inference_mode(False), torch.enable_grad():
            points, losses = fit_points(
                Lineage(torch.as_tensor(_rooted_pairs(hierarchy), device=device)),
                self.n_components,
                learning_rates=tqdm(
                    rates, "Embedding labels", disable=not self.verbose
                ),
                n_negatives=self.n_negatives,
                seed=_draw_seed(self.random_state),
            )
        self.embedding_ = points[-len(hierarchy) :].cpu().numpy()
        self.nodes_ = np.array(hierarchy.nodes, dtype=object)
        self.hierarchy_ = hierarchy
        self.loss_curve_ = losses
        self.n_iter_ = len(losses)
        return self

    def fit_transform(self, X: Any, y: None = None) -> np.ndarray | pd.DataFrame:
        """Fit, and give every node's point.

        Parameters
        ----------
        X : LabelHierarchy, or anything that it takes
            Usually (parent, child) pairs.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_nodes, n_components)
            A copy of `embedding_`.
        """
        return self.fit(X).transform(self.hierarchy_)

    def transform(self, X: Any) -> np.ndarray | pd.DataFrame:
        """Look up the points of labels, or of all the nodes of a hierarchy.

        Parameters
        ----------
        X : array-like of shape (n_labels,), or a hierarchy in any form
            One column counts as labels, and two as edges.

        Returns
        -------
        ndarray of shape (n_labels, n_components) or (n_nodes, n_components)
            Pandas output is indexed by node.
        """
        check_is_fitted(self)
        rows = self._locate(X)
        if get_output_config("transform", self)["dense"] == "pandas":
            index = pd.Index(self.nodes_[rows], name="node")
            return pd.DataFrame(self.embedding_[rows], index=index)
        return self.embedding_[rows]

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Name the node that is nearest to each point, by the Poincaré distance.

        Parameters
        ----------
        X : array-like of shape (n_points, n_components)
            Points strictly inside the unit ball.

        Returns
        -------
        ndarray of shape (n_points,)
            Names from `nodes_`.
        """
        check_is_fitted(self)
        points = check_points(X)
        if points.shape[1] != self._n_features_out:
            raise ValueError(
                f"Expected points with {self._n_features_out} coordinates, as in "
                f"embedding_; got {points.shape[1]}."
            )
        rows = [apart.argmin() for apart in separations(points, self.embedding_)]
        return self.nodes_[rows]

    def distances(self, labels: Any = None) -> np.ndarray:
        """Give the Poincaré distance between every two labels.

        Parameters
        ----------
        labels : array-like of shape (n_labels,), default=None
            At most 10,000 labels. By default, `nodes_`.

        Returns
        -------
        ndarray of shape (n_labels, n_labels)
            Symmetric, with zeros on the diagonal.
        """
        check_is_fitted(self)
        points = self.embedding_
        if labels is not None:
            points = points[self._locate(labels)]
        if len(points) > MAX_DISTANCE_LABELS:
            raise ValueError(
                f"A table of distances holds at most {MAX_DISTANCE_LABELS:,} labels; "
                f"got {len(points):,}. Pass the ones that you need as `labels`."
            )
        return distance_table(points, points)

    def score(self, X: Any, y: None = None) -> float:
        """Give the mean average precision with which nodes rank their ancestors.

        Each node of `X` ranks all the others, so the time is quadratic in their number.

        Parameters
        ----------
        X : LabelHierarchy, or anything that it takes
            The fitted hierarchy, or another over some of its nodes.
        y : None
            Ignored.

        Returns
        -------
        float
            1 if every node is nearer to all its ancestors than to any other node.
        """
        check_is_fitted(self)
        hierarchy = LabelHierarchy(X)
        points = self.embedding_[self._locate(hierarchy)]
        _, mean_average_precision = reconstruction_ranks(hierarchy, points)
        return mean_average_precision

    def _locate(self, X: Any) -> np.ndarray:
        if isinstance(X, str) and X in self.hierarchy_:
            raise TypeError(f"Got the single label {X!r}; pass a list, as in [{X!r}].")
        return locate(self.hierarchy_, _read_labels(X))

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False  # Edges are no table of features.
        tags.transformer_tags.preserves_dtype = []
        return tags


def _rooted_pairs(hierarchy: LabelHierarchy) -> np.ndarray:
    """List the (descendant, ancestor) pairs, with a new node 0 above several roots."""
    pairs = np.array(ancestor_matrix(hierarchy).nonzero(), dtype=np.int64)
    if len(hierarchy.roots) == 1:
        return pairs
    nodes = np.arange(1, len(hierarchy) + 1)
    pairs = np.hstack([[nodes, np.zeros_like(nodes)], pairs + 1])
    return pairs[:, pairs[0].argsort(stable=True)]


def _draw_seed(random_state: int | np.random.RandomState | None) -> int:
    # scikit-learn would answer None with NumPy's global state, and so advance it.
    fresh = np.random.RandomState() if random_state is None else random_state
    return int(check_random_state(fresh).randint(2**31 - 1))


def _read_labels(X: Any) -> Iterable[Any]:
    """Give the labels in one column, or else the nodes of a hierarchy."""
    if (
        is_collection(X)
        and not isinstance(X, Mapping)
        and not hasattr(X, "is_directed")
    ):
        X = X if hasattr(X, "shape") else list(X)
        cells = np.asarray(X, dtype=object)
        if cells.shape[1:] in [(), (1,)] and not any(map(is_collection, cells.flat)):
            return cells.flat
    return LabelHierarchy(X).nodes
