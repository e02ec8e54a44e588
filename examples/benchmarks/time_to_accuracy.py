"""Time a fit on all of a data set's rows, beside a tuned Trainer.

    python examples/benchmarks/time_to_accuracy.py --data-dir DATA

Each time is the processor's, for one whole call from loading the encoder to the last
step. Of the Trainer's settings, the one that is best on the validation split counts.
"""

import re
import time
from functools import partial

import numpy as np
from bench import make_parser, parse
from experiments import default_classifier
from trainer import fastest_precision, fit_trainer, prepare

# Learning rates and epochs, around the best for ten rows a class of CLINC150.
TRAINER_SETTINGS = {
    "banking77": [(1e-4, 8), (3e-4, 4), (3e-4, 8)],
    "naics": [(3e-4, 8), (1e-3, 8), (3e-4, 16)],
}
OUR_SETTINGS = {
    "defaults": {},
    "frozen": {"n_trainable_layers": 0, "keep_rows": "vectors"},
}


def measure(fit, task, bench):
    """Run a function that trains, and returns one that predicts."""
    start = time.process_time()
    predict = fit()
    seconds = time.process_time() - start
    validation, reported = (
        np.mean(predict(X) == y)
        for X, y in (task.validation, getattr(task, bench.split))
    )
    return {"seconds": seconds, "accuracy": reported, "validation": validation}


def ours(task, bench, settings):
    clf = default_classifier(task, bench, 0).set_params(memory=None, **settings)
    return clf.fit(*task.train).predict


def best_trainer(task, bench, candidates):
    runs = []
    for rate, n_epochs in candidates:
        settings = {"learning_rate": rate, "num_train_epochs": n_epochs}
        fit = partial(
            fit_trainer,
            bench.encoder(),
            task.train,
            bench.device,
            fastest_precision(bench.device),
            bench.work_dir / "trainer",
            warmup_steps=0.1,
            **settings,
        )
        runs.append(measure(fit, task, bench) | settings)
        print(runs[-1], flush=True)
    return max(runs, key=lambda run: run["validation"])


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", default="", help="a regular expression for data/way")
    bench, args = parse(parser)
    prepare(bench.encoder())
    for data, candidates in TRAINER_SETTINGS.items():
        task = bench.task(data)
        for way in [*OUR_SETTINGS, "trainer"]:
            if not re.search(args.only, f"{data}/{way}"):
                continue
            if way == "trainer":
                found = best_trainer(task, bench, candidates)
            else:
                fit = partial(ours, task, bench, OUR_SETTINGS[way])
                found = measure(fit, task, bench)
            bench.record(f"time_to_accuracy/{data}/{way}", 0, found)


if __name__ == "__main__":
    main()
