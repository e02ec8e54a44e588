"""Scoring each epoch on the validation rows, and choosing the epoch to keep."""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import get_scorer
from skorch.callbacks import Callback
from torch import Tensor

from hypclf._model.decision import NO_PAIRS, DecisionRule, MultiLabelRule
from hypclf._model.model import Model
from hypclf._model.prediction import Inputs, Runtime, encode_tokens, logit_chunks
from hypclf._nn.tokens import TokenTable
from hypclf._parameters import TextParameters

from .batches import TrainingSet
from .calibration import tuned_rule
from .net import Net

# With fewer, the best epoch is mostly luck, and the last is the safer choice.
_ENOUGH_ROWS_TO_STOP = 1000


class Validation(Callback):
    """Record ``valid_score``; with early stopping, end at the best epoch's weights.

    It keeps the validation rows' vectors, not their logits, which for many labels
    would be far larger. The head gives the logits again, a chunk at a time.
    """

    def __init__(self, examples: TrainingSet, params: TextParameters) -> None:
        self.examples = examples
        self.scoring = params.scoring
        stops = params.early_stopping
        if stops == "auto":
            stops = len(examples) >= _ENOUGH_ROWS_TO_STOP
        self.patience = params.n_iter_no_change if stops else None
        self.tol = params.tol
        self.state_: dict[str, Any] = {"epoch": 0, "vectors": None, "parameters": None}

    def on_epoch_begin(self, net: Net, **kwargs: Any) -> None:
        self.vectors_: list[Tensor] = []

    def on_batch_end(self, net: Net, training: bool, **step: Any) -> None:
        if not training and isinstance(self.examples.inputs, TokenTable):
            self.vectors_.append(step["vectors"].cpu())

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        vectors = torch.cat(self.vectors_) if self.vectors_ else None
        net.history.record("valid_score", self._score(net, vectors))
        scores = np.nan_to_num(net.history[:, "valid_score"], nan=-np.inf)
        # Of equal epochs the later is kept, as it ended at a lower learning rate.
        is_best = bool(scores[-1] == scores.max())
        net.history.record("valid_score_best", is_best)
        if is_best or self.patience is None:
            self.state_ = {"epoch": len(scores), "vectors": vectors, "parameters": None}
            if self.patience is not None and net.step_ < net.plan.n_steps:
                self.state_["parameters"] = net.stepper_.copy_parameters()
        if self.patience is not None and len(scores) > self.patience:
            earlier, recent = np.split(scores, [-self.patience])
            net.stopped_ |= bool(recent.max() <= earlier.max() + self.tol)

    def on_train_end(self, net: Net, **kwargs: Any) -> None:
        parameters = self.state_.pop("parameters")
        # A callback of the user's that chooses the epoch has the last word.
        chosen = any(
            getattr(callback, "load_best", 0) for _, callback in net.callbacks_
        )
        if parameters is not None and not chosen:
            net.stepper_.restore_parameters(parameters)

    def final_rule(self, net: Net, epoch: int | None) -> DecisionRule:
        """Return the rule that suits the net's weights, which are from this epoch."""
        if epoch == self.state_["epoch"] or not self.vectors_:
            return self._tuned_rule(net, self.state_["vectors"])
        batches = net.get_iterator(self.examples)
        vectors = [net.validation_step(batch)["vectors"].cpu() for batch in batches]
        return self._tuned_rule(net, torch.cat(vectors))

    def _score(self, net: Net, vectors: Tensor | None) -> float:
        if self.scoring == "loss":
            return -net.history[-1, "valid_loss"]
        rule, targets, weights = net.rule_, self.examples.targets, self.examples.weights
        # A temperature changes no prediction, so accuracy needs none.
        if self.scoring is not None or rule.labels.multilabel:
            rule = self._tuned_rule(net, vectors)
        chunks = self._logits(net, vectors)
        if self.scoring is None:
            return targets.score(rule.decide(chunks), weights)
        logits = np.concatenate(list(chunks))
        return _call_scorer(get_scorer(self.scoring), rule, logits, self.examples)

    def _tuned_rule(self, net: Net, vectors: Tensor | None) -> DecisionRule:
        logits = partial(self._logits, net, vectors)
        return tuned_rule(net.rule_, logits, self.examples)

    def _logits(self, net: Net, vectors: Tensor | None) -> Iterator[np.ndarray]:
        inputs: Inputs = self.examples.inputs if vectors is None else vectors.numpy()
        return logit_chunks(net.module_.eval(), inputs, Runtime(net.device))


def calibrated(model: Model, examples: TrainingSet, runtime: Runtime) -> Model:
    """Fit the rule of a model that was not trained to validation rows."""
    network, inputs = model.network.to(runtime.device), examples.inputs
    if network.encoder is not None and isinstance(inputs, TokenTable):
        inputs = encode_tokens(network.encoder, inputs, runtime)
    logits = partial(logit_chunks, network, inputs, runtime)
    return replace(model, rule=tuned_rule(model.rule, logits, examples))


def _call_scorer(
    scorer: Any, rule: DecisionRule, logits: np.ndarray, examples: TrainingSet
) -> float:
    """Score all the rows and labels or, if that fails, those that can be judged.

    Log loss refuses a class that y or the model lacks, for one, and ROC AUC is NaN for
    a label that is never 1.
    """
    rows = np.flatnonzero(examples.weights)
    logits, examples = logits[rows], examples[rows]
    y = examples.targets.truth_for(logits, rule.classes_)
    if rule.labels.multilabel:  # A scorer takes no gaps, so they become sure zeros.
        logits = np.where(np.isnan(examples.targets.loss_input()), logits.min(), logits)
    is_known = examples.targets.is_possible
    if rule.labels.multilabel:
        counts = y.sum(axis=0)
    else:
        classes = pd.Index(rule.classes_).get_indexer(y[is_known])
        counts = np.bincount(classes, minlength=len(rule.classes_))
    kept = np.flatnonzero((counts > 0) & (counts < len(rows)))

    def score(
        rule: DecisionRule, logits: np.ndarray, y: np.ndarray, rows: Any
    ) -> float:
        weights = examples.weights[rows]
        more = {"sample_weight": weights} if np.ptp(weights) else {}
        return float(scorer(rule, logits[rows], y[rows], **more))

    if len(kept) in (0, len(counts)) and is_known.all():
        return score(rule, logits, y, slice(None))
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        if math.isfinite(of_all := score(rule, logits, y, slice(None))):
            return of_all

    classes = rule.classes_[kept]
    if isinstance(rule, MultiLabelRule):
        # Scorers take one or two columns for a binary problem. Repeats change no mean.
        kept = np.tile(kept, 3) if len(kept) < 3 else kept
        y, classes = y[:, kept], np.arange(len(kept))
        rule = replace(rule, thresholds=rule.thresholds[kept], implied=NO_PAIRS)
    rule = replace(rule, labels=replace(rule.labels, classes=classes))
    return score(rule, logits[:, kept], y, is_known)
