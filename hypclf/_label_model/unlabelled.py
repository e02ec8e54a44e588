"""Rows that have no label, or only a branch, by expectation maximisation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from hypclf._targets.targets import ClassSetTargets

from .discriminant import USUAL_LOGIT_SCALE, Discriminant
from .posterior import Parameters, Prior
from .statistics import Statistics
from .vectors import Vectors, row_chunks

# A cluster is not quite its class: texts about feelings cluster by topic. So however
# many rows it has, its mean says as much as that of this many labelled rows (Eq. 6).
_CLUSTER_WORTH = 4
# A small cluster is often of another class's rows. So a row counts as this share, and
# as less in a pool that has fewer than this many rows a class.
_ROW_WORTH, _ROWS_FOR_FULL_WORTH = 0.5, 10
# This is added to each cluster's size, or the class whose name happens to draw the most
# rows would draw ever more.
_SIZE_SMOOTHING = 10
_N_ROUNDS = 20
# Assignments are this much harder than the probabilities, or large clusters would leak
# into every class.
_HARDNESS = 3
# Rows are unlike the labelled ones if they are farther from every class than this
# share of those are from their own.
_TYPICAL_SHARE = 0.95


def worth_of_clusters(sizes: np.ndarray) -> np.ndarray:
    """Return the number of labelled rows that say as much as each cluster (Eq. 6)."""
    return _ROW_WORTH * sizes * _CLUSTER_WORTH / (_ROW_WORTH * sizes + _CLUSTER_WORTH)


def rows_per_class(targets: ClassSetTargets) -> float:
    """Return how dense a pool of inexact rows is. Branches make any dense enough."""
    return np.inf if targets.is_labelled.any() else len(targets) / targets.n_labels


def add_unlabelled(
    statistics: Statistics,
    prior: Prior,
    parameters: Parameters,
    vectors: Vectors,
    targets: ClassSetTargets,
    n_phrases: float = 1,
) -> tuple[Statistics, np.ndarray]:
    """Return the statistics with each class's cluster, and the clusters' log sizes.

    The covariance stays that of the labelled rows. One that is taken from the clusters
    only confirms them. Where a name is the mean of ``n_phrases``, it is that much
    surer, so the clusters' means count that much less, and their sizes more.
    """
    combined, log_sizes = statistics, np.zeros(len(statistics))
    density = min(rows_per_class(targets) / _ROWS_FOR_FULL_WORTH, 1)
    for _ in range(_N_ROUNDS):
        discriminant = Discriminant.of(combined, prior, parameters)
        sizes, sums = np.zeros(len(statistics)), np.zeros_like(statistics.means)
        for rows, logits in _logits(discriminant, _HARDNESS, log_sizes, vectors):
            possible = targets[rows].loss_input()
            shares = softmax(np.where(possible, logits, -np.inf), axis=1)
            sizes += shares.sum(axis=0)
            sums += vectors[rows].sums(shares)

        worth = worth_of_clusters(density * sizes) / n_phrases
        counts = statistics.counts + worth
        sums *= (worth / np.where(sizes > 0, sizes, 1))[:, None]
        sums += statistics.counts[:, None] * statistics.means
        sums /= counts.clip(min=np.finfo(np.float32).eps)[:, None]
        combined = replace(statistics, counts=counts, means=sums)
        log_sizes = np.log(statistics.counts + sizes + _SIZE_SMOOTHING / n_phrases)
    return combined, log_sizes


def pseudo_label(
    discriminant: Discriminant,
    log_sizes: np.ndarray,
    vectors: Vectors,
    targets: ClassSetTargets,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's likeliest class and its probability, among those it may have.

    The third array has the probability that would go to the others but for its label.
    """
    parts = []
    for rows, logits in _logits(discriminant, 1, log_sizes, vectors):
        possible = targets[rows].loss_input()
        outside = (softmax(logits, axis=1) * ~possible).sum(axis=1)
        inside = softmax(np.where(possible, logits, -np.inf), axis=1)
        parts.append((inside.argmax(axis=1), inside.max(axis=1), outside))
    classes, sureness, outside = map(np.concatenate, zip(*parts, strict=True))
    return classes, sureness, outside


def are_typical(
    vectors: Vectors,
    labelled: Vectors,
    shares: sparse.csr_array,
    means: np.ndarray,
    parameters: Parameters,
) -> np.ndarray:
    """Mark the rows that might have been drawn as the labelled ones were.

    ``shares`` marks the classes of those, and ``means`` are the expected ones. If most
    rows are not typical, or they hardly differ from each other, none is taken to be.
    """
    if len(labelled) < 2:
        return np.ones(len(vectors), dtype=bool)
    classes, squared_means = shares.argmax(axis=1), np.square(means).sum(axis=1)
    own, others = np.empty((2, len(labelled)))
    for rows in row_chunks(len(labelled), len(means)):
        gaps = squared_means - 2 * labelled[rows].dot(means)
        gaps += labelled[rows].squared_norms()[:, None]
        cells = np.arange(len(gaps)), classes[rows]
        own[rows], gaps[cells] = gaps[cells], np.inf
        others[rows] = gaps.min(axis=1)
    # Each row has pulled its own class's mean toward it, which a new row has not. A
    # class's only row says nothing of that distance, so the next class's stands in.
    counts = shares.sum(axis=0)[classes]
    variance = parameters.class_variance + parameters.family_variance
    own /= (1 - variance / (1 + variance * counts)) ** 2
    own = np.where(counts > 1, own, np.maximum(own, others))
    limit = np.quantile(own, _TYPICAL_SHARE, method="higher")
    limit *= (len(own) + 1) / (len(own) - 1)  # They have pulled the centre too.

    squares = vectors.squared_norms()
    nearest = np.concatenate(
        [
            (squared_means - 2 * vectors[rows].dot(means)).min(axis=1)
            for rows in row_chunks(len(vectors), len(means))
        ]
    )
    is_typical = squares + nearest <= limit
    centre = vectors.sums(np.full((len(vectors), 1), 1 / len(vectors)))[0]
    spread = squares.mean() - centre @ centre
    are_one_point = len(vectors) > len(labelled) and spread < parameters.noise / 4
    return is_typical & (is_typical.mean() >= 0.5) & (not are_one_point)


def _logits(
    discriminant: Discriminant, hardness: float, log_sizes: np.ndarray, vectors: Vectors
) -> Iterator[tuple[slice, np.ndarray]]:
    for rows in row_chunks(len(vectors), len(log_sizes)):
        logits = hardness * USUAL_LOGIT_SCALE * discriminant.scores(vectors[rows])
        yield rows, logits + log_sizes.astype(np.float32)
