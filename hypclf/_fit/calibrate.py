"""A fit's decision rule: what it starts from, and what stays of the earlier one."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from hypclf._label_model.multilabel import expected_thresholds
from hypclf._label_model.statistics import Statistics
from hypclf._labels.lookup import related_labels
from hypclf._model.baseline import Baseline
from hypclf._model.decision import (
    NO_PAIRS,
    DecisionRule,
    MultiLabelRule,
    ThresholdOrigin,
    read_thresholds,
)
from hypclf._model.model import Model
from hypclf._model.rows import Rows
from hypclf._targets.space import LabelSpace
from hypclf._training.batches import TrainingSet
from hypclf._training.calibration import can_calibrate
from hypclf._training.plan import Plan

from .context import FitContext, Mode
from .remap import carried_pairs
from .row_statistics import statistics_of_all, with_statistics
from .scaler import head_logits

_CLASSES_FOR_MARGIN = 256
# Pseudo-labels go to the easy rows, so a model of them never meets a hard one.
_OVERCONFIDENCE_OF_PSEUDO_LABELS = 1.4
# Much of what a plain language model first learns holds for new rows too. On intents
# and emotions alike, its best temperature is about this share of the estimate.
_SHARE_FOR_PLAIN_ENCODER = 0.6
_N_DRAWS_FOR_THRESHOLDS = 1000


def check_threshold(threshold: Any, labels: LabelSpace) -> None:
    """Refuse a ``threshold`` that does not suit the labels."""
    if labels.multilabel and not isinstance(threshold, str):
        read_thresholds(threshold, labels)
    is_default = any(np.array_equal(threshold, usual) for usual in ("auto", 0.5))
    if not labels.multilabel and not is_default:
        DecisionRule(labels).with_thresholds(threshold)


def first_rule(
    context: FitContext, rows: Rows, baseline: Baseline | None
) -> DecisionRule:
    """Return a rule that is yet to be tuned, with what stays of the earlier one."""
    old = None if context.earlier is None else context.earlier.rule
    is_replaced = can_calibrate(context.call.validation)
    keeps = bool(old and old.keeps_temperature) and (
        context.labels.multilabel or not is_replaced
    )
    temperature = old.temperature if old and (keeps or context.kept_head) else 1.0
    if not context.labels.multilabel:
        return DecisionRule(context.labels, temperature, keeps)

    assert old is None or isinstance(old, MultiLabelRule)
    rows = rows[np.flatnonzero(rows.has_weight)]
    counts = rows.targets.memberships.sum(axis=0) + (
        baseline.label_counts if baseline else 0
    )
    thresholds, origin = _thresholds(context, old, counts, is_replaced)
    at_least_one = origin.tuned_for is not None and not rows.targets.has_no_label.any()
    if old is not None and (old.origin.is_kept.any() or (baseline and baseline.n_rows)):
        at_least_one &= old.at_least_one
    # A dropped tag may be a row's only one.
    if baseline is not None and baseline.n_rows:
        at_least_one &= bool(np.diff(baseline.lineage.indptr).all())
    return MultiLabelRule(
        context.labels,
        temperature,
        keeps,
        thresholds=thresholds,
        origin=origin,
        implied=_implied_ancestors(context, rows, old, baseline),
        at_least_one=bool(at_least_one),
    )


def _thresholds(
    context: FitContext,
    old: MultiLabelRule | None,
    counts: np.ndarray,
    is_replaced: bool,
) -> tuple[np.ndarray, ThresholdOrigin]:
    setting, sources = context.params.threshold, context.sources
    tuned_for = setting if isinstance(setting, str) else None
    fitted = read_thresholds(0.5 if tuned_for else setting, context.labels)
    was_learned = np.zeros(len(fitted), dtype=bool)
    if old is not None and context.mode is Mode.CORRECT:
        was_learned = (sources >= 0) & (old.origin.fitted[sources] < 1)
    if old is not None and tuned_for and context.mode is Mode.CORRECT:
        earlier = old.origin.fitted
        usual = np.median(earlier[earlier < 1]) if (earlier < 1).any() else 0.5
        fitted = np.where(was_learned, earlier[sources], usual)
    # A label is never given if it has had no row, and its name is of no use.
    has_name = context.phrases.has_phrase & context.params._starts_from_names
    fitted[(counts == 0) & ~has_name & ~was_learned] = 1.0
    if old is None or old.origin.tuned_for != tuned_for:
        return fitted.copy(), ThresholdOrigin(
            tuned_for, fitted, np.zeros(len(fitted), bool)
        )

    is_kept = (sources >= 0) & old.is_kept[sources]
    if tuned_for is None:  # A parameter that has changed replaces it.
        is_kept &= fitted == old.origin.fitted[sources]
    elif is_replaced:  # So does X_val, unless the label was ruled out.
        is_kept &= old.thresholds[sources] == 1
    thresholds = np.where(is_kept, old.thresholds[sources], fitted)
    return thresholds, ThresholdOrigin(tuned_for, fitted, is_kept)


def _implied_ancestors(
    context: FitContext,
    rows: Rows,
    old: MultiLabelRule | None,
    baseline: Baseline | None,
) -> np.ndarray:
    """Return the (label, ancestor) pairs such that every row with one has the other."""
    if context.method.hierarchy is None:
        return NO_PAIRS
    pairs = related_labels(context.method.hierarchy, context.labels.display_names)
    flags = rows.targets.memberships.tocsc()
    holds = (flags[:, pairs[0]] > flags[:, pairs[1]]).sum(axis=0) == 0
    is_tested = flags.sum(axis=0)[pairs[0]] > 0
    if old is not None and baseline is not None:  # It must have held in the others too.
        held = set(zip(*carried_pairs(old.implied, context.call), strict=True))
        was_tested = (context.sources[pairs] >= 0).all(axis=0)
        was_tested &= baseline.label_counts[pairs[0]] > 0
        holds &= ~was_tested | np.array([tuple(pair) in held for pair in pairs.T], bool)
        is_tested |= was_tested
    # A label with no rows follows the others, if they all bring their ancestors.
    holds[~is_tested] = is_tested.any() and holds[is_tested].all()
    return pairs[:, holds]


def with_expected_thresholds(
    rule: DecisionRule, logits: list[np.ndarray]
) -> DecisionRule:
    """Tune the thresholds to these calibrated logits, which needs no labels."""
    if not isinstance(rule, MultiLabelRule) or rule.origin.tuned_for is None:
        return rule
    proba = expit(np.vstack([np.empty((0, len(rule.labels))), *logits]))
    return rule.retuned(
        expected_thresholds(proba, micro=rule.origin.tuned_for == "micro")
    )


def with_thresholds_for_new_aim(context: FitContext, model: Model) -> Model:
    """Tune a kept head's thresholds on stand-ins, if ``threshold`` has changed."""
    assert context.earlier is not None
    assert model.baseline is not None
    old, rule, head = context.earlier.rule, model.rule, model.network.head
    if not (isinstance(old, MultiLabelRule) and isinstance(rule, MultiLabelRule)):
        return model
    baseline = with_statistics(head, model.baseline, model.rows)
    if rule.origin.tuned_for == old.origin.tuned_for:
        return model
    statistics = statistics_of_all(head, baseline, model.rows)
    rng = np.random.default_rng(context.seed)
    shares = statistics.counts / statistics.counts.sum()
    drawn = statistics.draw(
        rng.choice(len(shares), _N_DRAWS_FOR_THRESHOLDS, p=shares), rng
    )
    logits = head_logits(head, drawn, rule.temperature)
    return replace(model, rule=with_expected_thresholds(rule, [logits]))


