"""After the encoder has trained: bring the table and the statistics under it.

A row with its text is encoded again. Any other vector is estimated, by a ridge
regression from the old vectors of those rows to their new ones.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.linear_model import Ridge

from hypclf._label_model.statistics import Statistics
from hypclf._model.baseline import Baseline
from hypclf._model.model import Model
from hypclf._model.rows import NO_VECTOR, Rows

from .context import FitContext
from .scaler import Scaler
from .table import in_sample, with_vectors

# The penalty on the regression's change from the identity, for vectors of length 1.
_PENALTY = 1.0


def carry_over(
    context: FitContext, model: Model, rows: Rows, old_baseline: Baseline | None
) -> Model:
    """Return the model with its table, and a baseline of the rows not in that."""
    assert model.baseline is not None
    old, has_text = rows, rows.has_text
    rows = replace(
        rows,
        slots=np.full(len(rows), NO_VECTOR),
        vectors=rows.vectors[:0],
        is_carried=~has_text,
    )
    rows = with_vectors(context, rows, in_sample(rows))
    pairs = np.flatnonzero(old.has_vector & rows.has_vector)
    carry = _regression(old[pairs].matrix(), rows[pairs].matrix())
    if len(others := np.flatnonzero(old.has_vector & ~has_text)):
        rows = rows.with_vectors(others, carry(old[others].matrix()))

    trained = model.baseline
    baseline = replace(
        Baseline.of_head(model.network.head, trained.phrases),
        is_trained=trained.is_trained,
        n_fine_tuned=trained.n_fine_tuned
        + (old_baseline.n_rows if old_baseline else 0),
    )
    if old_baseline is not None and old_baseline.statistics is not None:
        assert context.earlier is not None
        assert trained.statistics is not None
        scalers = (Scaler.of(one.network.head) for one in (context.earlier, model))
        statistics = _carried(old_baseline.label_statistics, carry, *scalers)
        baseline = replace(
            baseline,
            counts=old_baseline.label_counts,
            n_rows=old_baseline.n_rows,
            mean_weight=old_baseline.mean_weight,
            statistics=replace(statistics, scatter=trained.statistics.scatter),
        )
    return replace(model, rows=rows, baseline=baseline)


def _regression(old: np.ndarray, new: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    if not len(old):
        return lambda vectors: vectors
    ridge = Ridge(_PENALTY * float(old.var(axis=0).sum()) or _PENALTY).fit(
        old, new - old
    )
    return lambda vectors: vectors + ridge.predict(vectors).astype(np.float32)


def _carried(
    statistics: Statistics,
    carry: Callable[[np.ndarray], np.ndarray],
    old: Scaler,
    new: Scaler,
) -> Statistics:
    """Move each group's mean. It is no row, so it is not scaled to a length of 1."""
    means = carry(old.center + np.float32(old.radius) * statistics.means)
    means = replace(new, scaling="overall").transform(means).to_array()
    return replace(statistics, means=means * (statistics.counts > 0)[:, None])
