"""Additions to the default training that were tried, as classifiers to benchmark."""

from unittest import mock

import torch
from skorch.callbacks import Callback
from torch import nn
from torch.nn import functional as F

from hypclf import HypEmoClassifier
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


class OtherStep:
    """Makes a classifier train on the losses that `step` gives. For a CPU only."""

    def fit(self, X, y, **validation):
        def one_pass(net, part):
            losses, logits = self.step(net, part)
            loss = losses @ part.weights
            loss.backward()
            return loss.detach(), logits.detach()

        with mock.patch.object(Net, "_one_pass", one_pass):
            return super().fit(X, y, **validation)

    def rate(self, net, part):
        """Return each row's usual loss, and its logits."""
        outputs = net.module_(part.inputs, net.plan.dtype)
        return net.criterion_(outputs, part.targets), outputs["logits"]


class RDropClassifier(OtherStep, HypEmoClassifier):
    """R-Drop (Liang et al. 2021): two passes with dropout should agree."""

    weight = 2.0

    def step(self, net, part):
        (first, a), (second, b) = self.rate(net, part), self.rate(net, part)
        both_divergences = ((a.softmax(dim=1) - b.softmax(dim=1)) * (a - b)).sum(dim=1)
        return (first + second + self.weight * both_divergences) / 2, a


class SelfDistillingClassifier(OtherStep, HypEmoClassifier):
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


class LabelAttention(Callback):
    """Each label pools the tokens by attention of its own, which starts as the mean."""

    def on_train_begin(self, net, **kwargs):
        encoder, head = net.module_.encoder, net.module_.head
        head.queries = queries = nn.Parameter(torch.zeros_like(head.linear.weight))
        net.optimizer_.add_param_group({"params": [queries]})
        net.peak_rates_.append(net.plan.head_rate)
        net.trained_.append(queries)
        score = head.forward

        def encode(batch, dtype=torch.float32):
            states = encoder._states(batch, dtype).float().split(batch.lengths)
            pooled = [(queries @ x.T).softmax(dim=1) @ x for x in states]
            vectors = torch.stack(pooled[: batch.n_texts])  # (n_texts, n_labels, width)
            vectors = F.normalize(vectors, dim=2) if encoder.normalize else vectors
            return vectors.flatten(1)

        def score_each_label(vectors):
            outputs = score(vectors.view(-1, encoder.width))
            outputs = {
                k: x.unflatten(0, (len(vectors), -1)) for k, x in outputs.items()
            }
            logits = outputs.pop("logits").diagonal(dim1=1, dim2=2)
            return {"logits": logits} | {k: x.mean(dim=1) for k, x in outputs.items()}

        encoder.forward, head.forward = encode, score_each_label
