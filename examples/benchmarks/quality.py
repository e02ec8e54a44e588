"""Train and score the experiments behind the results page.

    python examples/benchmarks/quality.py --data-dir DIR
    python examples/benchmarks/quality.py --data-dir DIR --only 'ablation/' --seeds 3

Each result is appended to a JSON Lines file with its settings, and is not run again.
With --checkpoint-dir, an interrupted fit resumes too, and its seconds count from there.
"""

import argparse
import json
import re
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import torch
from experiments import EXPERIMENTS
from sklearn.metrics import f1_score
from skorch.callbacks import Callback
from tasks import TASKS

from hypclf._labels.lookup import locate, top_branches
from hypclf._nn.devices import resolve_device, resolve_precision
from hypclf.metrics import valueeval_f1_score

N_CALIBRATION_BINS = 15
NOT_SHARES = ["labels_at_0", "log_loss", "texts_a_second"]


class TimeLimit(Callback):
    """Stop when one more epoch would end past the limit."""

    def __init__(self, minutes):
        self.minutes = minutes

    def on_train_begin(self, net, **kwargs):
        self.deadline_ = time.monotonic() + 60 * self.minutes

    def on_epoch_end(self, net, **kwargs):
        net.stopped_ |= time.monotonic() + net.history[-1, "dur"] > self.deadline_


def calibration_error(confidence, correct):
    """Return the expected calibration error, over bins of equal width."""
    bins = np.minimum(confidence * N_CALIBRATION_BINS, N_CALIBRATION_BINS - 1)
    return np.abs(np.bincount(bins.astype(int), confidence - correct)).sum() / len(bins)


def evaluate(clf, split, hierarchy):
    start = time.perf_counter()
    y, proba = split.y, clf.predict_proba(split.X)
    seconds = time.perf_counter() - start
    if np.ndim(y) == 2:
        predicted = proba > clf.threshold_
        per_label = f1_score(y, predicted, average=None, zero_division=0)
        return {
            "official_f1": valueeval_f1_score(y, predicted.astype(int)),
            "macro_f1": per_label.mean(),
            "labels_at_0": int((per_label == 0).sum()),
            "ece": calibration_error(proba.ravel(), y.to_numpy().ravel()),
            "per_label_f1": dict(zip(y.columns, per_label.round(3), strict=True)),
        }
    predicted = clf.classes_[proba.argmax(axis=1)]
    branches = top_branches(hierarchy)
    given, true = (branches[locate(hierarchy, x)] for x in (predicted, y))
    return {
        "accuracy": np.mean(predicted == y),
        "weighted_f1": f1_score(y, predicted, average="weighted"),
        # The HypEmo paper's code passes the arguments in this order.
        "swapped_f1": f1_score(predicted, y, average="weighted"),
        "wrong_branch": np.mean(given != true),
        "ece": calibration_error(proba.max(axis=1), predicted == y),
        "log_loss": -np.log(proba[y[:, None] == clf.classes_]).mean(dtype=float),
        "texts_a_second": round(len(y) / seconds),
    }


def run(name, seed, args):
    experiment = EXPERIMENTS[name]
    task = experiment.select(TASKS[experiment.task](args.data_dir), seed)
    clf = experiment.make(task, seed).set_params(random_state=seed, device=args.device)
    for key in clf.get_params().keys() & {"encoder", "checkpoint_dir", "memory"}:
        clf.set_params(**{key: getattr(args, key) or getattr(clf, key)})
    if args.minutes:
        clf.set_params(skorch_callbacks=[TimeLimit(args.minutes)])
    validation = {}
    if task.validation and experiment.validates:
        validation = {"X_val": task.validation.X, "y_val": task.validation.y}

    start, cpu_start = time.perf_counter(), time.process_time()
    clf.fit(*task.train, **validation)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    device = resolve_device(args.device)
    precision = resolve_precision(getattr(clf, "precision", "float32"), device)
    return {
        "experiment": name,
        "encoder": args.encoder,
        "seed": seed,
        "settings": {
            key: value
            if isinstance(value, str | float | int | None)
            else repr(value)[:200]
            for key, value in clf.get_params(deep=False).items()
            if not isinstance(value, Path)
        },
        "hardware": torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else torch.cpu.get_capabilities()["cpu_name"],
        "precision": str(precision).removeprefix("torch."),
        "seconds": round(seconds),
        "cpu_seconds": round(cpu_seconds),
        "threads": torch.get_num_threads(),
        "minutes_allowed": args.minutes,
        "best_epoch": getattr(clf, "best_epoch_", None),
        "epoch_scores": [
            row.get("valid_score") for row in getattr(clf, "history_", [])
        ],
        **{
            subset: evaluate(clf, split, task.hierarchy)
            for subset in args.score
            if (split := getattr(task, subset))
        },
    }


def recorded(args, names):
    lines = args.results.read_text().splitlines() if args.results.exists() else []
    records = map(json.loads, lines)
    return [
        r for r in records if r["experiment"] in names and r["encoder"] == args.encoder
    ]


def summarise(records, split):
    """Print the mean and standard deviation over seeds, in per cent."""
    scores = pd.DataFrame(
        [r.get(split) or {} for r in records], [r["experiment"] for r in records]
    )
    for name, rows in scores.select_dtypes("number").groupby(level=0):
        rows = rows.dropna(axis=1)
        rows *= np.where(rows.columns.isin(NOT_SHARES), 1, 100)
        cells = (f"{k} {x.mean():.2f}±{x.std(ddof=0):.2f}" for k, x in rows.items())
        print(f"{name} ({len(rows)} seeds):", ", ".join(cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument(
        "--only",
        default="^default/(empathetic_dialogues|goemotions|valueeval)$",
        help="a regular expression for names in experiments.py",
    )
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--encoder", help="in place of each experiment's own")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--minutes", type=float, help="a time limit for each fit")
    splits = ["validation", "test"]
    parser.add_argument(
        "--score", nargs="+", choices=splits, default=splits, help="the last is printed"
    )
    parser.add_argument("--results", type=Path, default=Path("results.jsonl"))
    parser.add_argument("--checkpoint-dir", type=Path)
    parser.add_argument("--memory", type=Path, help="a cache for frozen encoders")
    args = parser.parse_args()

    names = [name for name in EXPERIMENTS if re.search(args.only, name)]
    if not names:
        parser.error(f"--only matches none of: {', '.join(EXPERIMENTS)}")
    done = {(record["experiment"], record["seed"]) for record in recorded(args, names)}
    for record in joblib.Parallel(
        args.jobs, return_as="generator_unordered", batch_size=1
    )(
        joblib.delayed(run)(name, seed, args)
        for seed in range(args.seeds)
        for name in names
        if (name, seed) not in done
    ):
        with args.results.open("a") as file:
            print(json.dumps(record), file=file)
    summarise(recorded(args, names), args.score[-1])


if __name__ == "__main__":
    main()
