"""Train a shallow copy of a fitted model on that model's own probabilities."""

from contextlib import closing

import numpy as np
import torch
from torch import Tensor, nn

from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._model.prediction import Runtime, encode_tokens, logit_chunks
from hypclf._nn.heads import Head, Outputs
from hypclf._nn.losses import OneClass
from hypclf._nn.network import Network
from hypclf._nn.tokens import TokenTable
from hypclf._parameters import TextParameters
from hypclf._targets.targets import ClassTargets
from hypclf.serving import Text

from .batches import Examples, ShuffledBatches
from .callbacks import progress_bar
from .plan import make_plan
from .step import Step

# A row keeps the probabilities of this many classes, which hold nearly all of them.
_LIKELY_CLASSES = 16
# The centre of the head's features comes from this many rows.
_ROWS_FOR_CENTRE = 1024


class Imitation(nn.Module):
    """Cross-entropy against each row's likely classes. Its targets number the rows."""

    classes: Tensor  # (n_rows, n_likely)
    proba: Tensor

    def __init__(self, classes: Tensor, proba: Tensor) -> None:
        super().__init__()
        self.register_buffer("classes", classes)
        self.register_buffer("proba", proba / proba.sum(dim=1, keepdim=True))

    def forward(self, outputs: Outputs, rows: OneClass) -> Tensor:
        found = outputs["logits"].log_softmax(dim=1).gather(1, self.classes[rows.codes])
        return -(self.proba[rows.codes] * found).sum(dim=1)


def imitate(
    teacher: Model,
    texts: list[Text],
    params: TextParameters,
    runtime: Runtime,
    seed: int,
) -> Model:
    """Return a model of ``params.n_layers`` layers that answers as the teacher does."""
    assert teacher.network.encoder is not None
    assert params.n_layers is not None
    encoder = teacher.network.encoder.lowest_layers(params.n_layers).to(runtime.device)
    tokens = encoder.tokenizer(texts)
    loss = _loss(teacher, tokens, runtime).to(runtime.device)

    head = Head(encoder.width, len(teacher.labels), params.dropout, scaling="rows")
    sample = tokens[:: 1 + len(tokens) // _ROWS_FOR_CENTRE]
    head.center.copy_(torch.from_numpy(encode_tokens(encoder, sample, runtime).mean(0)))
    head.clear_linear_layer()
    network = Network(encoder, head).to(runtime.device)
    rule = DecisionRule(teacher.labels)
    student = Model(teacher.columns, network, rule, hierarchy=teacher.hierarchy)

    numbers = ClassTargets(np.arange(len(tokens)), len(tokens))
    rows = Examples(tokens, numbers, np.ones(len(tokens), np.float32))
    plan = make_plan(params, student, rows, loss, runtime.device, seed, is_warm=False)
    bar = progress_bar(params.verbose, total=plan.n_steps, desc="imitating")
    with closing(bar), encoder.training_on(torch.from_numpy(tokens.ids)):
        step = Step(network.train(), loss, plan)
        with step.training_on(rows):
            while step.count < plan.n_steps:
                for batch in ShuffledBatches(rows, params.batch_size, seed, step.count):
                    step(batch.examples)
                    bar.update()
    network.eval().zero_grad()
    return student


def _loss(teacher: Model, tokens: TokenTable, runtime: Runtime) -> Imitation:
    n_likely, likely = min(_LIKELY_CLASSES, len(teacher.labels)), []
    for logits in logit_chunks(teacher.network.to(runtime.device), tokens, runtime):
        proba = torch.from_numpy(teacher.rule.predict_proba(logits))
        likely.append(proba.float().topk(n_likely))
    proba, classes = map(torch.cat, zip(*likely, strict=True))
    return Imitation(classes, proba)
