"""The weighted mean of points in the Poincaré ball."""

from torch import Tensor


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
