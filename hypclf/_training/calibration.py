"""Fitting the decision rule to validation rows: a temperature, or thresholds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize_scalar
from scipy.special import expit

from hypclf._model.decision import DecisionRule, MultiLabelRule
from hypclf._targets.targets import has_few_positives

from .batches import TrainingSet

_TEMPERATURE_RANGE = (0.25, 8.0)
# The cutoffs that are tried, in log-odds about each label's centre.
_STEP = 0.1
_CUTOFFS = np.arange(-90, 91) * _STEP
# F1 is smoothed over this many log-odds, so that a lucky gap between rows cannot win.
# All labels together have more rows, and need less.
_SMOOTHING, _POOLED_SMOOTHING = 0.6, 0.2
# A label with this many positive rows trusts its own F1 as much as all labels' mean.
_HALF_TRUST = 10
# Fitting a temperature or thresholds to fewer rows adds more noise than it removes.
_ENOUGH_ROWS_TO_CALIBRATE = 50


def tuned_rule(
    rule: DecisionRule,
    logits: Callable[[], Iterable[np.ndarray]],
    examples: TrainingSet,
) -> DecisionRule:
    """Fit the thresholds or the temperature, as far as they are open."""
    if not can_calibrate(examples):
        return rule
    if not isinstance(rule, MultiLabelRule):
        if rule.keeps_temperature:
            return rule
        return replace(rule, temperature=fit_temperature(logits, examples))
    if rule.origin.tuned_for is None:
        return rule
    # With few rows for each label, only one threshold for all can be found.
    is_pooled = rule.origin.tuned_for == "micro" or has_few_positives(examples.targets)
    calibrated = (chunk / rule.temperature for chunk in logits())
    return rule.retuned(tune_thresholds(calibrated, examples, micro=is_pooled))


def can_calibrate(examples: TrainingSet | None) -> bool:
    """Tell whether there are enough validation rows to fit the rule to."""
    if examples is None:
        return False
    return bool(np.count_nonzero(examples.weights) >= _ENOUGH_ROWS_TO_CALIBRATE)


def fit_temperature(
    logits: Callable[[], Iterable[np.ndarray]], examples: TrainingSet
) -> float:
    """Return the divisor of the logits under which the targets are likeliest."""

    def loss(log_temperature: float) -> float:
        total = 0.0
        for chunk, rows in _with_rows(logits(), examples):
            scaled = torch.from_numpy(chunk / np.exp(log_temperature))
            total += rows.loss_targets().cross_entropy(scaled).numpy() @ rows.weights
        return total

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURE_RANGE)).x))


def tune_thresholds(
    logits: Iterable[np.ndarray], examples: TrainingSet, *, micro: bool = False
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
        hits[:] = hits.sum(0)
        predicted[:] = predicted.sum(0)
        positives[:] = positives.sum()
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
    chunks: Iterable[np.ndarray], examples: TrainingSet
) -> Iterator[tuple[np.ndarray, TrainingSet]]:
    start = 0
    for chunk in chunks:
        yield chunk, examples[start : start + len(chunk)]
        start += len(chunk)
