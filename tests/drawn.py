"""Vectors around known centres, on which learning can be measured in a second."""

import numpy as np
import pandas as pd

WIDTH = 32
CENTRES = np.random.default_rng(0).normal(size=(12, WIDTH))
NAMES = np.array(list("abcdefghijkl"), dtype=object)


def classes(n_each, seed, noise=1.8, names=NAMES):
    """Return rows of one class each."""
    codes = np.tile(np.flatnonzero(np.isin(NAMES, list(names))), n_each)
    spread = noise * np.random.default_rng(seed).normal(size=(len(codes), WIDTH))
    return CENTRES[codes] + spread, NAMES[codes]


def tags(n_rows, seed, noise=1.0):
    """Return rows with one or two labels, as the sum of those labels' centres."""
    rng = np.random.default_rng(seed)
    flags = np.eye(12, dtype=int)[rng.integers(0, 12, (n_rows, 2))]
    flags = flags[:, 0] | flags[:, 1] * (rng.random((n_rows, 1)) < 0.5)
    X = flags @ CENTRES + noise * rng.normal(size=(n_rows, WIDTH))
    return X, pd.DataFrame(flags, columns=NAMES)
