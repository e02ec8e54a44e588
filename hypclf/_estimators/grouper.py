"""Groups of labels of equal size, found by constrained k-means."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import reduce
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.cluster.hierarchy import leaves_list, ward
from scipy.spatial.distance import squareform
from sklearn import config_context
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import maxabs_scale, normalize
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, validate_data

from hypclf._inputs.label_vectors import read_label_vectors
from hypclf._inputs.tables import read_header
from hypclf._saving.state import PlainStateMixin
from hypclf._sklearn import Interval, StrOptions, fit_context

# The most labels of which every pair is compared. More are first cut into parts.
MAX_COMPARED = 10_000
POWER_ITERATIONS = 10
# Each step of constrained k-means solves a flow problem with one arc for each pair
# of a label and a group. This many are 256 labels in groups of four.
MAX_ARCS = 16_384
# k-means-constrained rounds distances to 0.001 and holds them in int32.
COORDINATE_RANGE = 100.0
# A matrix with a smaller share of non-zero cells is multiplied faster as sparse.
SPARSE_BELOW = 0.05
# Below this share of its mean square, a column's variance may be rounding error.
MIN_VARIANCE = 1e-9
# Makes correlations positive definite. It adds the same amount to every squared
# distance, so it favours no grouping.
RIDGE = 1e-3


@dataclass(eq=False, repr=False)
class LabelGrouper(
    PlainStateMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Cluster labels into groups of equal size, and pool each group.

    The columns of the input are the labels, as the features are for
    :class:`~sklearn.cluster.FeatureAgglomeration`. They are clustered by
    constrained k-means (Bradley, Bennett and Demiriz, 2000), so that the groups'
    sizes differ by one at most.

    A ``GroupedBertClassifier`` fits one for you. Choose it alone to see which labels
    occur together, or to turn many labels into a few.

    Parameters
    ----------
    group_size : int, default=4
        The most labels in a group. There are as few groups as that allows.
    n_groups : int, default=None
        The number of groups. Where given, `group_size` is ignored.
    label_vectors : array-like, mapping or "encoder", default=None
        What to cluster: an array of shape (n_labels, n_dimensions), or a mapping
        from each label (a column name or position) to its vector. A DataFrame
        indexed by label counts as a mapping. With None, labels are near where their
        columns are correlated. "encoder" embeds the labels' descriptions or names,
        and works only inside :class:`GroupedBertClassifier`.
    n_init : int, default=10
        The number of runs of k-means, of which the tightest is kept.
    random_state : int, RandomState instance or None, default=None
        Seeds the runs.

    Attributes
    ----------
    labels_ : ndarray of shape (n_labels,)
        The group of each label. Groups are numbered in order of their first label.
    groups_ : list of list
        The labels of each group: names where Y has column names, else positions.
    n_features_in_ : int
        The number of labels.
    feature_names_in_ : ndarray of shape (n_labels,)
        The labels' names. Defined only where Y has column names.

    See Also
    --------
    GroupedBertClassifier : A classifier whose head follows the groups.
    hypclf.plot.LabelGroupDisplay : Draw the groups over the labels' correlations.

    Notes
    -----
    Where labels times groups exceeds 16,384, the labels are ordered by Ward's linkage
    and cut into blocks of whole groups, and k-means runs within each block. More than
    10,000 labels are first halved along their principal axis, as often as it takes, so
    time and memory grow about linearly.

    Examples
    --------
    >>> import pandas as pd
    >>> from hypclf import LabelGrouper
    >>> Y = pd.DataFrame(
    ...     [[1, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 1], [0, 0, 0, 1]],
    ...     columns=["glad", "sad", "proud", "cross"],
    ... )
    >>> grouper = LabelGrouper(group_size=2, random_state=0).fit(Y)
    >>> grouper.groups_
    [['glad', 'proud'], ['sad', 'cross']]
    >>> grouper.transform(Y).tolist()
    [[1, 0], [1, 0], [0, 1], [0, 1]]
    """

    _fitted_attributes = ("labels_", "groups_", "n_features_in_", "feature_names_in_")
    _parameter_constraints = {
        "group_size": [Interval(Integral, 1, None, closed="left")],
        "n_groups": [Interval(Integral, 1, None, closed="left"), None],
        "label_vectors": ["array-like", Mapping, StrOptions({"encoder"}), None],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

    group_size: int = 4
    _: KW_ONLY
    n_groups: int | None = None
    label_vectors: Any = None
    n_init: int = 10
    random_state: int | np.random.RandomState | None = None

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Group the labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_labels)
            The label matrix Y: zeros and ones, or any finite scores.
        y : None
            Ignored.

        Returns
        -------
        self : LabelGrouper
            The fitted grouper.
        """
        Y = check_array(X, accept_sparse="csr", estimator=self, input_name="X")
        n_labels = Y.shape[1]
        n_groups = self.n_groups or math.ceil(n_labels / self.group_size)
        if n_groups > n_labels:
            raise ValueError(
                f"n_groups={n_groups} is more than the number of labels "
                f"(n_features={n_labels}). Ask for {n_labels} or fewer."
            )
        names = read_header(X)
        if self.label_vectors is None:
            # Or the scaler would answer in the container that the user has set.
            with config_context(transform_output="default"):
                Y = _scaled_columns(Y)
            vectors = normalize(Y.T)
        else:
            vectors = read_label_vectors(self.label_vectors, n_labels, names)

        rng = check_random_state(self.random_state)
        labels = np.empty(n_labels, dtype=np.int64)
        for members, groups in _parts(vectors, np.arange(n_groups), rng):
            if len(groups) == 1:
                labels[members] = groups[0]
                continue
            if self.label_vectors is None:
                part = _correlation_vectors(Y[:, members])
            else:
                part = vectors[members]
            labels[members] = groups[_cluster(part, len(groups), self.n_init, rng)]

        # This sets attributes, so it comes last: a refused fit changes nothing.
        validate_data(self, X, skip_check_array=True)
        self.labels_ = pd.factorize(labels)[0]
        self.groups_: list[list[Any]] = [[] for _ in range(n_groups)]
        for label, group in zip(names or range(n_labels), self.labels_, strict=True):
            self.groups_[group].append(label)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Take the maximum over each group.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_labels)
            Indicators or scores of the labels.

        Returns
        -------
        ndarray of shape (n_samples, n_groups)
            Indicators or scores of the groups, dense and of the same type.
        """
        check_is_fitted(self)
        Y = validate_data(self, X, accept_sparse="csc", reset=False)
        sizes = np.bincount(self.labels_)
        members, starts = np.argsort(self.labels_), np.cumsum(sizes) - sizes

        def nth_members(n: int) -> np.ndarray:
            columns = Y[:, members[starts + np.minimum(n, sizes - 1)]]
            return columns.toarray() if sparse.issparse(columns) else columns

        return reduce(np.maximum, map(nth_members, range(sizes.max())))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Give each label the value of its group.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_groups)
            Indicators or scores of the groups.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            Each group's column, repeated for its labels.
        """
        check_is_fitted(self)
        X = check_array(X, estimator=self, input_name="X")
        if X.shape[1] != len(self.groups_):
            raise ValueError(
                f"X has {X.shape[1]} columns, but there are {len(self.groups_)} "
                "groups. Pass one column a group, as transform returns them."
            )
        return X[:, self.labels_]

    @property
    def _n_features_out(self) -> int:
        return len(self.groups_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _scaled_columns(Y: Any) -> Any:
    """Scale each column so that no product overflows, and centre it unless sparse."""
    if sparse.issparse(Y) or np.count_nonzero(Y) < SPARSE_BELOW * Y.size:
        Y = maxabs_scale(sparse.csr_array(Y).astype(np.float64))
    else:
        Y = maxabs_scale(Y.astype(np.float64), copy=False)
        Y -= Y.mean(axis=0)
    return Y


def _parts(
    vectors: Any, groups: np.ndarray, rng: np.random.RandomState
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield sets of nearby labels that are few enough to compare, and their groups."""
    stack = [(np.arange(vectors.shape[0]), groups)]
    while stack:
        members, groups = stack.pop()
        if len(members) <= MAX_COMPARED or len(groups) == 1:
            yield members, groups
            continue
        members = members[_principal_scores(vectors[members], rng).argsort()]
        half = len(groups) // 2
        cut = half * len(members) // len(groups)
        stack += [(members[:cut], groups[:half]), (members[cut:], groups[half:])]


