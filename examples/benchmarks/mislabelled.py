"""Swap 5% of the labels, and count how many of them each ranking puts first.

    python examples/benchmarks/mislabelled.py --data-dir DIR

Each task has ten rows a class, and frozen MiniLM. cleanlab ranks the same rows from a
logistic regression on the same vectors, whose C is chosen by cross-validated log loss.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize
from tasks import TASKS

from hypclf import HypEmoClassifier
from hypclf.inspection import label_issues

SHARE = 0.05
C_GRID = 10.0 ** np.arange(0, 4, 0.5)


def swap(y, hierarchy, among, rng):
    """Return y with some labels changed, and the rows that were."""
    y = y.copy()
    rows = rng.choice(len(y), round(SHARE * len(y)), replace=False)
    for row in rows:
        others = hierarchy.leaves
        if among == "siblings":
            others = hierarchy.children(hierarchy.parents(y[row])[0])
        y[row] = rng.choice([name for name in others if name != y[row]])
    return y, rows


def cleanlab_rankings(vectors, y):
    codes = np.unique(y, return_inverse=True)[1]
    candidates = (
        cross_val_predict(
            LogisticRegression(C=C, max_iter=500), vectors, y, method="predict_proba"
        )
        for C in C_GRID
    )
    proba = min(candidates, key=lambda proba: log_loss(codes, proba))
    for method in "self_confidence", "normalized_margin":
        scores = get_label_quality_scores(codes, proba, method=method)
        yield f"cleanlab/{method}", scores.argsort()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 4, 5])
    args = parser.parse_args()
    # BANKING77 has no hierarchy, so all its classes are siblings.
    cases = ("clinc150", "all"), ("clinc150", "siblings"), ("banking77", "all")
    with TemporaryDirectory() as cache:
        for name, among in cases:
            for seed in args.seeds:
                task = TASKS[name](args.data_dir).few_shot(10, seed)
                X, rng = task.train.X, np.random.default_rng(seed)
                y, swapped = swap(task.train.y, task.hierarchy, among, rng)
                clf = HypEmoClassifier(
                    task.hierarchy, n_trainable_layers=0, memory=cache, verbose=0
                ).set_params(random_state=seed)
                rankings = {"hypclf": label_issues(clf, X, y)["row"].to_numpy()}
                rankings |= cleanlab_rankings(normalize(clf.fit(X, y).transform(X)), y)
                precision = {
                    method: np.isin(rows[: len(swapped)], swapped).mean()
                    for method, rows in rankings.items()
                }
                record = {"experiment": f"mislabelled/{name}/{among}", "seed": seed}
                print(json.dumps(record | {"precision": precision}), flush=True)


if __name__ == "__main__":
    main()
