"""Choosing the rows without an exact label that are worth training on.

Those are the rows whose class the label model is sure of, and those whose branch shows
it to be wrong.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from hypclf._targets.targets import ClassSetTargets

# A class is filled up to this many rows with guesses that have this probability.
_ROWS_PER_CLASS, _SURE = 24, 0.5
# A labelled row takes the place of this many of those. From five rows a class, a
# fine-tuned encoder knows better than the guesses.
_GUESSES_PER_ROW = 5


def choose_guesses(
    targets: ClassSetTargets,
    guesses: tuple[np.ndarray, np.ndarray, np.ndarray],
    n_exact: np.ndarray,
    rng: np.random.RandomState,
) -> tuple[np.ndarray, ClassSetTargets]:
    """Return the rows to train on, and their targets, with a class for the sure ones.

    ``guesses`` is from `unlabelled.guess`, and ``n_exact`` counts each class's rows.
    """
    classes, sureness, outside = guesses
    sure = rng.permutation(np.flatnonzero(sureness >= _SURE))
    turns = pd.Series(sure).groupby(classes[sure]).cumcount().to_numpy()
    room = _ROWS_PER_CLASS - _GUESSES_PER_ROW * n_exact
    filling = sure[turns < room[classes[sure]]]
    # A branch teaches most where the model did not expect it.
    unexpected = np.flatnonzero(rng.random_sample(len(outside)) < 2 * outside)

    codes = targets.codes.copy()
    codes[filling] = classes[filling]
    chosen = np.union1d(filling, unexpected)
    return chosen, replace(targets, codes=codes)[chosen]
