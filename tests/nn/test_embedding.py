import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hypclf import LabelHierarchy, PoincareLabelEmbedder
from hypclf._labels.lookup import ancestor_matrix
from hypclf._nn.ball import distance, expmap0
from hypclf._nn.embedding import optimizer
from hypclf._nn.embedding.layout import start_layout
from hypclf._nn.embedding.lineage import MAX_ATTRACTORS, Lineage
from hypclf._nn.embedding.optimizer import refresh_negatives


def lineage_of(edges):
    pairs = ancestor_matrix(LabelHierarchy(edges)).nonzero()
    return Lineage(torch.as_tensor(np.array(pairs), dtype=torch.int64))


def random_tree(n_nodes):
    rng = np.random.default_rng(0)
    return lineage_of([(rng.integers(child), child) for child in range(1, n_nodes)])


def laid_out(lineage, n_dims):
    generator = torch.Generator().manual_seed(0)
    radii, directions = start_layout(lineage, n_dims, 24, generator)
    return expmap0(directions * radii[:, None] / 2)


def search(points, lineage, k, n_rounds):
    generator = torch.Generator().manual_seed(0)
    negatives = lineage.nodes[:, None].expand(-1, k)
    for _ in range(n_rounds):
        negatives = refresh_negatives(points, negatives, lineage, generator)
    return negatives


def test_lineage_of_a_node_with_two_parents():
    lineage = lineage_of([(0, 1), (0, 2), (1, 3), (2, 4), (3, 4)])
    assert lineage.levels.tolist() == [0, 1, 1, 2, 4]
    assert lineage.sizes.tolist() == [5, 3, 2, 2, 1]
    assert lineage.parents.tolist() == [0, 0, 0, 1, 3]
    assert lineage.descends(torch.tensor(3), lineage.nodes).tolist() == [1, 1, 0, 0, 0]


@pytest.mark.parametrize("block_values", [1, 2**16])
def test_loss_and_gradient_match_equation_4_written_out(block_values, monkeypatch):
    monkeypatch.setattr(optimizer, "_BLOCK_VALUES", block_values)
    lineage = random_tree(12)
    points = laid_out(lineage, 3).requires_grad_()
    negatives = search(points.detach(), lineage, k=12, n_rounds=1)

    def weight(u, v):
        return torch.exp(-distance(points[u], points[v]) / optimizer.TEMPERATURE)

    expected = 0
    for u, v in zip(lineage.below, lineage.above, strict=True):
        others = sum(weight(u, w) for w in negatives[u] if w != u)
        expected -= torch.log(weight(u, v) / (weight(u, v) + others))

    loss, gradient = optimizer.loss_and_gradient(points.detach(), negatives, lineage)
    assert loss == pytest.approx(expected.item())
    assert_close(gradient, torch.autograd.grad(expected, points)[0])


def test_the_size_of_a_block_changes_no_point(monkeypatch):
    def fit():
        options = {"learning_rates": [0.1] * 6, "n_negatives": 5, "seed": 0}
        return optimizer.fit_points(random_tree(50), 4, **options)[0]

    expected = fit()
    monkeypatch.setattr(optimizer, "_BLOCK_VALUES", 24)
    assert_close(fit(), expected)


def test_a_deep_node_is_drawn_to_its_root_its_parent_and_some_between():
    lineage = lineage_of([(node, node + 1) for node in range(200)])
    below, above = lineage.attracted
    for node in range(1, 201):
        own = above[below == node].tolist()
        assert len(own) == len(set(own)) == min(node, MAX_ATTRACTORS)
        assert (own[0], own[-1]) == (0, node - 1)


def test_a_deep_tree_is_reconstructed_from_those_pairs():
    edges = [(f"n{i}", f"{kind}{i + 1}") for i in range(200) for kind in "nl"]
    assert PoincareLabelEmbedder(10, random_state=0).fit(edges).score(edges) > 0.98


def test_search_finds_nearly_all_that_an_exact_one_does():
    lineage = random_tree(600)
    points = laid_out(lineage, 5)
    distances = distance(points[:, None], points).fill_diagonal_(math.inf)
    distances[lineage.below, lineage.above] = math.inf
    exact = distances.topk(5, largest=False).indices

    found = search(points, lineage, k=5, n_rounds=20)
    assert distances.gather(1, found).isfinite().all()  # no ancestor, and not itself
    assert (found.sort().values.diff() > 0).all()
    assert (exact[:, :, None] == found[:, None]).any(dim=2).double().mean() > 0.95


def test_search_fills_empty_places_with_the_node_itself():
    lineage = lineage_of([(0, 1), (1, 2)])
    found = search(laid_out(lineage, 3), lineage, k=2, n_rounds=20)
    assert found.sort().values.tolist() == [[1, 2], [1, 2], [2, 2]]


def test_plane_is_divided_by_the_sizes_of_the_subtrees():
    points = laid_out(lineage_of([(0, 1), (0, 2), (2, 3), (2, 4)]), 2)
    degrees = torch.atan2(points[1:, 1], points[1:, 0]).rad2deg()
    # Node 1 has the quarter from -180, and node 2 the rest, which its children halve.
    assert degrees.tolist() == pytest.approx([-135, 45, -22.5, 112.5])
