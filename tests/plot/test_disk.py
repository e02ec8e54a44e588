import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from hypclf import LabelHierarchy, PoincareLabelEmbedder
from hypclf._labels.lookup import locate
from hypclf._nn.ball import midpoint
from hypclf.plot import PoincareDiskDisplay


def bushes(n_branches, n_leaves):
    return {
        f"branch number {b}": [f"leaf_{b}_{'x' * (i % 9)}{i}" for i in range(n_leaves)]
        for b in range(n_branches)
    }


def distance(a, b):
    gaps = (1 - (a * a).sum(-1)) * (1 - (b * b).sum(-1))
    return 2 * np.arcsinh(np.linalg.norm(a - b, axis=-1) / np.sqrt(gaps))


@pytest.mark.parametrize(
    "hierarchy",
    [
        [("a", "b")],
        bushes(2, 2),
        bushes(1, 7),
        bushes(4, 2),
        bushes(3, 3),
        bushes(10, 15),
        "empathetic_dialogues",
        "goemotions",
        "schwartz",
    ],
)
def test_every_node_is_named_in_view_and_no_names_overlap(hierarchy, overlaps):
    display = PoincareDiskDisplay.from_hierarchy(hierarchy)
    assert set(display.names_) == set(display.hierarchy.nodes)
    assert overlaps(display.names_.values()) == []
    for text in display.names_.values():
        corners = text.get_window_extent().get_points()
        assert all(display.figure_.bbox.contains(*corner) for corner in corners)


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize("hierarchy", ["parrott", "schwartz", bushes(2, 4)])
def test_names_do_not_overlap_in_a_small_panel(hierarchy, layout, overlaps):
    _, axes = plt.subplots(1, 2, figsize=(9, 5), layout=layout)
    display = PoincareDiskDisplay.from_hierarchy(hierarchy, ax=axes[1])
    assert overlaps(display.names_.values()) == []


def test_the_overlap_check_sees_names_that_are_too_large(overlaps):
    names = PoincareDiskDisplay.from_hierarchy("goemotions").names_.values()
    plt.setp(list(names), size=40)
    assert overlaps(names)


def test_leaves_too_many_to_read_go_unnamed():
    display = PoincareDiskDisplay.from_hierarchy(bushes(4, 250))
    assert set(display.names_) == set(display.hierarchy.roots)


def test_too_many_nodes_are_refused():
    with pytest.raises(ValueError, match="at most 10,000 nodes; got 10,001"):
        PoincareDiskDisplay.from_hierarchy(bushes(1, 10_000))


@pytest.mark.parametrize("n_components", [2, 100])
def test_radii_are_in_proportion_to_learned_distances(tree, n_components):
    embedder = PoincareLabelEmbedder(n_components, max_iter=20, random_state=0)
    display = PoincareDiskDisplay.from_estimator(embedder.fit(tree))
    learned = embedder.distances()[0]
    radii = np.linalg.norm(display.node_points, axis=1)
    np.testing.assert_allclose(radii / radii.max(), learned / learned.max(), atol=1e-6)


def test_each_branch_has_one_sector_and_one_colour():
    display = PoincareDiskDisplay.from_hierarchy("empathetic_dialogues")
    hierarchy = display.hierarchy
    rows = locate(hierarchy, hierarchy.leaves)
    rows = rows[np.arctan2(*display.node_points[rows].T).argsort()]
    branches = np.array([hierarchy.ancestors(hierarchy.nodes[r])[1] for r in rows])
    colors = display.nodes_.get_facecolors()[rows]
    borders = branches != np.roll(branches, 1)
    assert borders.sum() == 3
    assert (borders == (colors != np.roll(colors, 1, axis=0)).any(axis=1)).all()


def test_edges_are_geodesics_from_parent_to_child():
    hierarchy = LabelHierarchy("schwartz")
    display = PoincareDiskDisplay.from_hierarchy(hierarchy)
    for edge, path in zip(hierarchy.edges, display.edges_.get_segments(), strict=True):
        ends = display.node_points[locate(hierarchy, edge)]
        np.testing.assert_allclose(path[[0, -1]], ends, atol=1e-12)
        assert distance(path[1:], path[:-1]).sum() == pytest.approx(distance(*ends))
    n_dashed = sum(dashes is not None for _, dashes in display.edges_.get_linestyles())
    assert n_dashed == len(hierarchy.edges) - (len(hierarchy) - 1) > 0


def test_texts_lie_at_the_mean_of_their_labels(classifier, rows):
    display = PoincareDiskDisplay.from_estimator(classifier, *rows)
    points = display.node_points[locate(display.hierarchy, classifier.classes_)]
    weights = torch.tensor(classifier.predict_proba(rows[0])).double()
    expected = midpoint(weights, torch.tensor(points))
    np.testing.assert_allclose(display.scatter_.get_offsets(), expected, atol=1e-6)
    assert display.text_labels.tolist() == rows[1].tolist()


def test_any_classifier_is_drawn_with_a_hierarchy(tree, rows):
    model = LogisticRegression().fit(*rows)
    display = PoincareDiskDisplay.from_estimator(model, rows[0], hierarchy=tree)
    assert display.text_labels.tolist() == model.predict(rows[0]).tolist()
    with pytest.raises(ValueError, match="Pass hierarchy="):
        PoincareDiskDisplay.from_estimator(model)


def test_multi_label_texts_stay_inside_the_disk(grouped, tree, rows):
    display = PoincareDiskDisplay.from_estimator(grouped, rows[0], hierarchy=tree)
    assert (np.linalg.norm(display.text_points, axis=1) < 1).all()


def test_texts_need_probabilities_and_labels_need_texts(classifier, rows):
    with pytest.raises(TypeError, match="no predict_proba"):
        PoincareDiskDisplay.from_estimator(classifier.embedder_, rows[0])
    with pytest.raises(ValueError, match="X is None"):
        PoincareDiskDisplay.from_estimator(classifier, y=rows[1])
