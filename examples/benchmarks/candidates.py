"""Additions to the default training that were tried, as classifiers to benchmark."""

from unittest import mock

import numpy as np
import torch
from skorch.callbacks import Callback
from torch import nn
from torch.nn import functional as F

from hypclf import HypEmoClassifier
from hypclf._nn.network import Network
from hypclf._training.net import Net


class WeightAveraging(Callback):
    """End with an average of all the steps' weights, in which later ones count more."""

    def on_train_begin(self, net, **kwargs):
        self.average_ = net.copy_parameters()

    def on_batch_end(self, net, training, **kwargs):
        if training:  # Step t gets a weight of about t².
            for mean, now in zip(self.average_, net.trained_, strict=True):
                mean.lerp_(now.detach().cpu(), 3 / (net.step_ + 2))

    def on_train_end(self, net, **kwargs):
        net.restore_parameters(self.average_)


class OtherStepClassifier(HypEmoClassifier):
    """The default model, trained on the losses that `step` gives. For a CPU only."""

    def fit(self, X, y, **validation):
        def forward_backward(net, part):
            losses, logits = self.step(net, part)
            loss = losses @ part.weights
            loss.backward()
            return loss.detach(), logits.detach()

        with mock.patch.object(Net, "_forward_backward", forward_backward):
            return super().fit(X, y, **validation)

    def rate(self, net, part):
        """Return each row's usual loss, and its logits."""
        outputs = net.module_(part.inputs, net.plan.dtype)
        return net.criterion_(outputs, part.targets), outputs["logits"]


class RDropClassifier(OtherStepClassifier):
    """R-Drop (Liang et al. 2021): two passes with dropout should agree."""

    weight = 2.0

    def step(self, net, part):
        (first, a), (second, b) = self.rate(net, part), self.rate(net, part)
        both_divergences = ((a.softmax(dim=1) - b.softmax(dim=1)) * (a - b)).sum(dim=1)
        return (first + second + self.weight * both_divergences) / 2, a


class AdversarialClassifier(OtherStepClassifier):
    """Also train on embeddings that are moved up the gradient (Miyato et al. 2017)."""

    size = 0.05  # of an embedding's length

    def step(self, net, part):
        layer, seen = net.module_.encoder.model.embeddings, []

        def keep(module, inputs, embeddings):
            embeddings.retain_grad()
            seen.append(embeddings)

        with layer.register_forward_hook(keep):
            losses, logits = self.rate(net, part)
        (losses @ part.weights / 2).backward()
        length = self.size * seen[0].detach().norm(dim=-1).mean()
        move = length * F.normalize(seen[0].grad, dim=-1, eps=1e-30)
        with layer.register_forward_hook(lambda module, inputs, x: x + move):
            moved_losses, _ = self.rate(net, part)
        return (losses.detach() + moved_losses) / 2, logits


class SelfDistillingClassifier(OtherStepClassifier):
    """A row's target is partly what the earlier epochs predicted (Kim et al. 2021)."""

    share = 0.4

    def fit(self, X, y, **validation):
        self.earlier_ = {}
        return super().fit(X, y, **validation)

    def step(self, net, part):
        losses, logits = self.rate(net, part)
        texts = part.inputs.ids.split(part.inputs.lengths)[: len(logits)]
        keys = [text.numpy().tobytes() for text in texts]
        if net.step_ >= net.plan.steps_per_epoch:
            targets = torch.stack([self.earlier_[key] for key in keys])
            soft = F.cross_entropy(logits, targets, reduction="none")
            losses = losses.lerp(soft, self.share)
        for key, proba in zip(keys, logits.detach().softmax(dim=1), strict=True):
            self.earlier_[key] = (self.earlier_.get(key, proba) + proba) / 2
        return losses, logits


class LabelAttentionClassifier(HypEmoClassifier):
    """Each label pools the tokens by attention of its own, which starts as the mean."""

    def _build_method(self, *args, **settings):
        head, loss, relations = super()._build_method(*args, **settings)
        head.queries = nn.Parameter(torch.zeros_like(head.linear.weight))
        return head, loss, relations

    def fit(self, X, y, **validation):
        with mock.patch.object(Network, "forward", attend):
            return super().fit(X, y, **validation)

    @torch.no_grad()
    def predict_proba(self, X):
        network = self.module_.eval()
        tokens = network.encoder.tokenizer(list(X))
        chunks = (tokens[start : start + 64] for start in range(0, len(tokens), 64))
        logits = []
        for chunk in chunks:
            order = chunk.longest_first()
            logits.append(
                attend(network, chunk[order].pack())["logits"][order.argsort()]
            )
        return self._model.rule.predict_proba(np.concatenate(logits))


def attend(network, batch, dtype=torch.float32):
    """Score each label on its own vector of the text."""
    encoder, head = network.encoder, network.head
    if isinstance(batch, torch.Tensor):
        return head(batch)
    texts = encoder._states(batch, dtype).float().split(batch.lengths)[: batch.n_texts]
    vectors = torch.stack([(head.queries @ x.T).softmax(dim=1) @ x for x in texts])
    vectors = F.normalize(vectors, dim=2) if encoder.normalize else vectors
    logits = head(vectors.flatten(0, 1))["logits"].unflatten(0, vectors.shape[:2])
    return {"logits": logits.diagonal(dim1=1, dim2=2)}
