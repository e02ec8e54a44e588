"""A new model before its first step, and the rows that it is to train on."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms
from torch import nn

from hypclf._label_model import unlabelled
from hypclf._label_model.belief import Belief
from hypclf._label_model.discriminant import Discriminant, cross_validate
from hypclf._label_model.several import (
    Coefficients,
    cross_validate_several,
    expected_thresholds,
)
from hypclf._label_model.statistics import Statistics
from hypclf._label_model.vectors import Matrix, Vectors
from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._model.prediction import encode_tokens
from hypclf._nn.heads import Head
from hypclf._nn.network import Network
from hypclf._nn.tokens import TokenTable
from hypclf._parameters import TextParameters
from hypclf._targets.targets import ClassSetTargets, MultiLabelTargets, Targets
from hypclf._warnings import warn

from .batches import Examples
from .callbacks import progress_bar
from .frame import Frame, add_to_layer
from .names import Names
from .self_training import choose_guesses

# Before fine-tuning, the start encodes up to 32 rows of each label. A short training
# gets as few as 10, to make a tenth of the rows that its steps will see, or 256.
_ROWS_PER_LABEL, _SHARE_OF_TRAINING, _FEWEST_ROWS = (10, 32), 0.1, 256
# A row of zeros is a usual value of the features if this share of the rows are.
_USUAL_SHARE_OF_ZEROS = 0.05


class Guide(NamedTuple):
    """What a method may ask about the labels. Nothing is encoded until it does."""

    means: Callable[[], np.ndarray]  # (n_labels, width): where each label's texts lie
    names: Callable[[], np.ndarray | None]  # the encoder's vector of each one's phrase
    targets: Targets
    weights: np.ndarray
    rng: np.random.RandomState

    def coordinates(self) -> np.ndarray:
        """Return the means' directions, in no more dimensions than labels."""
        directions = normalize(self.means())
        if directions.shape[1] <= len(directions):
            return directions
        variances, axes = np.linalg.eigh(np.float64(directions @ directions.T))
        return axes * np.sqrt(variances.clip(min=0))


# From a guide and a head's settings to a head, its loss, and the fields of `Model` that
# say how the labels are related.
BuildMethod = Callable[..., tuple[Head, nn.Module, dict[str, Any]]]


class _Sample(NamedTuple):
    """The rows that place the labels, under the untrained encoder."""

    frame: Frame
    vectors: Vectors
    targets: Targets
    names: np.ndarray | None  # the encoder's vectors of the readable names


class _Start(NamedTuple):
    """The label model, and how it becomes a head."""

    belief: Belief
    coefficients: Coefficients
    held_out: np.ndarray | None  # some rows' probabilities, for multi-label y
    train: Examples  # the rows to train on


def start_model(
    params: TextParameters,
    train: Examples,
    names: Names,
    rule: DecisionRule,
    rng: np.random.RandomState,
    build_method: BuildMethod,
) -> tuple[Model, nn.Module, Examples]:
    """Return the untrained model, its loss, and the rows to train on, if any."""
    data, encoder = names.data, names.encoder
    from_model = params.head_init == "prototypes"
    scaling = "overall" if encoder is None else "rows"
    sample = cache(lambda: _sample(params, train, names, scaling, rng))
    start = cache(lambda: _start(params, train, names, sample(), rng))
    guide = Guide(
        lambda: start().belief.means, names.vectors, train.targets, train.weights, rng
    )
    head, loss, relations = build_method(
        guide,
        n_features=encoder.width if encoder else data.columns.count,
        n_labels=len(data.labels),
        dropout=float(params.dropout),
        scaling=scaling if from_model else "none",
        rejects_zeros=encoder is None and _zeros_are_odd(train.inputs),
        competes=from_model and data.labels.multilabel,
    )
    rule = replace(rule, implied=relations.pop("implied", None))
    support = train.targets.memberships.sum(axis=0).astype(np.int64)
    network = Network(encoder, head).eval()
    model = Model(data.columns, network, rule, support=support, **relations)

    if not from_model:
        if encoder and encoder.normalize:  # The rates suit features of about 1.
            head.spread.fill_(encoder.width**-0.5)
        return model, loss, train if train.targets.is_exact.all() else start().train

    belief, coefficients, held_out, rows = start()
    sample().frame.give_to(head)
    if head.linear is not None:
        log_priors = rows.targets.prior_logits(rows.weights)
        # A weight on a label's positive cases multiplies its odds.
        boosts = np.log(data.positive_weights.clip(min=1e-6))
        _start_head(head, belief.discriminant, coefficients, log_priors, boosts)
    if held_out is not None and isinstance(params.threshold, str):
        rule = rule.retuned(
            expected_thresholds(held_out, micro=params.threshold == "micro")
        )
    return replace(model, rule=rule, statistics=belief.statistics), loss, rows


