"""Swap 5% of the labels, and count how many of them each ranking puts first.

    python examples/benchmarks/mislabelled.py --data-dir DATA

Each task has ten rows a class, and a frozen encoder. cleanlab ranks the same rows from
a logistic regression on the same vectors, whose C has the best cross-validated loss.
"""

from itertools import product

import numpy as np
from bench import make_parser, parse
from cleanlab.rank import get_label_quality_scores
from experiments import default_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from hypclf.inspection import label_issues

SHARE = 0.05
C_GRID = 10.0 ** np.arange(0, 4, 0.5)


def swap_with_siblings(y, hierarchy, rng):
    """Return y with some labels changed, and the rows that were."""
    y = y.copy()
    rows = rng.choice(len(y), round(SHARE * len(y)), replace=False)
    for row in rows:
        siblings = hierarchy.children(hierarchy.parents(y[row])[0])
        y[row] = rng.choice([name for name in siblings if name != y[row]])
    return y, rows


def cleanlab_ranking(vectors, y):
    codes = np.unique(y, return_inverse=True)[1]
    candidates = (
        cross_val_predict(
            LogisticRegression(C=C, max_iter=500), vectors, y, method="predict_proba"
        )
        for C in C_GRID
    )
    proba = min(candidates, key=lambda proba: log_loss(codes, proba))
    return get_label_quality_scores(codes, proba, method="self_confidence").argsort()


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    bench, args = parse(parser)
    for data, seed in product(["clinc150", "banking77"], range(args.seeds)):
        task = bench.task(data)
        X, y = task.train.where(task.turns(seed) < 10)
        y, swapped = swap_with_siblings(y, task.hierarchy, np.random.default_rng(seed))
        clf = default_classifier(task, bench, seed).set_params(n_trainable_layers=0)
        rankings = {
            "hypclf": label_issues(clf, X, y)["row"].to_numpy(),
            "cleanlab": cleanlab_ranking(normalize(clf.fit(X, y).transform(X)), y),
        }
        found = {
            method: np.isin(rows[: len(swapped)], swapped).mean()
            for method, rows in rankings.items()
        }
        bench.record(f"mislabelled/{data}", seed, found)


if __name__ == "__main__":
    main()
