"""Decide what a fit does, from the table of rows and the head's last training."""

import numpy as np

from hypclf._model.baseline import Baseline
from hypclf._model.model import Model
from hypclf._model.rows import Rows
from hypclf._parameters import TextParameters
from hypclf._targets.targets import ClassSetTargets
from hypclf._warnings import warn

from .arguments import Call
from .context import Mode
from .pseudo_labels import room_for_pseudo_labels

# To train the encoder, half the texts must be at hand for the classes that hold this
# share of the rows.
_SHARE_AT_HAND = 0.9
# And this share of the labels, or this many, must have rows. An encoder that learns
# only a few of many labels forgets how to tell the others apart.
_SHARE_WITH_ROWS, _ENOUGH_WITH_ROWS = 0.25, 100


def choose_mode(
    params: TextParameters,
    call: Call,
    earlier: Model | None,
    baseline: Baseline | None,
    rows: Rows,
) -> Mode:
    """Return the mode. ``baseline`` is the earlier model's, by the present labels."""
    if call.may_remap and not call.splits_a_label and call.lineage.sum(axis=0).all():
        return Mode.REMAP
    otherwise = Mode.TRAIN_HEAD if baseline is None else Mode.CORRECT
    if params._is_frozen:
        return otherwise

    rows = rows[np.flatnonzero(rows.has_weight)]
    if baseline is None:
        can_train = _has_enough_texts(rows, 0) and _covers_enough_labels(
            params, call, rows
        )
        return Mode.FINE_TUNE if can_train else otherwise

    assert earlier is not None
    n_rows = baseline.n_rows + rows.targets.is_labelled.sum()
    n_needed = max(2 * baseline.n_fine_tuned, 1)
    # Format 3's corrections are of vectors, so a new encoder would lose them.
    if n_rows < n_needed or earlier.network.head.exceptions is not None:
        return otherwise
    if _has_enough_texts(rows, baseline.label_counts):
        can_train = _covers_enough_labels(params, call, rows)
        return Mode.FINE_TUNE if can_train else otherwise
    if baseline.n_fine_tuned and earlier.n_labelled_rows < n_needed:
        warn(
            "The rows have doubled since the encoder was trained, but it cannot be "
            "trained again without their texts, so only the head was updated. For the "
            "best accuracy, fit a new model on all the rows with keep_rows='texts'."
        )
    return otherwise


def _has_enough_texts(rows: Rows, n_not_kept: np.ndarray | int) -> bool:
    members = rows.targets.memberships
    counts = members.sum(axis=0) + n_not_kept
    if not counts.any():
        return bool(len(rows) and 2 * rows.has_text.sum() >= len(rows))
    is_at_hand = 2 * (rows.has_text.astype(int) @ members) >= counts
    return bool(counts @ is_at_hand >= _SHARE_AT_HAND * counts.sum())


def _covers_enough_labels(params: TextParameters, call: Call, rows: Rows) -> bool:
    targets = rows.targets[np.flatnonzero(rows.has_text)]
    if params.head_init == "random" or (targets.is_labelled & ~targets.is_exact).any():
        return True  # The other labels are never given, or learn from their branches.
    has_rows = targets.memberships.sum(axis=0) > 0
    if isinstance(targets, ClassSetTargets):
        has_rows |= room_for_pseudo_labels(targets, call.phrases) > 0
    return has_rows.mean() >= _SHARE_WITH_ROWS or has_rows.sum() >= _ENOUGH_WITH_ROWS
