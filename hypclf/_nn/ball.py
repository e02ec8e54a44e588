"""Geometry of the Poincaré ball of curvature -1.

Equation numbers are those of HypEmo (Chen et al., 2023). No function branches on a
tensor's value, so each can be captured in a CUDA graph. Use float32 or float64.
Code that may not import torch has the distance in `hypclf._labels.poincare`.
"""

import torch
from torch import Tensor

# How far points stay from the boundary, in machine epsilons: well above the rounding
# error of a norm. The farthest point is at 12.5 in float32 and at 32.6 in float64.
_MARGIN_IN_EPS = 64


def expmap0(v: Tensor) -> Tensor:
    """Map tangent vectors at the origin into the ball: ``tanh(|v|) v / |v|`` (Eq. 1).

    The result is strictly inside the ball, at a distance of ``2 |v|`` from the origin.
    """
    norm = _norm(v).clamp_min(_eps(v))
    return v * (torch.tanh(norm).clamp_max(_max_norm(v)) / norm)


def distance(x: Tensor, y: Tensor) -> Tensor:
    """Return the distance between points (Eq. 6), broadcasting all but the last axis.

    It is computed as ``2 arsinh(|x - y| / sqrt((1 - |x|²) (1 - |y|²)))``, which equals
    the printed form and, unlike it, has a finite gradient where x = y.

    Examples
    --------
    >>> distance(torch.tensor([0.0, 0.0]), torch.tensor([0.5, 0.0]))  # log 3
    tensor(1.0986)
    """
    return _from_chord(_norm(x - y), _stretch(x), _stretch(y)).squeeze(-1)


def pairwise_distance(x: Tensor, y: Tensor) -> Tensor:
    """Return the distances between all pairs: (..., n, d), (..., m, d) -> (..., n, m).

    One matrix product does the work, with no (n, m, d) temporary. The price is that it
    cannot resolve ``|x - y|`` below the square root of the machine epsilon (3e-4 in
    float32, 1e-8 in float64), where `distance` can.
    """
    squared = _squared_norm(x) + _squared_norm(y).mT - 2 * x @ y.mT
    chord = squared.clamp_min(_eps(x) ** 2).sqrt()
    return _from_chord(chord, _stretch(x), _stretch(y).mT)


def midpoint(weights: Tensor, points: Tensor) -> Tensor:
    """Return the points' centroid for each row of weights: (n, m), (m, d) -> (n, d).

    The points are summed on the hyperboloid, and the sum is scaled back onto it. Weight
    that is split between distant points so gives a point near their common ancestor.
    """
    factor = 2 / (1 - points.square().sum(dim=1, keepdim=True))
    time, space = weights @ (factor - 1), weights @ (factor * points)
    # The Lorentz norm of the sum is at least the total weight, but for rounding.
    squared_norm = time.square() - space.square().sum(dim=1, keepdim=True)
    norm = squared_norm.clamp(min=0).sqrt().maximum(weights.sum(dim=1, keepdim=True))
    return (space / (time + norm)).nan_to_num()


def _from_chord(chord: Tensor, stretch_x: Tensor, stretch_y: Tensor) -> Tensor:
    """Return the distance between x and y, given ``|x - y|``."""
    return 2 * torch.asinh(chord * stretch_x * stretch_y)


def _stretch(x: Tensor) -> Tensor:
    """Return ``1 / sqrt(1 - |x|²)``, finite even for a point on the boundary."""
    return (1 - _squared_norm(x)).clamp_min(_eps(x)).rsqrt()


def _norm(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, dim=-1, keepdim=True)


def _squared_norm(x: Tensor) -> Tensor:
    return x.square().sum(dim=-1, keepdim=True)


def _max_norm(x: Tensor) -> float:
    return 1 - _MARGIN_IN_EPS * _eps(x)


def _eps(x: Tensor) -> float:
    return torch.finfo(x.dtype).eps
