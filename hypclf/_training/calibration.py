"""Fitting the decision rule to validation rows: a temperature, or thresholds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.metrics import get_scorer

from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._parameters import TextParameters
from hypclf._targets.space import LabelSpace

from .batches import Examples
from .data import Data, has_few_positives
from .frame import head_logits
from .plan import Plan

_TEMPERATURE_RANGE = (0.25, 8.0)
# The cutoffs that are tried, in log-odds about each label's centre.
_STEP = 0.1
_CUTOFFS = np.arange(-90, 91) * _STEP
# F1 is smoothed over this many log-odds, so that a lucky gap between rows cannot win.
# All labels together have more rows, and need less.
_SMOOTHING, _POOLED_SMOOTHING = 0.6, 0.2
# A label with this many positive rows trusts its own F1 as much as all labels' mean.
_HALF_TRUST = 10
# Fitting a temperature to fewer rows adds more noise than it removes.
_ENOUGH_ROWS_TO_CALIBRATE = 50
_CLASSES_FOR_LEAD = 256
# Guesses are the easy rows, and a model that learns from them never meets a hard one.
_OVERCONFIDENCE_OF_GUESSES = 1.4


def tuned_rule(
    rule: DecisionRule,
    logits: Callable[[], Iterable[np.ndarray]],
    examples: Examples,
    threshold: Any,
) -> DecisionRule:
    """Fit the thresholds, if ``threshold`` leaves them open, or the temperature."""
    if rule.thresholds is not None and isinstance(threshold, str):
        # With few rows for each label, only one threshold for all can be found.
        is_pooled = threshold == "micro" or has_few_positives(examples.targets)
        calibrated = (chunk / rule.temperature for chunk in logits())
        return rule.retuned(tune_thresholds(calibrated, examples, micro=is_pooled))
    if not rule.labels.multilabel and can_calibrate(examples):
        return replace(rule, temperature=fit_temperature(logits, examples))
    return rule


def can_calibrate(examples: Examples | None) -> bool:
    """Tell whether there are enough validation rows to fit a temperature to."""
    if examples is None:
        return False
    return bool(np.count_nonzero(examples.weights) >= _ENOUGH_ROWS_TO_CALIBRATE)


def mean_lead(model: Model) -> float | None:
    """Return how far a training row's own logit is above its others, on average."""
    if model.statistics is None or model.labels.multilabel:
        return None
    seen = np.flatnonzero(model.statistics.counts)
    seen = seen[:: 1 + len(seen) // _CLASSES_FOR_LEAD]
    logits = head_logits(model.network.head, model.statistics.means[seen])
    return float(np.mean(logits[np.arange(len(seen)), seen] - logits.mean(axis=1)))


def allow_for_memorising(
    model: Model, first_lead: float, plan: Plan, train: Examples
) -> Model:
    """Set the temperature of a model that began calibrated, with no rows to test it on.

    Training lengthens its own rows' leads. With few rows a class, new rows bear out
    only half of that on a log scale. With many they bear out all of it.
    """
    last_lead = mean_lead(model)
    if last_lead is None or min(first_lead, last_lead) <= 0:
        return model
    steps = np.arange(model.best_epoch * plan.steps_per_epoch)
    share_with_few = plan.margin_strength(steps).mean()
    temperature = max(last_lead / first_lead, 1) ** (share_with_few / 2)
    if train.is_mostly_guessed:
        temperature *= _OVERCONFIDENCE_OF_GUESSES
    return replace(model, rule=model.rule.with_temperature(temperature))


def fit_temperature(
    logits: Callable[[], Iterable[np.ndarray]], examples: Examples
) -> float:
    """Return the divisor of the logits under which the targets are likeliest."""

    def loss(log_temperature: float) -> float:
        total = 0.0
        for chunk, rows in _with_rows(logits(), examples):
            scaled = torch.from_numpy(chunk / np.exp(log_temperature))
            total += rows.loss_targets().cross_entropy(scaled).numpy() @ rows.weights
        return total

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURE_RANGE)).x))


