import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score

from hypclf._estimators import thresholds
from hypclf._estimators.decisions import fit_temperature


def calibrated(n_rows, seed):
    """Return logits for a common and two rare labels, and targets drawn from them."""
    rng = np.random.default_rng(seed)
    logits = rng.normal([0, -3, -5], 1.5, (n_rows, 3))
    return logits, (rng.random(logits.shape) < expit(logits)).astype(np.uint8)


def test_thresholds_come_near_the_best_in_hindsight():
    tuned = thresholds.tune_thresholds(*calibrated(3000, 0), np.ones(3000))
    logits, targets = calibrated(20_000, 1)

    def f1(threshold):
        return f1_score(targets, expit(logits) > threshold, average=None)

    best = np.max([f1(threshold) for threshold in np.linspace(0.05, 0.5, 10)], axis=0)
    assert (f1(tuned) > best - 0.02).all()
    assert f1(tuned).mean() > f1(0.5).mean() + 0.05


def test_the_counts_equal_a_comparison_with_each_cutoff():
    logits, _ = calibrated(200, 0)
    weights = np.random.default_rng(0).random(logits.shape)
    passed = np.searchsorted(thresholds._CUTOFFS, logits)
    plain = [
        (weights * (logits > cutoff)).sum(axis=0) for cutoff in thresholds._CUTOFFS
    ]
    np.testing.assert_allclose(
        thresholds._weight_above_cutoffs(passed, weights), np.transpose(plain)
    )


def test_weights_act_as_repeated_rows():
    logits, targets = calibrated(300, 0)
    counts = np.arange(300) % 3
    repeated = logits.repeat(counts, axis=0), targets.repeat(counts, axis=0)
    np.testing.assert_allclose(
        thresholds.tune_thresholds(logits, targets, counts.astype(float)),
        thresholds.tune_thresholds(*repeated, np.ones(300)),
    )


def test_rows_without_positives_give_no_extreme_threshold():
    tuned = thresholds.tune_thresholds(np.zeros((4, 2)), np.zeros((4, 2)), np.ones(4))
    assert tuned.tolist() == pytest.approx([0.25, 0.25])  # half the log-odds of 1 to 9


def test_the_temperature_undoes_overconfidence():
    logits, targets = calibrated(20_000, 0)
    too_sharp = 3 * np.c_[np.zeros(20_000), logits[:, 0]]
    assert fit_temperature(too_sharp, targets[:, 0], np.ones(20_000)) == pytest.approx(
        3, rel=0.05
    )
