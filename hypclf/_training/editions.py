"""Carry a head and its statistics over to a new edition of the labels."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from scipy.special import logsumexp
from sklearn.preprocessing import normalize

from hypclf._label_model.belief import Belief
from hypclf._label_model.discriminant import Discriminant
from hypclf._label_model.posterior import Prior, fit_parameters, predicted_means
from hypclf._label_model.statistics import Statistics
from hypclf._nn.heads import Head
from hypclf._nn.merges import Merges

from .frame import add_to_layer, read_layer
from .rehearsal import Memory

# A split is balanced on this many draws of the label that is split.
_DRAWS_PER_WHOLE = 32

# Weights in a head's frame, (n, width), and biases, (n,).
Linear = tuple[np.ndarray, np.ndarray]


def main_sources(lineage: sparse.csr_array, support: np.ndarray) -> np.ndarray:
    """Return the earlier label that gives each label most of its rows, or -1."""
    rows = sparse.csc_array(_shares(lineage).multiply(1 + support[:, None]))
    return np.where(np.diff(rows.indptr) > 0, rows.argmax(axis=0), -1)


def carried_support(lineage: sparse.csr_array, support: np.ndarray) -> np.ndarray:
    """Share out the number of rows that each earlier label was trained on."""
    return np.ceil(support @ _shares(lineage)).astype(np.int64)


def carry_statistics(
    statistics: Statistics, lineage: sparse.csr_array, prior: Prior
) -> Belief:
    """Return what the earlier rows say of the new labels."""
    shares = _shares(lineage)
    carried = statistics.regrouped(_with_unlabelled_group(shares))
    n_parts = np.diff(lineage.indptr)
    if not (n_parts > 1).any():
        return Belief.fit(carried, prior)

    # The parts of a label would look identical, so only one of them is a witness.
    firsts = lineage.indices[lineage.indptr[:-1][n_parts > 0]]
    witnesses = replace(carried[:-1], counts=np.zeros(lineage.shape[1]))
    witnesses.counts[firsts] = carried.counts[firsts]
    parameters = fit_parameters(witnesses, prior)

    # A part lies as far from its whole as its name does from those of all the parts.
    parts = np.unique(lineage[np.flatnonzero(n_parts > 1)].indices)
    predicted = predicted_means(prior, parameters)
    of_wholes = normalize(shares.T, "l1")[parts] @ (shares @ predicted)
    carried.means[parts] += predicted[parts] - of_wholes
    # The whole's rows, however many, do not say where a part lies within it.
    is_whole = (lineage.T @ (n_parts == 1))[parts]
    limits = np.where(is_whole, np.inf, parameters.prior_worth)
    carried.counts[parts] = np.minimum(carried.counts[parts], limits)
    return Belief(carried, prior, parameters)


def earlier_belief(
    statistics: Statistics, lineage: sparse.csr_array, carried: Belief
) -> Belief:
    """Return the belief about the earlier labels, named as what they became."""
    flat = Prior.flat(lineage.shape[0], statistics.scatter.width)
    names = [_shares(lineage) @ table for table in carried.prior.names]
    prior = replace(flat, names=np.stack(names)) if names else flat
    return Belief(statistics, prior, carried.parameters)


def carry_head(
    old: Memory,
    new: Memory,
    lineage: sparse.csr_array,
    sources: np.ndarray,
    sharpness: float,
) -> None:
    """Give each label the sum of its shares of the earlier labels' probabilities.

    The new head starts with the logit of each label's main source. ``lineage`` is taken
    as pairs of an earlier label and what it became.
    """
    old_head, temperature = old.model.network.head, old.model.rule.temperature
    pairs = lineage.tocoo()
    is_main = sources[pairs.col] == pairs.row
    if is_main.all() and np.diff(lineage.indptr).max() <= 1 and not old_head.merges:
        return  # Labels were only renamed, added or dropped.

    # What each pair's logit is to be, less that of its earlier label.
    weights, biases = _log_shares(old, new.belief.discriminant, lineage, sharpness)
    new.add(pairs.col[is_main], weights[is_main], biases[is_main])
    weights, biases = temperature * weights, temperature * biases

    # And from here, less that of its new label's main pair.
    main_pair = np.zeros(lineage.shape[1], dtype=int)
    main_pair[pairs.col[is_main]] = np.flatnonzero(is_main)
    weights -= weights[main_pair[pairs.col]]
    biases -= biases[main_pair[pairs.col]]
    further = np.flatnonzero(~is_main)
    if len(further):
        each = sparse.eye_array(lineage.shape[0], dtype=np.float32, format="csr")
        gaps = each[pairs.row[further]] - each[sources[pairs.col[further]]]
        slopes, offsets = old.linearise(pairs.row[further], gaps, first_parts=True)
        weights[further] += slopes
        biases[further] += offsets
    labels, parts = pairs.col[further], (weights[further], biases[further])

    if old_head.merges is not None:  # The parts of earlier merges go with their labels.
        owners = old_head.merges.labels.cpu().numpy()
        earlier, of_pair = np.nonzero(owners[:, None] == pairs.row)
        slopes, offsets = read_layer(old_head.merges.gaps)
        labels = np.append(labels, pairs.col[of_pair])
        parts = (
            np.vstack([parts[0], weights[of_pair] + slopes[earlier]]),
            np.append(parts[1], biases[of_pair] + offsets[earlier]),
        )
    if len(labels):
        _give_merges(new.model.network.head, labels, parts, temperature)


def _log_shares(
    old: Memory, discriminant: Discriminant, lineage: sparse.csr_array, sharpness: float
) -> Linear:
    """Return the log of each pair's share of its earlier label, as a linear function.

    The parts of a label differ as their discriminants do. Their shares add up to 1 on
    average over that label's own rows.
    """
    weights = sharpness * discriminant.weights[lineage.indices]
    biases = sharpness * discriminant.biases[lineage.indices]
    for whole, (start, stop) in enumerate(pairwise(lineage.indptr)):
        own = slice(start, stop)
        if stop - start <= 1:
            weights[own] = biases[own] = 0
            continue
        weights[own] -= weights[own].mean(axis=0)
        drawn = np.vstack(list(old.draws(np.full(_DRAWS_PER_WHOLE, whole))))
        biases[own] -= logsumexp(drawn @ weights[own].T + biases[own], axis=1).mean()
    return weights, biases


def _give_merges(
    head: Head, labels: np.ndarray, gaps: Linear, temperature: float
) -> None:
    merges = Merges(len(head.center), len(labels))
    for parameter in merges.parameters():
        parameter.detach().zero_()
    add_to_layer(merges.gaps, slice(None), *gaps)
    merges.labels.copy_(torch.from_numpy(labels))
    merges.temperature.fill_(temperature)
    head.set_merges(merges.to(head.center.device))


def _shares(lineage: sparse.csr_array) -> sparse.csr_array:
    """Give each of a label's parts an equal share of it."""
    return sparse.csr_array(normalize(lineage.astype(np.float32), "l1"))


def _with_unlabelled_group(shares: sparse.csr_array) -> sparse.csr_array:
    return sparse.block_diag([shares, sparse.eye_array(1)], format="csr")