def _principal_scores(vectors: Any, rng: np.random.RandomState) -> np.ndarray:
    """Project dense or sparse vectors on about their first principal axis.

    The iteration must not converge. Where many small sets of labels have nothing in
    common, the exact axis tells one set from the rest, and this keeps each together.
    """
    if not sparse.issparse(vectors):
        vectors = _rescale(vectors)
    scores = rng.standard_normal(vectors.shape[0])
    for _ in range(POWER_ITERATIONS):
        scores = vectors @ (vectors.T @ (scores - scores.mean()))
        scores /= np.abs(scores).max() or 1
    return scores


def _correlation_vectors(Y: Any) -> np.ndarray:
    """Return a vector for each scaled column, with correlations as dot products."""
    n_samples, means = Y.shape[0], Y.mean(axis=0)
    products = safe_sparse_dot(Y.T, Y, dense_output=True)  # (n_labels, n_labels)
    squares = products.diagonal().copy()
    products -= np.outer(n_samples * means, means)
    # A constant column is correlated with nothing.
    varies = products.diagonal() > MIN_VARIANCE * squares
    norms = np.sqrt(np.where(varies, products.diagonal(), np.inf))
    products /= np.outer(norms, norms)
    np.fill_diagonal(products, 1 + RIDGE)
    return linalg.cholesky(products, lower=True, overwrite_a=True)


