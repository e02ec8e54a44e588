"""Follow the labels into a new edition of the taxonomy."""

from dataclasses import replace

import numpy as np

from hypclf._model.baseline import Baseline
from hypclf._model.decision import NO_PAIRS, MultiLabelRule, ThresholdOrigin
from hypclf._model.examples import successors
from hypclf._model.model import Model, Remapping
from hypclf._model.rows import Rows

from .arguments import Call
from .context import FitContext
from .method import LabelSummary
from .terms import label_directions


def carried_baseline(earlier: Model, call: Call) -> Baseline | None:
    """Return the earlier baseline, unless none of its trained labels is left."""
    if (baseline := earlier.baseline) is None:
        return None
    baseline = replace(
        baseline, lineage=baseline.lineage @ earlier.lineage @ call.lineage
    )
    return baseline if baseline.has_trained_source.any() else None


def remap(context: FitContext, rows: Rows) -> Model:
    """Rename, merge and drop labels, and change nothing else until the next refit."""
    earlier = context.earlier
    assert earlier is not None
    lineage = earlier.lineage @ context.call.lineage
    means = lineage.T.astype(np.float32) @ label_directions(earlier.network.head)
    summary = LabelSummary(means, rows.targets, rows.weights)
    rule = fitted_rule = earlier.rule
    if earlier.remapping is not None:
        fitted_rule = earlier.remapping.fitted_rule
    if isinstance(rule, MultiLabelRule):
        rule = _remapped_thresholds(context, rule)
    return replace(
        earlier,
        rule=replace(rule, labels=context.labels),
        relations=context.method.relate(context, summary),
        remapping=Remapping(fitted_rule, lineage),
    )


def _remapped_thresholds(context: FitContext, rule: MultiLabelRule) -> MultiLabelRule:
    """Give a merged label the lowest of its parts' thresholds."""
    parts = context.call.lineage.tocsc()

    def pooled(combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        return combine.reduceat(values[parts.indices], parts.indptr[:-1])

    thresholds = pooled(np.minimum, rule.thresholds)
    origin = ThresholdOrigin(
        rule.origin.tuned_for,
        pooled(np.minimum, rule.origin.fitted),
        pooled(np.logical_or, rule.is_kept),
    )
    implied = carried_pairs(rule.implied, context.call)
    return replace(rule, thresholds=thresholds, origin=origin, implied=implied)


def carried_pairs(pairs: np.ndarray, call: Call) -> np.ndarray:
    """Return those of some pairs of earlier labels of which both are left whole."""
    pairs = successors(call.lineage)[pairs].astype(np.int64)
    return pairs[:, (pairs >= 0).all(axis=0)] if pairs.size else NO_PAIRS
