"""Going on from a fitted model: new rows, new labels, and a new edition of them.

The encoder stays as it is here, and only the head's linear layer changes. First it
moves as the label model's discriminant does when the new rows join the statistics. Then
it is fitted to those rows themselves, beside draws that stand for the earlier ones.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.special import softmax
from torch import nn

from hypclf._label_model.belief import Belief
from hypclf._label_model.statistics import Statistics
from hypclf._label_model.vectors import Vectors
from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._nn.network import Network
from hypclf._parameters import TextParameters

from . import editions
from .batches import Examples
from .exceptions import keep_corrections, wrong_cells
from .frame import Frame
from .names import Names
from .placing import place_labels, trained_sharpness
from .recall import recall
from .rehearsal import MAX_LABELS, Correction, Lesson, Memory
from .start import BuildMethod, Guide, encode, typical_rows, with_clusters

# A label is corrected if the new rows' errors on it add up to this much probability.
_LEAST_ERROR = 0.02
# Rows are taken for a list of mistakes, and not for a fair sample, if the model
# expected to get less than this share as many of them wrong.
_FAIR_SAMPLE = 0.6
# A row's features are far from independent, so its label says less than the logits take
# it to. The earlier weights count this many times as much, to make up for that.
_STIFFNESS = 5.0


class Update(NamedTuple):
    """A model that has taken in the new rows, or is about to be fine-tuned on them."""

    model: Model
    loss: nn.Module
    train: Examples  # the rows to fine-tune on, if any
    # The statistics of the earlier rows, and of the new, under the earlier encoder.
    before: tuple[Statistics, Statistics]


def update_model(
    params: TextParameters,
    train: Examples,
    names: Names,
    rule: DecisionRule,
    rng: np.random.RandomState,
    build_method: BuildMethod,
) -> Update:
    """Return the earlier model with the new labels, corrected by the new rows."""
    data = names.data
    assert data.earlier is not None
    train = train[np.flatnonzero(train.weights > 0)].normalised()
    matrix = encode(train, names, params.verbose)
    earlier, remembered = recall(data.earlier, data.earlier_support, matrix)
    vectors = Frame.of(earlier.network.head).apply(matrix)
    prior = names.prior(vectors.width, names.readable_vectors())
    before = editions.carry_statistics(remembered, data.lineage, prior)
    exact = np.flatnonzero(train.targets.is_exact)

    def rough_means() -> np.ndarray:
        added = Statistics.of(vectors, train.shares)
        return before.with_statistics(before.statistics + added).means

    guide = Guide(rough_means, names.vectors, train.targets, train.weights, rng)
    model, loss = _inherit(params, earlier, names, rule, guide, build_method)
    memory = Memory(model, before, np.random.default_rng(rng.randint(2**31)))
    carried = np.flatnonzero(data.known >= 0)
    sharpness = trained_sharpness(memory, carried)
    old_belief = editions.earlier_belief(remembered, data.lineage, before)
    old_memory = Memory(earlier, old_belief, memory.rng)
    editions.carry_head(old_memory, memory, data.lineage, data.known, sharpness)

    was_wrong = wrong_cells(memory, vectors[exact], train.targets[exact])
    fairness, is_mistake = _fairness(memory, vectors, train, data.known >= 0)
    fine_tunes = data.may_fine_tune(params) and fairness >= _FAIR_SAMPLE
    evidence = np.where(is_mistake, fairness, 1)
    after, added = _with_new_rows(before, vectors, train, evidence)

    if len(train):
        _follow_statistics(memory, after, sharpness, carried)
    memory = replace(memory, belief=after)
    if len(carried):
        place_labels(memory, np.flatnonzero(data.known < 0), carried, sharpness)
    if fine_tunes:
        rows = _standing_for_all(train, model)
    else:
        rows = train[:0]
        _correct(memory, vectors, train, sharpness)
        old_head = earlier.network.head
        keep_corrections(
            memory,
            old_head,
            data.lineage,
            vectors[exact],
            train.targets[exact],
            was_wrong,
        )
    if data.earlier.statistics is not None or len(train):  # Stand-ins need rows.
        model = replace(model, statistics=after.statistics)
    return Update(model, loss, rows, (before.statistics, added))


def _follow_statistics(
    memory: Memory, after: Belief, sharpness: float, carried: np.ndarray
) -> None:
    """Move each class's logit as its discriminant moves with the new rows."""
    before = memory.belief
    old, new = before.discriminant, after.discriminant
    weights = sharpness * (new.weights - old.weights)
    biases = sharpness * (new.biases - old.biases)

    # What training added to the discriminant came from the earlier rows, and fades.
    gained = (after.statistics.counts - before.statistics.counts)[:-1]
    if (merges := memory.model.network.head.merges) is not None:
        gained[merges.labels.cpu().numpy()] = 0  # These weights are of one part alone.
    fading = (gained / after.masses[:-1])[carried].astype(np.float32)
    own_weights, own_biases = memory.linear_layer()
    extra_weights = (own_weights - sharpness * old.weights)[carried]
    extra_biases = (own_biases - sharpness * old.biases - np.log(before.masses[:-1]))[
        carried
    ]
    weights[carried] -= fading[:, None] * (extra_weights - extra_weights.mean(axis=0))
    biases[carried] -= fading * (extra_biases - extra_biases.mean())
    memory.add(slice(None), weights, biases)