def _cluster(
    vectors: np.ndarray, n_groups: int, n_init: int, rng: np.random.RandomState
) -> np.ndarray:
    """Return the group of each vector, working in blocks where there are many."""
    n_labels = len(vectors)
    vectors = _rescale(vectors)
    n_blocks = min(math.ceil(math.sqrt(n_labels * n_groups / MAX_ARCS)), n_groups)
    order = np.arange(n_labels)
    if n_blocks > 1:
        distances = euclidean_distances(vectors)
        order = leaves_list(ward(squareform(distances, checks=False)))

    labels = np.empty(n_labels, dtype=np.int64)
    for groups in np.array_split(np.arange(n_groups), n_blocks):
        start, stop = np.array([groups[0], groups[-1] + 1]) * n_labels // n_groups
        block = order[start:stop]
        labels[block] = groups[_k_means(vectors[block], len(groups), n_init, rng)]
    return labels


def _k_means(
    vectors: np.ndarray, n_groups: int, n_init: int, rng: np.random.RandomState
) -> np.ndarray:
    # Imported late: through ortools it loads protobuf, which others pin as well.
    from k_means_constrained import KMeansConstrained

    n_labels = len(vectors)
    if n_groups in (1, n_labels) or (vectors == vectors[0]).all():
        return np.arange(n_labels) * n_groups // n_labels
    if vectors.shape[1] > n_labels:  # The same distances, in fewer dimensions.
        vectors = linalg.qr(vectors.T, mode="r")[0][:n_labels].T
    k_means = KMeansConstrained(
        n_groups,
        size_min=n_labels // n_groups,
        size_max=math.ceil(n_labels / n_groups),
        n_init=n_init,
        random_state=rng,
    )
    return k_means.fit(np.ascontiguousarray(_rescale(vectors))).labels_


def _rescale(vectors: np.ndarray) -> np.ndarray:
    """Centre the vectors, and bring them to the scale that the solver resolves."""
    vectors = vectors / (np.abs(vectors).max() or 1)  # So that the mean is finite.
    vectors -= vectors.mean(axis=0)
    vectors *= COORDINATE_RANGE / (np.abs(vectors).max() or 1)
    return vectors