def _start_head(
    head: Head,
    discriminant: Discriminant,
    coefficients: Coefficients,
    log_priors: np.ndarray,
    boosts: np.ndarray,
) -> None:
    assert head.linear is not None
    biases = coefficients.of_biases * discriminant.biases + boosts
    biases += coefficients.of_log_priors * (log_priors - log_priors.mean())
    head.clear_linear_layer()
    head.start_at_priors(torch.from_numpy(log_priors))
    add_to_layer(
        head.linear, slice(None), coefficients.of_weights * discriminant.weights, biases
    )
    if head.competition is not None:
        head.competition.detach().copy_(torch.tensor(coefficients[3:]))


def _sample(
    params: TextParameters,
    train: Examples,
    names: Names,
    scaling: str,
    rng: np.random.RandomState,
) -> _Sample:
    rows = train[_exact_rows(params, train, rng)]
    matrix, name_vectors = encode(rows, names, params.verbose), names.readable_vectors()
    centre = _centre(matrix, rows.targets.shares, name_vectors)
    if (is_empty := rows.targets.has_no_label).any():
        # A label is told from the rows that have none, as far as those are common.
        share = np.average(train.targets.has_no_label, weights=train.weights)
        empty = Vectors.of(matrix).sums(is_empty[:, None] / is_empty.sum())[0]
        centre += share * (empty - centre)
    frame = Frame.around(centre, matrix, scaling)
    return _Sample(frame, frame.apply(matrix), rows.targets, name_vectors)


def _start(
    params: TextParameters,
    train: Examples,
    names: Names,
    sample: _Sample,
    rng: np.random.RandomState,
) -> _Start:
    """Fit the label model to the untrained encoder's vectors."""
    vectors, shares = sample.vectors, sample.targets.shares
    belief = Belief.fit(
        Statistics.of(vectors, shares), names.prior(vectors.width, sample.names)
    )
    prior, parameters = belief.prior, belief.parameters
    if isinstance(sample.targets, MultiLabelTargets):
        found = cross_validate_several(vectors, sample.targets, prior, parameters)
        return _Start(belief, *found, train)

    if _fine_tunes_on_the_sample(train, names, sample):
        # Whitening would fit those very rows, and leave the encoder little to learn.
        parameters = replace(parameters, whitens=False)
    log_priors = sample.targets.prior_logits(np.ones(len(vectors)))
    parameters, sharpness = cross_validate(
        vectors, shares[:, :-1], prior, parameters, log_priors
    )
    belief = replace(belief, parameters=parameters)
    coefficients = Coefficients(sharpness, sharpness, 1.0, 0.0, 0.0)
    if train.targets.is_exact.all():
        return _Start(belief, coefficients, None, train)

    inexact = train[np.flatnonzero(~train.targets.is_exact & (train.weights > 0))]
    others = sample.frame.apply(encode(inexact, names, params.verbose))
    kept = typical_rows(others, vectors, shares, belief)
    inexact, others = inexact[kept], others[kept]
    rows = train[np.flatnonzero(train.targets.is_exact)]
    if len(inexact):
        belief, log_sizes = with_clusters(belief, others, inexact.targets)
        rows = _with_guesses(rows, inexact, others, belief, log_sizes, rng)
    return _Start(belief, coefficients, None, rows)


def _fine_tunes_on_the_sample(train: Examples, names: Names, sample: _Sample) -> bool:
    """Say whether an encoder's layers will train mostly on the sample's rows."""
    return (
        isinstance(train.inputs, TokenTable)
        and bool(names.encoder and names.encoder.depth)
        and bool(train.targets.is_exact.all())
        and len(sample.vectors) > len(train) / 2
    )


