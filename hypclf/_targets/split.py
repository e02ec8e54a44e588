"""Split rows so that none can vouch for itself: for validation, calibration or folds.

A *group* is the rows that are identical, or that the user put together. It stays on one
side of every split. scikit-learn's splitters know nothing of identical rows, refuse a
class of one row, do not stratify multi-label targets, and may leave a label with no
training row. Here the groups form a queue along which each label is spread evenly.
"""

import math
from collections.abc import Hashable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import read_table, show_rows

from .targets import MultiLabelTargets, Targets


class Split(NamedTuple):
    """Sorted row indices."""

    train: np.ndarray
    held: np.ndarray
    # The training rows that were drawn to be held out, but are the last of their label.
    kept_back: np.ndarray


def find_groups(X: Any, given: np.ndarray | None = None) -> np.ndarray:
    """Give each row the number of its group, from 0.

    X is anything that a classifier takes. Texts are identical if they differ at most in
    letter case and spacing, which many tokenizers ignore. ``given`` has a code for
    each row, as from `read_groups`.

    Examples
    --------
    >>> find_groups(["Hi", "bye", "hi ", "later"], np.array([0, 1, 2, 1]))
    array([0, 1, 0, 1])
    """
    number_of: dict[Hashable, int] = {}
    texts = np.array([number_of.setdefault(key, len(number_of)) for key in _keys(X)])
    return texts if given is None else link_rows(texts, given)


def link_rows(texts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Give one number to all the rows that a shared text or group connects."""
    texts, groups = pd.factorize(texts)[0], pd.factorize(groups)[0]
    n_rows = len(texts)
    links = np.ones(n_rows, bool), (texts, n_rows + groups)
    graph = sparse.coo_array(links, shape=(2 * n_rows, 2 * n_rows))
    return pd.factorize(connected_components(graph, directed=False)[1][texts])[0]


def _keys(X: Any) -> list[Hashable]:
    """Return a value for each row, which is the same for identical rows."""
    if sparse.issparse(X):
        matrix = sparse.csr_array(X, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        columns = np.split(matrix.indices, matrix.indptr[1:-1])
        values = np.split(matrix.data, matrix.indptr[1:-1])
        return [
            (c.tobytes(), v.tobytes()) for c, v in zip(columns, values, strict=True)
        ]
    if isinstance(X, list | tuple):
        return list(map(_key, X))
    cells = X if isinstance(X, np.ndarray) else read_table(X, "X")[0]
    return list(map(_key, cells))


def _key(row: Any) -> Hashable:
    if isinstance(row, str):
        return fold(row)
    if isinstance(row, np.ndarray) and row.dtype.kind in "biuf":
        return row.tobytes()
    if isinstance(row, np.ndarray | list | tuple):
        return tuple(map(_key, row))
    return repr(row)  # A dict has no hash, and NaN does not equal itself.


def read_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Return a code for each row's group, if ``fit`` was given groups."""
    if groups is None:
        return None
    cells, _ = read_table(groups, "groups")
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups has shape {cells.shape}, but there are {n_rows} rows. Pass one "
            "value a row, the same for rows that belong together."
        )
    codes, _ = pd.factorize(cells.ravel())
    if len(missing := np.flatnonzero(codes < 0)):
        raise ValueError(
            f"groups has {show_rows(cells.ravel(), missing)} (counting from 0). Give "
            "every row a group; a row that stands alone takes a value of its own."
        )
    return codes


