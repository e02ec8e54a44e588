"""The arguments of ``fit``: checked, split, and made ready for the network."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse

from hypclf._inputs.tables import show_some
from hypclf._inputs.texts import Columns, read_features, read_texts
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._model.model import Model
from hypclf._model.prediction import (
    Inputs,
    Runtime,
    count_losses,
    encode_texts,
    warn_of_losses,
)
from hypclf._nn.encoder import Encoder
from hypclf._nn.tokens import TokenTable
from hypclf._parameters import TextParameters
from hypclf._sklearn import num_samples
from hypclf._targets.settle import settle_labels
from hypclf._targets.space import LabelSpace
from hypclf._targets.split import find_units, hold_out, read_groups
from hypclf._targets.targets import ClassSetTargets, Targets
from hypclf._targets.weights import training_weights
from hypclf._warnings import warn

from .batches import Examples
from .callbacks import progress_bar

# Above this, early_stopping="auto" holds rows out, as scikit-learn's boosting does.
_MANY_ROWS = 10_000
# A warm start trains only where this share of the known classes has new rows.
_COVERAGE_TO_TRAIN = 0.9
# The rows of each class that a model is taken to have had, if it has no record of them.
_USUAL_SUPPORT = 10


@dataclass(frozen=True)
class Data:
    """The checked arguments. The training rows are those of X, then ``X_unlabeled``."""

    columns: Columns
    labels: LabelSpace
    phrases: list[str] | None  # each label's description or name
    is_unreadable: np.ndarray  # for each label, whether that says nothing
    train: Examples
    validation: Examples
    positive_weights: np.ndarray  # of each label's positive cases
    groups: np.ndarray | None  # of the training rows
    earlier: Model | None  # the model of a warm start

    @property
    def known(self) -> np.ndarray:
        """Each label's position in the earlier model, or -1."""
        if self.earlier is None:
            return np.full(len(self.labels.classes), -1)
        return self.labels.positions_in(self.earlier.labels)

    @property
    def earlier_support(self) -> np.ndarray:
        """The number of rows that each label had in earlier fits."""
        known, support = self.known, getattr(self.earlier, "support", None)
        return np.where(
            known < 0, 0, _USUAL_SUPPORT if support is None else support[known]
        )

    @property
    def can_train(self) -> bool:
        """Whether training on these rows would keep the earlier model's classes."""
        has_rows = self.train.targets.memberships.sum(axis=0)[self.known >= 0] > 0
        return not len(has_rows) or has_rows.mean() >= _COVERAGE_TO_TRAIN

    def split(self, params: TextParameters, rng: np.random.RandomState) -> Self:
        """Hold rows out, if early stopping or thresholds need some and have none."""
        if len(self.validation) or not self._wants_validation(params):
            return self
        assert params.validation_fraction is not None
        units = find_units(self.train.inputs, self.groups)
        rows = hold_out(self.train.targets, units, params.validation_fraction, rng)
        if not len(rows.held):
            return self
        train, validation = self.train[rows.train], self.train[rows.held]
        return replace(self, train=train, validation=validation, groups=None)

    def _wants_validation(self, params: TextParameters) -> bool:
        if params.validation_fraction is None or not self.can_train:
            return False
        if self.labels.multilabel and isinstance(params.threshold, str):
            return True
        if params.early_stopping == "auto":
            return self.train.targets.is_exact.sum() > _MANY_ROWS
        return bool(params.early_stopping)

    def examples(
        self, encoder: Encoder | None, runtime: Runtime, params: TextParameters
    ) -> tuple[Examples, Examples | None]:
        """Return the training and validation rows, each with weights of mean 1.

        What every epoch needs is done here, once: texts are tokenised, and for a
        frozen encoder they are encoded.
        """
        train, valid = self.train, self.validation
        if len(train) and not train.weights.any():
            raise ValueError(
                "Every row with a weight above zero was held out for validation. Give "
                "more rows a weight, or pass validation_fraction=None."
            )
        if encoder is not None:
            texts = train.inputs + valid.inputs
            if params.n_trainable_layers == 0:
                with progress_bar(params.verbose, desc="encoding", total=1) as bar:
                    inputs, tokens = encode_texts(encoder, texts, runtime, bar.update)
            else:
                inputs = tokens = encoder.tokenizer(texts)
            warn_of_losses(count_losses(tokens), encoder)
            train = replace(train, inputs=inputs[: len(train)])
            valid = replace(valid, inputs=inputs[len(train) :])
        if not valid.weights.any():
            return train.normalised(), None
        return train.normalised(), valid.normalised()


