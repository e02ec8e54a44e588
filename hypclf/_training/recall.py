"""What a fitted model remembers of its rows, in a frame that suits the label model."""

import copy
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from hypclf._label_model.covariance import Scatter
from hypclf._label_model.statistics import Statistics, degrees_of_freedom
from hypclf._label_model.vectors import Matrix, Vectors
from hypclf._model.model import Model
from hypclf._nn.network import Network

from .frame import Frame, linearise

# This share of a stand-in row's squared length is noise. It is more than real rows
# have, since draws hold a head's boundaries in place only if they reach them.
_NOISE = 0.85


def recall(
    model: Model, support: np.ndarray, new_rows: Matrix
) -> tuple[Model, Statistics]:
    """Return the model, which answers as it did, and the statistics of its rows."""
    head = model.network.head
    statistics = model.statistics
    if statistics is None:
        statistics = _stand_ins(model, support, Frame.of(head).apply(new_rows))
    if head.scaling != "none" or head.center.any():
        return model, statistics

    # A head that began at random never centred its features.
    seen = statistics.counts > 0
    origin = statistics.means[seen].mean(axis=0)
    means = (statistics.means - origin) * seen[:, None]
    scatter = statistics.scatter
    within = scatter.total / max(scatter.degrees_of_freedom, 1)
    radius = float(np.sqrt(np.square(means[seen]).sum(axis=1).mean() + within)) or 1.0
    scatter = replace(
        scatter, squares=scatter.squares / radius**2, total=scatter.total / radius**2
    )

    frame, head = Frame.of(head), copy.deepcopy(head)
    moved = Frame(frame.center + frame.radius * origin, frame.radius * radius, "none")
    moved.give_to(head, keep_outputs=True)
    model = replace(model, network=Network(model.network.encoder, head).eval())
    return model, Statistics(statistics.counts, means / np.float32(radius), scatter)


def _stand_ins(model: Model, support: np.ndarray, new_rows: Vectors) -> Statistics:
    """Make up statistics for a model of an earlier format, which kept none.

    Each label's rows are taken to lie in the direction of its weights.
    """
    head, n_labels = model.network.head, len(support)
    origin, radius = np.zeros(new_rows.width, np.float32), 1.0
    is_uncentred = head.scaling == "none" and not head.center.any() and len(new_rows)
    if is_uncentred:
        origin = new_rows.sums(np.full((len(new_rows), 1), 1 / len(new_rows)))[0]
    each_label = sparse.eye_array(n_labels, dtype=np.float32, format="csr")
    weights, biases = linearise(head, np.tile(origin, (n_labels, 1)), each_label)
    weights -= weights.mean(axis=0)

    if is_uncentred:
        # The new rows may be of one class. The centre is where none is preferred.
        logits = weights @ origin + biases - biases.mean()
        origin = origin - np.linalg.lstsq(weights, logits, rcond=0.1)[0]
        squares = new_rows.squared_norms().mean()
        gaps = replace(new_rows, origin=new_rows.origin + origin).squared_norms().mean()
        radius = float(np.sqrt(max(gaps, squares / 4)))

    noise = _NOISE * radius**2
    offsets = normalize(weights) * np.float32(np.sqrt(radius**2 - noise))
    counts = np.append(support, 0).astype(np.float64)
    freedom = degrees_of_freedom(counts)
    scatter = replace(
        Scatter.empty(new_rows.width), total=freedom * noise, degrees_of_freedom=freedom
    )
    means = np.pad(origin + offsets, [(0, 1), (0, 0)]) * (counts > 0)[:, None]
    return Statistics(counts, means.astype(np.float32), scatter)
