"""The arguments of ``fit``: checked, split, and made ready for the network."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
import scipy.sparse

from hypclf._inputs.label_names import unreadable
from hypclf._inputs.label_space import LabelSpace, read_targets
from hypclf._inputs.split import hold_out, read_groups
from hypclf._inputs.targets import Targets
from hypclf._inputs.texts import Columns, read_features, read_texts
from hypclf._inputs.weights import training_weights
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.partial import (
    given_classes,
    read_partial_targets,
    with_earlier_labels,
)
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
    """The checked arguments, with the rows of X, ``X_unlabeled`` and ``X_val``."""

    columns: Columns
    labels: LabelSpace
    phrases: list[str] | None  # each label's description or name
    inputs: Inputs
    targets: Targets
    weights: np.ndarray
    positive_weights: np.ndarray  # of each label's positive cases
    groups: np.ndarray | None
    train: np.ndarray
    validation: np.ndarray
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
        has_rows = self.targets[self.train].memberships.sum(axis=0)[self.known >= 0] > 0
        return not len(has_rows) or has_rows.mean() >= _COVERAGE_TO_TRAIN

    def split(self, params: TextParameters, rng: np.random.RandomState) -> Self:
        """Hold rows out, if early stopping or thresholds need some and have none."""
        rows = self.train[self.targets.is_labelled[self.train]]
        tunes = self.labels.multilabel and isinstance(params.threshold, str)
        auto = params.early_stopping == "auto"
        n_exact = self.targets.is_exact[rows].sum()
        wanted = tunes or (n_exact > _MANY_ROWS if auto else params.early_stopping)
        share = params.validation_fraction
        if (
            len(self.validation)
            or share is None
            or not (wanted and len(rows) and self.can_train)
        ):
            return self
        groups = None if self.groups is None else self.groups[rows]
        held = rows[hold_out(self.targets[rows], share, groups, rng)[1]]
        return replace(self, train=np.setdiff1d(self.train, held), validation=held)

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

        def part(rows: np.ndarray) -> Examples:
            own = inputs if len(rows) == len(self.targets) else inputs[rows]
            weights = self.weights[rows]
            scale = weights.mean() if weights.any() else 1
            return Examples(own, self.targets[rows], weights / scale)

        train, valid = part(self.train), part(self.validation)
        if len(train) and not train.weights.any():
            raise ValueError(
                "Every row with a weight above zero was held out for validation. Give "
                "more rows a weight, or pass validation_fraction=None."
            )
        return train, valid if valid.weights.any() else None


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
    parts, columns = _read_inputs(
        params, earlier, X=X, X_unlabeled=X_unlabeled, X_val=X_val
    )
    n_rows, n_unlabelled, n_val = map(num_samples, parts)
    labels, targets = _read_labels(params, hierarchy, earlier, y, n_rows)
    if n_unlabelled:
        blanks = read_partial_targets(None, n_unlabelled, labels, hierarchy)
        targets = targets.followed_by([blanks])
    if n_val and params._classes_are_given:
        more: Targets = read_partial_targets(
            y_val, n_val, labels, hierarchy, params.label_names, "y_val"
        )
        targets = targets.followed_by([more])
    elif n_val:
        targets = targets.followed_by([labels.encode(y_val, n_val)])
    weights, positives = training_weights(
        labels, targets, sample_weight, params.class_weight, n_unlabelled + n_val
    )
    train, validation = np.split(np.arange(len(targets)), [n_rows + n_unlabelled])
    if n_rows:  # As in scikit-learn, only the ratios of the weights matter.
        weights[n_rows : len(train)] = weights[:n_rows].mean()
    none: Inputs = (
        np.empty((0, columns.count), np.float32) if params._precomputed else []
    )
    data = Data(
        columns=columns,
        labels=labels,
        phrases=labels.phrases(params.label_descriptions),
        inputs=reduce(join, [part for part in parts if num_samples(part)] or [none]),
        targets=targets,
        weights=weights,
        positive_weights=positives,
        groups=read_groups(groups, n_rows),
        train=train,
        validation=validation[targets.is_labelled[validation]],
        earlier=earlier,
    )
    _check_every_class_can_be_learned(params, data)
    return data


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
    return parts, columns or Columns(1)


def _read_labels(
    params: TextParameters,
    hierarchy: LabelHierarchy | None,
    earlier: Model | None,
    y: Any,
    n_rows: int,
) -> tuple[LabelSpace, Targets]:
    targets: Targets
    if params._classes_are_given:
        labels = given_classes(params.classes, params.label_names, hierarchy, y)
        targets = read_partial_targets(y, n_rows, labels, hierarchy, params.label_names)
    else:
        labels, targets = read_targets(
            y, params.label_names, n_rows, some=bool(earlier)
        )
    if earlier is None:
        return labels, targets
    if labels.multilabel != earlier.labels.multilabel:
        raise ValueError(
            "A warm start cannot change between one class a row and several labels a "
            "row. Pass y in the form of the first fit, or warm_start=False."
        )
    if params._classes_are_given:
        return labels, targets
    return with_earlier_labels(labels, targets, earlier.labels, hierarchy)


def _check_every_class_can_be_learned(params: TextParameters, data: Data) -> None:
    if not params._classes_are_given:
        return
    counts = data.targets[data.train].memberships.sum(axis=0)
    is_blind = (counts == 0) & (data.known < 0)
    if is_blind.any() and params.head_init == "random":
        raise ValueError(
            "A class with no rows starts from its name, which needs "
            f"head_init='prototypes': {data.labels.show_labels(is_blind.nonzero()[0])}."
        )
    remedy = "Give them rows: encoder='precomputed' cannot read a name."
    if data.phrases is not None and not params._precomputed:
        is_blind &= unreadable(data.phrases)
    if not params._precomputed:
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
