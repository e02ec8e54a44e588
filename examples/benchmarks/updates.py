"""Update fitted models, beside what they were and beside a refit on all the rows.

python examples/benchmarks/updates.py --data-dir DIR rounds mistakes --seeds 3
python examples/benchmarks/updates.py --data-dir DIR split --task naics --frozen
"""

import argparse
import copy
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from tasks import TASKS, Split

from hypclf import HypEmoClassifier, LabelHierarchy

N_ROUNDS, N_MISTAKES, N_LATER_ROUNDS = 10, 100, 5


class Trial:
    """A task's training rows in a random order, of which the first have been fitted."""

    def __init__(self, args, seed):
        self.task, self.seed = TASKS[args.task](args.data_dir), seed
        self.test = getattr(self.task, args.split)
        order = np.random.default_rng(seed).permutation(len(self.task.train.y))
        self.X, self.y = (part[order] for part in self.task.train)
        # A row's turn among those of its class. The first fit has the negative ones.
        turns = pd.Series(self.y).groupby(self.y).cumcount().to_numpy()
        self.turns = turns - args.rows
        self.template = HypEmoClassifier(
            self.task.hierarchy,
            classes="seen" if args.rows else "leaves",
            label_descriptions=self.task.descriptions,
            n_trainable_layers=0 if args.frozen else None,
            memory=args.memory,
            warm_start=True,
            random_state=seed,
        )
        self._first = None

    def rows(self, chosen):
        return Split(self.X[chosen], self.y[chosen])

    def first(self):
        """Return a copy of the first fit, and its seconds."""
        if self._first is None:
            self._first = timed(clone(self.template), *self.rows(self.turns < 0))
        return copy.deepcopy(self._first[0]), self._first[1]

    def score(self, clf):
        return clf.score(*self.test)

    def some_classes(self, n_classes):
        rng = np.random.default_rng(self.seed)
        return rng.permutation(np.unique(self.y))[:n_classes]


def timed(clf, X, y, **more):
    start = time.perf_counter()
    clf.fit(X, y, **more)
    return clf, time.perf_counter() - start


def rounds(trial):
    """Ten updates of one row a class."""
    clf, fit_seconds = trial.first()
    before, seconds = trial.score(clf), []
    for turn in range(N_ROUNDS):
        seconds.append(timed(clf, *trial.rows(trial.turns == turn))[1])
    refit = clone(trial.template).fit(*trial.rows(trial.turns < N_ROUNDS))
    return {
        "before": before,
        "after": trial.score(clf),
        "refit": trial.score(refit),
        "fit_seconds": fit_seconds,
        "update_seconds": np.median(seconds),
    }


def mistakes(trial):
    """Update with the model's own mistakes, then five times with a row a class."""
    clf, _ = trial.first()
    X, y = trial.rows(np.flatnonzero(trial.turns >= N_LATER_ROUNDS)[:3000])
    wrong = np.flatnonzero(clf.predict(X) != y)[:N_MISTAKES]
    found = {"before": trial.score(clf)}
    clf.fit(X[wrong], y[wrong])
    found |= {"after": trial.score(clf), "corrected": clf.score(X[wrong], y[wrong])}
    for turn in range(N_LATER_ROUNDS):
        clf.fit(*trial.rows(trial.turns == turn))
    return found | {"corrected_later": clf.score(X[wrong], y[wrong])}


def some_classes(trial):
    """Up to fifty more rows for each of ten classes, a class at a time."""
    clf, _ = trial.first()
    before, is_new = trial.score(clf), (trial.turns >= 0) & (trial.turns < 50)
    for label in trial.some_classes(10):
        if (rows := is_new & (trial.y == label)).any():
            clf.fit(*trial.rows(rows))
    return {"before": before, "after": trial.score(clf)}


