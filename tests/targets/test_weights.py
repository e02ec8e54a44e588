import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.class_weight import compute_class_weight

from hypclf._targets.fit_labels import fit_labels
from hypclf._targets.weights import (
    check_class_weight,
    class_weighted,
    label_weights,
    read_sample_weight,
)

pytestmark = pytest.mark.filterwarnings("error")

LABELS = ["a", "a", "a", "b"]
Y = pd.DataFrame({"rare": [1, 0, 0, 0], "never": 0, "always": 1, "half": [1, 1, 0, 0]})


def weigh(y, sample_weight=None, class_weight=None):
    """Return the weight of each row, and of each label's positive cases."""
    space, targets, _ = fit_labels(y, len(y))
    rows = read_sample_weight(sample_weight, len(y))
    check_class_weight(class_weight, space, targets, rows)
    totals, judged = rows @ targets.memberships, targets.judged_weights(rows)
    by_label = label_weights(space, class_weight, totals, judged)
    if not space.multilabel:
        rows = class_weighted(targets, rows, by_label)
    return rows, by_label


def test_the_default_is_float32_ones():
    rows, positives = weigh(Y)
    assert_array_equal(rows, np.ones(4, np.float32), strict=True)
    assert_array_equal(positives, np.ones(4))
    rows, by_class = weigh(LABELS)
    assert_array_equal(rows, np.ones(4))
    assert_array_equal(by_class, np.ones(2))


def test_balanced_classes_match_scikit_learn_on_repeated_rows():
    rng = np.random.RandomState(0)
    y, given = rng.randint(5, size=50), rng.randint(1, 5, size=50)
    by_class = compute_class_weight("balanced", classes=np.arange(5), y=y.repeat(given))
    given.flags.writeable = False
    rows, found = weigh(y, given, "balanced")
    assert_allclose(rows, given * by_class[y], rtol=1e-6)
    assert_allclose(found, by_class, rtol=1e-6)


def test_a_class_with_no_weight_is_left_out_of_the_balance():
    assert weigh(LABELS, [1, 1, 1, 0], "balanced")[0].tolist() == [1, 1, 1, 0]


def test_a_mapping_scales_the_rows_of_its_classes():
    assert weigh(LABELS, [1, 2, 3, 4], {"b": 10})[0].tolist() == [1, 2, 3, 40]


def test_a_fold_may_lack_a_weighted_class():
    assert weigh(LABELS, None, {"a": 2, "b": 3, "c": 4})[0].tolist() == [2, 2, 2, 3]


def test_balanced_labels_get_the_odds_against_them():
    rows, positives = weigh(Y, [2, 1, 1, 6], "balanced")
    assert rows.tolist() == [2, 1, 1, 6]
    assert_allclose(positives, [8 / 2, 1, 1, 7 / 3])


def test_a_mapping_finds_labels_by_name_or_position():
    assert weigh(Y, None, {"rare": 5, 3: 2})[1].tolist() == [5, 1, 1, 2]


@pytest.mark.parametrize(
    ("sample_weight", "class_weight", "message"),
    [
        ([1, 1, 1, -1], None, "Negative values"),
        ([1, 1, 1, np.nan], None, "NaN"),
        (np.inf, None, "not finite"),
        ([1, 1, 1, 1e300], None, "not finite in float32"),
        ([0, 0, 0, 0], None, "non-zero|every weight at zero"),
        ([1e-60] * 4, None, "every weight at zero"),
        ([0, 0, 0, 1], {"b": 0}, "every weight at zero"),
        ([1, 1], None, r"expected \(4,\)"),
        (None, {"a": -1}, "gives 'a' the weight -1"),
        (None, {"a": np.nan}, "the weight nan"),
        (None, {"a": "2"}, "the weight '2'"),
        (None, {"A": 2}, "'A' for 'a'"),
        (None, {"a": 2, "bb": 3}, "y lacks: 'bb'"),
        (None, {0: 2, 1: 3}, "matches no label"),
        (None, "balance", "should be None, 'balanced' or a dict"),
    ],
)
def test_unusable_weights_are_refused(sample_weight, class_weight, message):
    with pytest.raises(ValueError, match=message):
        weigh(LABELS, sample_weight, class_weight)
