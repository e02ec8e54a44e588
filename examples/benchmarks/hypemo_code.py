"""Compare HypEmo's from_paper() with the ways in which its authors' code differs.

    python examples/benchmarks/hypemo_code.py --data-dir DIR --only from_paper code

It prints a JSON line for each run, with the accuracy after every epoch.
"""

import argparse
import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import geoopt
import numpy as np
import torch
from experiments import ED, SMALL
from skorch.callbacks import Callback
from tasks import TASKS
from torch import nn

from hypclf import HypEmoClassifier
from hypclf._model.prediction import Runtime, logit_chunks
from hypclf._nn.heads import Head

BALL = geoopt.PoincareBall()


class CodeHead(Head):
    """A layer with a ReLU, under both the logits and a hyperbolic layer."""

    def __init__(self, n_components, **common):
        super().__init__(**common)
        width = common["n_features"]
        self.dense = nn.Linear(width, width)
        self.projection = nn.Linear(width, n_components)
        nn.init.xavier_uniform_(self.projection.weight, gain=2**0.5)
        nn.init.zeros_(self.projection.bias)
        self.ball_linear = nn.Linear(n_components, common["n_labels"])

    def score(self, features):
        features = self.dropout(self.dense(features).relu())
        points = BALL.mobius_matvec(self.projection.weight, BALL.expmap0(features))
        points = BALL.mobius_add(points, BALL.expmap0(self.projection.bias))
        tangents = BALL.logmap0(points).relu()
        return super().score(features) | {
            "points": BALL.expmap0(tangents),
            "ball_logits": self.ball_linear(tangents),
        }


class CodeLoss(nn.Module):
    """Eq. 7 with no gradient through its weight, and a second loss on the points."""

    def __init__(self, label_points):
        super().__init__()
        self.register_buffer("label_points", label_points)

    def forward(self, outputs, targets):
        points, own = outputs["points"], self.label_points[targets.codes]
        weights = BALL.dist(points.detach(), own)
        # The code sums the dot products over a batch, where the rest is a mean.
        pull = len(points) * (points * own).sum(dim=1)
        second = targets.cross_entropy(outputs["ball_logits"]) - pull
        return 0.9 * weights * targets.cross_entropy(outputs["logits"]) + 0.1 * second


class CodeClassifier(HypEmoClassifier):
    def fit(self, X, y, **validation):
        # Let the decay reach the embeddings of tokens that no training text holds.
        with mock.patch("hypclf._nn.encoder._own_token_table", return_value=None):
            return super().fit(X, y, **validation)

    def _build_method(self, *args, **head):
        _, loss, relations = super()._build_method(*args, **head)
        points = loss.label_points
        return CodeHead(points.shape[1], **head), CodeLoss(points), relations


class CodeOptimiser(Callback):
    """Adam with no clipping, and a decay that is added to the gradient.

    A hyperbolic layer has no decay, and a rate of 0.01 that halves every ten steps.
    """

    def on_train_begin(self, net, **kwargs):
        head = net.module_.head
        hyperbolic = [*head.projection.parameters(), *head.ball_linear.parameters()]
        step = net.stepper_
        rest = [p for p in step.parameters if p not in set(hyperbolic)]
        step.optimizer = torch.optim.Adam(
            [{"params": rest, "weight_decay": 0.01}, {"params": hyperbolic}],
            fused=True,
        )
        step.plan = replace(net.plan, max_gradient_norm=None)

    def on_batch_begin(self, net, **kwargs):
        peaks = [net.plan.encoder_rate, 0.01 / 2 ** (net.step_ // 10)]
        net.stepper_._peaks = peaks
        net.stepper_._rates = list(torch.tensor(peaks))


class TestAccuracy(Callback):
    """Record the accuracy on the test split, which plays no part in the training."""

    def __init__(self, X, codes):
        self.X, self.codes = X, codes

    def on_epoch_end(self, net, **kwargs):
        runtime = Runtime(net.device, net.plan.dtype)
        chunks = logit_chunks(net.module_.eval(), list(self.X), runtime)
        predicted = np.concatenate(list(chunks)).argmax(axis=1)
        net.history.record("test_score", np.mean(predicted == self.codes))


VARIANTS = {
    "from_paper": HypEmoClassifier.from_paper,
    "attached": partial(HypEmoClassifier.from_paper, detach_weight=False),
    "code": partial(
        CodeClassifier.from_paper, batch_size=100, skorch_callbacks=[CodeOptimiser()]
    ),
}


def run(name, seed, args):
    task = TASKS[ED](args.data_dir)
    task = task.few_shot(args.rows_per_class, seed) if args.rows_per_class else task
    clf = VARIANTS[name](
        hierarchy=task.hierarchy,
        encoder=args.encoder,
        learning_rate=args.learning_rate,
        random_state=seed,
    )
    codes = np.searchsorted(np.unique(task.train.y), task.test.y)
    callbacks = [*(clf.skorch_callbacks or []), TestAccuracy(task.test.X, codes)]
    start = time.process_time()
    clf.set_params(skorch_callbacks=callbacks)
    clf.fit(*task.train, X_val=task.validation.X, y_val=task.validation.y)
    return {
        "experiment": f"hypemo_code/{name}/{args.rows_per_class}/{args.learning_rate}",
        "encoder": args.encoder,
        "seed": seed,
        "hardware": torch.cpu.get_capabilities()["cpu_name"],
        "cpu_seconds": round(time.process_time() - start),
        "best_epoch": clf.best_epoch_,
        "epoch_scores": [round(row["valid_score"], 4) for row in clf.history_],
        "epoch_test_scores": [round(row["test_score"], 4) for row in clf.history_],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--encoder", default=SMALL)
    parser.add_argument("--rows-per-class", type=int, default=150, help="0 for all")
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for name in args.only:
        print(json.dumps(run(name, args.seed, args)), flush=True)


if __name__ == "__main__":
    main()
