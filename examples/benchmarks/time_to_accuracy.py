r"""Time hypclf to the best validation accuracy that a tuned Trainer reaches.

    python examples/benchmarks/time_to_accuracy.py trainer clinc150 --shots 10 \
        --data-dir DIR --rates 1e-4 3e-4 1e-3 --epochs 10 20
    python examples/benchmarks/time_to_accuracy.py hypclf clinc150 --shots 10 \
        --data-dir DIR --epochs 1 2 4

Each setting is one whole call, from loading the encoder to the last step. Scoring is
not timed. hypclf keeps its default rates and epochs.
For less than an epoch, --rows trains on a random sample.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.utils import resample
from speed import describe, fastest_settings, make_trainer, prepare
from tasks import TASKS, Split

from hypclf import HypEmoClassifier


def run_trainer(args, task, rate, n_epochs):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        trainer, rows = make_trainer(
            args,
            *task.train,
            folder,
            learning_rate=rate,
            num_train_epochs=n_epochs,
            warmup_steps=0.1,
            per_device_eval_batch_size=64,
            **fastest_settings(args.device),
        )
        trainer.train()
        seconds = time.perf_counter() - start
        trainer.args.train_sampling_strategy = "random"  # keeps the rows in order
        logits, codes, _ = trainer.predict(rows(*task.validation))
    return seconds, np.mean(logits.argmax(axis=1) == codes)


def run_hypclf(args, task, rate, n_epochs):
    start = time.perf_counter()
    clf = HypEmoClassifier(
        task.hierarchy,
        encoder=args.encoder,
        learning_rate=rate,
        max_epochs=n_epochs,
        device=args.device,
        verbose=0,
        random_state=0,
    ).fit(*task.train)
    return time.perf_counter() - start, clf.score(*task.validation)


def main():
    runners = {"trainer": run_trainer, "hypclf": run_hypclf}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=runners)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--shots", type=int, help="rows a class; by default all")
    parser.add_argument("--rows", type=int, help="rows in all; by default all")
    parser.add_argument("--rates", type=float, nargs="+", default=["auto"])
    parser.add_argument("--epochs", type=int, nargs="+", default=["auto"])
    parser.add_argument("--encoder", default=HypEmoClassifier().encoder)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    if args.library == "trainer" and "auto" in args.rates + args.epochs:
        parser.error("the Trainer needs --rates and --epochs")
    prepare(args)
    task = TASKS[args.task](args.data_dir)
    task = task.few_shot(args.shots, 0) if args.shots else task
    if args.rows:
        sample = resample(
            *task.train, n_samples=args.rows, replace=False, random_state=0
        )
        task = replace(task, train=Split(*sample))
    for n_epochs, rate in product(args.epochs, args.rates):
        seconds, accuracy = runners[args.library](args, task, rate, n_epochs)
        record = {
            "experiment": f"time_to_accuracy/{args.task}/{args.library}",
            **describe(args),
            "rows": len(task.train.y),
            "settings": {"shots": args.shots, "rate": rate, "epochs": n_epochs},
            "seconds": round(seconds, 1),
            "validation": {"accuracy": accuracy},
        }
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