def hold_out(
    targets: Targets,
    groups: np.ndarray,
    fraction: float | int,
    rng: np.random.RandomState,
    *,
    keep_every_label: bool = True,
) -> Split:
    """Hold out labelled rows from the front of the queue.

    An unlabelled row is never held out, and is left out of training too if the rest of
    its group is.

    Parameters
    ----------
    targets : Targets
        The labels of each row.
    groups : ndarray of shape (n_rows,)
        From `find_groups`.
    fraction : float or int
        The share of the labelled rows to hold out, or their number.
    rng : RandomState
        Decides the order of the queue.
    keep_every_label : bool
        Whether the last group of each label always trains.

    Returns
    -------
    Split
        Fewer rows are held out than asked, or none, where too little can be spared.

    Examples
    --------
    >>> from hypclf._targets.targets import ClassTargets
    >>> targets = ClassTargets(np.array([0, 0, 0, 0, 1, 1, 1, 1, 2]), n_labels=3)
    >>> split = hold_out(targets, np.arange(9), 4, np.random.RandomState(0))
    >>> targets[split.train].codes, targets[split.held].codes
    (array([0, 0, 1, 1, 2]), array([0, 0, 1, 1]))
    """
    labelled = np.flatnonzero(targets.is_labelled)
    if not len(labelled):
        return Split(np.arange(len(targets)), labelled, labelled)
    n_wanted = _count_rows(fraction, len(labelled))
    group_of_row, group_numbers = pd.factorize(groups[labelled])
    sizes = np.bincount(group_of_row)
    rows, labels = _occurrences(targets[labelled])
    owners = group_of_row[rows]  # the group of each (row, label) pair

    places = _spread(_rarest_label(owners, labels, len(sizes)), rng)
    # A group that overshoots by more than the whole request queues last, by its size.
    fits = sizes < 2 * n_wanted
    queue = np.argsort(np.where(fits, places, sizes + places))
    turn = np.argsort(queue)  # (n_groups,) each group's position in the queue

    is_spare = np.ones(len(sizes), dtype=bool)
    if keep_every_label:
        is_spare[queue[pd.Series(turn[owners]).groupby(labels).max()]] = False
    goes_first = np.zeros(len(sizes), dtype=bool)
    if isinstance(targets, MultiLabelTargets):
        # A threshold is tuned for each label, so each sends one group to the front.
        free = (is_spare & fits)[owners]
        first_turns = pd.Series(turn[owners[free]]).groupby(labels[free]).min()
        goes_first[queue[first_turns]] = True
    offered = queue[is_spare[queue]]
    offered = offered[np.argsort(~goes_first[offered], kind="stable")]
    taken = _take(offered, sizes, n_wanted)

    is_in_held_group = np.isin(groups, group_numbers[taken])
    was_drawn = ~is_spare & (turn < turn[taken].max(initial=-1))
    return Split(
        train=np.flatnonzero(~is_in_held_group),
        held=np.flatnonzero(is_in_held_group & targets.is_labelled),
        kept_back=labelled[was_drawn[group_of_row]],
    )


def deal_folds(targets: Targets, groups: np.ndarray, n_folds: int) -> np.ndarray:
    """Give each row a fold, dealing out the groups of each label in turn.

    Examples
    --------
    >>> from hypclf._targets.targets import ClassTargets
    >>> targets = ClassTargets(np.array([0, 0, 0, 1, 1]), n_labels=2)
    >>> deal_folds(targets, np.array([0, 0, 1, 2, 3]), n_folds=2)
    array([0, 0, 1, 0, 1])
    """
    turn = np.argsort(np.argsort(strata(targets, groups), kind="stable"))
    return turn[groups] % n_folds


def strata(targets: Targets, groups: np.ndarray) -> np.ndarray:
    """Return a number for each group, which stands for its rarest label."""
    rows, labels = _occurrences(targets)
    return _rarest_label(groups[rows], labels, groups.max(initial=-1) + 1)


def _count_rows(fraction: float | int, n_rows: int) -> int:
    if not isinstance(fraction, Integral):
        return max(1, math.floor(fraction * n_rows + 0.5))
    if fraction >= n_rows:
        raise ValueError(
            f"validation_fraction={fraction} asks for that many rows, but there are "
            f"only {n_rows} sample(s). Ask for fewer, or for a share such as 0.1."
        )
    return int(fraction)


def _occurrences(targets: Targets) -> tuple[np.ndarray, np.ndarray]:
    """List the (row, label) pairs. Rows with no label share an extra one."""
    memberships = targets.memberships
    n_rows, n_labels = memberships.shape
    rows, labels = memberships.nonzero()
    bare = np.flatnonzero(np.bincount(rows, minlength=n_rows) == 0)
    return np.append(rows, bare), np.append(labels, np.full(len(bare), n_labels))


def _rarest_label(groups: np.ndarray, labels: np.ndarray, n_groups: int) -> np.ndarray:
    """Return, for each group, the rank by frequency of its rarest label."""
    rank = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
    rarest = np.full(n_groups, len(rank))
    np.minimum.at(rarest, groups, rank[labels])
    return rarest


def _spread(strata: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Space the members of each stratum evenly over [0, 1), in a random order."""
    counts = np.bincount(strata)
    order = np.lexsort((rng.random_sample(len(strata)), strata))
    rank = np.argsort(order) - (np.cumsum(counts) - counts)[strata]
    return (rank + rng.random_sample(len(counts))[strata]) / counts[strata]


def _take(queue: np.ndarray, sizes: np.ndarray, n_wanted: int) -> list[int]:
    """Take each group that brings the count nearer, and at least one."""
    taken = []
    for group, size in zip(queue.tolist(), sizes[queue].tolist(), strict=True):
        if size < 2 * n_wanted:
            taken.append(group)
            n_wanted -= size
    return taken or queue[:1].tolist()
