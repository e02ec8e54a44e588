"""Each class's mean, given its rows, its name and its relatives (Eq. 1 to 3).

Every covariance in the model is a multiple of the rows' own, so each dimension poses
the same problem, and one sparse factorisation solves them all.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import splu
from sklearn.preprocessing import normalize

from .statistics import Statistics

# The variances are fitted to a random projection with about this many values in all.
_CELLS_TO_FIT, _FEWEST_DIMENSIONS = 2**15, 16
# Each variance, as a multiple of the rows', is sought within these bounds.
_VARIANCE_BOUNDS = (1e-2, 1e4)
_MADE_UP_CLASSES = 1
# The root's offset is how far all texts lie from where they were expected. There is
# only one, so its variance is not fitted.
_ROOT_VARIANCE = 0.3


@dataclass(frozen=True, eq=False)
class Prior:
    """What is known of the classes before any row."""

    # (n_classes, n_families): 1 if the class is below the node. The last is the root.
    families: sparse.csr_array
    # (0 or 2, n_classes, width): the vector of each class's name, and of its families'.
    names: np.ndarray

    def __len__(self) -> int:
        return self.families.shape[0]

    @classmethod
    def flat(cls, n_classes: int, width: int) -> Self:
        """Return the prior of classes with neither names nor relatives."""
        return cls.build(sparse.csr_array((n_classes, 0)), width)

    @classmethod
    def build(
        cls,
        families: sparse.csr_array,
        width: int,
        class_names: np.ndarray | None = None,
        family_names: np.ndarray | None = None,
    ) -> Self:
        """Combine the tree with the encoder's vectors of the names, zero if unreadable.

        ``families`` has a column for each node that is above some classes, but not all.
        """
        n_classes = families.shape[0]
        families = sparse.csr_array(families, dtype=np.float32)
        with_root = sparse.hstack(
            [families, np.ones((n_classes, 1), np.float32)], "csr"
        )
        if class_names is None or not class_names.any():
            return cls(with_root, np.empty((0, n_classes, width), np.float32))

        # What all names share marks them as short phrases, and says nothing of a class.
        common = class_names[class_names.any(axis=1)].mean(axis=0)
        own = _directions(class_names, common)
        of_families = np.zeros_like(own)
        if families.shape[1]:
            sizes = families.sum(axis=0)
            summaries = families.T @ own / sizes[:, None]
            if family_names is not None:
                # A name counts as far as it is like its members'. A code is not.
                named = _directions(family_names, common)
                trust = np.sum(normalize(summaries) * named, axis=1)[:, None].clip(0)
                summaries = (summaries + trust * named) / (1 + trust)
            # A small family says more of each member than a large one.
            of_families = normalize(families.multiply(sizes**-0.5), "l1") @ summaries
        return cls(with_root, np.stack([own, of_families], dtype=np.float32))


def _directions(names: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return normalize(names - origin) * names.any(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Parameters:
    """How far the means lie from what their names and families predict."""

    name_weights: np.ndarray  # one for each of the prior's tables of names
    family_variance: float  # of a family's offset, as a multiple of the rows' variance
    class_variance: float  # of a class's own offset, likewise
    noise: float  # a row's expected squared distance from its class's mean
    whitens: bool = True  # if not, classes are compared as if that noise were round

    def with_rows_counting(self, share: float) -> Self:
        """Return the parameters under which each row counts as only a share of one."""
        return replace(
            self,
            family_variance=share * self.family_variance,
            class_variance=share * self.class_variance,
        )


# What is assumed until there are rows, for vectors of length 1. It is about what is
# fitted wherever names describe their classes well.
BEFORE_ANY_ROW = Parameters(np.array([0.5, 0.25]), 0.07, 0.35, 0.5)


def predicted_means(
    prior: Prior, parameters: Parameters, columns: slice = slice(None)
) -> np.ndarray:
    """Return what the names predict of each class's mean (Eq. 1)."""
    weights = parameters.name_weights[: len(prior.names)].astype(np.float32)
    return np.tensordot(weights, prior.names[:, :, columns], 1)


def posterior_means(
    statistics: Statistics, prior: Prior, parameters: Parameters
) -> np.ndarray:
    """Return each class's expected mean, (n_classes, width) (Eq. 3)."""
    solve, _ = _factorise(statistics.counts, prior.families, parameters)
    variances = _offset_variances(prior.families, parameters)
    means = np.empty_like(statistics.means)
    # A few columns at a time, as the result may be as large as the head.
    size = 1 + 2**21 // len(means)
    for start in range(0, means.shape[1], size):
        part = slice(start, start + size)
        predicted = predicted_means(prior, parameters, part)
        pulls = solve(statistics.means[:, part] - predicted)
        offsets = variances[:, None] * (prior.families.T @ pulls)
        means[:, part] = (
            predicted + parameters.class_variance * pulls + prior.families @ offsets
        )
    return means


