"""A linear function from vectors to a logit for each label."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .vectors import Matrix, Vectors


@dataclass(frozen=True, eq=False)
class Linear:
    """Weights and biases, in float32."""

    weights: np.ndarray  # (n_labels, width)
    biases: np.ndarray  # (n_labels,)

    @classmethod
    def zeros(cls, n_labels: int, width: int) -> Self:
        """Return the function that is 0 everywhere."""
        return cls(
            np.zeros((n_labels, width), np.float32), np.zeros(n_labels, np.float32)
        )

    def __call__(self, vectors: Vectors) -> np.ndarray:
        """Return (n_rows, n_labels)."""
        return vectors.dot(self.weights) + self.biases

    def __getitem__(self, labels: np.ndarray | slice) -> Self:
        return type(self)(self.weights[labels], self.biases[labels])

    def __add__(self, other: Self) -> Self:
        return type(self)(self.weights + other.weights, self.biases + other.biases)

    def combined(self, coefficients: Matrix) -> Self:
        """Return a combination of the labels' logits for each row of coefficients."""
        coefficients = coefficients.astype(np.float32)
        return type(self)(coefficients @ self.weights, coefficients @ self.biases)

    def concatenate(self, other: Self) -> Self:
        """Return these labels' logits, and then the other's."""
        weights = np.vstack([self.weights, other.weights])
        return type(self)(weights, np.append(self.biases, other.biases))

    def around(self, origin: np.ndarray) -> Self:
        """Return the function that subtracts an origin from each vector first."""
        return type(self)(self.weights, self.biases - self.weights @ origin)