def kept_if_tuned_on_x_val(context: FitContext, rule: DecisionRule) -> DecisionRule:
    """Mark what ``X_val`` has tuned, so that it stays through later refits."""
    if not can_calibrate(context.call.validation):
        return rule
    if not isinstance(rule, MultiLabelRule):
        return replace(rule, keeps_temperature=True)
    is_tuned = (rule.thresholds < 1) & (rule.origin.tuned_for is not None)
    return replace(rule, origin=rule.origin._replace(is_kept=rule.is_kept | is_tuned))


def mean_margin(model: Model, statistics: Statistics | None) -> float | None:
    """Return how far a training row's own logit is above its others, on average."""
    if statistics is None or model.labels.multilabel:
        return None
    seen = np.flatnonzero(statistics.counts)
    seen = seen[:: 1 + len(seen) // _CLASSES_FOR_MARGIN]
    logits = head_logits(model.network.head, statistics.means[seen])
    return float(np.mean(logits[np.arange(len(seen)), seen] - logits.mean(axis=1)))


def allow_for_memorising(
    model: Model,
    first_margin: float | None,
    last_margin: float | None,
    plan: Plan,
    train: TrainingSet,
    validation: TrainingSet | None,
    *,
    starts_plain: bool,
) -> Model:
    """Set the temperature of a model that began calibrated, with no rows to test it on.

    Training widens its own rows' margins. With few rows a class, new rows bear out
    only half of that on a log scale. With many they bear out all of it.
    ``starts_plain`` says that this was the first training of a plain language model.
    """
    if can_calibrate(validation) or model.rule.keeps_temperature:
        return model
    if (
        first_margin is None
        or last_margin is None
        or min(first_margin, last_margin) <= 0
    ):
        return model
    steps = np.arange(model.best_epoch * plan.steps_per_epoch)
    share_with_few = plan.margin_strength(steps).mean()
    temperature = max(last_margin / first_margin, 1) ** (share_with_few / 2)
    if starts_plain:
        temperature *= _SHARE_FOR_PLAIN_ENCODER**share_with_few
    if train.is_mostly_pseudo_labelled:
        temperature *= _OVERCONFIDENCE_OF_PSEUDO_LABELS
    return replace(model, rule=replace(model.rule, temperature=float(temperature)))
