"""Measure the time and memory of large jobs, on made-up features and names.

python examples/benchmarks/scaling.py

Each job has a process of its own, whose peak memory is counted whole.
"""

import multiprocessing
import re
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from bench import make_parser, parse
from transformers import AutoTokenizer

from hypclf import HypEmoClassifier


def make_tree(n_classes):
    """Return the edges of a tree with four children a node, and its leaves."""
    n_inner = (n_classes + 1) // 3
    edges = [(f"n{(i - 1) // 4}", f"n{i}") for i in range(1, n_inner + n_classes)]
    return edges, np.array([child for _, child in edges[-n_classes:]], dtype=object)


def problem(n_classes, n_rows, **settings):
    """Return a classifier of 64 features, with rows for it."""
    tree, leaves = make_tree(n_classes)
    clf = HypEmoClassifier(tree, encoder="precomputed", device="cpu", random_state=0)
    rng, codes = np.random.default_rng(0), np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_classes, 64))[codes] + rng.normal(size=(n_rows, 64))
    return clf.set_params(**settings), X.astype(np.float32), leaves[codes]


def named(bench, n_classes, **settings):
    """Return a token table for a tree of three-word names, its leaves, and texts."""
    tree, leaves = make_tree(n_classes)
    tokens = AutoTokenizer.from_pretrained(bench.encoder()).get_vocab()
    words = sorted(word for word in tokens if word.isascii() and word[0].isalpha())
    drawn = np.random.default_rng(0).choice(words, (len(tree), 2))
    names = {
        child: f"other {first} {second}"
        for (_, child), (first, second) in zip(tree, drawn, strict=True)
    }
    clf = HypEmoClassifier(tree, classes="leaves", label_descriptions=names, n_layers=0)
    clf.set_params(**bench.settings(0) | {"memory": None} | settings)
    return clf, leaves, [f"about {names[leaf]}" for leaf in leaves]


def many_names(bench, scale):
    clf, _, _ = named(bench, 100_000 // scale)
    yield "names", partial(clf.fit, [], [])


def many_tags(bench, scale):
    clf, leaves, texts = named(bench, 100_000 // scale)
    yield (
        "tags",
        partial(clf.fit, [], pd.DataFrame(np.empty((0, len(leaves))), columns=leaves)),
    )
    yield "predict_tags", partial(clf.predict, texts[: 2000 // scale])


def one_more_class(bench, scale):
    clf, _, _ = named(bench, 5_000 // scale, warm_start=True)
    tree = clf.hierarchy
    clf.set_params(hierarchy=tree[:-1]).fit([], [])
    yield "add_class", partial(clf.set_params(hierarchy=tree).fit, [], [])


def many_rows(bench, scale):
    clf, X, y = problem(150, 1_000_000 // scale, keep_rows="vectors", warm_start=True)
    yield "million", partial(clf.fit, X[:-100], y[:-100])
    yield "update_million", partial(clf.fit, X[-100:], y[-100:])


def many_classes(bench, scale):
    n_first = 20_000 // scale
    clf, X, y = problem(10_000 // scale, 200_000 // scale, warm_start=True)
    yield "fit", partial(clf.fit, X[:n_first], y[:n_first])
    yield "predict", partial(clf.predict, X)
    yield "update", partial(clf.fit, X[-100:], y[-100:])


def many_unlabelled_rows(bench, scale):
    clf, X, y = problem(150, 150 + 150_000 // scale, classes="leaves")
    yield "unlabelled", partial(clf.fit, X[:150], y[:150], X_unlabeled=X[150:])


def measure(job, bench):
    for name, call in job(bench, scale=100 if bench.tiny else 1):
        start = time.process_time()
        call()
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        bench.record(f"scaling/{name}", 0, {"seconds": seconds, "peak_gb": peak / 1e9})


JOBS = [
    many_names,
    many_tags,
    one_more_class,
    many_classes,
    many_rows,
    many_unlabelled_rows,
]


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", default="", help="a regular expression for jobs")
    bench, args = parse(parser)
    for job in (job for job in JOBS if re.search(args.only, job.__name__)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(measure, job, bench).result()


if __name__ == "__main__":
    main()
