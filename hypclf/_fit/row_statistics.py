"""The statistics of a model's rows, whether or not it has kept them."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from hypclf._label_model.covariance import Scatter
from hypclf._label_model.statistics import Statistics, degrees_of_freedom
from hypclf._model.baseline import Baseline
from hypclf._model.rows import Rows
from hypclf._nn.heads import Head
from hypclf._targets.targets import ClassTargets

from .scaler import Scaler, trained_layer
from .table import raised_weights

# This share of a made-up row's squared length is noise. It is more than real rows have,
# since stand-ins hold a head's boundaries in place only if they reach them.
_NOISE = 0.85


def statistics_of_all(head: Head, baseline: Baseline, rows: Rows | None) -> Statistics:
    """Return a group for each present label, and a last one for rows with none."""
    statistics = baseline.label_statistics
    if not rows:
        return statistics
    weights = raised_weights(rows) / usual_weight(baseline, rows)
    used = np.flatnonzero((weights > 0) & rows.targets.is_labelled)
    if not len(used):
        return statistics
    targets = rows.targets[used]
    vectors = Scaler.of(head).transform(rows[used].matrix())
    if not isinstance(targets, ClassTargets):
        shares = sparse.csr_array(targets.shares.multiply(weights[used, None]))
        return statistics + Statistics.of(vectors, shares)
    shares = sparse.csr_array(targets.code_indicator().multiply(weights[used, None]))
    members = targets.class_sets
    members.resize(members.shape[0], len(statistics))
    return statistics + Statistics.of(vectors, shares).regrouped(members)


def usual_weight(baseline: Baseline, rows: Rows) -> float:
    """Return the mean weight of all the rows. Only their ratios to it matter."""
    weights = rows.weights[rows.has_weight]
    total = weights.sum(dtype=float) + baseline.n_rows * baseline.mean_weight
    return float(total / max(len(weights) + baseline.n_rows, 1)) or 1.0


def with_statistics(head: Head, baseline: Baseline, rows: Rows | None) -> Baseline:
    """Make up statistics for a baseline of format 1 or 2, which kept none.

    Each label's rows are taken to lie in the direction of its weights.
    """
    if baseline.statistics is not None:
        return baseline
    layer = trained_layer(head, 1)
    weights = layer.weights - layer.weights.mean(axis=0)
    origin, radius = np.zeros(weights.shape[1], np.float32), 1.0
    if head.scaling == "none" and rows and rows.has_vector.any():
        # Such a head never centred its features, and the kept rows may be of one class.
        # The centre is the point nearest them at which no label is preferred.
        kept = Scaler.of(head).transform(rows[np.flatnonzero(rows.has_vector)].matrix())
        origin = kept.sums(np.full((len(kept), 1), 1 / len(kept)))[0]
        logits = weights @ origin + layer.biases - layer.biases.mean()
        origin = origin - np.linalg.lstsq(weights, logits, rcond=0.1)[0]
        gaps = replace(kept, origin=kept.origin + origin).squared_norms().mean()
        radius = float(np.sqrt(max(gaps, kept.squared_norms().mean() / 4)))

    noise, counts = _NOISE * radius**2, np.append(baseline.counts, 0)
    offsets = normalize(weights) * np.float32(np.sqrt(radius**2 - noise))
    freedom = degrees_of_freedom(counts)
    scatter = replace(
        Scatter.empty(len(origin)), total=freedom * noise, degrees_of_freedom=freedom
    )
    means = np.pad(origin + offsets, [(0, 1), (0, 0)]) * (counts > 0)[:, None]
    return replace(
        baseline, statistics=Statistics(counts, means.astype(np.float32), scatter)
    )
