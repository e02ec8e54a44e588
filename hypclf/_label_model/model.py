"""The label model, fitted to some rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .discriminant import Discriminant
from .posterior import Parameters, Prior, fit_parameters
from .statistics import Statistics


@dataclass(frozen=True, eq=False)
class LabelModel:
    """The statistics of each label's rows, the prior, and the fitted variances."""

    statistics: Statistics
    prior: Prior
    parameters: Parameters

    @classmethod
    def fit(cls, statistics: Statistics, prior: Prior) -> Self:
        """Fit the variances to the statistics."""
        return cls(statistics, prior, fit_parameters(statistics, prior))

    @cached_property
    def discriminant(self) -> Discriminant:
        """The linear classifier that it implies."""
        return Discriminant.of(self.statistics, self.prior, self.parameters)

    @property
    def means(self) -> np.ndarray:
        """Each label's expected mean."""
        return self.discriminant.means
