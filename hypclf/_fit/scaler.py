"""Between an encoder's vectors, the label model's, and a head's weights.

The label model takes vectors of about length 1, and gives calibrated logits. A head's
layers take features with a root mean square of 1, and give logits before a temperature.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import nn

from hypclf._label_model.linear import Linear
from hypclf._label_model.vectors import Matrix, Vectors, row_chunks
from hypclf._nn.heads import LABEL_UNITS, GroupedHead, Head

# The slopes take a row for each feature. Past this, a linear layer stands for the head.
_MAX_WIDTH_FOR_SLOPES = 2048


@dataclass(frozen=True, eq=False)
class Scaler:
    """A head's scaling, but to vectors of about length 1."""

    center: np.ndarray
    radius: float
    scaling: str  # as for `Head`

    @classmethod
    def around(cls, center: np.ndarray, matrix: Matrix, scaling: str) -> Self:
        """Return the scaler under which some rows lie about 1 from a centre."""
        center = center.astype(np.float32)
        squares = cls(center, 1.0, "overall").transform(matrix).squared_norms()
        radius = math.sqrt(squares.mean()) if squares.sum() > 0 else 1.0
        return cls(center, radius, scaling)

    @classmethod
    def of(cls, head: Head) -> Self:
        """Return the scaler that a head has."""
        radius = head.spread.item() * math.sqrt(len(head.center))
        return cls(head.center.cpu().numpy(), radius, head.scaling)

    def give_to(self, head: Head) -> None:
        """Make a head scale its features so."""
        head.center.copy_(torch.from_numpy(self.center))
        head.spread.fill_(self.radius / math.sqrt(len(self.center)))

    def transform(self, matrix: Matrix) -> Vectors:
        """Scale an encoder's vectors, or precomputed features."""
        radius = np.float32(self.radius)
        if sparse.issparse(matrix):
            scaled = sparse.csr_array(matrix, copy=True)
            scaled.data /= radius  # Dividing the matrix would make it float64.
            return Vectors(scaled, self.center / radius)
        centred = matrix - self.center
        centred /= radius
        if self.scaling == "rows" and len(centred):
            centred = normalize(centred, copy=False)
        return Vectors.of(centred)


def as_features(head: Head, vectors: np.ndarray) -> torch.Tensor:
    """Return scaled, dense vectors as the head's layers take them."""
    features = vectors * np.float32(math.sqrt(vectors.shape[1]))
    return torch.from_numpy(features).to(head.center.device)


@torch.inference_mode()
def head_logits(
    head: Head, vectors: np.ndarray, temperature: float = 1.0
) -> np.ndarray:
    """Return the calibrated logits of scaled, dense vectors."""
    logits = head.score_labels(as_features(head, vectors))["logits"]
    return logits.cpu().numpy() / np.float32(temperature)


def read_layer(layer: nn.Linear, temperature: float) -> Linear:
    """Return one of a head's layers, from scaled vectors to calibrated logits."""
    weight, bias = (part.detach().cpu().numpy() for part in layer.parameters())
    factor = np.float32(math.sqrt(weight.shape[1]) / temperature)
    return Linear(weight * factor, bias / np.float32(temperature))


def write_layer(layer: nn.Linear, linear: Linear, temperature: float) -> None:
    """Set a layer to what `read_layer` would return."""
    factor = temperature / math.sqrt(linear.weights.shape[1])
    layer.weight.detach().copy_(torch.from_numpy(linear.weights)).mul_(factor)
    layer.bias.detach().copy_(torch.from_numpy(linear.biases)).mul_(temperature)


@torch.inference_mode()
def trained_layer(head: Head, temperature: float) -> Linear:
    """Return the trained head's linear layer, or a tree's slopes at the centre."""
    width = len(head.center)
    has_tree = isinstance(head, GroupedHead) and width <= _MAX_WIDTH_FOR_SLOPES
    if head.linear is not None and not has_tree:
        return read_layer(head.linear, temperature)

    def logits(vectors: np.ndarray) -> np.ndarray:
        found = head.score(as_features(head, vectors))["logits"]
        return found.cpu().numpy() / np.float32(temperature)

    steps = sparse.eye_array(width, dtype=np.float32, format="csr")
    at_centre = logits(np.zeros((1, width), np.float32))
    slopes = [
        logits(steps[rows].toarray()) - at_centre
        for rows in row_chunks(width, max(width, LABEL_UNITS * at_centre.size))
    ]
    return Linear(np.vstack(slopes).T, at_centre[0])


def logit_scale(head: Head, temperature: float) -> float:
    """Return the usual length of a label's weights, which says how sure the head is."""
    weights = trained_layer(head, temperature).weights
    return float(np.sqrt(weights.var(axis=0).sum())) or 1.0
