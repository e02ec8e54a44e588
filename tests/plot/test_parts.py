import numpy as np
import pytest

from hypclf import LabelHierarchy
from hypclf.plot import (
    HierarchicalConfusionDisplay,
    PoincareDiskDisplay,
    TextEmbeddingDisplay,
)

CODES = [f"{number:03}" for number in range(1000)]
DIGITS = LabelHierarchy.from_paths([code[:1], code[:2], code] for code in CODES)


def test_depth_counts_each_label_as_its_ancestor(classifier, rows):
    display = HierarchicalConfusionDisplay.from_estimator(classifier, *rows, depth=1)
    true, predicted = np.isin([rows[1], classifier.predict(rows[0])], ["glad", "proud"])
    assert display.display_labels.tolist() == ["cold", "warm"]
    assert display.confusion_matrix[0, 1] == np.sum(~true & predicted) > 0
    assert display.confusion_matrix.sum() == len(true)
    assert display.caption_.get_text() == "3 of 7 nodes: those down to depth 1."


def test_under_keeps_a_branchs_rows_and_shows_where_they_went():
    display = HierarchicalConfusionDisplay.from_predictions(
        ["100", "110", "111", "200"],
        ["101", "300", "100", "100"],
        hierarchy=DIGITS,
        under=1,
        depth=1,
    )
    assert display.display_labels.tolist() == ["10", "11", "elsewhere"]
    assert display.confusion_matrix.tolist() == [[1, 0, 0], [1, 0, 1], [0, 0, 0]]


def test_the_disk_and_t_sne_draw_only_the_texts_of_a_branch(classifier, rows):
    disk = PoincareDiskDisplay.from_estimator(classifier, *rows, under="warm")
    assert set(disk.names_) == {"warm", "glad", "proud"}
    assert len(disk.text_points) == 60
    t_sne = TextEmbeddingDisplay.from_estimator(classifier, *rows, under="warm")
    assert t_sne.labels.tolist() == disk.text_labels.tolist() == ["glad", "proud"] * 30
    t_sne = TextEmbeddingDisplay.from_estimator(classifier, *rows, depth=1)
    assert set(t_sne.names_) == {"warm", "cold"}


def test_a_node_with_a_second_parent_is_under_both():
    tree = {"a": ["x", "y"], "b": ["y", "z"], "y": ["deep"]}
    disk = PoincareDiskDisplay.from_hierarchy(tree, under="b")
    assert set(disk.hierarchy.nodes) == {"b", "y", "z", "deep"}


def test_a_picture_says_which_names_it_left_out():
    disk = PoincareDiskDisplay.from_hierarchy(DIGITS)
    assert f"{1110 - len(disk.names_):,} of 1,110 names" in disk.caption_.get_text()
    matrix = HierarchicalConfusionDisplay.from_predictions(
        CODES[:400], CODES[:400], hierarchy=DIGITS
    )
    assert "400 of 400 names" in matrix.caption_.get_text()
    roots = PoincareDiskDisplay.from_hierarchy(DIGITS, depth=0)
    assert set("0123456789") <= set(roots.names_)
    assert not PoincareDiskDisplay.from_hierarchy({"a": ["b"]}).caption_.get_visible()


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"under": "wram"}, "wram"),
        ({"under": "glad"}, "fewer than two nodes under glad"),
        ({"depth": 0}, "fewer than two nodes down to depth 0"),
        ({"depth": -1}, "must be >= 0"),
        ({"under": "cold"}, "No row has a label under 'cold'"),
    ],
)
def test_an_empty_part_is_refused(tree, part, message):
    with pytest.raises(ValueError, match=message):
        HierarchicalConfusionDisplay.from_predictions(
            ["glad"], ["sad"], hierarchy=tree, **part
        )
