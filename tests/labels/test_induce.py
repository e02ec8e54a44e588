import numpy as np
import pytest

from hypclf._labels.induce import flat_hierarchy, induce_hierarchy


def test_classes_with_similar_vectors_become_siblings():
    names = [family + str(member) for member in range(3) for family in "abc"]
    noise = np.random.default_rng(0).normal(scale=0.05, size=(9, 3))
    vectors = np.tile(np.eye(3), (3, 1)) + noise + 100
    hierarchy = induce_hierarchy(names, vectors)
    groups = hierarchy.children("root")
    assert [hierarchy.children(group) for group in groups] == [
        tuple(family + member for member in "012") for family in "abc"
    ]
    assert [(group[0], group[2:]) for group in groups] == [(f, "+2") for f in "abc"]
    assert induce_hierarchy(names[::-1], vectors[::-1]) == hierarchy


@pytest.mark.parametrize("scale", [0, 1])
@pytest.mark.parametrize(
    ("n_classes", "depth"), [(2, 1), (32, 2), (150, 2), (600, 3), (12_000, 3)]
)
def test_the_tree_is_shallow_and_balanced(n_classes, depth, scale):
    names = [f"c{index}" for index in range(n_classes)]
    vectors = scale * np.random.default_rng(0).normal(size=(n_classes, 16))
    hierarchy = induce_hierarchy(names, vectors)
    assert sorted(hierarchy.leaves) == sorted(names)
    assert (hierarchy.roots, hierarchy.depth()) == (("root",), depth)
    for node in set(hierarchy.nodes) - set(names):
        assert 2 <= len(hierarchy.children(node)) <= 3 * n_classes ** (1 / depth)


def test_inner_names_never_take_a_class_name():
    names = ["root", "a", "a+1", "root+1"]
    for hierarchy in induce_hierarchy(names, np.zeros((4, 2))), flat_hierarchy(names):
        assert sorted(hierarchy.leaves) == sorted(names)
        assert len(hierarchy.roots) == 1


def test_a_name_with_spaces_around_it_is_refused():
    with pytest.raises(ValueError, match="spaces"):
        induce_hierarchy(["a", "b "], np.eye(2))


def test_too_many_classes_for_wards_linkage_are_still_divided_by_their_vectors():
    rng, families = np.random.default_rng(0), np.arange(12_000) % 200
    names = [f"c{index}" for index in range(12_000)]
    noise = rng.normal(scale=1e-3, size=(12_000, 16))
    hierarchy = induce_hierarchy(names, rng.normal(size=(200, 16))[families] + noise)
    branches = [hierarchy.ancestors(name)[-2] for name in names]
    assert len(set(branches)) > 10
    assert len(set(zip(families, branches, strict=True))) < 210
