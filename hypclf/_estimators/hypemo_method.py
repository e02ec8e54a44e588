"""What HypEmo adds to a fit: a hierarchy, its embedding, and a loss that knows it."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import sparse
from torch import nn

from hypclf._fit.method import Ancestors, LabelSummary, Method
from hypclf._inputs.descriptions import lists_phrases, read_descriptions
from hypclf._inputs.label_names import are_codes, readable
from hypclf._inputs.tables import show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.induce import check_classes, flat_hierarchy, induce_hierarchy
from hypclf._labels.lookup import classes_below, locate, related_labels
from hypclf._labels.node_names import as_name
from hypclf._model.phrases import Phrases
from hypclf._model.relations import Relations
from hypclf._nn.heads import Head, ProjectingHead
from hypclf._nn.losses import CrossEntropy, DistanceWeightedLoss
from hypclf._targets.space import LabelSpace
from hypclf._targets.validation import warn_of_joined_labels
from hypclf._warnings import warn

from .embedder import PoincareLabelEmbedder
from .geometry import label_points, margin_loss

if TYPE_CHECKING:
    from hypclf._fit.context import FitContext

    from .hypemo import HypEmoClassifier


class HypEmoMethod(Method):
    """HypEmo, for these labels. It checks the hierarchy before anything loads."""

    def __init__(
        self,
        params: HypEmoClassifier,
        labels: LabelSpace,
        hierarchy: LabelHierarchy | None,
    ) -> None:
        self.params, self.labels = params, labels
        frozen = params._frozen_embedder()
        if params.loss == "euclidean":
            params._require_titles(labels, "loss='euclidean'")
        if frozen is None and params.embedder is not None:
            params.embedder._validate_params()
        if hierarchy is not None:
            _check_labels_are_nodes(labels, hierarchy)
            if not (params._classes_are_given or labels.multilabel):
                _warn_of_rival_branches(labels, hierarchy)
        else:
            warn_of_joined_labels(labels)
            if params.hierarchy is None:
                hierarchy = flat_hierarchy(labels.display_names)
            else:
                check_classes(labels.display_names)
        if frozen is not None:
            locate(frozen.hierarchy_, labels.display_names)
        self.structure = self.hierarchy = hierarchy

    def ancestors(self) -> Ancestors | None:
        if self.hierarchy is None or self.params.loss != "hierarchical":
            return None
        sizes = self._below.sum(axis=0)
        nodes = np.flatnonzero((sizes > 1) & (sizes < len(self.labels)))
        if not len(nodes):
            return None
        names = [self.hierarchy.nodes[node] for node in nodes]
        phrases = [self._described.get(name, [readable(name)]) for name in names]
        is_code = are_codes([own[0] for own in phrases], [False] * len(phrases))
        readable_phrases = [
            own[int(x) :] for own, x in zip(phrases, is_code, strict=True)
        ]
        return Ancestors(self._below[:, nodes], Phrases.of(readable_phrases))

    def with_inherited_phrases(self, phrases: Phrases) -> Phrases:
        if self.hierarchy is None or not lists_phrases(self.params.label_descriptions):
            return phrases
        by_label = [dict.fromkeys(own) for own in phrases.by_label()]
        nodes = np.flatnonzero(self._below.sum(axis=0) == 1)
        for label, place in zip(*self._below[:, nodes].nonzero(), strict=True):
            name = self.hierarchy.nodes[nodes[place]]
            if name != self.labels.display_names[label]:
                by_label[label] |= dict.fromkeys(self._described.get(name, []))
        return Phrases.of([list(own) for own in by_label])

    def relate(self, context: FitContext, summary: LabelSummary) -> Relations:
        hierarchy, kept = self.hierarchy, context.kept_head
        names = self.labels.display_names
        if hierarchy is None and kept and kept.labels.display_names == names:
            hierarchy = kept.relations.hierarchy
        if hierarchy is None:
            hierarchy = induce_hierarchy(names, summary.coordinates())
        return Relations(hierarchy, self._embedder(context, hierarchy))

    def build(
        self,
        context: FitContext,
        summary: LabelSummary,
        relations: Relations,
        head_settings: dict[str, Any],
    ) -> tuple[Head, nn.Module]:
        params, labels = self.params, self.labels
        weights = torch.from_numpy(context.positive_weights)
        if params.loss == "hierarchical" and not labels.multilabel:
            points = label_points(relations.embedder, labels)
            return Head(**head_settings), margin_loss(points)
        if params.loss in ("hierarchical", "cross_entropy"):
            return Head(**head_settings), CrossEntropy(weights)
        if hyperbolic := params.loss == "hypemo":
            points = label_points(relations.embedder, labels).float()
        else:
            points = torch.tensor(context.title_vectors())
        head = ProjectingHead(
            n_components=points.shape[1],
            hyperbolic=hyperbolic,
            detached=bool(params.detach_weight),
            **head_settings,
        )
        return head, DistanceWeightedLoss(weights, points, hyperbolic=hyperbolic)

    def _embedder(
        self, context: FitContext, hierarchy: LabelHierarchy
    ) -> PoincareLabelEmbedder:
        """Return a frozen embedder, the earlier one if it will do, or one to fit."""
        if (frozen := self.params._frozen_embedder()) is not None:
            return copy.deepcopy(frozen)  # Its owner may fit it again.
        embedder = self.params._nested_clone(context.seed)
        if context.earlier is None:
            return embedder
        earlier = context.earlier.relations.embedder_so_far
        if getattr(earlier, "hierarchy_", None) != hierarchy:
            return embedder
        settings = embedder.get_params() | {"random_state": earlier.random_state}
        return earlier if settings == earlier.get_params() else embedder

    @cached_property
    def _below(self) -> sparse.csr_array:
        assert self.hierarchy is not None
        return labels_below(self.hierarchy, self.labels)

    @cached_property
    def _described(self) -> dict[str, list[str]]:
        given = read_descriptions(self.params.label_descriptions)
        return {as_name(node): phrases for node, phrases in given.items()}


def labels_below(hierarchy: LabelHierarchy, labels: LabelSpace) -> sparse.csr_array:
    """Return (n_labels, n_nodes): 1 where the label is at or below the node."""
    rows = locate(hierarchy, labels.display_names)
    return classes_below(hierarchy, rows).astype(np.float32)


def _check_labels_are_nodes(labels: LabelSpace, hierarchy: LabelHierarchy) -> None:
    are_nodes = all(code in hierarchy for code in labels.classes.tolist())
    if labels.names is None and are_nodes and not labels.multilabel:
        # cross_val_predict and its like renumber codes, which may then match by chance.
        raise ValueError(
            f"y holds the numbers {show_some(labels.classes)}, and the hierarchy has "
            "nodes of those names. If they are the same, pass "
            "y.astype(int).astype(str). If the numbers stand for other nodes, pass "
            "label_names."
        )
    locate(hierarchy, labels.require_names("the hierarchy"))


def _warn_of_rival_branches(labels: LabelSpace, hierarchy: LabelHierarchy) -> None:
    if len(branches := np.unique(related_labels(hierarchy, labels.display_names)[1])):
        warn(
            "Some classes have other classes below them, and will compete with those: "
            f"{labels.show_labels(branches)}. If such a label means one of the classes "
            "below it, pass classes='leaves'. If it is a class of its own, list all "
            "the classes in classes=[...], which ends this warning."
        )
