"""Learning from the rows without an exact label.

They join the label model as clusters. Then the head trains on those whose class the
label model is sure of, and on those whose branch shows it to be wrong.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from hypclf._label_model import unlabelled
from hypclf._label_model.model import LabelModel
from hypclf._label_model.vectors import Vectors
from hypclf._model.phrases import Phrases
from hypclf._nn.tokens import TokenTable
from hypclf._targets.targets import ClassSetTargets, Targets
from hypclf._training.batches import TrainingSet
from hypclf._warnings import warn

# A class is filled up to this many rows with pseudo-labels that have this probability.
_ROWS_PER_CLASS, _SURE = 24, 0.5
# A labelled row takes the place of this many of those. From five rows a class, a
# fine-tuned encoder knows better than the pseudo-labels.
_PSEUDO_LABELS_PER_ROW = 5
# A pool with fewer rows a class leaves many classes with none, which training would
# then rule out.
_LEAST_ROWS_PER_CLASS = 15


def with_inexact_rows(
    model: LabelModel,
    train: TrainingSet,
    vectors: Vectors,
    sample_vectors: Vectors,
    sample: TrainingSet,
    phrases: Phrases,
    rng: np.random.RandomState,
) -> tuple[LabelModel, TrainingSet, np.ndarray]:
    """Return the model with their clusters, the rows to train on, and the log sizes.

    ``vectors`` are of the rows of ``train`` without an exact label, and
    ``sample_vectors`` of the ``sample`` of the others that the model was fitted to.
    """
    is_exact = train.targets.is_exact
    exact, inexact = train[np.flatnonzero(is_exact)], train[np.flatnonzero(~is_exact)]
    is_used = inexact.targets.is_labelled
    if len(blank := np.flatnonzero(~is_used)):
        is_used[blank] = _are_typical(vectors[blank], sample_vectors, sample, model)
    inexact = inexact[np.flatnonzero(is_used)]
    vectors = vectors[np.flatnonzero(is_used)]
    if not len(inexact):
        exact = replace(exact, targets=exact.targets.for_training())
        return model, exact, np.zeros(len(model.prior))

    targets = inexact.targets
    assert isinstance(targets, ClassSetTargets)
    statistics, log_sizes = unlabelled.add_unlabelled(
        model.statistics,
        model.prior,
        model.parameters,
        vectors,
        targets,
        phrases.n_per_label,
    )
    model = replace(model, statistics=statistics)
    classes, confidence, outside = unlabelled.pseudo_label(
        model.discriminant, log_sizes, vectors, targets
    )
    room = room_for_pseudo_labels(train.targets, phrases)
    filling = _filling(classes, confidence, room, rng)
    codes = targets.codes.copy()
    codes[filling] = classes[filling]
    inexact = replace(inexact, targets=replace(targets, codes=codes))

    # A branch teaches most where the model did not expect it.
    unexpected = np.flatnonzero(rng.random_sample(len(outside)) < 2 * outside)
    chosen = np.union1d(filling, unexpected)
    is_mostly_pseudo_labelled = len(chosen) > len(exact)
    if not isinstance(train.inputs, TokenTable):  # A head alone has time for them all.
        chosen = np.union1d(chosen, np.flatnonzero(targets.is_labelled))
    # Such a fit has half the epochs, so these go in twice.
    if is_mostly_pseudo_labelled:
        exact = exact.concatenate(exact)
    rows = exact.concatenate(inexact[chosen])
    rows = replace(rows, is_mostly_pseudo_labelled=is_mostly_pseudo_labelled)
    return model, rows, log_sizes


def room_for_pseudo_labels(targets: Targets, phrases: Phrases) -> np.ndarray:
    """Return how many each class may get. Synonyms take their place, as rows do."""
    n_rows = targets.memberships.sum(axis=0)
    pool = targets[np.flatnonzero(~targets.is_exact)]
    assert isinstance(pool, ClassSetTargets)
    if unlabelled.rows_per_class(pool) < _LEAST_ROWS_PER_CLASS:
        return np.zeros(len(n_rows))
    n_examples = n_rows + phrases.n_per_label - 1
    return _ROWS_PER_CLASS - _PSEUDO_LABELS_PER_ROW * n_examples


def _are_typical(
    vectors: Vectors, sample_vectors: Vectors, sample: TrainingSet, model: LabelModel
) -> np.ndarray:
    """Mark the unlabelled rows that are like the labelled ones."""
    is_typical = unlabelled.are_typical(
        vectors, sample_vectors, sample.label_shares, model.means, model.parameters
    )
    if not is_typical.any():
        warn(
            "The rows without a class are unlike the labelled ones, so they were left "
            "out. In a Pipeline, X_unlabeled skips the earlier steps unless you pass "
            "transform_input=['X_unlabeled']."
        )
    return is_typical


def _filling(
    classes: np.ndarray,
    confidence: np.ndarray,
    room: np.ndarray,
    rng: np.random.RandomState,
) -> np.ndarray:
    """Choose sure rows for each class, as many as it has room for."""
    sure = rng.permutation(np.flatnonzero(confidence >= _SURE))
    turns = pd.Series(sure).groupby(classes[sure]).cumcount().to_numpy()
    return sure[turns < room[classes[sure]]]