def first_rule(params: TextParameters, data: Data) -> DecisionRule:
    """Check the threshold and the scoring, and return a rule yet to be tuned."""
    if params.scoring != "loss":
        get_scorer(params.scoring)
    thresholds = _read_thresholds(params.threshold, data.labels)
    old = data.earlier.rule if data.earlier else None
    rule = DecisionRule(data.labels, old.temperature if old else 1.0, thresholds)
    if thresholds is None:
        return rule

    targets, is_open = data.train.targets, isinstance(params.threshold, str)
    if old is not None and is_open:
        earlier = np.broadcast_to(np.asarray(old.thresholds), old.classes_.shape)
        usual = np.median(earlier[earlier < 1]) if (earlier < 1).any() else 0.5
        kept = np.where(data.known >= 0, earlier[data.known], 1)
        thresholds = np.where(kept < 1, kept, usual)
    # A label is never predicted if it has had no row, and its name is of no use.
    has_rows = targets.memberships.sum(axis=0) + data.carried_support > 0
    has_name = ~data.is_unreadable & params._starts_from_names
    thresholds[~(has_rows | has_name)] = 1.0
    at_least_one = is_open and not targets.has_no_label.any()
    if old is not None:
        at_least_one &= old.at_least_one
    return replace(rule, thresholds=thresholds, at_least_one=bool(at_least_one))


def _read_thresholds(threshold: Any, labels: LabelSpace) -> np.ndarray | None:
    is_default = any(np.array_equal(threshold, usual) for usual in ("auto", 0.5))
    if not labels.multilabel and is_default:
        return None
    if labels.multilabel and isinstance(threshold, str):
        threshold = 0.5
    return DecisionRule(labels).with_thresholds(threshold).thresholds


def tune_thresholds(
    logits: Iterable[np.ndarray], examples: Examples, *, micro: bool = False
) -> np.ndarray:
    """Return each label's best threshold, shrunk toward the one that suits them all.

    Rare labels need lower thresholds, so cutoffs are compared about a centre of half
    the label's log-odds. For ``micro`` F1, the labels are pooled and share one cutoff.
    """
    positives = examples.weights @ examples.targets.memberships
    centres = examples.targets.prior_logits(examples.weights) / 2 * (not micro)
    predicted, hits = np.zeros((2, len(centres), len(_CUTOFFS)))
    for chunk, rows in _with_rows(logits, examples):
        passed = np.searchsorted(_CUTOFFS, chunk - centres)  # (n_rows, n_labels)
        weights = np.broadcast_to(rows.weights[:, None], passed.shape)
        predicted += _weight_above_cutoffs(
            passed, weights * ~np.isnan(rows.targets.loss_input())
        )
        hits += _weight_above_cutoffs(passed, weights * rows.y)
    if micro:
        hits[:], predicted[:], positives[:] = (
            hits.sum(0),
            predicted.sum(0),
            positives.sum(),
        )
    f1 = 2 * hits / (predicted + positives[:, None]).clip(min=np.finfo(float).tiny)

    smoothing = _POOLED_SMOOTHING if micro else _SMOOTHING
    f1 = gaussian_filter1d(f1, smoothing / _STEP, mode="nearest")
    trust = (positives / (positives + _HALF_TRUST))[:, None]
    merit = trust * f1 + (1 - trust) * f1.mean(axis=0)
    # Of equally good cutoffs, take the one nearest the centre.
    nearest_first = np.abs(_CUTOFFS).argsort(kind="stable")
    best = nearest_first[merit[:, nearest_first].round(9).argmax(axis=1)]
    return expit(centres + _CUTOFFS[best])


def _weight_above_cutoffs(passed: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum the weights above each cutoff, given how many cutoffs each cell passed."""
    n_labels, n_bins = passed.shape[1], len(_CUTOFFS) + 1
    cells = passed + n_bins * np.arange(n_labels)
    sums = np.bincount(cells.ravel(), weights.ravel(), n_labels * n_bins)
    return sums.reshape(n_labels, n_bins)[:, :0:-1].cumsum(axis=1)[:, ::-1]


def _with_rows(
    chunks: Iterable[np.ndarray], examples: Examples
) -> Iterator[tuple[np.ndarray, Examples]]:
    start = 0
    for chunk in chunks:
        yield chunk, examples[start : start + len(chunk)]
        start += len(chunk)
