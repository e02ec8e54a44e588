"""The arguments of ``fit``, checked before anything slow is done."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import get_scorer

from hypclf._inputs.descriptions import lists_phrases
from hypclf._inputs.tables import read_header, read_table, show_some
from hypclf._inputs.texts import Columns, read_features, read_texts
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._model.model import Model
from hypclf._model.phrases import Phrases
from hypclf._model.prediction import Inputs
from hypclf._parameters import TextParameters
from hypclf._sklearn import num_samples
from hypclf._targets.fit_labels import FittedLabels, fit_labels
from hypclf._targets.space import LabelSpace
from hypclf._targets.split import read_groups
from hypclf._targets.targets import ClassSetTargets, Targets
from hypclf._targets.weights import check_class_weight, read_sample_weight
from hypclf._training.batches import TrainingSet, concatenate
from hypclf._warnings import warn
from hypclf.serving import text_digests

NO_GROUP = 0


class Keep(Enum):
    """What the model is to keep of each row."""

    NOTHING = auto()
    FOR_UPDATES = auto()  # vectors that do not vote, though a repeat gets its label
    VECTORS = auto()
    TEXTS = auto()

    @property
    def votes(self) -> bool:
        """Whether the rows vote."""
        return self in (Keep.VECTORS, Keep.TEXTS)


@dataclass(frozen=True)
class Call:
    """What one call of ``fit`` gives. The rows are those of X, then ``X_unlabeled``."""

    columns: Columns
    labels: LabelSpace
    # (n_earlier_labels, n_labels): true for what each of the model's labels became.
    lineage: sparse.csr_array
    phrases: Phrases
    lists_phrases: bool
    rows: TrainingSet  # with the user's own weights
    groups: np.ndarray  # a hash of each row's, or NO_GROUP
    indices: np.ndarray
    validation: TrainingSet
    keep: Keep
    may_remap: bool  # whether it has no rows, and changes nothing but the labels

    @property
    def splits_a_label(self) -> bool:
        """Whether any of the model's labels became several."""
        return bool((np.diff(self.lineage.indptr) > 1).any())

    @property
    def splits_a_tag(self) -> bool:
        """Whether a tag became several, of which its rows have judged none."""
        return self.labels.multilabel and self.splits_a_label


def read_call(
    params: TextParameters,
    hierarchy: LabelHierarchy | None,
    earlier: Model | None,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    X_unlabeled: Any = None,
    groups: Any = None,
    crosswalk: Any = None,
) -> Call:
    """Check the arguments against each other, and against the earlier model."""
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together. Pass both, or neither.")
    if crosswalk is not None and earlier is None:
        raise ValueError(
            "crosswalk says what became of a fitted model's labels, so it needs "
            "warm_start=True and a model that is fitted."
        )
    if params.scoring != "loss":
        get_scorer(params.scoring)
    (inputs, unlabelled, val_inputs), columns = _read_inputs(
        params,
        earlier,
        read_header(y) is not None,
        X=X,
        X_unlabeled=X_unlabeled,
        X_val=X_val,
    )
    n_rows, n_unlabelled, n_val = map(num_samples, (inputs, unlabelled, val_inputs))
    labels, targets, lineage = fit_labels(
        y,
        n_rows,
        classes=params.classes,
        label_names=params.label_names,
        hierarchy=hierarchy,
        earlier=None if earlier is None else _fitted_labels(earlier),
        crosswalk=crosswalk,
    )
    weights = read_sample_weight(sample_weight, n_rows)
    check_class_weight(params.class_weight, labels, targets, weights)
    rows = TrainingSet(inputs, targets, weights)
    if n_unlabelled:
        rows = _with_unlabelled(params, labels, rows, unlabelled)
    val_targets = _read_y_val(labels, y_val, n_val) if n_val else targets[:0]
    validation = TrainingSet(val_inputs, val_targets, np.ones(n_val, np.float32))

    drops_labels = lineage.shape[0] > lineage.shape[1]
    call = Call(
        columns=columns,
        labels=labels,
        lineage=lineage,
        phrases=Phrases.of(labels.phrases(params.label_descriptions)),
        lists_phrases=lists_phrases(params.label_descriptions),
        rows=rows,
        groups=np.pad(_group_hashes(groups, n_rows), (0, n_unlabelled)),
        indices=np.append(_indices(X, n_rows), _indices(X_unlabeled, n_unlabelled)),
        validation=validation[np.flatnonzero(val_targets.is_labelled)],
        keep=_read_keep_rows(params),
        may_remap=(crosswalk is not None or drops_labels) and not len(rows) + n_val,
    )
    _check_every_class_can_be_learned(params, call)
    return call