def fit_parameters(statistics: Statistics, prior: Prior) -> Parameters:
    """Return the parameters under which the classes' sample means are likeliest."""
    seen = np.flatnonzero(statistics.counts)
    if len(seen) < 2:
        return _with_noise_of(statistics)
    counts, families = statistics.counts[seen], prior.families[seen]
    # (n_seen, 1 + n_names, n_dimensions): the sample means, and then their predictors.
    tables = _projected([statistics.means, *prior.names], seen)
    noise = _noise(statistics, tables)
    if not noise > 0:  # Every row is the same.
        return BEFORE_ANY_ROW

    usual = np.c_[BEFORE_ANY_ROW.name_weights, np.eye(2)][
        : len(prior.names), : tables.shape[1]
    ]
    usual_products = usual.T @ usual / (BEFORE_ANY_ROW.class_variance * noise)

    def profile(log_variances: np.ndarray) -> tuple[float, Parameters]:
        """Return -2 log likelihood a dimension, with the best weights for the names."""
        family_variance, class_variance = np.exp(log_variances)
        found = Parameters(
            BEFORE_ANY_ROW.name_weights, family_variance, class_variance, noise
        )
        solve, log_determinant = _factorise(counts, families, found)
        solved = solve(tables.reshape(len(seen), -1)).reshape(tables.shape)
        products = np.einsum("kad,kbd->ab", tables, solved) / noise
        # Generalised least squares, with made-up classes that have the usual weights.
        products += _MADE_UP_CLASSES * usual_products
        weights = np.linalg.solve(products[1:, 1:], products[0, 1:])
        misfit = products[0, 0] - weights @ products[0, 1:]
        if not len(weights):
            return log_determinant + misfit, found
        return log_determinant + misfit, replace(found, name_weights=weights)

    start = np.log([BEFORE_ANY_ROW.family_variance, BEFORE_ANY_ROW.class_variance])
    best = minimize(
        lambda log_variances: profile(log_variances)[0],
        start,
        method="L-BFGS-B",
        bounds=[np.log(_VARIANCE_BOUNDS)] * 2,
        options={"eps": 1e-5, "ftol": 1e-6},
    )
    return profile(best.x)[1]


def _with_noise_of(statistics: Statistics) -> Parameters:
    scatter = statistics.scatter
    if not (scatter.total > 0 and scatter.degrees_of_freedom >= 1):
        return BEFORE_ANY_ROW
    return replace(BEFORE_ANY_ROW, noise=scatter.total / scatter.degrees_of_freedom)


def _projected(tables: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Stack some rows of the tables, in fewer dimensions if they have many values."""
    width = tables[0].shape[1]
    n_dimensions = max(_FEWEST_DIMENSIONS, _CELLS_TO_FIT // len(rows))
    if n_dimensions < width:
        shape = width, n_dimensions
        projection = np.random.default_rng(0).standard_normal(shape, np.float32)
        projection /= np.sqrt(n_dimensions)
        tables = [table @ projection for table in tables]
    return np.stack([table[rows] for table in tables], axis=1, dtype=np.float64)


def _noise(statistics: Statistics, tables: np.ndarray) -> float:
    """Estimate a row's squared distance from its mean, with one made-up row.

    That row decides where every class has only one. Then nothing tells a class's offset
    from noise, and the offsets are taken to be as large as what the names explain.
    """
    means = tables[:, 0]
    squared_norm = np.mean(np.square(means).sum(axis=1))
    explained = squared_norm / 4
    if tables.shape[1] > 1:
        explained = np.mean((means * tables[:, 1]).sum(axis=1)) ** 2
    estimate = max(squared_norm - 2 * explained, squared_norm / 4)
    scatter = statistics.scatter
    return float((scatter.total + estimate) / (scatter.degrees_of_freedom + 1))


def _offset_variances(families: sparse.csr_array, parameters: Parameters) -> np.ndarray:
    return np.append(
        np.full(families.shape[1] - 1, parameters.family_variance), _ROOT_VARIANCE
    )


def _factorise(
    counts: np.ndarray, families: sparse.csr_array, parameters: Parameters
) -> tuple[Callable[[np.ndarray], np.ndarray], float]:
    """Return a solver and the log determinant of the means' covariance (Eq. 2).

    By Woodbury's identity, only a matrix of families by families is factorised. A class
    with no rows has a precision of zero, and so drops out.
    """
    precisions = counts / (1 + counts * parameters.class_variance)
    weighted = sparse.csr_array(families.multiply(precisions[:, None]))
    variances = _offset_variances(families, parameters)
    inner = sparse.diags_array(1 / variances) + families.T @ weighted
    factors = splu(sparse.csc_array(inner))

    def solve(values: np.ndarray) -> np.ndarray:
        offsets = factors.solve(weighted.T @ values)
        return precisions[:, None] * values - weighted @ offsets

    of_families = np.log(np.abs(factors.U.diagonal())).sum() + np.log(variances).sum()
    return solve, float(of_families - np.log(precisions[counts > 0]).sum())
