import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.metrics import f1_score

from hypclf._targets.targets import ClassTargets, MultiLabelTargets
from hypclf._training import calibration
from hypclf._training.batches import TrainingSet


def tune(logits, targets, weights, n_chunks=3):
    examples = TrainingSet(
        logits, MultiLabelTargets.judged(csr_array(targets)), weights
    )
    return calibration.tune_thresholds(np.array_split(logits, n_chunks), examples)


def fit_temperature(logits, codes, weights, n_chunks=3):
    examples = TrainingSet(logits, ClassTargets(codes.astype(np.int64), 2), weights)
    return calibration.fit_temperature(
        lambda: np.array_split(logits, n_chunks), examples
    )


def calibrated(n_rows, seed):
    """Return logits for a common and two rare labels, and targets drawn from them."""
    rng = np.random.default_rng(seed)
    logits = rng.normal([0, -3, -5], 1.5, (n_rows, 3))
    return logits, (rng.random(logits.shape) < expit(logits)).astype(np.uint8)


def test_thresholds_come_near_the_best_in_hindsight():
    tuned = tune(*calibrated(3000, 0), np.ones(3000))
    logits, targets = calibrated(20_000, 1)

    def f1(threshold):
        return f1_score(targets, expit(logits) > threshold, average=None)

    best = np.max([f1(threshold) for threshold in np.linspace(0.05, 0.5, 10)], axis=0)
    assert (f1(tuned) > best - 0.02).all()
    assert f1(tuned).mean() > f1(0.5).mean() + 0.05


def test_the_counts_equal_a_comparison_with_each_cutoff():
    logits, _ = calibrated(200, 0)
    weights = np.random.default_rng(0).random(logits.shape)
    passed = np.searchsorted(calibration._CUTOFFS, logits)
    plain = [
        (weights * (logits > cutoff)).sum(axis=0) for cutoff in calibration._CUTOFFS
    ]
    np.testing.assert_allclose(
        calibration._weight_above_cutoffs(passed, weights), np.transpose(plain)
    )


def test_weights_act_as_repeated_rows():
    logits, targets = calibrated(300, 0)
    counts = np.arange(300) % 3
    repeated = logits.repeat(counts, axis=0), targets.repeat(counts, axis=0)
    np.testing.assert_allclose(
        tune(logits, targets, counts.astype(float)),
        tune(*repeated, np.ones(300)),
    )


def test_rows_without_positives_give_no_extreme_threshold():
    tuned = tune(np.zeros((4, 2)), np.zeros((4, 2)), np.ones(4))
    assert tuned.tolist() == pytest.approx([1 / 6] * 2)  # half the log-odds of 1 to 25


def test_the_temperature_undoes_overconfidence():
    logits, targets = calibrated(20_000, 0)
    too_sharp = 3 * np.c_[np.zeros(20_000), logits[:, 0]]
    assert fit_temperature(too_sharp, targets[:, 0], np.ones(20_000)) == pytest.approx(
        3, rel=0.05
    )


def test_chunks_give_the_thresholds_that_one_table_does():
    rows = *calibrated(300, 0), np.random.default_rng(0).random(300)
    np.testing.assert_array_equal(tune(*rows, n_chunks=7), tune(*rows, n_chunks=1))


@pytest.mark.parametrize("n_chunks", [1, 2])
def test_the_temperature_gives_the_weighted_rows_their_odds(n_chunks):
    # The second class is right at odds of 3 to 1, which a logit of 2 should mean.
    logits = np.array([[0, 2.0]] * 2)
    codes = np.array([1, 0])
    weights = np.array([3, 1])
    found = fit_temperature(logits, codes, weights, n_chunks)
    assert found == pytest.approx(2 / np.log(3), rel=1e-3)