def _fitted_labels(model: Model) -> FittedLabels:
    return FittedLabels(model.labels, model.relations.hierarchy, model.label_counts > 0)


def _read_keep_rows(params: TextParameters) -> Keep:
    if params.keep_rows == "texts" and params._precomputed:
        raise ValueError(
            "keep_rows='texts' needs texts, but with encoder='precomputed' X holds "
            "features. Pass keep_rows='vectors'."
        )
    if params.keep_rows == "auto":
        return Keep.FOR_UPDATES if params.warm_start else Keep.NOTHING
    return Keep.NOTHING if params.keep_rows is None else Keep[params.keep_rows.upper()]


def _with_unlabelled(
    params: TextParameters, labels: LabelSpace, rows: TrainingSet, inputs: Inputs
) -> TrainingSet:
    if labels.multilabel or not params._classes_are_given:
        raise ValueError(
            "X_unlabeled needs one class a row, and to know the classes. Pass "
            "classes='leaves' with a hierarchy, or classes=sorted(set(y))."
        )
    n_more = num_samples(inputs)
    # As in scikit-learn, only the ratios of the weights matter.
    weights = np.full(n_more, rows.weights.mean() if len(rows) else 1, np.float32)
    return TrainingSet(
        concatenate(rows.inputs, inputs),
        rows.targets.concatenate(labels.encode(None, n_more)),
        np.append(rows.weights, weights),
    )


def _group_hashes(groups: Any, n_rows: int) -> np.ndarray:
    """Return a number for each row's group, which is the same in every call."""
    if (codes := read_groups(groups, n_rows)) is None:
        return np.full(n_rows, NO_GROUP, np.uint64)
    _, firsts = np.unique(codes, return_index=True)
    values = read_table(groups, "groups")[0].ravel()[firsts].tolist()
    return text_digests((("group", str(x)) for x in values), ignores_case=False)[codes]


def _indices(X: Any, n_rows: int) -> np.ndarray:
    """Return pandas' index if it is of integers. Any other could hold texts."""
    is_pandas = isinstance(X, pd.Series | pd.DataFrame)
    if is_pandas and pd.api.types.is_integer_dtype(X.index) and not X.index.hasnans:
        return X.index.to_numpy(np.int64)
    return np.arange(n_rows)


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


def _check_every_class_can_be_learned(params: TextParameters, call: Call) -> None:
    if not (params._classes_are_given or call.labels.multilabel):
        return
    if call.labels.multilabel and len(call.rows):
        return  # A label that cannot be learned is never predicted.
    counts = call.rows.targets.memberships.sum(axis=0)
    is_blind = (counts == 0) & (call.lineage.sum(axis=0) == 0)
    if is_blind.any() and params.head_init == "random":
        raise ValueError(
            "A class with no rows starts from its name, which needs "
            f"head_init='prototypes': {call.labels.show_labels(is_blind.nonzero()[0])}."
        )
    remedy = "Give them rows: encoder='precomputed' cannot read a name."
    if not params._precomputed:
        is_blind &= ~call.phrases.has_phrase
        remedy = "Give them rows, or describe them in words with label_descriptions."
    if is_blind.any():
        raise ValueError(
            "These classes have neither rows nor a readable name: "
            f"{call.labels.show_labels(np.flatnonzero(is_blind))}. {remedy}"
        )