def encode(rows: Examples, names: Names, verbose: int) -> Matrix:
    """Return the rows' vectors. Those of a frozen encoder are there already."""
    if names.encoder is None or not isinstance(rows.inputs, TokenTable):
        return rows.inputs
    with progress_bar(verbose, desc="encoding", total=1) as bar:
        return encode_tokens(names.encoder, rows.inputs, names.runtime, bar.update)


def typical_rows(
    others: Vectors, labelled: Vectors, shares: Matrix, belief: Belief
) -> np.ndarray:
    """Return the positions of the unlabelled rows that are like the labelled ones."""
    if not len(others):
        return np.arange(0)
    means = belief.means
    is_typical = unlabelled.are_typical(
        others, labelled, shares[:, :-1], means, belief.parameters
    )
    if not is_typical.any():
        warn(
            "The rows without a class are unlike the labelled ones, so they were left "
            "out. In a Pipeline, X_unlabeled skips the earlier steps unless you pass "
            "transform_input=['X_unlabeled']."
        )
    return np.flatnonzero(is_typical)


def with_clusters(
    belief: Belief, vectors: Vectors, targets: Targets
) -> tuple[Belief, np.ndarray]:
    """Add rows with no exact label, and give the log of each class's estimated size."""
    assert isinstance(targets, ClassSetTargets)
    classes, log_sizes = unlabelled.add_unlabelled(
        belief.statistics[:-1], belief.prior, belief.parameters, vectors, targets
    )
    statistics = classes.followed_by(belief.statistics[-1:])
    return belief.with_statistics(statistics), log_sizes


def _with_guesses(
    exact: Examples,
    inexact: Examples,
    vectors: Vectors,
    belief: Belief,
    log_sizes: np.ndarray,
    rng: np.random.RandomState,
) -> Examples:
    """Add to the rows with exact labels those of the others that can teach."""
    assert isinstance(inexact.targets, ClassSetTargets)
    guesses = unlabelled.guess(belief.discriminant, log_sizes, vectors, inexact.targets)
    n_exact = exact.targets.memberships.sum(axis=0)
    chosen, targets = choose_guesses(inexact.targets, guesses, n_exact, rng)
    guessed = replace(inexact[chosen], targets=targets)
    if len(guessed) <= len(exact):
        return exact.followed_by(guessed)
    # Such a fit has half the epochs, so the labelled rows go in twice.
    rows = exact.followed_by(exact).followed_by(guessed)
    return replace(rows, is_mostly_guessed=True)


def _exact_rows(
    params: TextParameters, train: Examples, rng: np.random.RandomState
) -> np.ndarray:
    """Return the rows that place the labels: all, unless they are yet to be encoded."""
    rows = np.flatnonzero(train.targets.is_exact & (train.weights > 0))
    if not isinstance(train.inputs, TokenTable):
        return rows
    fewest, n_each = _ROWS_PER_LABEL
    members = train.targets[rows := rng.permutation(rows)].shares.tocsc()
    if not isinstance(params.max_epochs, str):
        n_rows = max(_SHARE_OF_TRAINING * params.max_epochs * len(train), _FEWEST_ROWS)
        n_labels = train.targets.memberships.shape[1]
        n_each = np.clip(round(n_rows / n_labels), fewest, n_each)
    by_label = np.split(members.indices, members.indptr[1:-1])
    return np.sort(rows[np.unique(np.concatenate([own[:n_each] for own in by_label]))])


def _centre(matrix: Matrix, shares: Matrix, names: np.ndarray | None) -> np.ndarray:
    """Return the mean of the labels' means, so that a common one does not lie at it."""
    counts = shares.sum(axis=0)
    weights = shares @ np.divide(1, counts, out=np.zeros(len(counts)), where=counts > 0)
    total = Vectors.of(matrix).sums(weights[:, None])[0]
    n_means = np.count_nonzero(counts)
    if names is not None:
        stand_ins = names[(counts[:-1] == 0) & names.any(axis=1)]
        # Texts share with names only the direction that all of an encoder's vectors
        # have. The more alike the names are, the more of their mean that is.
        likeness = np.linalg.norm(names.sum(axis=0)) / row_norms(names).sum()
        total += likeness * stand_ins.sum(axis=0)
        n_means += len(stand_ins)
    return total / max(n_means, 1)


def _zeros_are_odd(features: Matrix) -> bool:
    return bool(np.mean(row_norms(features) == 0) < _USUAL_SHARE_OF_ZEROS)
