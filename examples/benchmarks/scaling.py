"""Show how time and memory grow with the texts, the labels and the number of fits.

python examples/benchmarks/scaling.py --data-dir DIR
"""

import argparse
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from tasks import goemotions

from hypclf import GroupedBertClassifier, HypEmoClassifier

SETTINGS = {"max_epochs": 1, "device": "cpu", "verbose": 0, "random_state": 0}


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


def main(data_dir):
    X, y = goemotions(data_dir).train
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    main(parser.parse_args().data_dir)
