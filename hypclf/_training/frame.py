"""Between an encoder's vectors, the label model's, and a head's weights."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import nn

from hypclf._label_model.vectors import Matrix, Vectors, row_chunks
from hypclf._nn.heads import Head


@dataclass(frozen=True, eq=False)
class Frame:
    """A head's scaling, but to vectors of about length 1, as the label model takes."""

    center: np.ndarray
    radius: float
    scaling: str  # as for `Head`

    @classmethod
    def around(cls, center: np.ndarray, matrix: Matrix, scaling: str) -> Self:
        """Return the frame in which some rows lie about 1 from a centre."""
        center = center.astype(np.float32)
        squares = cls(center, 1.0, "overall").apply(matrix).squared_norms()
        radius = math.sqrt(squares.mean()) if squares.sum() > 0 else 1.0
        return cls(center, radius, scaling)

    @classmethod
    def of(cls, head: Head) -> Self:
        """Return the frame that a head has."""
        radius = head.spread.item() * math.sqrt(len(head.center))
        return cls(head.center.cpu().numpy(), radius, head.scaling)

    def give_to(self, head: Head, *, keep_outputs: bool = False) -> None:
        """Make a head scale its features so."""
        center = torch.from_numpy(self.center).to(head.center)
        spread = self.radius / math.sqrt(len(self.center))
        for layer in head.first_layers() if keep_outputs else []:
            layer.bias.detach().add_(
                layer.weight.detach() @ (center - head.center) / head.spread
            )
            layer.weight.detach().mul_(spread / head.spread)
        head.center.copy_(center)
        head.spread.fill_(spread)

    def apply(self, matrix: Matrix) -> Vectors:
        """Bring an encoder's vectors, or precomputed features, into the frame."""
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


@torch.inference_mode()
def head_logits(head: Head, vectors: np.ndarray) -> np.ndarray:
    """Return the logits for dense vectors that are in the head's frame already."""
    features = torch.from_numpy(vectors * np.float32(math.sqrt(vectors.shape[1])))
    return head.score_labels(features.to(head.center.device))["logits"].cpu().numpy()


def linearise(
    head: Head,
    points: np.ndarray,
    coefficients: sparse.csr_array,
    *,
    first_parts: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and bias of a combination of logits, near each of some points.

    ``coefficients`` is (n_points, n_labels). The result is exact for a linear head.
    With ``first_parts``, a merged label's logit is that of its first part alone.
    """
    score = head.score if first_parts else head.score_labels
    weights, biases = np.empty_like(points), np.empty(len(points), np.float32)
    for rows in row_chunks(len(points), coefficients.shape[1]):
        with torch.inference_mode(False), torch.enable_grad():
            own = torch.tensor(
                points[rows], device=head.center.device, requires_grad=True
            )
            logits = score(own * math.sqrt(points.shape[1]))["logits"]
            values = (logits * torch.tensor(coefficients[rows].toarray()).to(own)).sum(
                dim=1
            )
            (slopes,) = torch.autograd.grad(values.sum(), own)
        weights[rows] = slopes.cpu().numpy()
        biases[rows] = (values - (slopes * own).sum(dim=1)).detach().cpu().numpy()
    return weights, biases


def read_layer(layer: nn.Linear) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights of one of a head's layers, in its frame, and the biases."""
    weight, bias = (part.detach().cpu().numpy() for part in layer.parameters())
    return weight * np.float32(math.sqrt(weight.shape[1])), bias


def add_to_layer(
    layer: nn.Linear,
    outputs: np.ndarray | slice,
    weights: np.ndarray,
    biases: np.ndarray,
) -> None:
    """Add a linear function of vectors in a head's frame to some outputs of a layer."""
    weight, bias = layer.weight.detach(), layer.bias.detach()
    root_width = math.sqrt(weights.shape[1])
    if isinstance(outputs, slice):  # In place, as the layer may be very large.
        weight[outputs].add_(torch.from_numpy(weights).to(weight), alpha=1 / root_width)
    else:
        weight[outputs] += torch.from_numpy(weights).to(weight) / root_width
    bias[outputs] += torch.from_numpy(biases).to(bias)
