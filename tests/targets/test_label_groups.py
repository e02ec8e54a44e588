import numpy as np
import pandas as pd
import pytest

from hypclf._targets.fit_labels import fit_labels
from hypclf._targets.groups import read_label_groups

NAMES = ["glad", "sad", "proud"]
SINGLE, _, _ = fit_labels([0, 1, 2], 3, label_names=NAMES)
MULTI, _, _ = fit_labels(np.eye(3), 3, label_names=NAMES)


@pytest.mark.parametrize("space", [SINGLE, MULTI])
@pytest.mark.parametrize(
    "label_groups",
    [
        [["sad"], ["proud", "glad"]],
        {"cold": {"sad"}, "empty": [], "warm": ("glad", "proud")},
        [np.array([1]), np.array([0, 2])],
        np.array([["sad", None], ["glad", "proud"]]),
        pd.Series(NAMES).groupby(["warm", "cold", "warm"]).agg(list),
    ],
)
def test_groups_are_numbered_in_their_given_order(label_groups, space):
    groups = read_label_groups(label_groups, space)
    assert (groups.tolist(), groups.dtype) == ([1, 0, 1], np.int64)


def test_a_fold_may_lack_a_class_but_not_a_column():
    label_groups = [["afraid"], ["glad", "proud"], ["sad", "cross"]]
    assert read_label_groups(label_groups, SINGLE).tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="y lacks: 'afraid', 'cross'"):
        read_label_groups(label_groups, MULTI)


@pytest.mark.parametrize(
    ("label_groups", "message"),
    [
        ([["glad", "proud"], ["sad", "glad"]], "more than once: 'glad'"),
        ([["glad", "proud"]], "in no group: 'sad'"),
        ([["glad", "proud"], ["sda"]], "in no group: 'sad', and .* lacks: 'sda'"),
        ([["glad", "proud"], ["Sad"]], "'Sad' for 'sad'"),
        ([], "in no group: 'glad', 'sad', 'proud'"),
        ("valueeval", "matches no label"),
        ("ekman", "should be 'valueeval', or"),
        (NAMES, "list the labels of each group"),
        ([0, 1, 0], "list the labels of each group"),
        ({"glad": "warm", "sad": "cold"}, "list the labels of each group"),
        ([[["glad"]]], "list the labels of each group"),
    ],
)
def test_bad_groups_are_refused_by_name(label_groups, message):
    with pytest.raises(ValueError, match=message):
        read_label_groups(label_groups, SINGLE)


def test_named_groups_ask_for_the_names_of_codes():
    space, _, _ = fit_labels(np.eye(3), 3)
    with pytest.raises(ValueError, match="label_names="):
        read_label_groups([NAMES], space)


def test_the_paper_s_groups_cover_valueeval(data_dir):
    path = data_dir / "valueeval" / "labels-training.tsv"
    Y = pd.read_csv(path, sep="\t", index_col=0)
    space, targets, _ = fit_labels(Y, len(Y))
    groups = read_label_groups("valueeval", space)
    assert np.bincount(groups).tolist() == [4] * 5
    # The paper reports 2.54 groups an argument.
    by_group = targets.y @ np.eye(5)[groups] > 0
    assert by_group.sum(axis=1).mean() == pytest.approx(2.54, abs=0.01)
