"""The model, fitted to some rows: what it predicts, and vectors drawn from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize

from .discriminant import Discriminant
from .posterior import Parameters, Prior, fit_parameters
from .statistics import Statistics


@dataclass(frozen=True, eq=False)
class Belief:
    """Statistics with a group for each label, and a last one for rows with none."""

    statistics: Statistics
    prior: Prior
    parameters: Parameters

    @classmethod
    def fit(cls, statistics: Statistics, prior: Prior) -> Self:
        """Fit the variances to the statistics."""
        return cls(statistics, prior, fit_parameters(statistics[:-1], prior))

    def with_statistics(self, statistics: Statistics) -> Self:
        """Return the belief about other rows, with the same parameters."""
        return replace(self, statistics=statistics)

    @cached_property
    def discriminant(self) -> Discriminant:
        """The linear classifier that it implies."""
        return Discriminant.of(self.statistics[:-1], self.prior, self.parameters)

    @property
    def means(self) -> np.ndarray:
        """Each label's expected mean."""
        return self.discriminant.means

    @property
    def masses(self) -> np.ndarray:
        """How many rows each group stands for, with those that its prior is worth."""
        masses = self.statistics.counts.copy()
        masses[:-1] += self.parameters.prior_worth
        return masses

    def nearness(self, labels: np.ndarray) -> np.ndarray:
        """Return the cosines of some labels' means with all: (n, n_labels)."""
        directions = normalize(self.means)
        return directions[labels] @ directions.T

    def noise_covariance(self, columns: np.ndarray) -> np.ndarray:
        """Return the covariance of some of the dimensions within a group."""
        scatter = self.statistics.scatter
        variance = self.parameters.noise / scatter.width
        return variance * scatter.covariance(scatter.width).block(columns)

    def draw(self, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a new vector of each of these groups."""
        scatter = self.statistics.scatter
        noise = rng.standard_normal((len(groups), scatter.width), np.float32)
        # No inverse is taken here, so the covariance needs less shrinking.
        vectors = scatter.covariance(scatter.width).power(0.5, noise)
        vectors *= np.sqrt(self.parameters.noise / scatter.width)
        has_label = groups < len(self.means)
        vectors[has_label] += self.means[groups[has_label]]
        vectors[~has_label] += self.statistics.means[-1]
        return vectors