def new_classes(trial):
    """Leave a tenth of the classes out of the first fit, and then add them."""
    new = trial.some_classes(len(set(trial.y)) // 10)
    is_first, is_new = trial.turns < 0, np.isin(trial.y, new)
    clf = clone(trial.template).fit(*trial.rows(is_first & ~is_new))
    clf.fit(*trial.rows(is_first & is_new))
    refit, _ = trial.first()
    of_new = Split(*(part[np.isin(trial.test.y, new)] for part in trial.test))
    return {
        "after": trial.score(clf),
        "refit": trial.score(refit),
        "after_on_new": clf.score(*of_new),
        "refit_on_new": refit.score(*of_new),
    }


def no_rows(trial):
    """Fit afresh, with only the names of five classes."""
    bare = trial.some_classes(5)
    template = clone(trial.template).set_params(classes="leaves")
    rows = trial.rows((trial.turns < 0) & ~np.isin(trial.y, bare))
    X, y = trial.test
    is_bare, clf = np.isin(y, bare), clone(template).fit(*rows)
    predicted = clf.predict(X)
    return {
        "on_those": np.mean(predicted[is_bare] == y[is_bare]),
        "names_alone_on_those": template.fit([], []).score(X[is_bare], y[is_bare]),
        "on_others": np.mean(predicted[~is_bare] == y[~is_bare]),
        "others_given_to_those": np.isin(predicted[~is_bare], bare).mean(),
    }


def merge(trial):
    """Ten pairs of classes that are drawn at random are merged."""
    clf, _ = trial.first()
    parts = trial.some_classes(20)
    merged = {part: f"{parts[n // 2 * 2]} and another" for n, part in enumerate(parts)}
    before = pd.Series(clf.predict(trial.test.X))
    clf.set_params(hierarchy=None, classes="seen").fit([], [], crosswalk=merged)
    is_same = clf.predict(trial.test.X) == before.replace(merged)
    is_part = before.isin(parts)
    return {
        "parts_kept": is_same[is_part].mean(),
        "others_kept": is_same[~is_part].mean(),
    }


def split(trial):
    """Fit the leaves' parents, and then split them into the leaves."""
    tree = trial.task.hierarchy
    parent_of = {leaf: tree.parents(leaf)[0] for leaf in tree.leaves}
    first_child = {parent: tree.children(parent)[0] for parent in parent_of.values()}
    upper = LabelHierarchy([edge for edge in tree.edges if edge[1] not in parent_of])
    turns = trial.turns - trial.turns.min()
    new, old = trial.rows(turns < 5), trial.rows(turns >= 5)
    old = Split(old.X, np.array([parent_of[label] for label in old.y], dtype=object))

    template = clone(trial.template).set_params(classes="leaves")
    clf = clone(template).set_params(hierarchy=upper).fit(*old)
    guessed = [first_child[parent] for parent in clf.predict(trial.test.X)]
    found = {"first_child": np.mean(trial.test.y == guessed)}
    found["no_rows"] = trial.score(clf.set_params(hierarchy=tree).fit([], []))
    found["five_rows"] = trial.score(clf.fit(*new))
    refit = template.fit(*map(np.concatenate, zip(old, new, strict=True)))
    return found | {"refit": trial.score(refit)}


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (rounds, mistakes, some_classes, new_classes, no_rows, merge, split)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="+", choices=SCENARIOS)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--task", choices=TASKS, default="clinc150")
    parser.add_argument("--rows", type=int, default=10, help="of each class, at first")
    parser.add_argument("--frozen", action="store_true")
    parser.add_argument("--memory", type=Path, help="a cache for a frozen encoder")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()

    for seed in range(args.seeds):
        trial = Trial(args, seed)
        for name in args.scenarios:
            found = {
                key: round(float(x), 4) for key, x in SCENARIOS[name](trial).items()
            }
            encoder = "frozen" if args.frozen else "tuned"
            experiment = f"updates/{name}/{args.task}/{args.rows}/{encoder}"
            record = {"experiment": experiment, "seed": seed, args.split: found}
            print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
