"""The head's start, against values worked out here with plain loops."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist
from scipy.special import log_softmax

from hypclf._model.prediction import Runtime
from hypclf._nn.heads import Head
from hypclf._targets.targets import ClassTargets, MultiLabelTargets
from hypclf._training.batches import Examples
from hypclf._training.prototypes import Prototypes

# Their mean is (1, 1), and each is 5 from it.
X = np.float32([[4, 5], [5, 4], [-2, -3], [-3, -2], [1, 6], [1, -4]])
CODES = np.array([0, 0, 1, 1, 0, 2])


def unit(vector):
    return np.asarray(vector) / np.linalg.norm(vector)


def prototypes_of(X, targets, weights=None, names=None):
    if isinstance(targets, np.ndarray):
        targets = ClassTargets(targets, targets.max() + 1)
    weights = np.ones(len(targets)) if weights is None else np.array(weights, float)
    examples, cpu = Examples(X, targets, weights), Runtime(torch.device("cpu"))
    prototypes = Prototypes(examples, None, None, cpu, np.random.RandomState(0))
    prototypes.phrase_vectors = names
    return prototypes


def started(prototypes):
    head = Head(prototypes.vectors.shape[1], len(prototypes.vectors), 0.0, "overall")
    prototypes.start(head, prototypes.prior_logits.numpy())
    return head.requires_grad_(False)


@pytest.mark.parametrize("container", [np.array, csr_array])
def test_a_prototype_points_from_the_mean_of_all_to_that_of_its_class(container):
    expected = [unit([3 + 4 + 0, 4 + 3 + 5]), unit([-7, -7]), [0, -1]]
    vectors = prototypes_of(container(X), CODES).vectors
    np.testing.assert_allclose(vectors, expected, atol=1e-6)


def test_a_row_counts_for_each_of_its_labels():
    flags = csr_array([[1, 0], [1, 1], [0, 1], [0, 1], [1, 0], [1, 0]])
    prototypes = prototypes_of(X, MultiLabelTargets(flags))
    np.testing.assert_allclose(prototypes.vectors, [unit([7, 7]), unit([-3, -4])], 1e-6)
    np.testing.assert_allclose(prototypes.prior_logits, np.log([4.5 / 2.5, 3.5 / 3.5]))


def test_a_row_with_no_weight_is_left_out():
    far = np.vstack([X, np.float32([[900, -900]])])
    vectors = prototypes_of(far, np.append(CODES, 0), [1] * 6 + [0]).vectors
    np.testing.assert_allclose(vectors, prototypes_of(X, CODES).vectors, atol=1e-6)


@pytest.mark.parametrize(("sign", "n_rows"), [(1, 3), (-1, 0)])
def test_a_name_counts_as_three_rows_unless_names_mislead(sign, n_rows):
    names = sign * np.float32([[0, 2], [-1, -1], [1, -1]])  # Their mean is zero.
    sums = np.array([[7, 12], [-7, -7], [0, -5]]) / 5
    expected = [unit(s + n_rows * unit(n)) for s, n in zip(sums, names, strict=True)]
    vectors = prototypes_of(X, CODES, names=names + 9).vectors
    np.testing.assert_allclose(vectors, expected, atol=1e-6)


def test_a_logit_is_a_scaled_likeness_plus_the_log_prior():
    prototypes = prototypes_of(X, CODES, weights=[1, 1, 1, 1, 1, 2])
    logits = started(prototypes)(torch.tensor([[1.0, 1.0], [1.0, 6.0]]))["logits"]
    np.testing.assert_allclose(logits[0], np.log(np.array([3.5, 2.5, 2.5]) / 8), 1e-6)
    sharpness = (logits[1] - logits[0]) / torch.tensor(prototypes.vectors[:, 1])
    assert 1 <= sharpness[0] <= 25
    np.testing.assert_allclose(sharpness, sharpness[0].item(), rtol=1e-4)


@pytest.mark.parametrize("noise", [1.0, 2.0])
def test_the_start_is_as_sure_as_new_rows_allow(noise):
    rng = np.random.default_rng(0)
    centres, codes = rng.normal(size=(40, 8)), np.arange(1280) % 40
    old, new = np.float32(centres[codes] + noise * rng.normal(size=(2, 1280, 8)))
    logits = started(prototypes_of(old, codes))(torch.tensor(new))["logits"].numpy()
    factors = [0.7, 1, 1.4]
    fits = [log_softmax(f * logits, axis=1)[range(1280), codes].mean() for f in factors]
    assert factors[np.argmax(fits)] == 1


def test_coordinates_keep_the_distances_of_wide_vectors():
    wide = np.float32(np.random.default_rng(0).normal(size=(6, 50)))
    prototypes = prototypes_of(wide, CODES)
    assert prototypes.coordinates().shape == (3, 3)
    expected = pdist(prototypes.vectors)
    np.testing.assert_allclose(pdist(prototypes.coordinates()), expected, atol=1e-5)


def test_a_classifier_is_right_before_its_first_step(classifier, texts, labels):
    classifier.set_params(learning_rate=1e-12, head_learning_rate=None, max_epochs=1)
    assert classifier.fit(texts, labels).score(texts, labels) > 0.8
    classifier.set_params(head_init="random").fit(texts, labels)
    assert classifier.score(texts, labels) < 0.6


def test_a_class_borrows_from_its_ancestor():
    prototypes = prototypes_of(X, CODES)
    # One node is above the last two classes, whose rows sum to (-7, -12).
    prototypes.borrow(csr_array([[0, 1, 1]]), csr_array([[0], [1.0], [1.0]]), None)
    node = 0.35 * unit([-7, -12])
    expected = [unit([7, 12]), unit(unit([-7, -7]) + node), unit([0, -1] + node)]  # noqa: RUF005
    np.testing.assert_allclose(prototypes.vectors, expected, atol=1e-6)