def read_data(
    params: TextParameters,
    hierarchy: LabelHierarchy | None,
    earlier: Model | None,
    X: Any,
    y: Any,
    sample_weight: Any,
    X_val: Any,
    y_val: Any,
    X_unlabeled: Any,
    groups: Any,
) -> Data:
    """Check the arguments of ``fit``, before anything slow is done."""
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together. Pass both, or neither.")
    if X_unlabeled is not None and not params._classes_are_given:
        raise ValueError(
            "X_unlabeled needs to know the classes. Pass classes='leaves' with a "
            "hierarchy, or classes=sorted(set(y))."
        )
    (inputs, unlabelled, val_inputs), columns = _read_inputs(
        params, earlier, X=X, X_unlabeled=X_unlabeled, X_val=X_val
    )
    n_rows, n_unlabelled, n_val = map(num_samples, (inputs, unlabelled, val_inputs))
    labels, targets = settle_labels(
        y,
        n_rows,
        classes=params.classes,
        label_names=params.label_names,
        hierarchy=hierarchy,
        earlier=earlier and earlier.labels,
    )
    row_groups = read_groups(groups, n_rows)
    if n_unlabelled:
        inputs = join(inputs, unlabelled)
        targets = targets.followed_by(labels.encode(None, n_unlabelled))
        if row_groups is not None:
            row_groups = np.append(row_groups, n_rows + np.arange(n_unlabelled))
    val_targets = _read_y_val(labels, y_val, n_val) if n_val else targets[:0]

    all_weights, positive_weights = training_weights(
        labels,
        targets.followed_by(val_targets),
        sample_weight,
        params.class_weight,
        n_unlabelled + n_val,
    )
    weights, val_weights = np.split(all_weights, [len(targets)])
    if n_rows:  # As in scikit-learn, only the ratios of the weights matter.
        weights[n_rows:] = weights[:n_rows].mean()
    validation = Examples(val_inputs, val_targets, val_weights)
    data = Data(
        columns=columns,
        labels=labels,
        phrases=labels.phrases(params.label_descriptions),
        is_unreadable=labels.unreadable(params.label_descriptions),
        train=Examples(inputs, targets, weights),
        validation=validation[np.flatnonzero(val_targets.is_labelled)],
        positive_weights=positive_weights,
        groups=row_groups,
        earlier=earlier,
    )
    _check_every_class_can_be_learned(params, data)
    return data


def _read_y_val(labels: LabelSpace, y_val: Any, n_rows: int) -> Targets:
    """Read the validation labels. A class that training lacks counts as an error."""
    targets = labels.encode(y_val, n_rows, "y_val")
    if isinstance(targets, ClassSetTargets) and not targets.is_possible.any():
        raise ValueError(
            "y_val has only classes that the training rows lack: "
            f"{show_some(targets.impossible_labels)}. The classes are "
            f"{show_some(labels.classes)}. Spell them as in y."
        )
    return targets


def _read_inputs(
    params: TextParameters, earlier: Model | None, **arguments: Any
) -> tuple[list[Inputs], Columns]:
    """Read each table of rows, and check that all have the same columns."""
    if earlier is not None and params._precomputed != (earlier.network.encoder is None):
        raise ValueError(
            "A warm start keeps the fitted encoder, so encoder cannot change to or "
            "from 'precomputed'. Set it back, or pass warm_start=False."
        )
    read = read_features if params._precomputed else read_texts
    parts: list[Inputs] = []
    columns = earlier.columns if earlier else None
    for name, X in arguments.items():
        is_empty = (
            params._classes_are_given and hasattr(X, "__len__") and not num_samples(X)
        )
        if is_empty or (X is None and name != "X"):
            parts.append([])
            continue
        inputs, found = read(X, name)
        if isinstance(inputs, list) and not any(map("".join, inputs)):
            warn(f"Every text in {name} is empty. Check that it is the right column.")
        columns = columns or found
        columns.check(found, name)
        parts.append(inputs)
    columns = columns or Columns(1)
    if params._precomputed:
        no_rows = np.empty((0, columns.count), np.float32)
        parts = [part if num_samples(part) else no_rows for part in parts]
    return parts, columns


def _check_every_class_can_be_learned(params: TextParameters, data: Data) -> None:
    if not params._classes_are_given:
        return
    counts = data.train.targets.memberships.sum(axis=0)
    is_blind = (counts == 0) & (data.known < 0)
    if is_blind.any() and params.head_init == "random":
        raise ValueError(
            "A class with no rows starts from its name, which needs "
            f"head_init='prototypes': {data.labels.show_labels(is_blind.nonzero()[0])}."
        )
    remedy = "Give them rows: encoder='precomputed' cannot read a name."
    if not params._precomputed:
        is_blind &= data.is_unreadable
        remedy = "Give them rows, or describe them in words with label_descriptions."
    if is_blind.any():
        raise ValueError(
            "These classes have neither rows nor a readable name: "
            f"{data.labels.show_labels(np.flatnonzero(is_blind))}. {remedy}"
        )


def join(first: Inputs, second: Inputs) -> Inputs:
    """Return the rows of both."""
    if isinstance(first, TokenTable):
        return first.followed_by(second)
    if isinstance(first, list):
        return first + second
    if scipy.sparse.issparse(first) or scipy.sparse.issparse(second):
        return scipy.sparse.vstack([first, second], format="csr")
    return np.concatenate([first, second])
