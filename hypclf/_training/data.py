"""The arguments of ``fit``: checked, split, and made ready for the network."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse

from hypclf._inputs.tables import read_header, show_some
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
from hypclf._parameters import TextParameters
from hypclf._sklearn import num_samples
from hypclf._targets.fit_labels import FittedLabels, fit_labels
from hypclf._targets.space import LabelSpace
from hypclf._targets.split import find_units, hold_out, read_groups
from hypclf._targets.targets import ClassSetTargets, Targets
from hypclf._targets.weights import training_weights
from hypclf._warnings import warn

from .batches import Examples, join
from .callbacks import progress_bar
from .editions import carried_support, main_sources

# Above this, early_stopping="auto" holds rows out, as scikit-learn's boosting does.
_MANY_ROWS, _FEW_DISTINCT_ROWS = 10_000, 10
# A warm start fine-tunes the encoder only where the new rows are this share of all that
# the model has had, and this share of the labels has some.
_SHARE_TO_FINE_TUNE, _COVERAGE_TO_FINE_TUNE = 0.45, 0.9
# The rows of each class that a model is taken to have had, if it has no record of them.
_USUAL_SUPPORT = 10
_POSITIVES_TO_TUNE = 10
_COVERAGE_TO_START = 0.25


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
    # (n_earlier_labels, n_labels): true for what each of that model's labels became.
    lineage: sparse.csr_array
    has_crosswalk: bool

    @property
    def earlier_support(self) -> np.ndarray:
        """The number of rows that each of the earlier model's labels has had."""
        return _support(self.earlier)

    @cached_property
    def known(self) -> np.ndarray:
        """For each label, the earlier one that it mostly comes from, or -1."""
        if self.earlier is None:
            return np.full(len(self.labels), -1)
        return main_sources(self.lineage, self.earlier_support)

    @property
    def carried_support(self) -> np.ndarray:
        """The number of rows that each label has had in earlier fits."""
        if self.earlier is None:
            return np.zeros(len(self.labels), np.int64)
        return carried_support(self.lineage, self.earlier_support)

    @property
    def starts_afresh(self) -> bool:
        """Whether there is no earlier model, or one of names that is best made anew.

        Its names may have changed. And only a start learns how common each label is.
        """
        if self.earlier is None:
            return True
        statistics = self.earlier.statistics
        if statistics is None or statistics.counts.any() or self.has_crosswalk:
            return False
        has_rows = self.train.targets.memberships.sum(axis=0) > 0
        is_wide = self.labels.multilabel and has_rows.mean() >= _COVERAGE_TO_START
        return is_wide or not len(self.train)

    def may_fine_tune(self, params: TextParameters) -> bool:
        """Tell whether these rows are enough to train on, with no earlier ones."""
        if self.starts_afresh:
            return True
        if params._precomputed or params.n_trainable_layers == 0:
            return False
        counts, earlier = (
            self.train.targets.memberships.sum(axis=0),
            self.carried_support,
        )
        is_large = counts.sum() >= _SHARE_TO_FINE_TUNE * (counts + earlier).sum()
        return is_large and np.mean(counts > 0) >= _COVERAGE_TO_FINE_TUNE

    def split(self, params: TextParameters, rng: np.random.RandomState) -> Self:
        """Hold rows out, if early stopping or thresholds need some and have none."""
        if len(self.validation) or not self._wants_validation(params):
            return self
        assert params.validation_fraction is not None
        units = find_units(self.train.inputs, self.groups)
        rows = hold_out(self.train.targets, units, params.validation_fraction, rng)
        # Where X takes only a few values, training needs each, and a few say nothing.
        n_distinct = len(np.unique(units[rows.held]))
        is_repeats = (
            self.groups is None and n_distinct < _FEW_DISTINCT_ROWS < len(rows.held) / 2
        )
        if is_repeats or not len(rows.held):
            return self
        train, validation = self.train[rows.train], self.train[rows.held]
        return replace(self, train=train, validation=validation, groups=None)

    def _wants_validation(self, params: TextParameters) -> bool:
        if params.validation_fraction is None or not self.may_fine_tune(params):
            return False
        if self.labels.multilabel and isinstance(params.threshold, str):
            share = params.validation_fraction
            if isinstance(share, Integral):
                share /= max(len(self.train), 1)
            has_own = params.head_init == "prototypes"  # thresholds, from its start
            if not (has_own and has_few_positives(self.train.targets, share)):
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
            inputs: Any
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
    crosswalk: Any,
) -> Data:
    """Check the arguments of ``fit``, before anything slow is done."""
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together. Pass both, or neither.")
    if crosswalk is not None and earlier is None:
        raise ValueError(
            "crosswalk says what became of a fitted model's labels, so it needs "
            "warm_start=True and a model that is fitted."
        )
    (inputs, unlabelled, val_inputs), columns = _read_inputs(
        params,
        earlier,
        read_header(y) is not None,
        X=X,
        X_unlabeled=X_unlabeled,
        X_val=X_val,
    )
    n_rows, n_unlabelled, n_val = map(num_samples, (inputs, unlabelled, val_inputs))
    settings = {
        "classes": params.classes,
        "label_names": params.label_names,
        "hierarchy": hierarchy,
    }
    fitted = None
    if earlier is not None:
        fitted = FittedLabels(earlier.labels, earlier.hierarchy, _support(earlier) > 0)
    labels, targets, lineage = fit_labels(
        y, n_rows, earlier=fitted, crosswalk=crosswalk, **settings
    )
    row_groups = read_groups(groups, n_rows)
    if n_unlabelled and (labels.multilabel or not params._classes_are_given):
        raise ValueError(
            "X_unlabeled needs one class a row, and to know the classes. Pass "
            "classes='leaves' with a hierarchy, or classes=sorted(set(y))."
        )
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
        lineage=lineage,
        has_crosswalk=crosswalk is not None,
    )
    _check_every_class_can_be_learned(params, data)
    return data


