"""After training: what the model remembers, and the labels that had no rows."""

from dataclasses import replace

import numpy as np

from hypclf._label_model.belief import Belief
from hypclf._label_model.statistics import Statistics
from hypclf._label_model.unlabelled import worth_of_clusters
from hypclf._model.model import Model

from .batches import Examples
from .frame import Frame
from .names import Names
from .placing import place_labels, trained_sharpness
from .rehearsal import Memory


def finish_model(
    model: Model,
    train: Examples,
    last_epoch: Statistics | None,
    before: tuple[Statistics, Statistics] | None,
    names: Names,
    rng: np.random.RandomState,
) -> Model:
    """Give a trained model statistics under its final encoder.

    ``last_epoch`` has those of the training rows, if the encoder was trained. In a warm
    start, ``before`` has those of the earlier rows and of the new, before that.
    """
    statistics = model.statistics
    if last_epoch is not None and before is not None:
        statistics = _moved(*before, last_epoch)
    elif last_epoch is not None:
        statistics = _with_true_counts(last_epoch, train, names.data.train)
    elif statistics is None:
        vectors = Frame.of(model.network.head).apply(train.inputs)
        statistics = Statistics.of(vectors, train.shares)
    model = replace(model, statistics=statistics)

    # Training has only taught a class with no rows never to be the answer.
    has_rows = train.shares.sum(axis=0)[:-1] > 0
    is_placed = (
        model.network.head.scaling != "none" and model.network.head.linear is not None
    )
    # A class whose rows were given no weight is not wanted.
    is_bare = ~has_rows & (names.data.train.targets.memberships.sum(axis=0) == 0)
    if is_placed and has_rows.any() and is_bare.any():
        prior = names.prior(statistics.scatter.width, names.readable_vectors())
        draws = np.random.default_rng(rng.randint(2**31))
        memory = Memory(model, Belief.fit(statistics, prior), draws)
        trained = np.flatnonzero(has_rows)
        sharpness = trained_sharpness(memory, trained)
        place_labels(memory, np.flatnonzero(is_bare), trained, sharpness)
    return model


def _with_true_counts(
    statistics: Statistics, train: Examples, given: Examples
) -> Statistics:
    """Count a labelled row once, and guesses as the clusters that they came from."""
    n_labelled = given.shares.sum(axis=0)
    n_guesses = (statistics.counts - n_labelled * (1 + train.is_mostly_guessed)).clip(
        min=0
    )
    return replace(statistics, counts=n_labelled + worth_of_clusters(n_guesses))


def _moved(earlier: Statistics, added: Statistics, trained: Statistics) -> Statistics:
    """Move the earlier rows' means as fine-tuning moved those of the new rows."""
    drifts = trained.means - added.means
    has_rows = added.counts > 0
    drifts[~has_rows] = np.average(drifts, axis=0, weights=added.counts)
    combined = earlier + added
    means = (combined.means + drifts) * (combined.counts > 0)[:, None]
    return Statistics(combined.counts, means, trained.scatter)
