"""The rows that a classifier is given: checked, split, and turned into a table."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.validation import validate_data

from hypclf._inputs.texts import check_same_columns, check_texts
from hypclf._training.batches import Examples, Table
from hypclf._training.inference import Vectorizer

# A list of texts, or a float32 matrix of precomputed features.
Inputs = Any


@dataclass(frozen=True)
class Rows:
    """The checked arguments of ``fit``, with the rows of ``X_val`` after those of X."""

    inputs: Inputs
    targets: np.ndarray
    weights: np.ndarray
    positive_weights: np.ndarray
    train: np.ndarray
    validation: np.ndarray

    def examples(self, table: Table) -> tuple[Examples, Examples | None]:
        """Return the training and validation examples, each with weights of mean 1."""

        def part(rows: np.ndarray) -> Examples | None:
            weights = self.weights[rows]
            if not weights.any():
                return None
            return Examples(table, rows, self.targets[rows], weights / weights.mean())

        train = part(self.train)
        if train is None:
            raise ValueError(
                "Every row with a weight above zero was held out for validation. Give "
                "more rows a weight, or pass validation_fraction=None."
            )
        return train, part(self.validation)


def read_inputs(
    estimator: Any, X: Any, *, precomputed: bool, reset: bool, name: str = "X"
) -> Inputs:
    """Check X, and record its columns on the estimator or compare them with those."""
    if precomputed:
        return validate_data(
            estimator, X, reset=reset, accept_sparse="csr", dtype=np.float32
        )
    texts = check_texts(X, name=name)
    if reset:
        estimator.n_features_in_ = texts.n_columns
        if texts.columns is not None:
            estimator.feature_names_in_ = np.array(texts.columns, dtype=object)
    else:
        columns = getattr(estimator, "feature_names_in_", None)
        check_same_columns(texts, columns, estimator.n_features_in_, name=name)
    if texts.second is None:
        return texts.first
    return list(zip(texts.first, texts.second, strict=True))


def join(first: Inputs, second: Inputs) -> Inputs:
    """Return the rows of both."""
    if isinstance(first, list):
        return first + second
    if scipy.sparse.issparse(first) or scipy.sparse.issparse(second):
        return scipy.sparse.vstack([first, second], format="csr")
    return np.concatenate([first, second])


def tabulate(
    texts: Inputs, vectorizer: Vectorizer | None, *, frozen: bool, verbose: int
) -> Table:
    """Do once what every epoch needs: tokenise the texts, and encode them if frozen."""
    if vectorizer is None:
        return texts
    table: Table
    if frozen:
        table, n_truncated = vectorizer(texts, verbose)
    else:
        table = tokens = vectorizer.encoder.tokenizer(texts)
        n_truncated = int(tokens.truncated.sum())
    warn_of_truncation(n_truncated, len(texts), vectorizer)
    return table


def warn_of_truncation(n_truncated: int, n_texts: int, vectorizer: Vectorizer) -> None:
    """Give one warning that counts the texts that were cut short, if any were."""
    if n_truncated:
        warnings.warn(
            f"{n_truncated} of {n_texts} texts were truncated to "
            f"{vectorizer.encoder.tokenizer.max_length} tokens, which is max_length or "
            "the encoder's own limit, whichever is lower.",
            UserWarning,
            stacklevel=2,
        )
