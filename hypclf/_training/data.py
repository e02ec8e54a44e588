"""The arguments of ``fit``: checked, split, and made ready for the network."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse

from hypclf._inputs.label_space import LabelSpace, read_targets
from hypclf._inputs.split import hold_out
from hypclf._inputs.targets import Targets
from hypclf._inputs.texts import Columns, read_features, read_texts
from hypclf._inputs.weights import training_weights
from hypclf._model.prediction import (
    Inputs,
    Runtime,
    count_losses,
    encode_texts,
    warn_of_losses,
)
from hypclf._nn.encoder import Encoder
from hypclf._parameters import TextParameters
from hypclf._sklearn import num_samples

from .batches import Examples
from .callbacks import progress_bar

# Above this, early_stopping="auto" holds rows out, as scikit-learn's boosting does.
_MANY_ROWS = 10_000


@dataclass(frozen=True)
class Data:
    """The checked arguments of ``fit``, with the rows of ``X_val`` after those of X."""

    columns: Columns
    labels: LabelSpace
    phrases: list[str] | None  # each label's description or name
    inputs: Inputs
    targets: Targets
    weights: np.ndarray
    positive_weights: np.ndarray  # of each label's positive cases
    groups: Any
    train: np.ndarray
    validation: np.ndarray

    def split(self, params: TextParameters, rng: np.random.RandomState) -> Self:
        """Hold rows out, if early stopping or thresholds need some and have none."""
        tunes = self.labels.multilabel and isinstance(params.threshold, str)
        auto = params.early_stopping == "auto"
        stops = len(self.train) > _MANY_ROWS if auto else params.early_stopping
        share = params.validation_fraction
        if len(self.validation) or share is None or not (tunes or stops):
            return self
        train, validation = hold_out(self.targets, share, self.groups, rng)
        return replace(self, train=train, validation=validation)

    def examples(
        self, encoder: Encoder | None, runtime: Runtime, params: TextParameters
    ) -> tuple[Examples, Examples | None]:
        """Return the training and validation rows, each with weights of mean 1.

        What every epoch needs is done here, once: texts are tokenised, and for a
        frozen encoder they are encoded.
        """
        inputs = self.inputs
        if encoder is not None:
            if params.n_trainable_layers == 0:
                with progress_bar(params.verbose, desc="encoding", total=1) as bar:
                    inputs, tokens = encode_texts(encoder, inputs, runtime, bar.update)
            else:
                inputs = tokens = encoder.tokenizer(inputs)
            warn_of_losses(count_losses(tokens), encoder)

        def part(rows: np.ndarray) -> Examples | None:
            weights = self.weights[rows]
            if not weights.any():
                return None
            own = inputs if len(rows) == len(self.targets) else inputs[rows]
            return Examples(own, self.targets[rows], weights / weights.mean())

        if (train := part(self.train)) is None:
            raise ValueError(
                "Every row with a weight above zero was held out for validation. Give "
                "more rows a weight, or pass validation_fraction=None."
            )
        return train, part(self.validation)


def read_data(
    params: TextParameters,
    X: Any,
    y: Any,
    sample_weight: Any,
    X_val: Any,
    y_val: Any,
    groups: Any,
) -> Data:
    """Check the arguments of ``fit``, before anything slow is done."""
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together. Pass both, or neither.")
    read = read_features if params._precomputed else read_texts
    inputs, columns = read(X)
    labels, targets = read_targets(y, params.label_names, num_samples(inputs))
    n_rows, n_more = len(targets), 0
    if X_val is not None:
        more, more_columns = read(X_val, "X_val")
        columns.check(more_columns, "X_val")
        n_more = num_samples(more)
        inputs = _join(inputs, more)
        targets = targets.followed_by([labels.encode(y_val, n_more)])
    weights, positives = training_weights(
        labels, targets, sample_weight, params.class_weight, n_more
    )
    return Data(
        columns=columns,
        labels=labels,
        phrases=labels.phrases(params.label_descriptions),
        inputs=inputs,
        targets=targets,
        weights=weights,
        positive_weights=positives,
        groups=groups,
        train=np.arange(n_rows),
        validation=n_rows + np.arange(n_more),
    )


def _join(first: Inputs, second: Inputs) -> Inputs:
    if isinstance(first, list):
        return first + second
    if scipy.sparse.issparse(first) or scipy.sparse.issparse(second):
        return scipy.sparse.vstack([first, second], format="csr")
    return np.concatenate([first, second])
