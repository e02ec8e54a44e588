import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from hypclf._targets.split import find_groups, hold_out, read_groups
from hypclf._targets.targets import ClassTargets, MultiLabelTargets


def split(targets, fraction=0.2, groups=None, seed=0):
    y = np.asarray(targets)
    typed = (
        MultiLabelTargets.judged(csr_array(y)) if y.ndim == 2 else ClassTargets(y, 8)
    )
    merged = find_groups(np.arange(len(y)), read_groups(groups, len(y)))
    return hold_out(typed, merged, fraction, np.random.RandomState(seed))[:2]


def labels_in(targets):
    return set(targets if targets.ndim == 1 else targets.nonzero()[1])


@given(st.data(), st.integers(1, 30), st.floats(0.01, 0.99), st.integers(0, 99))
@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_any_split_trains_on_every_label(grouped, multilabel, data, n, fraction, seed):
    codes = arrays(np.int64, n, elements=st.integers(0, 7), fill=st.nothing())
    flags = arrays(np.uint8, (n, 5), elements=st.integers(0, 1))
    targets = data.draw(flags if multilabel else codes)
    groups = data.draw(codes) if grouped else None
    train, validation = split(targets, fraction, groups, seed)
    assert_array_equal(validation, np.setdiff1d(np.arange(n), train))
    assert_array_equal(train, np.unique(train))
    assert labels_in(targets[train]) == labels_in(targets)
    assert not grouped or set(groups[train]).isdisjoint(groups[validation])


@pytest.mark.parametrize("fraction", [0.1, 100])
def test_classes_keep_their_shares(fraction):
    targets = np.repeat(np.arange(5), [600, 300, 70, 20, 10])
    _, validation = split(targets, fraction)
    assert np.bincount(targets[validation]).tolist() == [60, 30, 7, 2, 1]


def test_the_seed_decides_the_rows():
    targets = np.arange(100) % 3
    assert_array_equal(split(targets)[1], split(targets)[1])
    assert set(split(targets)[1]) != set(split(targets, seed=1)[1])


def test_nothing_is_held_out_where_nothing_can_be_spared():
    assert len(split([0, 1, 2])[1]) == 0
    assert len(split([0, 0, 1, 1], groups=["a", "a", "b", "b"])[1]) == 0


@pytest.mark.parametrize("seed", range(5))
def test_rare_labels_reach_both_sides_and_common_ones_keep_their_share(seed):
    rng = np.random.RandomState(seed)
    targets = np.zeros((2000, 20), np.uint8)
    targets[:, :4] = rng.rand(2000, 4) < [0.5, 0.3, 0.2, 0.1]
    for label in range(4, 20):
        targets[rng.choice(2000, 2, replace=False), label] = 1
    _, validation = split(targets, 0.1, seed=seed)
    shares = targets[validation].sum(axis=0) / targets.sum(axis=0)
    assert len(validation) == 200
    assert (shares[4:] == 0.5).all()
    assert np.abs(shares[:4] - 0.1).max() < 0.02


@pytest.mark.parametrize("seed", range(5))
def test_a_huge_group_is_trained_on(seed):
    groups = np.repeat(["huge", "small"], [70, 30])
    _, validation = split(np.arange(100) % 2, 0.1, groups, seed)
    assert validation.tolist() == list(range(70, 100))


def test_groups_come_near_the_count_in_any_container(as_column):
    groups = [f"topic {row // 3}" for row in range(300)]
    targets = np.arange(300) % 4
    _, validation = split(targets, 31, as_column(groups))
    assert len(validation) == 30
    assert_array_equal(validation, split(targets, 31, np.arange(300) // 3)[1])


@pytest.mark.parametrize(
    ("fraction", "groups", "message"),
    [
        (4, None, "only 4 sample"),
        (0.5, [1, 2], r"shape \(2,\), but there are 4 rows"),
        (0.5, ["a", None, "b", "b"], "None in row 1"),
    ],
)
def test_impossible_requests_are_refused(fraction, groups, message):
    with pytest.raises(ValueError, match=message):
        split([0, 0, 1, 1], fraction, groups)
