"""A new head before its first step, from the label model of its training rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from sklearn.utils.extmath import row_norms

from hypclf._label_model.discriminant import cross_validate
from hypclf._label_model.folds import Fold
from hypclf._label_model.linear import Linear
from hypclf._label_model.model import LabelModel
from hypclf._label_model.multilabel import Coefficients, cross_validate_multilabel
from hypclf._label_model.statistics import Statistics
from hypclf._label_model.vectors import Matrix, Vectors
from hypclf._model.prediction import encode_tokens
from hypclf._nn.heads import Head
from hypclf._nn.tokens import TokenTable
from hypclf._targets.targets import MultiLabelTargets
from hypclf._training.batches import TrainingSet
from hypclf._training.callbacks import progress_bar

from .context import FitContext
from .pseudo_labels import with_inexact_rows
from .scaler import Scaler, write_layer

# Before fine-tuning, the start encodes up to 32 rows of each label. A short training
# gets as few as 10, to make a tenth of the rows that its steps will see, or 256.
_ROWS_PER_LABEL, _SHARE_OF_TRAINING, _FEWEST_ROWS = (10, 32), 0.1, 256


class Start(NamedTuple):
    """The label model under the encoder as it is, and how it becomes a head."""

    scaler: Scaler
    label_model: LabelModel
    statistics: Statistics  # the label model's, with a group for rows with no label
    coefficients: Coefficients
    folds: list[Fold]  # by position among the training rows that were given
    train: TrainingSet  # the rows to train on, with any pseudo-labels
    log_priors: np.ndarray

    def write_to(self, head: Head, positive_weights: np.ndarray) -> None:
        """Give a head this scaling, and these logits (docs/label_model.md, Eq. 5)."""
        self.scaler.give_to(head)
        if head.linear is None:
            return
        discriminant, coefficients = self.label_model.discriminant, self.coefficients
        log_priors = self.log_priors
        biases = (
            coefficients.of_biases * discriminant.biases
            + coefficients.of_log_priors * (log_priors - log_priors.mean())
            # A weight on a label's positive cases multiplies its odds.
            + np.log(positive_weights.clip(min=1e-6))
        )
        weights = coefficients.of_weights * discriminant.weights
        write_layer(head.linear, Linear(weights, biases), temperature=1)
        head.start_at_priors(torch.from_numpy(log_priors))
        if head.competition is not None:
            values = torch.tensor([coefficients.strength, coefficients.offset])
            head.competition.detach().copy_(values)


def find_start(
    context: FitContext,
    train: TrainingSet,
    is_memorised: np.ndarray,
    rng: np.random.RandomState,
) -> Start:
    """Fit the label model to the rows, or before fine-tuning to a sample of them.

    ``is_memorised`` marks the rows that the encoder has trained on, and so would pass
    too easily if they were held out.
    """
    sampled = _sample(context, train, rng)
    sample = train[sampled]
    matrix = _vectors(context, sample)
    scaler = Scaler.around(
        _centre(matrix, sample, train, context.phrases.label_vectors()),
        matrix,
        "overall" if context.encoder is None else "rows",
    )
    vectors = scaler.transform(matrix)
    statistics = Statistics.of(vectors, sample.shares)
    model = LabelModel.fit(statistics.of_labels, context.prior())

    if isinstance(sample.targets, MultiLabelTargets):
        coefficients, folds = cross_validate_multilabel(
            vectors,
            sample.targets,
            sample.counts,
            model.prior,
            model.parameters,
            ~is_memorised[sampled],
        )
    else:
        # Whitening would fit those very rows, and leave the encoder little to learn.
        whitens = not _fine_tunes_on_the_sample(context, train, len(sample))
        parameters, scale, folds = cross_validate(
            vectors,
            sample.label_shares,
            model.prior,
            replace(model.parameters, whitens=whitens),
            sample.targets.prior_logits(sample.counts),
            ~is_memorised[sampled],
        )
        model = replace(model, parameters=parameters)
        coefficients = Coefficients(scale, scale, 1.0, 0.0, 0.0)
    folds = [Fold(sampled[fold.rows], fold.logits) for fold in folds]

    log_sizes = None
    if not train.targets.is_exact.all():
        inexact = train[np.flatnonzero(~train.targets.is_exact)]
        others = scaler.transform(_vectors(context, inexact))
        model, train, log_sizes = with_inexact_rows(
            model, train, others, vectors, sample, context.phrases, rng
        )
        statistics = statistics.with_labels(model.statistics)
    log_priors = train.targets.prior_logits(train.weights)
    if log_sizes is not None and not len(train):  # Only the clusters can say.
        log_priors = log_sizes
    return Start(scaler, model, statistics, coefficients, folds, train, log_priors)


def _fine_tunes_on_the_sample(
    context: FitContext, train: TrainingSet, n_sampled: int
) -> bool:
    """Say whether an encoder's layers will train mostly on the sample's rows."""
    return (
        isinstance(train.inputs, TokenTable)
        and bool(context.encoder and context.encoder.depth)
        and bool(train.targets.is_exact.all())
        and n_sampled > len(train) / 2
    )


def _vectors(context: FitContext, rows: TrainingSet) -> Matrix:
    """Return the rows' vectors. Those of a frozen encoder are there already."""
    if context.encoder is None or not isinstance(rows.inputs, TokenTable):
        return rows.inputs
    with progress_bar(context.params.verbose, desc="encoding", total=1) as bar:
        return encode_tokens(context.encoder, rows.inputs, context.runtime, bar.update)


