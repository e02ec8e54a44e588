"""Hold rows out for validation without taking any label away from training."""

import math
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from hypclf._inputs.tables import read_table, show_rows
from hypclf._inputs.targets import MultiLabelTargets, Targets


def hold_out(
    targets: Targets, fraction: float | int, groups: Any, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Split the rows, in proportion to their labels.

    scikit-learn's splitters refuse a class of one row, do not stratify multi-label
    targets, and may leave a label with no training row. Here the units (rows, or
    groups of rows) form a queue along which each label is spread evenly. The last
    unit of each label always trains, and validation is served from the front.

    Parameters
    ----------
    targets : Targets
        The labels of each row.
    fraction : float or int
        The share of rows to hold out, or their number.
    groups : ndarray of shape (n_rows,) or None
        Rows with the same value stay on one side.
    rng : RandomState
        Decides the order of the queue.

    Returns
    -------
    train, validation : ndarray
        Sorted row indices. `validation` is smaller than asked, or empty, where too
        little can be spared.

    Examples
    --------
    >>> from hypclf._inputs.targets import ClassTargets
    >>> targets = ClassTargets(np.array([0, 0, 0, 0, 1, 1, 1, 1, 2]), n_labels=3)
    >>> train, validation = hold_out(targets, 4, None, np.random.RandomState(0))
    >>> targets[train].codes, targets[validation].codes
    (array([0, 0, 1, 1, 2]), array([0, 0, 1, 1]))
    """
    n_rows = len(targets)
    n_wanted = _count_rows(fraction, n_rows)
    unit_of_row = np.arange(n_rows) if groups is None else pd.factorize(groups)[0]
    sizes = np.bincount(unit_of_row)
    rows, labels = _occurrences(targets)
    units = unit_of_row[rows]

    places = _spread(_rarest_label(units, labels, len(sizes)), rng)
    # A unit that overshoots by more than the whole request queues last, by its size.
    fits = sizes < 2 * n_wanted
    queue = np.argsort(np.where(fits, places, sizes + places))
    turn = np.argsort(queue)  # (n_units,) each unit's position in the queue

    spare = np.ones(len(sizes), dtype=bool)
    spare[queue[pd.Series(turn[units]).groupby(labels).max()]] = False
    early = np.zeros(len(sizes), dtype=bool)
    if isinstance(targets, MultiLabelTargets):
        # A threshold is tuned for each label, so each sends one unit to the front.
        free = (spare & fits)[units]
        early[queue[pd.Series(turn[units[free]]).groupby(labels[free]).min()]] = True
    queue = np.concatenate([queue[early[queue]], queue[(spare & ~early)[queue]]])

    held = np.isin(unit_of_row, _take(queue, sizes, n_wanted))
    return np.flatnonzero(~held), np.flatnonzero(held)


def _count_rows(fraction: float | int, n_rows: int) -> int:
    if not isinstance(fraction, Integral):
        return max(1, math.floor(fraction * n_rows + 0.5))
    if fraction >= n_rows:
        raise ValueError(
            f"validation_fraction={fraction} asks for that many rows, but there are "
            f"only {n_rows} sample(s). Ask for fewer, or for a share such as 0.1."
        )
    return int(fraction)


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


def _occurrences(targets: Targets) -> tuple[np.ndarray, np.ndarray]:
    """List the (row, label) pairs. Rows with no label share an extra one."""
    memberships = targets.memberships
    n_rows, n_labels = memberships.shape
    rows, labels = memberships.nonzero()
    bare = np.flatnonzero(np.bincount(rows, minlength=n_rows) == 0)
    return np.append(rows, bare), np.append(labels, np.full(len(bare), n_labels))


def _rarest_label(units: np.ndarray, labels: np.ndarray, n_units: int) -> np.ndarray:
    """Return, for each unit, the rank by frequency of its rarest label."""
    rank = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
    rarest = np.full(n_units, len(rank))
    np.minimum.at(rarest, units, rank[labels])
    return rarest


def _spread(strata: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Space the members of each stratum evenly over [0, 1), in a random order."""
    counts = np.bincount(strata)
    order = np.lexsort((rng.random_sample(len(strata)), strata))
    rank = np.argsort(order) - (np.cumsum(counts) - counts)[strata]
    return (rank + rng.random_sample(len(counts))[strata]) / counts[strata]


def _take(queue: np.ndarray, sizes: np.ndarray, n_wanted: int) -> list[int]:
    """Take each unit that brings the count nearer, and at least one."""
    taken = []
    for unit, size in zip(queue.tolist(), sizes[queue].tolist(), strict=True):
        if size < 2 * n_wanted:
            taken.append(unit)
            n_wanted -= size
    return taken or queue[:1].tolist()
