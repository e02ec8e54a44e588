"""Measure how much a classifier answers alone, at a guaranteed error.

    python examples/benchmarks/selective.py --data-dir DATA

The models are quality.py's, with all the rows. Each is calibrated on the validation
split.
"""

import re
from itertools import product

import numpy as np
from bench import make_parser, parse
from experiments import fitted
from sklearn.frozen import FrozenEstimator

from hypclf import SelectiveClassifier

MAX_ERRORS = {"naics": 0.05, "banking77": 0.02, "clinc150": 0.02}
RUNS = [*product(MAX_ERRORS, ["hypclf", "svm"]), ("naics", "kept")]


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", default="", help="a regular expression for models")
    bench, args = parse(parser)
    for data, model in (run for run in RUNS if re.search(args.only, run[1])):
        task = bench.task(data)
        clf, _ = fitted(f"{data}/all/{model}", task, bench)
        selective = SelectiveClassifier(
            FrozenEstimator(clf), max_error=MAX_ERRORS[data]
        )
        answers = selective.fit(*task.validation).predict(task.test.X)
        is_given = answers != "abstain"
        n_wrong = np.sum(is_given & (answers != task.test.y))
        found = {
            "max_error": MAX_ERRORS[data],
            "answered": is_given.mean(),
            "wrong": n_wrong / max(is_given.sum(), 1),
        }
        bench.record(f"selective/{data}/{model}", 0, found)


if __name__ == "__main__":
    main()
