"""Measure how much a classifier answers alone, at a guaranteed error.

    python examples/benchmarks/selective.py --data-dir DATA

The models are quality.py's, with all the rows. Each is calibrated on the validation
split.
"""

from itertools import product

import numpy as np
from bench import make_parser, parse
from experiments import fitted
from sklearn.frozen import FrozenEstimator

from hypclf import SelectiveClassifier

MAX_ERRORS = {"naics": 0.05, "banking77": 0.02, "clinc150": 0.02}


def main():
    bench, _ = parse(make_parser(__doc__))
    for data, model in product(MAX_ERRORS, ["hypclf", "svm"]):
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