def _sample(
    context: FitContext, train: TrainingSet, rng: np.random.RandomState
) -> np.ndarray:
    """Return the rows that place the labels: all, unless they are yet to be encoded."""
    rows = np.flatnonzero(train.targets.is_exact & (train.weights > 0))
    if not isinstance(train.inputs, TokenTable):
        return rows
    fewest, n_each = _ROWS_PER_LABEL
    members = train.targets[rows := rng.permutation(rows)].shares.tocsc()
    if not isinstance(max_epochs := context.params.max_epochs, str):
        n_rows = max(_SHARE_OF_TRAINING * max_epochs * len(train), _FEWEST_ROWS)
        n_each = np.clip(round(n_rows / len(context.labels)), fewest, n_each)
    by_label = np.split(members.indices, members.indptr[1:-1])
    return np.sort(rows[np.unique(np.concatenate([own[:n_each] for own in by_label]))])


def _centre(
    matrix: Matrix, sample: TrainingSet, train: TrainingSet, names: np.ndarray | None
) -> np.ndarray:
    """Return the mean of the labels' means, so that a common one does not lie at it."""
    vectors, shares = Vectors.of(matrix), sample.shares
    counts = shares.sum(axis=0)
    weights = shares @ np.divide(1, counts, out=np.zeros(len(counts)), where=counts > 0)
    total, n_means = vectors.sums(weights[:, None])[0], np.count_nonzero(counts)
    if names is not None:
        lacks_rows = sample.label_shares.sum(axis=0) == 0
        in_their_place = names[lacks_rows & names.any(axis=1)]
        # Texts share with names only the direction that all of an encoder's vectors
        # have. The more alike the names are, the more of their mean that is.
        likeness = np.linalg.norm(names.sum(axis=0)) / row_norms(names).sum()
        total += likeness * in_their_place.sum(axis=0)
        n_means += len(in_their_place)
    centre = total / max(n_means, 1)

    if (is_empty := sample.targets.has_no_label).any():
        # A label is told from the rows that have none, as far as those are common.
        share = np.average(train.targets.has_no_label, weights=train.weights)
        centre += share * (vectors.sums(is_empty[:, None] / is_empty.sum())[0] - centre)
    return centre
