"""Measure the time and memory of large jobs, on 64 made-up features.

python examples/benchmarks/scaling.py

Each job has a process of its own, whose peak memory is counted whole.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from bench import make_parser, parse

from hypclf import HypEmoClassifier


def problem(n_classes, n_rows, **settings):
    """Return a classifier on a tree with four children a node, with rows for it."""
    n_inner = (n_classes + 1) // 3
    tree = [(f"n{(i - 1) // 4}", f"n{i}") for i in range(1, n_inner + n_classes)]
    clf = HypEmoClassifier(tree, encoder="precomputed", device="cpu", random_state=0)
    rng, codes = np.random.default_rng(0), np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_classes, 64))[codes] + rng.normal(size=(n_rows, 64))
    y = np.array([f"n{n_inner + code}" for code in codes], dtype=object)
    return clf.set_params(**settings), X.astype(np.float32), y


def many_classes(scale):
    n_first = 20_000 // scale
    clf, X, y = problem(5_000 // scale, 200_000 // scale, warm_start=True)
    yield "fit", partial(clf.fit, X[:n_first], y[:n_first])
    yield "predict", partial(clf.predict, X)
    yield "update", partial(clf.fit, X[-100:], y[-100:])


def many_unlabelled_rows(scale):
    clf, X, y = problem(150, 150 + 150_000 // scale, classes="leaves")
    yield "unlabelled", partial(clf.fit, X[:150], y[:150], X_unlabeled=X[150:])


def measure(job, bench):
    for name, call in job(scale=100 if bench.tiny else 1):
        start = time.perf_counter()
        call()
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        bench.record(f"scaling/{name}", 0, {"seconds": seconds, "peak_gb": peak / 1e9})


def main():
    bench, _ = parse(make_parser(__doc__))
    for job in many_classes, many_unlabelled_rows:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(measure, job, bench).result()


if __name__ == "__main__":
    main()
