"""Show how time and memory grow with the texts, the labels and the number of fits.

python examples/benchmarks/scaling.py texts --data-dir DIR
python examples/benchmarks/scaling.py steps|rows|predict|unlabelled|wide
"""

import argparse
import resource
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import scipy.sparse
from sklearn.frozen import FrozenEstimator
from skorch.callbacks import Callback
from tasks import goemotions

from hypclf import BackoffClassifier, GroupedBertClassifier, HypEmoClassifier

SETTINGS = {"max_epochs": 1, "device": "cpu", "verbose": 0, "random_state": 0}
MEMORY_CAP = 6e9


def resident():
    return psutil.Process().memory_info().rss / 1e6


def report(name, function, *arguments):
    """Print a call's seconds, and the process's memory at its start and its peak."""
    samples, done = [resident()], threading.Event()

    def watch():
        while not done.wait(0.02):
            samples.append(resident())

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    function(*arguments)
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    print(f"{name:44} {seconds:6.1f} s, {samples[0]:5.0f} to {max(samples):5.0f} MB")


def texts(args):
    X, y = goemotions(args.data_dir).train
    clf = HypEmoClassifier("goemotions", **SETTINGS).fit(X[:32], y[:32])
    for n_texts in (2_000, 20_000):
        report(f"predict, {n_texts} texts", clf.predict, X[:n_texts])

    report("fit, 32 short texts", clf.fit, X[:32], y[:32])
    with_long = [" ".join(X[:100]), *X[1:32]]
    report("fit, one of them of 256 tokens", clf.fit, with_long, y[:32])

    sizes = []
    for _ in range(20):
        clf.fit(X[:32], y[:32])
        sizes.append(resident())
    print(
        "MB after fits 1, 5, 10, 15, 20:", *(round(sizes[i]) for i in (0, 4, 9, 14, 19))
    )

    features = np.random.default_rng(0).normal(size=(5_000, 384)).astype(np.float32)
    for n_labels in (500, 5_000):
        codes = np.arange(len(features)) % n_labels
        groups = np.arange(n_labels).reshape(-1, 4).tolist()
        for head in (
            HypEmoClassifier(encoder="precomputed", **SETTINGS),
            GroupedBertClassifier(groups, encoder="precomputed", **SETTINGS),
        ):
            report(
                f"{type(head).__name__}, {n_labels} labels", head.fit, features, codes
            )


def on_features(n_classes, n_rows, **settings):
    """Return a classifier on a tree with four children a node, with rows for it."""
    n_inner = (n_classes + 1) // 3
    tree = [(f"n{(i - 1) // 4}", f"n{i}") for i in range(1, n_inner + n_classes)]
    clf = HypEmoClassifier(tree, encoder="precomputed", **SETTINGS)
    rng, codes = np.random.default_rng(0), np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_classes, 64))[codes] + rng.normal(size=(n_rows, 64))
    y = np.array([f"n{n_inner + code}" for code in codes], dtype=object)
    return clf.set_params(**settings), X.astype(np.float32), y


class TimeSteps(Callback):
    """Print the median time of a hundred steps, and abort the fit."""

    def on_train_begin(self, net, **kwargs):
        self.ends_ = []

    def on_batch_end(self, net, **kwargs):
        self.ends_.append(time.perf_counter())
        if len(self.ends_) > 100:
            milliseconds = 1000 * np.median(np.diff(self.ends_))
            raise StopIteration(f"{milliseconds:.1f} ms a step, {resident():.0f} MB")


def steps(args):
    for n_classes in (10_000, 20_000, 50_000):
        for loss in ("hierarchical", "cross_entropy"):
            clf, X, y = on_features(n_classes, n_classes, embedder__max_iter=1)
            try:
                clf.set_params(loss=loss, skorch_callbacks=[TimeSteps()]).fit(X, y)
            except StopIteration as timing:
                print(f"{n_classes} classes, {loss}: {timing}")


def rows(args):
    clf, X, y = on_features(20_000, 120_000)
    report("fit, 120,000 rows, 20,000 classes", clf.fit, X, y)


def predict(args):
    clf, X, y = on_features(5_000, 200_000)
    clf.fit(X[:5_000], y[:5_000])
    report("predict, 200,000 rows, 5,000 classes", clf.predict, X)
    backoff = BackoffClassifier(FrozenEstimator(clf))
    report("back-off's fit, 40,000 rows", backoff.fit, X[-40_000:], y[-40_000:])
    report("back-off's predict, 40,000 rows", backoff.predict, X[:40_000])


def unlabelled(args):
    clf, X, y = on_features(150, 150_150, classes="leaves", max_epochs="auto")
    for n_rows in (15_000, 150_000):
        fit = partial(clf.fit, X_unlabeled=X[150 : 150 + n_rows])
        report(f"fit, {n_rows} unlabelled rows", fit, X[:150], y[:150])


def wide(args):
    clf, _, y = on_features(1_000, 2_000, hierarchy="auto", early_stopping=True)
    X = scipy.sparse.random_array((len(y), 200_000), density=2e-4, rng=0)
    report(
        "fit, 200,000 columns, 1,000 classes", clf.set_params(max_epochs=2).fit, X, y
    )


def update(args):
    clf, X, y = on_features(10_000, 20_100, warm_start=True, batch_size=512)
    report("fit, 10,000 classes", clf.fit, X[:20_000], y[:20_000])
    report("an update with 100 rows", clf.fit, X[20_000:], y[20_000:])


if __name__ == "__main__":
    every = texts, steps, rows, predict, unlabelled, wide, update
    jobs = {job.__name__: job for job in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--data-dir", type=Path)
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (int(MEMORY_CAP), int(MEMORY_CAP)))
    jobs[args.job](args)
