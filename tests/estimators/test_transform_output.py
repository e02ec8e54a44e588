"""scikit-learn's ``transform_output`` changes a container, and never an answer."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import clone, config_context

from hypclf import GroupedBertClassifier, LabelGrouper, PoincareLabelEmbedder

pytestmark = pytest.mark.parametrize("library", ["pandas", "polars"])


def library_of(table):
    return type(table).__module__.partition(".")[0]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_grouper_finds_and_pools_the_same_groups(library, container):
    Y = container([[1, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 1], [0, 0, 0, 1]])
    with config_context(transform_output=library):
        grouper = LabelGrouper(group_size=2, random_state=0)
        pooled = grouper.fit_transform(Y)
        assert grouper.inverse_transform(pooled)[0].tolist() == [1, 0, 1, 0]
    assert library_of(pooled) == library
    assert_array_equal(pooled.to_numpy(), [[1, 0], [1, 0], [0, 1], [0, 1]])


def test_the_embedder_gives_the_same_points(library, tree):
    embedder = PoincareLabelEmbedder(3, max_iter=3, random_state=0)
    expected = embedder.fit_transform(tree)
    with config_context(transform_output=library):
        points = embedder.fit_transform(tree)
        assert embedder.inverse_transform(embedder.transform(["sad"])) == ["sad"]
    assert library_of(points) == library
    assert_array_equal(points.to_numpy(), expected)


def test_a_classifier_fits_the_same_model(
    library, classifier, texts, labels, indicator
):
    classifier.set_params(max_epochs=1)
    y = labels
    if isinstance(classifier, GroupedBertClassifier):
        classifier.set_params(grouper=LabelGrouper(group_size=2, n_init=1))
        y = indicator
    else:
        classifier.set_params(embedder__max_iter=3)
    expected = clone(classifier).fit(texts, y)
    with config_context(transform_output=library):
        vectors = classifier.fit(texts, y).transform(texts)
        probabilities = classifier.predict_proba(texts)
    assert library_of(vectors) == library
    assert_array_equal(vectors.to_numpy(), expected.transform(texts))
    assert_array_equal(probabilities, expected.predict_proba(texts))
