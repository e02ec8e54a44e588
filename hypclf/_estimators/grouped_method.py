"""What Grouped BERT adds to a fit: groups of labels, and a head that has them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin
from torch import nn

from hypclf._fit.method import Ancestors, LabelSummary, Method
from hypclf._inputs.label_vectors import read_label_vectors
from hypclf._model.phrases import Phrases
from hypclf._model.relations import Relations
from hypclf._nn.heads import GroupedHead, Head
from hypclf._nn.losses import GroupedLoss, SummedGroupedLoss
from hypclf._targets.groups import read_label_groups
from hypclf._targets.space import LabelSpace
from hypclf._targets.targets import has_few_positives
from hypclf._targets.validation import warn_of_joined_labels

from .grouper import LabelGrouper

if TYPE_CHECKING:
    from hypclf._fit.context import FitContext

    from .grouped_bert import GroupedBertClassifier

_ROWS_FOR_FULL_BOOST = 200


class GroupedMethod(Method):
    """Grouped BERT, for these labels. It checks the groups before anything loads."""

    structure: np.ndarray | None  # each label's group

    def __init__(self, params: GroupedBertClassifier, labels: LabelSpace) -> None:
        self.params, self.labels, self.structure = params, labels, None
        if params.label_groups is not None:
            self.structure = read_label_groups(params.label_groups, labels)
            return
        warn_of_joined_labels(labels)
        grouper = params.grouper or LabelGrouper()
        grouper._validate_params()
        if (grouper.n_groups or 0) > len(labels):
            raise ValueError(
                f"n_groups={grouper.n_groups}, but y has {len(labels)} labels. Ask for "
                f"{len(labels)} groups or fewer."
            )
        if isinstance(grouper.label_vectors, str):
            params._require_titles(labels, "label_vectors='encoder'")
        elif grouper.label_vectors is not None:
            _in_label_order(grouper.label_vectors, labels)

    def ancestors(self) -> Ancestors | None:
        if (groups := self.structure) is None:
            return None
        members = sparse.eye_array(groups.max() + 1, format="csr")[groups]
        sizes = members.sum(axis=0)
        members = members[:, (sizes > 1) & (sizes < len(groups))]
        return Ancestors(members, Phrases.of([[]] * members.shape[1]))

    def relate(self, context: FitContext, summary: LabelSummary) -> Relations:
        groups, kept, sources = self.structure, context.kept_head, context.sources
        if kept is None:
            groups = self._find_groups(context, summary) if groups is None else groups
            is_predicted = bool(len(summary.targets) and self.params.group_loss_weight)
        else:
            earlier = group_numbers(kept.relations, kept.labels)[sources]
            if groups is None:
                groups = _nearest_groups(earlier, sources >= 0, summary)
            # The head's outputs for groups know nothing of labels that came or went.
            is_same = np.array_equal(np.sort(sources), np.arange(len(kept.labels)))
            is_same &= np.array_equal(groups, earlier)
            is_predicted = is_same and kept.relations.head_predicts_groups
        names = np.array(self.labels.names or self.labels.classes, dtype=object)
        ends = np.bincount(groups).cumsum()[:-1]
        members = np.split(names[groups.argsort(stable=True)], ends)
        return Relations(
            label_groups=[own.tolist() for own in members],
            head_predicts_groups=is_predicted,
        )

    def build(
        self,
        context: FitContext,
        summary: LabelSummary,
        relations: Relations,
        head_settings: dict[str, Any],
    ) -> tuple[Head, nn.Module]:
        params, groups = self.params, group_numbers(relations, self.labels)
        weights = torch.from_numpy(context.positive_weights)
        boosts = torch.ones_like(weights)
        if params.loss == "reweighted" and self.labels.multilabel:
            boosts = torch.from_numpy(_boosts(summary)).float()
        head = GroupedHead(
            groups=groups.tolist(),
            skip=bool(params.skip_connection),
            shared_relu=bool(params.skip_connection),
            **head_settings,
        )
        loss = SummedGroupedLoss if params.loss == "summed" else GroupedLoss
        group_weight = float(params.group_loss_weight)
        return head, loss(weights, torch.tensor(groups), group_weight, boosts)

    def _find_groups(self, context: FitContext, summary: LabelSummary) -> np.ndarray:
        grouper = self.params._nested_clone(context.seed)
        vectors = grouper.label_vectors
        if isinstance(vectors, str):
            vectors = context.title_vectors()
        elif vectors is not None:
            vectors = _in_label_order(vectors, self.labels)
        elif not self.labels.multilabel or has_few_positives(summary.targets):
            vectors = summary.coordinates()
        grouper.set_params(label_vectors=vectors)
        if vectors is None:
            return grouper.fit(summary.targets.memberships).labels_
        return grouper.fit(np.zeros((1, len(self.labels)))).labels_


def group_numbers(relations: Relations, labels: LabelSpace) -> np.ndarray:
    """Return the position of each label's group."""
    groups = enumerate(relations.label_groups or [])
    group_of = {label: number for number, members in groups for label in members}
    return np.array([group_of[x] for x in labels.names or labels.classes.tolist()])


def _boosts(summary: LabelSummary) -> np.ndarray:
    """Return the root of the odds against each label, or less if it has few rows.

    Heavy weights on a few rows would only teach the head those rows by heart.
    """
    n_positives = summary.targets.memberships.sum(axis=0)
    trust = np.minimum(n_positives / _ROWS_FOR_FULL_BOOST, 1)
    return np.exp(-trust * summary.targets.prior_logits(summary.weights) / 2)


def _in_label_order(vectors: Any, labels: LabelSpace) -> np.ndarray:
    if labels.names is None and isinstance(vectors, Mapping):
        vectors = {str(code): vector for code, vector in vectors.items()}
    return read_label_vectors(vectors, len(labels.classes), labels.display_names)


def _nearest_groups(
    earlier: np.ndarray, is_old: np.ndarray, summary: LabelSummary
) -> np.ndarray:
    """Keep each old label's group, and put a new one with the label most like it."""
    assert summary.means is not None
    groups, means = earlier.copy(), summary.means
    if not is_old.all():
        nearest = pairwise_distances_argmin(
            means[~is_old], means[is_old], metric="cosine"
        )
        groups[~is_old] = earlier[is_old][nearest]
    return np.unique(groups, return_inverse=True)[1]