def _with_new_rows(
    before: Belief, vectors: Vectors, train: Examples, evidence: np.ndarray
) -> tuple[Belief, Statistics]:
    """Return the belief with the new rows, and the statistics of the exact ones."""
    exact, inexact = (np.flatnonzero(train.targets.is_exact == flag) for flag in (1, 0))
    shares = train.targets[exact].shares
    added = Statistics.of(
        vectors[exact], sparse.csr_array(shares.multiply(evidence[exact, None]))
    )
    if not len(train):
        return before, added
    after = Belief.fit(before.statistics + added, before.prior)
    inexact = inexact[typical_rows(vectors[inexact], vectors[exact], shares, after)]
    if len(inexact):
        after, _ = with_clusters(after, vectors[inexact], train.targets[inexact])
    return after, added


def _inherit(
    params: TextParameters,
    earlier: Model,
    names: Names,
    rule: DecisionRule,
    guide: Guide,
    build_method: BuildMethod,
) -> tuple[Model, nn.Module]:
    """Build a model in which each label has the weights of its main source."""
    data, old_head = names.data, earlier.network.head
    head, loss, relations = build_method(
        guide,
        n_features=len(old_head.center),
        n_labels=len(data.labels),
        dropout=float(params.dropout),
        scaling=old_head.scaling,
        rejects_zeros=old_head.rejects_zeros,
        competes=old_head.competition is not None,
    )
    head.inherit(old_head, torch.from_numpy(data.known))
    rule = replace(rule, implied=relations.pop("implied", None))
    counts = data.train.targets.memberships.sum(axis=0).astype(np.int64)
    model = Model(
        data.columns,
        Network(names.encoder, head.to(names.runtime.device)).eval(),
        rule,
        support=data.carried_support + counts,
        history=earlier.history,
        best_epoch=earlier.best_epoch,
        **relations,
    )
    return model, loss


def _fairness(
    memory: Memory, vectors: Vectors, train: Examples, is_carried: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the share of the head's mistakes that it expected, and mark those rows.

    Near 1 the rows are a fair sample. Much lower, they were picked for being mistakes.
    """
    is_mistake = np.zeros(len(train), dtype=bool)
    if memory.model.labels.multilabel:
        return 1.0, is_mistake
    codes = train.targets.y
    rows = np.flatnonzero((codes >= 0) & is_carried[codes])
    n_expected = 0.0
    for part in memory.chunks(len(rows)):
        logits = memory.logits(vectors[rows[part]].to_array())
        proba = softmax(np.where(is_carried, logits, -np.inf), axis=1)
        is_mistake[rows[part]] = proba.argmax(axis=1) != codes[rows[part]]
        n_expected += np.sum(1 - proba.max(axis=1))
    n_mistakes, n_right = is_mistake.sum(), len(rows) - is_mistake.sum()
    # As odds, since a weak model gets most rows wrong in any sample.
    odds = (n_expected + 1) / (len(rows) - n_expected + 1)
    return min(odds * (n_right + 1) / (n_mistakes + 1), 1.0), is_mistake


def _standing_for_all(train: Examples, model: Model) -> Examples:
    """Weigh each class's new rows as all that it has had, so that its share stays."""
    assert model.support is not None
    train = train[np.flatnonzero(train.targets.is_labelled)]
    if model.labels.multilabel:
        return train
    members = train.targets.memberships
    per_row = model.support / members.sum(axis=0).clip(min=1)
    factors = np.where(train.targets.is_exact, members @ per_row, 1)
    return replace(
        train, weights=(train.weights * factors).astype(np.float32)
    ).normalised()


def _correct(
    memory: Memory,
    vectors: Vectors,
    train: Examples,
    sharpness: float,
) -> None:
    """Fit the labels that the new rows disagree with to those rows (Eq. 7)."""
    rows = np.flatnonzero(train.targets.is_labelled)
    vectors, train = vectors[rows], train[rows]

    excess = _log_excess(memory, train)

    def new_lessons() -> Iterator[Lesson]:
        for part in memory.chunks(len(train)):
            own = vectors[part].to_array()
            logits = memory.logits(own)
            yield Lesson(own, logits, train.targets[part].wanted_proba(logits), excess)

    errors = np.zeros(len(memory.model.labels))
    for _, logits, wanted, _ in new_lessons():
        errors += np.nansum(np.abs(wanted - memory.proba(logits)), axis=0)
    labels = np.sort(
        np.argsort(-errors)[: min(MAX_LABELS, np.sum(errors > _LEAST_ERROR))]
    )
    if not len(labels):
        return
    groups, draw_weights = memory.sources(labels)

    def old_lessons() -> Iterator[Lesson]:
        for drawn in memory.draws(groups):
            logits = memory.logits(drawn)
            yield Lesson(drawn, logits, memory.proba(logits))

    # A label's weights are as sure as the mean of its rows is.
    variance = sharpness**2 * memory.belief.parameters.noise / vectors.width
    precisions = _STIFFNESS * memory.belief.masses[labels] / variance
    lessons = chain(new_lessons(), old_lessons())
    correction = Correction(memory, labels, lessons, precisions, vectors)
    correction.apply(np.append(train.weights, draw_weights))


def _log_excess(memory: Memory, train: Examples) -> np.ndarray | float:
    """Say how far the new rows favour each class. They are seldom a random sample."""
    if memory.model.labels.multilabel:
        return 0.0
    counts = train.weights @ train.targets.memberships
    earlier = (memory.belief.masses[:-1] - train.shares.sum(axis=0)[:-1]).clip(min=1)
    # Made-up rows in the earlier shares keep a few new ones from meaning much.
    return np.log1p(counts / (earlier / earlier.mean())).astype(np.float32)