def has_few_positives(targets: Targets, share: float = 1.0) -> bool:
    """Tell whether this share of the rows is too few to tune each threshold on."""
    return bool(share * np.median(targets.memberships.sum(axis=0)) < _POSITIVES_TO_TUNE)


def _support(model: Model | None) -> np.ndarray:
    if model is None:
        return np.zeros(0, np.int64)
    if model.support is None:
        return np.full(len(model.labels), _USUAL_SUPPORT)
    return model.support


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
    params: TextParameters, earlier: Model | None, y_has_header: bool, **arguments: Any
) -> tuple[list[Inputs], Columns]:
    """Read each table of rows, and check that all have the same columns."""
    if earlier is not None and params._precomputed != (earlier.network.encoder is None):
        raise ValueError(
            "A warm start keeps the fitted encoder, so encoder cannot change to or "
            "from 'precomputed'. Set it back, or pass warm_start=False."
        )
    read = read_features if params._precomputed else read_texts
    parts: list[Inputs] = []
    columns = None if earlier is None or earlier.takes_any_columns else earlier.columns
    for name, X in arguments.items():
        may_be_empty = params._classes_are_given or earlier is not None or y_has_header
        is_empty = may_be_empty and hasattr(X, "__len__") and not num_samples(X)
        if is_empty or (X is None and name != "X"):
            parts.append([])
            continue
        inputs, found = read(X, name)
        if isinstance(inputs, list) and not any(map("".join, inputs)):
            warn(f"Every text in {name} is empty. Check that it is the right column.")
        columns = columns or found
        columns.check(found, name)
        parts.append(inputs)
    if columns is None:  # There are no rows, but an empty table still has a header.
        header = read_header(arguments["X"])
        columns = (
            Columns(len(header), np.array(header, object)) if header else Columns(1)
        )
    if params._precomputed:
        no_rows = np.empty((0, columns.count), np.float32)
        parts = [part if num_samples(part) else no_rows for part in parts]
    return parts, columns


def _check_every_class_can_be_learned(params: TextParameters, data: Data) -> None:
    if not (params._classes_are_given or data.labels.multilabel):
        return
    if data.labels.multilabel and len(data.train):
        return  # A label that cannot be learned is never predicted.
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
