"""Train a shallow copy of a fitted model on that model's own probabilities."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from hypclf._model.answering import answer
from hypclf._model.baseline import Baseline
from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._model.phrases import Phrases
from hypclf._model.prediction import (
    TEXTS_PER_CHUNK,
    Runtime,
    encode_tokens,
)
from hypclf._model.reading import as_read, with_phrases
from hypclf._model.relations import Relations
from hypclf._nn.heads import Head, Outputs
from hypclf._nn.losses import OneClass
from hypclf._nn.network import Network
from hypclf._nn.tokens import TokenTable
from hypclf._parameters import TextParameters
from hypclf._targets.targets import ClassTargets
from hypclf._training.batches import ShuffledBatches, TrainingSet
from hypclf._training.callbacks import progress_bar
from hypclf._training.plan import make_plan
from hypclf._training.step import Step
from hypclf.serving import Answers, Text, runs

# A row keeps the probabilities of this many classes, which hold nearly all of them.
_LIKELY_CLASSES = 16
# The centre of the head's features comes from this many rows.
_ROWS_FOR_CENTRE = 1024
# The teacher's logits are divided by this, which shows more of its second choices
# (Hinton et al. 2015). The copy's own temperature undoes it.
_SOFTENING = 2.0
# At most this many texts are altered, each in two ways. One drops this share of tokens.
_MAX_ALTERED, _DROPPED_SHARE = 15_000, 0.3


class Distillation(nn.Module):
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


def distil(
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
    for layer in encoder.modules():  # Soft targets and altered texts do dropout's work.
        if isinstance(layer, nn.Dropout):
            layer.p = min(layer.p, params.dropout)
    rng, max_length = np.random.default_rng(seed), encoder.tokenizer.max_length
    tokens = encoder.tokenizer(as_read(teacher, texts))
    tokens = with_altered_texts(tokens, max_length, rng)
    loss = _loss(teacher, tokens, runtime, params.verbose).to(runtime.device)

    head = Head(encoder.width, len(teacher.labels), params.dropout, scaling="rows")
    sample = tokens[:: 1 + len(tokens) // _ROWS_FOR_CENTRE]
    head.center.copy_(torch.from_numpy(encode_tokens(encoder, sample, runtime).mean(0)))
    head.clear_linear_layer()
    network = Network(encoder, head).to(runtime.device)
    rule = DecisionRule(teacher.labels, temperature=1 / _SOFTENING)
    relations = Relations(teacher.relations.hierarchy)
    phrases = Phrases.of([[]] * len(teacher.labels))
    baseline = replace(Baseline.of_head(head, np.empty(0, np.uint64)), statistics=None)
    student = Model(
        teacher.columns, network, rule, relations, phrases, baseline=baseline
    )

    numbers = ClassTargets(np.arange(len(tokens)), len(tokens))
    rows = TrainingSet(tokens, numbers, np.ones(len(tokens), np.float32))
    plan = make_plan(params, student, rows, loss, runtime.device, seed)
    bar = progress_bar(params.verbose, total=plan.n_steps, desc="distilling")
    with closing(bar), encoder.training_on(torch.from_numpy(tokens.ids)):
        step = Step(network.train(), loss, plan)
        with step.training_on(rows):
            while step.count < plan.n_steps:
                for batch in ShuffledBatches(rows, params.batch_size, seed, step.count):
                    step(batch.examples)
                    bar.update()
    network.eval().zero_grad()
    if (words := teacher.words) is not None:  # The copy has no phrases of its own.
        words = with_phrases(words, teacher.phrases, teacher.ancestor_phrases)
    return replace(student, encoder_name=teacher.encoder_name, words=words)


def with_altered_texts(
    tokens: TokenTable, max_length: int, rng: np.random.Generator
) -> TokenTable:
    """Add texts that lack some tokens, and texts that end as another does.

    Few real texts lie between two classes. These show the copy where the teacher draws
    the line.
    """
    some = tokens[rng.permutation(len(tokens))[:_MAX_ALTERED]]
    places, ends = runs(some.starts, some.lengths), some.lengths.cumsum()
    is_kept = rng.random(len(places)) > _DROPPED_SHARE
    is_kept[ends - 1] = is_kept[ends - some.lengths] = True  # the special tokens
    n_kept = np.add.reduceat(is_kept, ends - some.lengths, dtype=np.int64)
    thinned = _gathered(some, places[is_kept], n_kept)

    others = some[rng.permutation(len(some))]
    n_own = rng.integers((some.lengths + 1) // 2, some.lengths + 1)
    n_own = n_own.clip(max=(some.lengths - 1).clip(min=1))
    n_other = rng.integers(1, others.lengths // 2 + 2).clip(max=max_length - n_own)
    starts = np.column_stack([some.starts, others.starts + others.lengths - n_other])
    places = runs(starts.ravel(), np.column_stack([n_own, n_other]).ravel())
    spliced = _gathered(some, places, n_own + n_other)
    return tokens.concatenate(thinned).concatenate(spliced)


def _gathered(
    tokens: TokenTable, places: np.ndarray, lengths: np.ndarray
) -> TokenTable:
    """Return texts of these lengths, made of the tokens at these places."""
    return replace(
        tokens,
        ids=tokens.ids[places],
        types=tokens.types[places],
        starts=lengths.cumsum() - lengths,
        lengths=lengths,
    )


def _loss(
    teacher: Model, tokens: TokenTable, runtime: Runtime, verbose: int
) -> Distillation:
    """Ask the teacher about every text."""
    teacher.network.move_to(runtime.device)
    n_likely, likely = min(_LIKELY_CLASSES, len(teacher.labels)), []
    with closing(progress_bar(verbose, total=len(tokens), desc="labelling")) as bar:
        for start in range(0, len(tokens), TEXTS_PER_CHUNK):
            some = tokens[start : start + TEXTS_PER_CHUNK]
            for (logits, _), _ in answer(teacher, some, runtime):
                proba = Answers(logits / _SOFTENING).proba()
                likely.append(torch.from_numpy(proba).float().topk(n_likely))
                bar.update(len(logits))
    values, classes = map(torch.cat, zip(*likely, strict=True))
    return Distillation(classes, values)
