"""hypclf's classifiers with one part replaced, where no parameter does that."""

from unittest import mock

import numpy as np
import torch
from torch.nn import functional as F

from hypclf import GroupedBertClassifier, HypEmoClassifier
from hypclf._labels.lookup import lineage_matrix, locate
from hypclf._nn.losses import SeveralLabels
from hypclf._training.batches import OrderedBatches, ShuffledBatches


class PaddedClassifier(HypEmoClassifier):
    """Train through transformers' padded forward pass, with its attention dropout."""

    def _load_encoder(self, *args):
        with mock.patch("hypclf._nn.encoder.PACKED_MODELS", ()):
            return super()._load_encoder(*args)


class OtherMarginsClassifier(HypEmoClassifier):
    """The default model, with margins that do not come from the ball."""

    def _build_method(self, data, structure, guide, **head):
        head, loss, relations = super()._build_method(data, structure, guide, **head)
        rows = locate(structure, data.labels.display_names)
        distances = self.distances(lineage_matrix(structure)[rows].astype(np.float32))
        table = torch.from_numpy(3 * distances / distances.mean())
        loss.margins = lambda codes: table[codes]
        return head, loss, relations


class TreeMarginsClassifier(OtherMarginsClassifier):
    def distances(self, lineage):
        shared = (lineage @ lineage.T).toarray()
        return shared.diagonal() + shared.diagonal()[:, None] - 2 * shared


class OneMarginClassifier(OtherMarginsClassifier):
    def distances(self, lineage):
        return 1 - np.eye(lineage.shape[0], dtype=np.float32)


class LastingMarginsClassifier(HypEmoClassifier):
    """The default model, with margins that never fade."""

    def fit(self, X, y, **validation):
        with mock.patch("hypclf._training.plan._MARGINS_FADE", (1e9, 2e9)):
            return super().fit(X, y, **validation)


class NotebookClassifier(GroupedBertClassifier):
    """Train as Grouped BERT's code does: softmax cross-entropy on sigmoid outputs."""

    def fit(self, X, y, **validation):
        def softmax_loss(targets, logits, weights=None):
            return F.cross_entropy(logits.sigmoid(), targets.flags, reduction="none")

        with mock.patch.object(SeveralLabels, "cross_entropy", softmax_loss):
            return super().fit(X, y, **validation)


class LiteralNotebookClassifier(NotebookClassifier):
    """Also keep that code's fixed batches, and its mismatched group targets."""

    def fit(self, X, y, **validation):
        def fixed_batches(self):
            batches = list(OrderedBatches(self.examples, self.batch_size))
            order = np.random.default_rng(self.seed).permutation(len(batches))
            return (batches[index] for index in order)

        with mock.patch.object(ShuffledBatches, "__iter__", fixed_batches):
            return super().fit(X, y, **validation)

    def _build_method(self, *args, **head):
        head, loss, relations = super()._build_method(*args, **head)
        # Four of the five groups' layers are trained to detect another group.
        loss.groups = torch.tensor([2, 0, 3, 1, 4])[loss.groups]
        return head, loss, relations
