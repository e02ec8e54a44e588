"""Tag with several labels from few rows, beside a TF-IDF linear SVM.

python examples/benchmarks/tagging.py --data-dir DIR grouped tree svm --rows 0 300 1000
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from experiments import shuffled_hierarchy
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC
from tasks import TASKS

from hypclf import GroupedBertClassifier, HypEmoClassifier


class TfidfSvm:
    """One SVM a label. C and one threshold are chosen on folds, for micro F1.

    As with hypclf, a text gets its best label if it would have none and every training
    row has one.
    """

    def fit(self, X, Y):
        self.words_, Y = TfidfVectorizer(sublinear_tf=True), Y.to_numpy()
        self.at_least_one_ = Y.any(axis=1).all()
        features, found = self.words_.fit_transform(joined(X)), {}
        for C in (0.03, 0.3, 3, 30):
            scores = np.empty(Y.shape)
            for train, held in KFold(3).split(features):
                weights, biases = self._fit_labels(features[train], Y[train], C)
                scores[held] = features[held] @ weights.T + biases
            for cutoff in np.arange(-1, 0.5, 0.05):
                flags = self._decide(scores, cutoff)
                found[C, cutoff] = 2 * (flags * Y).sum() / (flags.sum() + Y.sum())
        self.C_, self.cutoff_ = max(found, key=found.get)
        self.weights_, self.biases_ = self._fit_labels(features, Y, self.C_)
        return self

    def predict(self, X):
        scores = self.words_.transform(joined(X)) @ self.weights_.T + self.biases_
        return self._decide(scores, self.cutoff_)

    def _decide(self, scores, cutoff):
        is_best = scores == scores.max(axis=1, keepdims=True)
        return ((scores > cutoff) | (is_best & self.at_least_one_)).astype(int)

    @staticmethod
    def _fit_labels(features, Y, C):
        weights, biases = (
            np.zeros((Y.shape[1], features.shape[1])),
            np.full(Y.shape[1], -9.0),
        )
        for label in np.flatnonzero(Y.any(axis=0)):
            svm = LinearSVC(C=C, tol=1e-2, random_state=0).fit(features, Y[:, label])
            weights[label], biases[label] = svm.coef_[0], svm.intercept_[0]
        return weights, biases


def joined(X):
    return pd.DataFrame(X).agg(" ".join, axis=1)


def groups_of(task, seed=None):
    """Group the labels by their top branch. With a seed, shuffle them among groups."""
    labels, tree = list(task.train.y), task.hierarchy
    depth = int(len(tree.roots) == 1)
    branches = [(*tree.ancestors(label), label)[: depth + 2][-1] for label in labels]
    if seed is not None:
        labels = np.random.default_rng(seed).permutation(labels)
    return pd.Series(labels).groupby(branches).agg(list).tolist()


MODELS = {
    "grouped": lambda task, seed: GroupedBertClassifier(),
    "given_groups": lambda task, seed: GroupedBertClassifier(groups_of(task)),
    "random_groups": lambda task, seed: GroupedBertClassifier(groups_of(task, seed)),
    "tree": lambda task, seed: HypEmoClassifier(task.hierarchy),
    "shuffled_tree": lambda task, seed: HypEmoClassifier(
        shuffled_hierarchy(task, seed)
    ),
    "no_tree": lambda task, seed: HypEmoClassifier(None),
    "svm": lambda task, seed: TfidfSvm(),
}


def run(name, n_rows, task, args):
    clf = MODELS[name](task, args.seed)
    if name != "svm":
        clf.set_params(
            label_descriptions=task.descriptions,
            max_length=128,
            n_trainable_layers=0 if args.frozen else None,
            memory=args.memory,
            random_state=args.seed,
        )
    X, Y = (part[:n_rows] for part in task.train)
    if args.judged < 1:
        Y = Y.where(np.random.default_rng(args.seed).random(Y.shape) < args.judged)
    start = time.perf_counter()
    clf.fit(X, Y)
    seconds = time.perf_counter() - start
    X_test, Y_test = getattr(task, args.split)
    predicted = clf.predict(X_test)
    scores = {
        average: f1_score(Y_test, predicted, average=average, zero_division=0)
        for average in ("micro", "macro")
    }
    scores["labels_a_text"] = predicted.sum(axis=1).mean()
    encoder = "frozen" if args.frozen else "tuned"
    return {
        "experiment": f"tagging/{args.task}/{name}/{n_rows}/{encoder}/{args.judged}",
        "seed": args.seed,
        "seconds": round(seconds),
        args.split: {key: round(float(value), 4) for key, value in scores.items()},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--data-dir", type=Path, required=True)
    tasks = ["tib", "goemotions_multilabel", "valueeval"]
    parser.add_argument("--task", choices=tasks, default="tib")
    parser.add_argument("--rows", type=int, nargs="+", default=[300])
    parser.add_argument("--judged", type=float, default=1, help="the share of cells")
    parser.add_argument("--frozen", action="store_true")
    parser.add_argument("--memory", type=Path, help="a cache for a frozen encoder")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    task = TASKS[args.task](args.data_dir)
    for n_rows in args.rows:
        for name in args.models:
            print(json.dumps(run(name, n_rows, task, args)), flush=True)


if __name__ == "__main__":
    main()
