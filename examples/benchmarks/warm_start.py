"""Give a fitted model new classes or new rows, beside a refit on all the rows.

python examples/benchmarks/warm_start.py --data-dir DIR
"""

import argparse
import copy
import json
import time
from pathlib import Path

import numpy as np
from sklearn.base import clone
from tasks import clinc150

from hypclf import HypEmoClassifier

N_NEW_CLASSES = 15


def main(data_dir, split, seed, parts):
    task = clinc150(data_dir)
    X, y = task.few_shot(20, seed).train
    first = np.arange(len(y)) % 20 < 10  # Each class's rows are together.
    new = np.random.default_rng(seed).permutation(np.unique(y))[:N_NEW_CLASSES]
    is_new, (X_test, y_test) = np.isin(y, new), getattr(task, split)
    template = HypEmoClassifier(task.hierarchy, warm_start=True, random_state=seed)

    def report(name, clf, *batches):
        start = time.perf_counter()
        for rows in batches:
            clf.fit(X[rows], y[rows])
        seconds = round(time.perf_counter() - start, 1)
        right, of_new = clf.predict(X_test) == y_test, np.isin(y_test, new)
        scores = {"all": right, "old": right[~of_new], "new": right[of_new]}
        record = {"experiment": f"warm/{name}", "seed": seed, "seconds": seconds}
        record[split] = {key: round(x.mean(), 4) for key, x in scores.items()}
        print(json.dumps(record), flush=True)
        return clf

    whole = report("150 classes", clone(template), first)
    if "classes" in parts:
        earlier = report("135 classes", clone(template), first & ~is_new)
        report("15 more at once", copy.deepcopy(earlier), first & is_new)
        report("15 more one at a time", earlier, *(first & (y == c) for c in new))
    if "rows" in parts:
        report("ten more rows a class", whole, ~first)
        report("twenty rows a class", clone(template), slice(None))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--seed", type=int, default=0)
    parts = ["classes", "rows"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    main(**vars(parser.parse_args()))
