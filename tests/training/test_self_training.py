"""How far the guesses for unlabelled rows are trusted, and which are trained on."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from hypclf._targets.targets import ClassSetTargets
from hypclf._training import self_training
from hypclf._training.batches import Examples

RNG = np.random.RandomState
CODES = np.arange(600) % 3
ANCHORS = np.eye(3, 40, dtype=np.float32)
FIRST_TWO = 3  # the code of the one set


def assignment(by_class, by_topic, codes=ClassSetTargets.ANY):
    """Rows that lie along their class's axis, and along that of an unrelated topic."""
    rng, axes = np.random.default_rng(0), np.eye(40)
    X = by_class * axes[CODES] + by_topic * axes[rng.integers(3, 40, 600)]
    X = np.float32(normalize(X + 0.1 * rng.normal(size=X.shape)))
    targets = ClassSetTargets(np.full(600, codes), 3, csr_array([[True, True, False]]))
    examples = Examples(X, targets, np.ones(600, np.float32))
    return self_training.Assignment(examples, np.zeros(40, np.float32))


def test_clusters_are_trusted_only_where_they_follow_the_classes():
    assert assignment(1, 0).measure_trust(ANCHORS, RNG(0)) == 1
    assert assignment(0.05, 3).measure_trust(ANCHORS, RNG(0)) < 0.5


@pytest.mark.parametrize(("trust", "pull"), [(0, 0.25), (1, 0.75)])
def test_a_prototype_moves_toward_its_cluster_by_the_trust(trust, pull):
    askew = normalize(ANCHORS + np.eye(3, 40, 3, dtype=np.float32))
    moved = assignment(1, 0).refine(askew, np.zeros(3, np.float32), trust)
    np.testing.assert_allclose(
        moved, normalize((1 - pull) * askew + pull * ANCHORS), atol=0.03
    )


def test_classes_are_filled_up_with_guesses_unless_they_have_rows():
    rows, targets = assignment(1, 0).choose(ANCHORS, 1, np.array([0, 2, 5]), RNG(0))
    assert targets.codes.tolist() == CODES[rows].tolist()
    assert np.bincount(targets.codes, minlength=3).tolist() == [24, 14, 0]
    assert not len(assignment(1, 0).choose(ANCHORS, 0, np.zeros(3), RNG(0))[0])


def test_rows_outside_their_branch_are_trained_on_as_that_branch():
    rows, targets = assignment(1, 0, FIRST_TWO).choose(ANCHORS, 0, np.zeros(3), RNG(0))
    assert rows.tolist() == np.flatnonzero(CODES == 2).tolist()
    assert set(targets.codes) == {FIRST_TWO}


def test_chunks_give_what_one_table_does(monkeypatch):
    expected = assignment(0.3, 1).refine(ANCHORS, np.ones(3, np.float32), 0.5)
    monkeypatch.setattr(self_training, "_CELLS_PER_CHUNK", 100)
    found = assignment(0.3, 1).refine(ANCHORS, np.ones(3, np.float32), 0.5)
    np.testing.assert_allclose(found, expected, atol=1e-4)
