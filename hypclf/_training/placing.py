"""Give a trained head weights for labels that it was not trained on."""

import numpy as np
from scipy import sparse

from hypclf._label_model.discriminant import USUAL_SHARPNESS

from .rehearsal import Memory

# A label's logit is set relative to those of this many trained labels, its nearest.
N_NEIGHBOURS = 5


def trained_sharpness(memory: Memory, trained: np.ndarray) -> float:
    """Return the factor that brings the discriminant to the head's own scale."""
    return (len(trained) > 1 and memory.sharpness(trained)) or USUAL_SHARPNESS


def place_labels(
    memory: Memory, labels: np.ndarray, trained: np.ndarray, sharpness: float
) -> None:
    """Make each label differ from its neighbours in the head as in the label model.

    Training moves all logits in ways of its own, which cancel between neighbours.
    """
    discriminant, counts = memory.belief.discriminant, memory.belief.statistics.counts
    temperature = memory.model.rule.temperature
    n_neighbours = min(N_NEIGHBOURS, len(trained))
    # A label with no rows is taken to be as rare as the rarest that has some.
    log_counts = np.log(counts[:-1].clip(min=counts[counts > 0].min(initial=np.inf)))
    for part in memory.chunks(len(labels)):
        own = labels[part]
        nearness = memory.belief.nearness(own)[:, trained]
        nearest = trained[np.argsort(-nearness, axis=1)[:, :n_neighbours]]
        gaps = _own_less_neighbours(own, nearest, len(log_counts))

        weights, biases = memory.linearise(own, gaps)
        weights = sharpness * (gaps @ discriminant.weights) - weights / temperature
        biases = sharpness * (gaps @ discriminant.biases) - biases / temperature
        if counts.any():
            biases += (counts[own] == 0) * (gaps @ log_counts)
        memory.add(own, weights, biases)


def _own_less_neighbours(
    labels: np.ndarray, neighbours: np.ndarray, n_labels: int
) -> sparse.csr_array:
    """Return (n, n_labels): what takes each label's value less its neighbours' mean."""
    columns = np.c_[labels, neighbours]
    values = np.full(columns.shape, -1 / neighbours.shape[1], np.float32)
    values[:, 0] = 1
    rows = np.indices(columns.shape)[0]
    cells = values.ravel(), (rows.ravel(), columns.ravel())
    return sparse.csr_array(cells, shape=(len(labels), n_labels))
