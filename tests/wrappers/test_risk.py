"""The thresholds, on simulated scores whose true error is known."""

import numpy as np
import pytest
from scipy.stats import binom

from hypclf._wrappers import risk

N_SETS = 1000
SCORES = (np.arange(20_000) + 0.5) / 20_000
# Each has the scores of a population, and the chance that each row is wrong.
POPULATIONS = {
    "calibrated": (1 - SCORES**3 / 2, SCORES**3 / 2),
    "overconfident": (1 - SCORES**3 / 20, SCORES**2 / 2),
    "ties": (np.ceil(SCORES * 5) / 5, (1 - SCORES) ** 2 / 3),
    "very good": (SCORES, np.full(len(SCORES), 0.005)),
    "just too bad": (SCORES, np.full(len(SCORES), 0.051)),
    "useless": (SCORES, np.full(len(SCORES), 0.5)),
    "wrong when surest": (SCORES, 0.1 * (SCORES > 0.8) + 0.5 * (SCORES < 0.3)),
    "good for a tenth": (SCORES, 0.6 * (SCORES < 0.88)),
}


def simulate(name, n_rows, choose, n_copies=1):
    """Return the true shares answered, and answered wrongly, after each calibration."""
    scores, chances = POPULATIONS[name]
    rng, shares = np.random.default_rng(0), []
    groups = np.repeat(np.arange(n_rows), n_copies)
    for _ in range(N_SETS):
        rows = rng.integers(len(scores), size=n_rows)
        is_wrong = rng.random(n_rows) < chances[rows]
        curve = risk.error_curve(scores[rows][groups], is_wrong[groups], groups)
        passes = scores > choose(curve)
        shares.append([passes.mean(), (chances * passes).mean()])
    return np.transpose(shares)


def at_5_percent(curve):
    return risk.certified_threshold(curve, max_error=0.05, confidence=0.9)


@pytest.mark.parametrize(("n_rows", "n_copies"), [(100, 1), (100, 7), (1000, 1)])
@pytest.mark.parametrize("name", POPULATIONS)
def test_max_error_is_passed_no_more_often_than_confidence_allows(
    name, n_rows, n_copies
):
    answered, wrong = simulate(name, n_rows, at_5_percent, n_copies)
    assert np.sum(wrong > 0.05 * answered) <= binom.ppf(0.99, N_SETS, 0.1)


def test_the_simulation_catches_a_threshold_with_no_test():
    def naive(curve):
        return curve.thresholds[curve.n_errors <= 0.05 * curve.n_rows].min(initial=2)

    answered, wrong = simulate("calibrated", 1000, naive)
    assert np.mean(wrong > 0.05 * answered) > 0.4


@pytest.mark.parametrize(
    ("name", "n_rows", "least"),
    [
        ("calibrated", 2000, 0.66),  # 0.74 is the most that has an error of 5%.
        ("very good", 200, 0.9),
        ("good for a tenth", 2000, 0.11),
    ],
)
def test_most_of_what_could_be_answered_is(name, n_rows, least):
    assert simulate(name, n_rows, at_5_percent)[0].mean() > least


@pytest.mark.parametrize("seed", range(5))
def test_from_one_start_the_threshold_is_mapies(seed, monkeypatch):
    mapie = pytest.importorskip("mapie.risk_control")
    monkeypatch.setattr(risk, "_STARTS", {0.25: 1.0})
    rng = np.random.default_rng(seed)
    scores = rng.random(2000)
    is_wrong = rng.random(2000) < (1 - scores) ** 3 / 2
    curve = risk.error_curve(scores, is_wrong, np.arange(2000))

    tried = curve.thresholds[499:]
    passes = scores > tried[:, None]
    # MAPIE rounds n times the rate up, so a rounding error would count one error more.
    rates = (passes @ is_wrong.astype(float) / passes.sum(1) - 1e-12).clip(min=0)
    p_values = mapie.methods.compute_hoeffding_bentkus_p_value(
        rates, passes.sum(axis=1), 0.05, binary=True
    )
    valid = mapie.control_fwer(p_values.ravel(), 0.1, "fixed_sequence")
    assert at_5_percent(curve) == tried[valid].min()


@pytest.mark.parametrize(("max_error", "confidence"), [(0.05, 0.9), (0.01, 0.99)])
def test_the_rows_needed_are_just_enough(max_error, confidence):
    def certify(n):
        curve = risk.error_curve(np.linspace(0.5, 1, n), np.zeros(n), np.arange(n))
        return risk.certified_threshold(curve, max_error, confidence)

    n_needed = risk.rows_needed(max_error, confidence)
    assert (certify(n_needed - 1), certify(n_needed)) == (np.inf, 0)


@pytest.mark.parametrize("n_rows", [150, 1000])
def test_the_mean_share_of_errors_is_near_its_limit_and_not_above(n_rows):
    _, wrong = simulate(
        "calibrated", n_rows, lambda curve: risk.threshold_for_mean(curve, 0.02)
    )
    assert 0.02 - 1.5 / n_rows < wrong.mean() < 0.02 + 2 * wrong.std() / N_SETS**0.5
